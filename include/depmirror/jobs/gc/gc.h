/* Garbage collection. Evicts content until the public and private stores together are within
 * `store.quota`, and the disk has `store.floor` free. docs/server.md has the rules. */
#pragma once

#include "depmirror/mirror/mirror.h"
#include "depmirror/store/catalog.h"

struct gc_removal {
    enum catalog_kind kind;
    const char *name;
    uint64_t size;
    int64_t idle; /* since its last use */
};

/* Set the first seven members, and zero the rest. */
struct gc {
    const struct store *store;
    const struct config *config;
    bool dry_run;
    void (*observe)(void *context, const struct gc_removal *removal);
    void *context;
    struct progress *progress; /* for cancellation; may be NULL */
    /* If the config has no bucket, wait for every bucket that the store has had. */
    bool any_bucket;

    uint64_t size;       /* of the store, afterwards */
    uint64_t free_space; /* on the disk, afterwards */
    uint64_t freed;
    /* The sizes of the entries that were due for eviction, but had to stay: */
    uint64_t protected_size;
    uint64_t busy_size;
    uint64_t unsaved_size; /* The bucket may lack them. */
    bool error_is_private; /* the error may name private content */
};

/* Fails if a limit cannot be met. Waits for any other collection of the same store. */
bool gc_run(struct gc *gc, struct error *error);
/* Removes abandoned work directories, superseded copies of locks, and old quarantined files. */
void gc_remove_expired(const struct store *store);
/* Whether a store of `size` bytes breaks a limit. */
bool gc_is_due(const struct store *store, const struct config *config, uint64_t size);

const char *gc_removal_kind(const struct gc_removal *removal);
char *gc_removal_text(const struct gc_removal *removal, bool dry_run);
/* An observer that logs the removal. It is a warning if a fetch may now need upstream. */
void gc_removal_log(void *unused, const struct gc_removal *removal);

/* Starts a thread that collects whenever a limit is broken. The thread inherits the caller's signal
 * mask. The mirror must outlive it. Returns NULL on failure. */
struct auto_gc *auto_gc_start(const struct mirror *mirror, struct error *error);
/* Cancels the thread, which stops at the next file, and joins it. `*auto_gc` may be NULL. */
void auto_gc_stop(struct auto_gc **auto_gc);

/* Runs one logged collection, if the config sets a limit. Fails as gc_run() does. */
bool auto_gc_run_once(const struct mirror *mirror, struct error *error);
