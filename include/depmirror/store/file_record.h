/*
 * The metadata of a cached download, stored as text under records/: the URL, the status, the
 * headers and the hash of the body. The body is a blob (store/blob.h).
 *
 * A "latest" record has the last response for a cache key. A "version" record says that a URL once
 * supplied a given hash. Pins use version records, so that a hash is served only under a URL that
 * supplied it.
 */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/cache_deps.h"
#include "depmirror/base/digest.h"
#include "depmirror/http/headers.h"
#include "depmirror/store/store.h"

#define FILE_RECORDS_LATEST "records/files"
#define FILE_RECORDS_VERSIONS "records/versions"
#define FILE_RECORD_LIMIT (1 << 20)
/* The `checked` of an adopted file. It is earlier than any real date. */
#define FILE_RECORD_UNCONFIRMED 1

struct file_record {
    char *url;       /* without signature parameters */
    bool repeatable; /* A plain GET of `url` has this record's cache key. */
    int status;
    struct headers headers;
    struct sha256 hash;           /* Empty for a response to HEAD. */
    int64_t size;                 /* -1 while unknown */
    struct sha256 final_url_hash; /* A hash of the URL after redirects, without its query. */
    int64_t checked;              /* when upstream last confirmed it */
    char *vary;      /* The request headers that Vary names, comma-separated, or NULL. */
    char *variant;   /* a hash of their values */
    bool direct;     /* The URL itself gave this answer, with no redirect between. */
    bool per_client; /* It set a cookie, or redirects to a signed URL, so each client asks anew. */
    bool dead_end;   /* It redirects to an error, so it is asked for anew, and never pinned. */

    /* These are never set in a stored record. */
    bool unsure;  /* The body may be truncated. */
    bool is_page; /* It is, or redirects to, a web page in the place of an archive. */
};

#define SCOPED_FILE_RECORD CLEANUP(file_record_free)

void file_record_copy(struct file_record *copy, const struct file_record *record);
void file_record_free(struct file_record *record);
bool file_record_is_redirect(const struct file_record *record);
/* Whether it is a 200, or a redirect that is not known to fail. An error never replaces those. */
bool file_record_is_good(const struct file_record *record);
void file_record_format(const struct file_record *record, struct buffer *text);
bool file_record_parse(struct file_record *record, const char *path, const struct buffer *text);
/* False if the file is missing or malformed. */
bool file_record_read(struct file_record *record, const char *path);

enum record_state {
    RECORD_VALID,
    RECORD_ABSENT,
    RECORD_DAMAGED,
    RECORD_UNREADABLE,
};
/* Reads a record and verifies its checksum. A damaged record is still filled in if it parses. */
enum record_state file_record_examine(struct file_record *record, const char *path,
                                      struct error *error);
char *file_record_path(const struct store *store, const char *key);
char *file_record_version_path(const struct store *store, const char *url,
                               const struct sha256 *hash);
bool file_record_write(const struct file_record *record, const struct store *store,
                       const char *path, struct error *error);

/*
 * These load and save the latest record for a cache key. The key is stored only as a hash, so it
 * may contain secrets. `deps` may be NULL.
 */
bool file_record_load(struct file_record *record, const struct store *store, const char *key,
                      struct cache_deps *deps);
bool file_record_save(const struct file_record *record, const struct store *store, const char *key,
                      struct error *error);

/* These load and save the version record for a URL and a hash. */
bool file_record_load_version(struct file_record *record, const struct store *store,
                              const char *url, const struct sha256 *hash, struct cache_deps *deps);
bool file_record_save_version(const struct file_record *record, const struct store *store,
                              struct error *error);

/* Removes a private record whose access has ended. If it cannot, this process stops loading it. */
void file_record_revoke(const char *path);

/* Visits all latest records that parse. Fails if one cannot be read, but visits the others. */
bool file_record_each(const struct store *store,
                      void (*visit)(void *context, const struct file_record *record), void *context,
                      struct error *error);
