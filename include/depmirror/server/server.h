/* The state that answers requests: a mirror, its named locks and its CA. A reload replaces it. */
#pragma once

#include "depmirror/mirror/mirror.h"
#include "depmirror/server/authority.h"
#include "depmirror/server/listener.h"

/* A copy of the server's mirror that has another lock. */
struct named_lock {
    char *name;
    struct mirror mirror;
};

/* A zeroed server is closed. */
struct server {
    const struct mirror *mirror;
    const struct listener *listener;
    struct authority *authority;
    SSL_CTX *tls; /* For TLS on the listener itself, or NULL. */
    ARRAY(struct named_lock) named;
    struct mirror for_peers; /* It has no lock, because each node of the fleet applies its own. */
    const struct service *service; /* Set by frontend_switch(). */
    bool is_isolated; /* It listens in a network namespace that only one build can reach. */
};

/* Starts no thread. Close the server whether or not this succeeds. */
bool server_open(struct server *server, const struct mirror *mirror,
                 const struct listener *listener, struct error *error);
void server_close(struct server *server);
/* Calls mirror_retire() for the named locks and for `for_peers`. */
void server_retire(struct server *server, const struct mirror *successor);

/* Returns the mirror for a named lock, or NULL if there is none. A NULL name means the default. */
const struct mirror *server_find_lock(const struct server *server, const char *name,
                                      struct error *error);

/* The server that gets new requests. A reload replaces it while it holds `lock` for writing. */
struct current_server {
    pthread_rwlock_t lock;
    const struct server *server;
};

/* Holds off a reload. A task that is started before server_unlock() may keep the server. */
const struct server *server_lock(struct current_server *current);
void server_unlock(struct current_server *current);
