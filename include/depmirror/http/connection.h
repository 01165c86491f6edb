/*
 * The state machine of a client connection, plain or TLS. It reads requests, passes each to the
 * handler as an exchange, and writes the responses. A connection stays on one event loop.
 */
#pragma once

#include "depmirror/http/exchange.h"

#include <stdatomic.h>
#include <sys/queue.h>

struct event_base;

/* The callbacks and limits that all connections share. */
struct service {
    /* Called on the loop once a request's head, and a small body, are read. Must not block. */
    void (*handle)(void *context, struct exchange *exchange);
    /* Returns a session for a client that starts TLS with the listener, or NULL to refuse TLS. */
    SSL *(*offer_tls)(void *context);
    /* Whether connections from `peer` begin with the PROXY protocol. */
    bool (*is_balancer)(void *context, const struct address *peer);
    void *context;
    _Atomic int64_t timeout;
    atomic_size_t connection_limit;
    atomic_size_t connection_count; /* The listener increments it, and this module decrements it. */
    atomic_bool draining;
};

/* The connections of one loop. Only that loop's thread touches it. */
struct connection_set {
    struct service *service;
    struct event_base *base;
    LIST_HEAD(, connection) members;
};

/* Takes ownership of `fd`, which must be non-blocking. */
void connection_open(struct connection_set *set, int fd, const struct address *client, int port);
/* Starts a graceful shutdown: each connection is closed after a short idle time. */
void connection_drain_all(struct connection_set *set);
void connection_close_all(struct connection_set *set);
