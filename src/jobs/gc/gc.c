#include "depmirror/jobs/gc/gc.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/store/evict.h"
#include "depmirror/store/lock_record.h"
#include "depmirror/store/outbox.h"
#include "depmirror/store/quarantine.h"
#include "depmirror/store/repository.h"
#include "depmirror/store/usage.h"
#include "depmirror/store/workdir.h"
#include "protection.h"

#include "depmirror/store/adopted.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOCK_KEY "the collection"
#define LOCK_POLL_MS 50
/* More than any floor, so nothing is evicted if statvfs() fails. */
#define UNKNOWN_SPACE (INT64_MAX / 2)

struct run {
    struct gc *gc;
    struct in_use exclusive;
    struct store private; /* not open if there is none */
    struct store adopted; /* likewise */
    struct catalog catalog;
    struct protection protection;
    bool has_protection;
    struct strings outboxes; /* of the buckets that must have an entry before it goes */
    struct strings gone[2];  /* keys in the public index, and in the private one */
};

static void run_free(struct run *run)
{
    catalog_free(&run->catalog);
    protection_free(&run->protection);
    strings_free(&run->outboxes);
    strings_free(&run->gone[false]);
    strings_free(&run->gone[true]);
    store_close(&run->private);
    store_close(&run->adopted);
    in_use_release(&run->exclusive);
}

static bool is_over_quota(const struct config *config, uint64_t size)
{
    return config->store.quota && size > (uint64_t)config->store.quota;
}

static bool is_beyond_limits(const struct config *config, uint64_t size, uint64_t free_space)
{
    return is_over_quota(config, size) || free_space < (uint64_t)config->store.floor;
}

bool gc_is_due(const struct store *store, const struct config *config, uint64_t size)
{
    return is_beyond_limits(config, size, fs_free_space(store->root, UNKNOWN_SPACE));
}

static bool needs_room(const struct gc *gc)
{
    return is_beyond_limits(gc->config, gc->size, gc->free_space);
}

static bool is_content(enum catalog_kind kind)
{
    return kind == CATALOG_REPOSITORY || kind == CATALOG_FILE;
}

static int compare_eviction_order(const void *left, const void *right)
{
    const struct catalog_entry *a = left;
    const struct catalog_entry *b = right;
    if (a->kind != b->kind && !(is_content(a->kind) && is_content(b->kind)))
        return a->kind < b->kind ? -1 : 1;
    /* Upstream may never be able to replace adopted content. */
    if (a->store->is_adopted != b->store->is_adopted)
        return a->store->is_adopted ? 1 : -1;
    if (a->used != b->used)
        return a->used < b->used ? -1 : 1;
    return strcmp(a->key, b->key);
}

static bool may_continue(const struct run *run, struct error *error)
{
    struct progress *progress = run->gc->progress;
    return !progress || progress_may_continue(progress, error);
}

static bool lock_collection(struct run *run, struct error *error)
{
    enum exclusive_result result;
    while ((result = in_use_try_mutex(&run->exclusive, run->gc->store, LOCK_KEY, error)) ==
               EXCLUSIVE_BUSY &&
           may_continue(run, error))
        usleep(LOCK_POLL_MS * 1000);
    return result == EXCLUSIVE_TAKEN;
}

static bool update_protection(struct run *run, struct error *error)
{
    const struct gc *gc = run->gc;
    if (run->has_protection && protection_is_current(&run->protection, gc->store))
        return true;
    protection_free(&run->protection);
    const struct store *stores[] = {gc->store, run->private.root ? &run->private : NULL,
                                    run->adopted.root ? &run->adopted : NULL};
    run->has_protection =
        protection_find(&run->protection, stores, gc->config, &run->catalog, error);
    return run->has_protection;
}

