/* What the mirror holds. */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/store/store.h"

struct inventory_entry {
    char *url; /* without secrets */
    uint64_t size;
    int64_t age; /* since upstream confirmed it; -1 if it was only ever fetched by its pins */

    /* Of a repository: */
    char *path;
    size_t refs; /* that can be served */
    bool complete;

    /* Of a file: */
    struct sha256 hash;
};

struct inventory_entries {
    struct inventory_entry *items; /* sorted by URL */
    size_t count;
    size_t capacity;
};

struct inventory {
    struct inventory_entries repositories;
    struct inventory_entries files;
};

void inventory_take(struct inventory *inventory, const struct store *store);
void inventory_free(struct inventory *inventory);
