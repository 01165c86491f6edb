#include "depmirror/server/server.h"

#include "depmirror/store/lock_record.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

static bool load_named_locks(struct server *server, struct error *error)
{
    const struct strings *settings = &server->mirror->config->lock.named;
    for (size_t i = 0; i < settings->count; i++) {
        const char *setting = settings->items[i];
        const char *path = strchr(setting, ' ') + 1;
        struct lock lock;
        bool loaded = lock_load(&lock, path, error);
        struct named_lock named = {text_slice(setting, strcspn(setting, " ")),
                                   mirror_derive(server->mirror, &lock, path)};
        ARRAY_PUSH(&server->named, named);
        if (!loaded)
            return false;
        lock_record_save(&named.mirror.store, named.mirror.lock_path, &named.mirror.lock);
    }
    return true;
}

static int no_passphrase(char *buffer, int size, int writing, void *context)
{
    return -1;
}

static bool load_listener_certificate(struct server *server, struct error *error)
{
    const char *certificate = server->mirror->config->serve.certificate;
    const char *key = server->mirror->config->serve.key;
    if (!certificate && !key)
        return true;
    server->tls = authority_new_context();
    if (server->tls)
        SSL_CTX_set_default_passwd_cb(server->tls, no_passphrase);
    const char *fault = !certificate ? "serve.key is set, and serve.certificate is not" : NULL;
    if (!fault && (!server->tls || !SSL_CTX_use_certificate_chain_file(server->tls, certificate)))
        fault = "serve.certificate is missing, or holds no certificate in PEM form";
    if (!fault &&
        (!SSL_CTX_use_PrivateKey_file(server->tls, key ? key : certificate, SSL_FILETYPE_PEM) ||
         !SSL_CTX_check_private_key(server->tls)))
        fault = "serve.key is missing, has a passphrase, or is not that certificate's key";
    ERR_clear_error();
    if (!fault)
        return true;
    error_set(error, ERROR_INPUT, "%s", fault);
    error_hint(error, "name two PEM files that depmirror may read: the chain, and its key");
    return error_what(error, "cannot listen with TLS");
}

bool server_open(struct server *server, const struct mirror *mirror,
                 const struct listener *listener, struct error *error)
{
    *server = (struct server){mirror, listener,
                              .authority = authority_open(mirror->config, &mirror->store, error)};
    server->for_peers = mirror_derive(mirror, &(struct lock){0}, NULL);
    server->for_peers.journal = NULL;
    return server->authority && load_listener_certificate(server, error) &&
           load_named_locks(server, error);
}

void server_close(struct server *server)
{
    for (size_t i = 0; i < server->named.count; i++) {
        free(server->named.items[i].name);
        mirror_close_derived(&server->named.items[i].mirror);
        lock_free(&server->named.items[i].mirror.lock);
    }
    free(server->named.items);
    mirror_close_derived(&server->for_peers);
    SSL_CTX_free(server->tls);
    authority_close(server->authority);
    *server = (struct server){0};
}

void server_retire(struct server *server, const struct mirror *successor)
{
    for (size_t i = 0; i < server->named.count; i++)
        mirror_retire(&server->named.items[i].mirror, successor);
    mirror_retire(&server->for_peers, successor);
}

const struct mirror *server_find_lock(const struct server *server, const char *name,
                                      struct error *error)
{
    if (!name || strcasecmp(name, CONFIG_DEFAULT_LOCK) == 0)
        return server->mirror;
    for (size_t i = 0; i < server->named.count; i++)
        if (strcasecmp(server->named.items[i].name, name) == 0)
            return &server->named.items[i].mirror;
    /* The error omits the name, which may be a credential that was meant for another proxy. */
    error_set(error, ERROR_FORBIDDEN, "the request names a lock that this depmirror does not have");
    error_hint(error, "check the name against lock.named in its config");
    return NULL;
}

const struct server *server_lock(struct current_server *current)
{
    pthread_rwlock_rdlock(&current->lock);
    return current->server;
}

void server_unlock(struct current_server *current)
{
    pthread_rwlock_unlock(&current->lock);
}
