/* The content that gc must keep, in both stores: what a known lock pins, and what the config lists.
 * Their submodules and LFS objects are included. */
#pragma once

#include "depmirror/base/table.h"
#include "depmirror/config/config.h"
#include "depmirror/store/catalog.h"

/* A zeroed one protects nothing. */
struct protection {
    struct table repositories;   /* names, and "NAME COMMIT" for each submodule seen */
    struct table hashes;         /* of pinned files */
    struct table urls;           /* whose latest download is protected */
    struct strings lock_records; /* the records that it was built from */
};

/* Fails if a lock record or a repository is unreadable. Always free it. `stores` has the public
 * store, and then up to two others or NULL. */
bool protection_find(struct protection *protection, const struct store *const stores[3],
                     const struct config *config, const struct catalog *catalog,
                     struct error *error);
/* Returns false if the lock records have changed since protection_find(). */
bool protection_is_current(const struct protection *protection, const struct store *store);
bool protection_covers(const struct protection *protection, const struct catalog_entry *entry);
void protection_free(struct protection *protection);
