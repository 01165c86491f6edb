#include "depmirror/mirror/mirror.h"

#include "depmirror/base/clock.h"
#include "depmirror/mirror/environment_ca.h"
#include "depmirror/recorder/journal.h"
#include "depmirror/store/lock_record.h"
#include "depmirror/store/outbox.h"
#include "depmirror/store/reserve.h"

#include "depmirror/store/adopted.h"
#include <curl/curl.h>
#include <openssl/err.h>
#include <openssl/x509_vfy.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t private_mutex = PTHREAD_MUTEX_INITIALIZER;

static bool check_upstream_ca(const char *path, struct error *error)
{
    X509_STORE *trial = X509_STORE_new();
    bool usable = trial && X509_STORE_load_locations(trial, path, NULL);
    X509_STORE_free(trial);
    ERR_clear_error();
    if (usable)
        return true;
    error_set(error, ERROR_INPUT, "%s is missing, or holds no certificate in PEM form", path);
    return error_what(error, "cannot use --upstream-ca");
}

bool mirror_open(struct mirror *mirror, const struct config *config, int own_port,
                 struct error *error)
{
    *mirror =
        (struct mirror){.config = config, .lock_path = config->lock.file, .own_port = own_port};
    INVARIANT(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    if (config->lock.frozen && !config->lock.file && !config->lock.named.count) {
        error_set(error, ERROR_INPUT, "--frozen needs a lock, and no --lock FILE is given");
        return error_hint(error, "add --lock FILE");
    }
    if (!config->upstream.ca)
        environment_ca_load(); /* before `run` changes the environment */
    bool opened = (!config->lock.file || lock_load(&mirror->lock, config->lock.file, error)) &&
                  (!config->upstream.ca || check_upstream_ca(config->upstream.ca, error)) &&
                  store_open(&mirror->store, config->store.data, error) &&
                  parent_proxy_init(&mirror->parent, config, &mirror->store, own_port, error);
    if (opened) {
        mirror->name = node_name_make(&mirror->store, own_port);
        mirror->store.reserve = config->store.reserve == CONFIG_AUTO
                                    ? reserve_default(&mirror->store, (uint64_t)config->store.floor)
                                    : (uint64_t)config->store.reserve;
    }
    if (opened && config->bucket.url && config->bucket.save && !mirror->store.read_only)
        outbox_open(&mirror->store, config->bucket.url);
    if (opened && config->lock.file)
        lock_record_save(&mirror->store, config->lock.file, &mirror->lock);
    return opened;
}

struct mirror mirror_derive(const struct mirror *base, const struct lock *lock,
                            const char *lock_path)
{
    return (struct mirror){.config = base->config,
                           .store = base->store,
                           .lock = *lock,
                           .lock_path = lock_path,
                           .journal = base->journal,
                           .parent = base->parent,
                           .own_port = base->own_port,
                           .name = base->name,
                           .successor = base->successor,
                           .uses_adopted = base->uses_adopted};
}

const struct mirror *mirror_private(const struct mirror *mirror, bool create, struct error *error)
{
    if (mirror->store.is_private)
        return mirror;
    if (!mirror->config->private.mirror) {
        error_set(error, ERROR_FORBIDDEN, "it needs credentials, and private.mirror is off");
        return NULL;
    }
    pthread_mutex_lock(&private_mutex);
    struct store store = {0};
    if (!mirror->private && store_open_private(&store, &mirror->store, create, error)) {
        struct mirror *private = NEW(struct mirror);
        *private = mirror_derive(mirror, &mirror->lock, mirror->lock_path);
        private->store = store;
        ((struct mirror *)mirror)->private = private;
    } else {
        store_close(&store);
    }
    pthread_mutex_unlock(&private_mutex);
    return mirror->private;
}

static void close_inner(struct mirror *inner)
{
    if (inner) {
        mirror_close_derived(inner);
        store_close(&inner->store);
    }
    free(inner);
}

void mirror_close_derived(struct mirror *mirror)
{
    close_inner(mirror->private);
    close_inner(mirror->adopted);
    mirror->private = NULL;
    mirror->adopted = NULL;
}

void mirror_close(struct mirror *mirror)
{
    bool may_have_confirmed = mirror->adopted != NULL;
    mirror_close_derived(mirror);
    if (may_have_confirmed)
        adopted_remove_confirmed(&mirror->store);
    parent_proxy_free(&mirror->parent);
    lock_free(&mirror->lock);
    store_close(&mirror->store);
}

void mirror_retire(struct mirror *mirror, const struct mirror *successor)
{
    pthread_mutex_lock(&private_mutex);
    mirror->successor = successor;
    if (mirror->private)
        mirror->private->successor = successor;
    pthread_mutex_unlock(&private_mutex);
}

const struct mirror *mirror_latest(const struct mirror *mirror)
{
    while (mirror->successor)
        mirror = mirror->successor;
    return mirror;
}

bool mirror_is_fresh(const struct mirror *mirror, int64_t checked)
{
    /* A recorded build refreshes each entry once at most, so it never sees two versions. */
    const struct journal *journal = mirror->journal;
    if (journal && (checked >= journal->began || journal->always_revalidate))
        return checked >= journal->began;
    return mirror_fresh_for(mirror, checked) > 0;
}

int64_t mirror_fresh_for(const struct mirror *mirror, int64_t checked)
{
    return checked ? mirror->config->refresh.after - clock_age(checked) : 0;
}

/* What the user can do about a status that upstream gave. NULL if the status says nothing. */
static const char *hint_for_status(int status)
{
    switch (status) {
    case 401:
        return "it is gone, or it needs credentials that upstream accepts";
    case 403:
        return "upstream forbids it: check the credentials and their rights, and that the URL has "
               "not expired";
    case 413:
        return "upstream, or a proxy in front of it, limits the size of requests: ask for less at "
               "a time";
    case 429:
        return "upstream limits requests: wait, or give the client credentials";
    case 451:
        return "upstream blocks it for legal reasons: get it from another source";
    default:
        break;
    }
    if (status >= 500)
        return "upstream is failing: try again later, or add a fallback.source";
    return status >= 300
               ? "upstream does not accept this request: check the URL and the client's options"
               : NULL;
}

bool mirror_explain_failure(const char *url, struct error *error)
{
    SCOPED char *word = text_shell_quote(url);
    const char *hint = hint_for_status(error->upstream_status);
    if (error->upstream_status == 404 || error->upstream_status == 410)
        error_hint(error, "check the URL; once it exists, `depmirror sync %s` fetches it", word);
    else if (hint)
        error_hint(error, "%s", hint);
    else if (error_is_outage(error))
        error_hint(error, "run `depmirror sync %s`%s where there is a network", word,
                   text_ends_with(url, "?...") ? ", with the whole query," : "");
    else if (error->kind == ERROR_UPSTREAM)
        error_hint(error, "check the URL, and that this network needs no login in a browser first");
    return error_what(error, "cannot fetch %s", url);
}

bool mirror_refuse_unpinned(const struct mirror *mirror, const char *subject, struct error *error)
{
    error_set(error, ERROR_FORBIDDEN, "%s is not in the lock, and --frozen is set", subject);
    if (!mirror->lock_path)
        return error_hint(error, "name a lock in the proxy's or the gateway's URL");
    return error_hint(error,
                      "run the build once under `depmirror run` without --frozen, to pin it in %s",
                      mirror->lock_path);
}
