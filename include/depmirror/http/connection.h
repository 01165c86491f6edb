/* Client connections, plain or TLS: requests in, responses out, on one event loop. */
#pragma once

#include "depmirror/http/exchange.h"

#include <stdatomic.h>
#include <sys/queue.h>

struct event_base;

/* What all connections share. */
struct service {
    /* Called on the loop once a request's head, and any small body, is in. It must not block. */
    void (*handle)(void *context, struct exchange *exchange);
    /* A session for a client that speaks TLS to the listener itself; NULL if it may not. */
    SSL *(*offer_tls)(void *context);
    /* Whether connections from there begin with the PROXY protocol. */
    bool (*is_balancer)(void *context, const struct address *peer);
    void *context;
    _Atomic int64_t timeout;
    atomic_size_t connection_limit;
    atomic_size_t connection_count; /* raised by who accepts, lowered here */
    atomic_bool draining;
};

/* The connections of one loop. Only that loop's thread touches it. */
struct connection_set {
    struct service *service;
    struct event_base *base;
    LIST_HEAD(, connection) members;
};

/* Takes `fd`, which is non-blocking. */
void connection_open(struct connection_set *set, int fd, const struct address *client);
/* From now on a connection is closed as soon as it has been idle for a moment. */
void connection_drain_all(struct connection_set *set);
void connection_close_all(struct connection_set *set);
