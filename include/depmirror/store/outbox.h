/*
 * The records and views that have changed since they were saved to the bucket. Each is a link under
 * outbox/, so that any process can add one, and it outlives a restart and an outage.
 */
#pragma once

#include "depmirror/base/text.h"
#include "depmirror/store/store.h"

/* From now on, changes to the store are noted for that bucket. */
void outbox_open(struct store *store, const char *bucket);
/*
 * Notes that the record or view at `path` has just been written, for each bucket that the store has
 * had, whatever this process was told. It never fails the write.
 */
void outbox_add(const struct store *store, const char *path);

/* Whether what the store held before it had this bucket has been added. */
bool outbox_is_seeded(const struct store *store);
bool outbox_seed(const struct store *store, struct error *error);

/* Content that did not come back as it was saved, and is to be looked at by whoever saves next. */
void outbox_set_doubt(const struct store *store, const char *hash, bool doubted);
bool outbox_has_doubt(const struct store *store, const char *hash);

void outbox_list(const struct store *store, struct strings *names);

struct outbox_entry {
    char *link;
    char *record; /* its path within the store */
    int64_t added;
};

#define SCOPED_OUTBOX_ENTRY CLEANUP(outbox_entry_free)

/* A change from now on makes a new entry. This one stays in the list until it is done. */
bool outbox_take(struct outbox_entry *entry, const struct store *store, const char *name);
void outbox_done(const struct outbox_entry *entry);
void outbox_entry_free(struct outbox_entry *entry);
