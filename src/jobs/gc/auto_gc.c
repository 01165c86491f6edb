/* Decides when `serve` and `sync` collect garbage, and logs the result. */
#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/jobs/gc/gc.h"
#include "depmirror/store/pack_cache.h"
#include "depmirror/store/publish.h"

#include <errno.h>
#include <stdlib.h>

#define CHECK_MS 250
/* Only a new measurement of the store shows what other processes have added. */
#define MEASURE_MS 600000
#define RETRY_MS 30000
#define EXPIRE_MS 3600000
/* The thread sleeps this many times as long as it has worked. */
#define SLEEP_FACTOR 10

struct auto_gc {
    const struct mirror *mirror;
    pthread_t thread;
    struct progress progress; /* to sleep on, and for cancellation */

    /* Of the last collection: */
    uint64_t size;
    uint64_t published;
    bool failed;
    int64_t repeat_at;
    int64_t log_error_at;
};

static bool is_due(const struct auto_gc *auto_gc)
{
    const struct mirror *mirror = auto_gc->mirror;
    uint64_t added = publish_total() - auto_gc->published;
    bool timely = clock_now() >= auto_gc->repeat_at;
    if (timely && mirror->config->store.quota)
        return true;
    return (timely || added || !auto_gc->failed) &&
           gc_is_due(&mirror->store, mirror->config, auto_gc->size + added);
}

static void collect(struct auto_gc *auto_gc)
{
    const struct mirror *mirror = auto_gc->mirror;
    struct gc gc = {&mirror->store, mirror->config, .observe = gc_removal_log,
                    .progress = &auto_gc->progress};
    struct error error;
    auto_gc->published = publish_total();
    auto_gc->failed = !gc_run(&gc, &error);
    auto_gc->size = gc.size;
    /* Entries may be released or saved at any moment, so retry soon. */
    int64_t retry = gc.busy_size || gc.unsaved_size ? 2 * CHECK_MS : RETRY_MS;
    auto_gc->repeat_at = clock_now() + (auto_gc->failed ? retry : MEASURE_MS);
    if (!auto_gc->failed || error.kind == ERROR_CANCELLED || clock_now() < auto_gc->log_error_at)
        return;
    auto_gc->log_error_at = clock_now() + MEASURE_MS;
    if (gc.error_is_private) { /* an error reaches the status page, and a warning does not */
        log_warning("%s: %s", error.what, error.cause);
        error_set(&error, error.kind, "the server's log has the cause");
        error_what(&error, "cannot delete old content in %s", mirror->store.root);
    }
    log_error(&error);
}

/* Does not poll as progress_pause() does, so an idle server uses no CPU. */
static bool sleep_for(struct auto_gc *auto_gc, int64_t milliseconds)
{
    const struct config *config = auto_gc->mirror->config;
    int64_t deadline =
        clock_now() + (config->store.quota || config->store.floor ? milliseconds : EXPIRE_MS);
    for (struct progress_report report = {0};
         !auto_gc->progress.cancelled && clock_now() < deadline;)
        progress_watch(&auto_gc->progress, &report, deadline - clock_now());
    return !auto_gc->progress.cancelled;
}

static void *watch(void *argument)
{
    struct auto_gc *auto_gc = argument;
    int64_t expire_at = clock_now() + EXPIRE_MS;
    /* The limit may have been lowered since the cache was last written to. */
    pack_cache_trim(&auto_gc->mirror->store, (uint64_t)auto_gc->mirror->config->git.cache);
    const struct mirror *private = mirror_private(auto_gc->mirror, false, IGNORE_ERROR);
    if (private)
        pack_cache_trim(&private->store, (uint64_t) private->config->git.cache);
    for (int64_t pause = CHECK_MS; sleep_for(auto_gc, pause);) {
        int64_t began = clock_now();
        if (began >= expire_at) {
            gc_remove_expired(&auto_gc->mirror->store);
            expire_at = began + EXPIRE_MS;
        }
        if (is_due(auto_gc))
            collect(auto_gc);
        pause = MIN(MAX((clock_now() - began) * SLEEP_FACTOR, CHECK_MS), RETRY_MS);
    }
    return NULL;
}

struct auto_gc *auto_gc_start(const struct mirror *mirror, struct error *error)
{
    struct auto_gc *auto_gc = NEW(struct auto_gc);
    auto_gc->mirror = mirror;
    auto_gc->progress = progress_new();
    errno = pthread_create(&auto_gc->thread, NULL, watch, auto_gc);
    if (errno == 0)
        return auto_gc;
    error_errno(error, "cannot start a thread");
    progress_destroy(&auto_gc->progress);
    free(auto_gc);
    return NULL;
}

void auto_gc_stop(struct auto_gc **auto_gc)
{
    if (!*auto_gc)
        return;
    progress_cancel(&(*auto_gc)->progress);
    pthread_join((*auto_gc)->thread, NULL);
    progress_destroy(&(*auto_gc)->progress);
    free(*auto_gc);
    *auto_gc = NULL;
}

bool auto_gc_run_once(const struct mirror *mirror, struct error *error)
{
    struct gc gc = {&mirror->store, mirror->config, .observe = gc_removal_log};
    if (mirror->config->store.quota || gc_is_due(&mirror->store, mirror->config, 0))
        return gc_run(&gc, error);
    gc_remove_expired(&mirror->store);
    return true;
}
