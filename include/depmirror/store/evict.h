/*
 * Removes a catalog entry from the store, for gc. It needs no free disk space. Records and views
 * are removed before the content that they refer to, so a crash leaves no dangling reference.
 */
#pragma once

#include "depmirror/store/catalog.h"

/* A zeroed eviction has no locks. */
struct eviction {
    const struct store *store;
    const struct catalog_entry *entry;
    struct in_use key_lock;
    struct in_use file_lock;
};

#define SCOPED_EVICTION CLEANUP(eviction_end)

/* Locks the entry exclusively. It is busy if it is in use, or has changed since it was listed. */
enum exclusive_result eviction_begin(struct eviction *eviction, const struct store *store,
                                     const struct catalog_entry *entry, struct error *error);
/* A file is still busy if one of its records cannot be locked. The file then stays. */
enum exclusive_result eviction_remove(const struct eviction *eviction, struct error *error);
void eviction_end(struct eviction *eviction);

/* Removes a file record, unless it now refers to content other than `hash`. */
bool evict_record(const struct store *store, const char *path, const struct sha256 *hash,
                  struct error *error);
