/* Downloaded content, under files/sha256/ by its hash. */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/store/store.h"

#define BLOB_DIRECTORY "files/sha256"

char *blob_path(const struct store *store, const struct sha256 *hash);
/*
 * Moves the file at `path`, whose hash the caller has computed, into the store. The caller has a
 * hold on that hash until the records are saved.
 */
bool blob_publish(const struct store *store, const char *path, const struct sha256 *hash,
                  struct error *error);

/* Opens the content, which is not collected while it is open. -1 if it is missing or damaged. */
int blob_open(const struct store *store, const struct sha256 *hash, uint64_t size);

enum blob_state {
    BLOB_SOUND,
    BLOB_ABSENT,
    BLOB_DAMAGED, /* or unreadable */
};
enum blob_state blob_examine(const struct store *store, const struct sha256 *hash);
