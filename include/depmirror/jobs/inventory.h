/* Lists the repositories, files and locks in the store, for `status` and the status page. */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/config/config.h"
#include "depmirror/store/store.h"

struct inventory_entry {
    char *url; /* without secrets */
    uint64_t size;
    int64_t age;  /* since upstream confirmed it; -1 if it was only ever fetched by its pins */
    int64_t idle; /* since a client last asked for it, or else since it arrived */
    struct strings locks; /* the paths of the locks that pin it */
    size_t pins;          /* the largest number of pins in one of those locks */
    bool configured;      /* by sync.git or sync.file */
    bool is_private;
    bool is_adopted; /* from the disk, and upstream has not confirmed it */
    bool is_shared;  /* `serve` may give it to any client */

    /* Of a repository: */
    char *path;
    size_t refs; /* that can be served */
    bool complete;

    /* Of a file: */
    struct sha256 hash;
};

struct inventory_entries {
    ARRAY_MEMBERS(struct inventory_entry); /* sorted by URL */
};

struct inventory_lock {
    char *path;
    bool reachable; /* if false, only the store's copy protects its pins */
};

struct inventory {
    struct inventory_entries repositories;
    struct inventory_entries files;
    ARRAY(struct inventory_lock) locks;
};

/* Lists the public store. Reads every record, so it is slow in a large store. */
void inventory_take(struct inventory *inventory, const struct store *store,
                    const struct config *config);
/* Lists this user's adopted store too, and if asked the private one. Always free the inventory. */
bool inventory_take_all(struct inventory *inventory, const struct store *store, bool with_private,
                        const struct config *config, struct error *error);
void inventory_free(struct inventory *inventory);
