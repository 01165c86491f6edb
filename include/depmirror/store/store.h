/*
 * The store is the mirror's data directory. docs/internals.md has its layout. Every function in the
 * store folder may block. open.c implements the functions that open and close a store.
 */
#pragma once

#include "depmirror/base/error.h"

#include <stdint.h>

#define STORE_REPAIR_HINT "run `depmirror verify --repair`"

struct store {
    char *root;                  /* absolute */
    struct lasting_marks *marks; /* See in_use.h. NULL after store_open_to_read(). */
    /* We may not write to `root`. Scratch workdirs are then made outside it. */
    bool read_only;
    /* Keep all in-use marks until store_close(), for pins that no saved lock has yet. */
    bool keep_in_use;
    bool is_private;
    bool is_adopted;             /* See adopted.h. */
    const struct store *adopted; /* Set only in an overlay; see adopted.h. */
    uint64_t reserve;            /* See reserve.h. 0 for none. */
    char *outbox;                /* See outbox.h. NULL unless there is a bucket to save to. */
};

/* Creates the store if needed, and removes abandoned work. Refuses an unknown format. A store that
 * we may not write to is opened with `read_only` set. */
bool store_open(struct store *store, const char *root, struct error *error);
/* Opens the store read-only. A store that does not exist reads as empty. */
bool store_open_to_read(struct store *store, const char *root, struct error *error);
/* Calls store_open() or store_open_to_read(), but fails if the store does not exist. */
bool store_open_existing(struct store *store, const char *root, bool to_write, struct error *error);
/*
 * Opens the private store inside `outer`, for content that needs credentials. Only its owner can
 * read it. It has the same layout as `outer`, and shares no files with it. If it does not exist, it
 * is created if `create` is set; otherwise the call fails.
 */
bool store_open_private(struct store *store, const struct store *outer, bool create,
                        struct error *error);
bool store_has_private(const struct store *outer);
bool store_is_writable(const struct store *store);
void store_close(struct store *store);

PRINTF_LIKE(2) char *store_path(const struct store *store, const char *format, ...);
