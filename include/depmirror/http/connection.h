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
    void *context;
    int64_t timeout;
    atomic_size_t connection_count; /* raised by who accepts, lowered here */
};

/* The connections of one loop. Only that loop's thread touches it. */
struct connection_set {
    struct service *service;
    struct event_base *base;
    LIST_HEAD(, connection) members;
};

/* Takes `fd`, which is non-blocking. */
void connection_open(struct connection_set *set, int fd, const struct address *client);
void connection_close_all(struct connection_set *set);
