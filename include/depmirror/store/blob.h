/* Downloaded content, under files/sha256/ by its hash. */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/store/store.h"

char *blob_path(const struct store *store, const struct sha256 *hash);
/* Moves the file at `path`, whose hash the caller has computed, into the store. */
bool blob_publish(const struct store *store, const char *path, const struct sha256 *hash,
                  struct error *error);

/* Opens the content, or gives -1 if it is missing or damaged. */
int blob_open(const struct store *store, const struct sha256 *hash, uint64_t size);
