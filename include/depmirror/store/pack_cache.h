/*
 * A disk cache of complete responses to git fetches, under packs/. Each file has the bytes to send,
 * followed by their SHA-256 in hexadecimal. Any file may be deleted at any time.
 */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/store/repository.h"

/* A cached response that is open for sending. It may be zeroed. */
struct cached_pack {
    char *path;
    int fd;
    uint64_t length;
    struct cache_deps deps;
};

#define SCOPED_CACHED_PACK CLEANUP(cached_pack_free)

/* Opens a cached response, and updates its last-use time. Removes it if it is damaged. */
bool pack_cache_lookup(struct cached_pack *pack, const struct repository *repository,
                       const struct sha256 *key);
void cached_pack_free(struct cached_pack *pack);
bool pack_cache_is_damaged(const char *path);

/* Large, aligned writes get large folios in the page cache, which make sendfile a third cheaper. */
#define PACK_DRAFT_STEP (1 << 20)

/* A response that is being written. It may be zeroed. */
struct pack_draft {
    struct workdir workdir;
    int fd;
    uint64_t length;
    struct digest *digest;
};

/* Fails if the disk may be too full for a response from this repository. */
bool pack_draft_open(struct pack_draft *draft, const struct repository *repository,
                     struct error *error);
bool pack_draft_append(struct pack_draft *draft, const void *data, size_t length,
                       struct error *error);
/* Adds the draft to the cache, and trims the cache to `limit` bytes. Skips a very large draft. */
bool pack_draft_publish(struct pack_draft *draft, const struct repository *repository,
                        const struct sha256 *key, uint64_t limit, struct error *error);
void pack_draft_free(struct pack_draft *draft);

/* Returns the directory of a repository's cached responses. */
char *pack_cache_directory(const struct repository *repository);
/* Evicts the least recently used responses down to `limit` bytes. Returns the size left. */
uint64_t pack_cache_trim(const struct store *store, uint64_t limit);
