#include "depmirror/server/server.h"

#include "depmirror/base/task.h"
#include "depmirror/http/replay.h"
#include "depmirror/server/route.h"
#include "depmirror/store/lock_record.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define STOP_PATIENCE_MS 3000

static bool load_named_locks(struct server *server, struct error *error)
{
    const struct strings *settings = &server->mirror->config->lock.named;
    for (size_t i = 0; i < settings->count; i++) {
        const char *setting = settings->items[i];
        struct named_lock named = {text_slice(setting, strcspn(setting, " ")), *server->mirror};
        named.mirror.lock_path = strchr(setting, ' ') + 1;
        bool loaded = lock_load(&named.mirror.lock, named.mirror.lock_path, error);
        ARRAY_PUSH(&server->named, named);
        if (!loaded)
            return false;
        lock_record_save(&named.mirror.store, named.mirror.lock_path, &named.mirror.lock);
    }
    return true;
}

bool server_open(struct server *server, const struct mirror *mirror,
                 const struct listener *listener, struct error *error)
{
    *server = (struct server){mirror, listener, .authority = authority_open(&mirror->store, error)};
    return server->authority && load_named_locks(server, error);
}

static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

bool server_start(struct server *server, struct error *error)
{
    const struct mirror *mirror = server->mirror;
    SCOPED char *port = text_format("%d", server->listener->port);
    struct error ignored; /* it only spares a sync from taking us for its parent proxy */
    if (!claim_is_held(&mirror->store, CLAIM_SERVER, port))
        claim_take(&server->presence, &mirror->store, CLAIM_SERVER, port, &ignored);
    allow_many_descriptors();
    /* A journal must hear of every request. */
    replay_reset(mirror->journal ? 0 : (size_t)mirror->config->serve.replay);
    server->service =
        (struct service){route_request, server, .timeout = mirror->config->serve.timeout};
    server->acceptor = listener_start(server->listener, mirror->config, &server->service, error);
    return server->acceptor != NULL;
}

bool server_stop(struct server *server)
{
    if (server->acceptor)
        listener_stop(server->acceptor);
    server->acceptor = NULL;
    claim_release(&server->presence);
    return task_stop_all(STOP_PATIENCE_MS);
}

void server_close(struct server *server)
{
    for (size_t i = 0; i < server->named.count; i++) {
        free(server->named.items[i].name);
        lock_free(&server->named.items[i].mirror.lock);
    }
    free(server->named.items);
    claim_release(&server->presence);
    authority_close(server->authority);
    *server = (struct server){0};
}

const struct mirror *server_find_lock(const struct server *server, const char *name,
                                      struct error *error)
{
    if (!name || strcasecmp(name, CONFIG_DEFAULT_LOCK) == 0)
        return server->mirror;
    for (size_t i = 0; i < server->named.count; i++)
        if (strcasecmp(server->named.items[i].name, name) == 0)
            return &server->named.items[i].mirror;
    /* The name is not repeated, since it may be a credential that was meant for another proxy. */
    error_set(error, ERROR_FORBIDDEN, "the request names a lock that this depmirror does not have");
    error_hint(error, "check the name against lock.named in its config");
    return NULL;
}