static bool find_outboxes(struct run *run, struct error *error)
{
    const struct gc *gc = run->gc;
    const char *bucket = gc->config->bucket.url;
    if (bucket && gc->config->bucket.save)
        strings_add_owned(&run->outboxes, outbox_path(gc->store, bucket));
    return bucket || !gc->any_bucket || outbox_list_all(gc->store, &run->outboxes, error);
}

static bool is_pending(const struct run *run, const char *record)
{
    for (size_t i = 0; i < run->outboxes.count; i++)
        if (outbox_is_pending(run->gc->store, run->outboxes.items[i], record))
            return true;
    return false;
}

static bool is_unsaved(const struct run *run, const struct catalog_entry *entry)
{
    if (entry->store != run->gc->store)
        return false;
    for (size_t i = 0; i < entry->records.count; i++)
        if (is_pending(run, entry->records.items[i].path))
            return true;
    SCOPED_REPOSITORY struct repository repository = {0};
    if (entry->kind != CATALOG_REPOSITORY ||
        !repository_init_from_key(&repository, entry->store, entry->key))
        return false;
    SCOPED char *view = repository_view_path(&repository);
    return is_pending(run, view);
}

static void record_removal(struct run *run, const struct catalog_entry *entry)
{
    struct gc *gc = run->gc;
    SCOPED char *name = catalog_entry_display(entry);
    gc->size -= entry->size;
    gc->free_space += entry->size;
    gc->freed += entry->size;
    if (is_content(entry->kind) && !entry->store->is_adopted)
        strings_add(&run->gone[entry->store->is_private], entry->key);
    gc->observe(gc->context, &(struct gc_removal){entry->kind, name, entry->size,
                                                  MAX(clock_wall() - entry->used, 0)});
}

/* A process that writes a lock file marks its content in use until the store has a copy of that
 * file. So protection is checked again once the entry is ours exclusively. */
static bool try_evict(struct run *run, const struct catalog_entry *entry, struct error *error)
{
    struct gc *gc = run->gc;
    bool content = is_content(entry->kind);
    if (content && !update_protection(run, error))
        return false;
    SCOPED_EVICTION struct eviction eviction = {0};
    enum exclusive_result result = protection_covers(&run->protection, entry)
                                       ? EXCLUSIVE_BUSY
                                       : eviction_begin(&eviction, entry->store, entry, error);
    if (result == EXCLUSIVE_FAILED || (content && !update_protection(run, error)))
        return false;
    if (protection_covers(&run->protection, entry)) {
        gc->protected_size += entry->size;
        return true;
    }
    if (result == EXCLUSIVE_TAKEN && is_unsaved(run, entry)) {
        gc->unsaved_size += entry->size;
        return true;
    }
    if (result == EXCLUSIVE_TAKEN && !gc->dry_run)
        result = eviction_remove(&eviction, error);
    if (result == EXCLUSIVE_TAKEN)
        record_removal(run, entry);
    else if (result == EXCLUSIVE_BUSY)
        gc->busy_size += entry->size;
    return result != EXCLUSIVE_FAILED;
}

static bool explain_shortfall(const struct gc *gc, struct error *error)
{
    const struct config *config = gc->config;
    bool quota = is_over_quota(config, gc->size);
    error_set(error, ERROR_DISK_FULL, "%s %s; %s is pinned or configured, and %s is in use",
              quota ? "the mirror still takes" : "the free space is still only",
              text_size(quota ? gc->size : gc->free_space).text, text_size(gc->protected_size).text,
              text_size(gc->busy_size).text);
    if (gc->unsaved_size)
        error_hint(error, "%s is not in the bucket yet: let `serve` or `sync` save it. %s",
                   text_size(gc->unsaved_size).text,
                   config->bucket.url ? "With bucket.save = off, it is deleted without being saved"
                                      : "If the mirror has no bucket any more, remove its outbox/");
    error_hint(error,
               "%s, shorten the lists under [sync], or end a lock's protection with "
               "`depmirror gc --forget FILE`; `depmirror status` lists the locks",
               quota ? "raise store.quota" : "make room on the disk, lower store.floor");
    return error_what(
        error, "cannot meet the %s of %s", quota ? "quota" : "free-space floor",
        text_size((uint64_t)(quota ? config->store.quota : config->store.floor)).text);
}

