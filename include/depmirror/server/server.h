/* A running proxy: a mirror, its named locks and its CA, behind a listener. */
#pragma once

#include "depmirror/server/authority.h"
#include "depmirror/server/listener.h"
#include "depmirror/store/claim.h"
#include "depmirror/upstream/mirror.h"

/* The same mirror, but for its lock. */
struct named_lock {
    char *name;
    struct mirror mirror;
};

/* Zeroed, it is closed. */
struct server {
    const struct mirror *mirror;
    const struct listener *listener;
    struct authority *authority;
    struct {
        struct named_lock *items;
        size_t count;
        size_t capacity;
    } named;

    struct claim presence;
    struct service service;
    struct acceptor *acceptor;
};

/* Starts no thread. Close the server whether or not this succeeds. */
bool server_open(struct server *server, const struct mirror *mirror,
                 const struct listener *listener, struct error *error);
/* Serves on threads of its own, which inherit the caller's signal mask. */
bool server_start(struct server *server, struct error *error);
/*
 * Closes all connections and ends all tasks. False if some would not end, as when they wait for
 * another process's lock: then free nothing, and leave by _exit(), which the store survives.
 */
bool server_stop(struct server *server);
void server_close(struct server *server);

/* The mirror under the lock of that name; NULL names the default. Gives NULL if there is none. */
const struct mirror *server_find_lock(const struct server *server, const char *name,
                                      struct error *error);
