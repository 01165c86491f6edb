/*
 * When each entry was last used, kept in index.db. It only orders a collection: an entry that the
 * index does not know counts as last used when it arrived, so a damaged index is just begun anew.
 */
#pragma once

#include "depmirror/base/table.h"
#include "depmirror/base/text.h"
#include "depmirror/store/store.h"

/* Touches no file: a task writes the uses in batches, and a last one when the tasks are stopped. */
void usage_note(const struct store *store, const char *key);

/* Zeroed, it knows of no use. */
struct usage {
    struct table times;
};

#define SCOPED_USAGE CLEANUP(usage_free)

/* Reads what it can. Returns false if the index is damaged. */
bool usage_load(struct usage *usage, const struct store *store);
/* The later of `arrived` and the last known use. */
int64_t usage_last(const struct usage *usage, const char *key, int64_t arrived);
void usage_free(struct usage *usage);

/* Drops entries that are gone, and begins the index anew if it is damaged or missing. */
void usage_forget(const struct store *store, const struct strings *keys);
void usage_reset(const struct store *store);