void gc_remove_expired(const struct store *store)
{
    workdir_sweep(store);
    lock_record_prune(store);
    quarantine_expire(store);
    CLEANUP(store_close) struct store private = {0};
    /* store_open_private() removes its abandoned work directories. */
    if (store_open_private(&private, store, false, IGNORE_ERROR))
        quarantine_expire(&private);
    CLEANUP(store_close) struct store adopted = {0};
    if (adopted_store_exists(store) && adopted_store_open(&adopted, store, false, IGNORE_ERROR))
        quarantine_expire(&adopted);
    adopted_remove_confirmed(store);
}

static bool evict_entries(struct run *run, struct error *error)
{
    struct gc *gc = run->gc;
    struct catalog *catalog = &run->catalog;
    if (!find_outboxes(run, error) || !catalog_load(catalog, gc->store, gc->progress, error))
        return false;
    if (store_has_private(gc->store) &&
        !(store_open_private(&run->private, gc->store, false, error) &&
          catalog_extend(catalog, &run->private, gc->progress, error)))
        return false;
    if (adopted_store_exists(gc->store) &&
        !(adopted_store_open(&run->adopted, gc->store, false, error) &&
          catalog_extend(catalog, &run->adopted, gc->progress, error)))
        return false;
    gc->size = catalog->size;
    gc->free_space = fs_free_space(gc->store->root, UNKNOWN_SPACE);
    if (catalog->count && needs_room(gc))
        qsort(catalog->items, catalog->count, sizeof(struct catalog_entry), compare_eviction_order);
    for (size_t i = 0; i < catalog->count && needs_room(gc); i++)
        if (!may_continue(run, error) || !try_evict(run, &catalog->items[i], error))
            return false;
    return true;
}

bool gc_run(struct gc *gc, struct error *error)
{
    const struct store *store = gc->store;
    CLEANUP(run_free) struct run run = {.gc = gc};
    if (!gc->dry_run && !lock_collection(&run, error))
        return error_what(error, "cannot delete old content in %s", store->root);
    if (!gc->dry_run)
        gc_remove_expired(store);
    bool done = evict_entries(&run, error);
    if (!gc->dry_run)
        usage_forget(store, &run.gone[false]);
    if (!gc->dry_run && run.gone[true].count)
        usage_forget(&run.private, &run.gone[true]);
    gc->error_is_private = !done && (run.private.root || run.adopted.root);
    if (!done)
        return error_what(error, "cannot delete old content in %s", store->root);
    return !needs_room(gc) || explain_shortfall(gc, error);
}

const char *gc_removal_kind(const struct gc_removal *removal)
{
    static const char *const names[] = {[CATALOG_CACHED_PACK] = "answer",
                                        [CATALOG_QUARANTINED] = "damage",
                                        [CATALOG_TRANSFER] = "transfer",
                                        [CATALOG_REPOSITORY] = "git",
                                        [CATALOG_FILE] = "file"};
    return names[removal->kind];
}

char *gc_removal_text(const struct gc_removal *removal, bool dry_run)
{
    char *text =
        text_format("%s %s %s (%s, unused for %s)", dry_run ? "would collect" : "collected",
                    gc_removal_kind(removal), removal->name, text_size(removal->size).text,
                    text_duration(MAX(removal->idle, 1000)).text);
    text_sanitize(text);
    return text;
}

void gc_removal_log(void *unused, const struct gc_removal *removal)
{
    SCOPED char *text = gc_removal_text(removal, false);
    if (is_content(removal->kind))
        log_warning("%s", text);
    else
        log_info("%s", text);
}
