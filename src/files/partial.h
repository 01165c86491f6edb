/* A partial download: the bytes so far. They are kept in a locked work directory, so that another
 * process can resume from them. */
#pragma once

#include "depmirror/base/url.h"
#include "depmirror/store/file_record.h"
#include "depmirror/store/workdir.h"

/* Zeroed, it is closed. */
struct partial {
    struct workdir workdir;
    struct file_record record; /* The head of the response. Its status is 0 until that arrives. */
    struct sha256 source;      /* A hash of the URL that the record's validator came from. */
    int fd;
    uint64_t length;
    uint64_t synced;
    struct digest *digest;
};

/* Waits for the lock, and loads what an earlier download left. */
bool partial_open(struct partial *partial, const struct store *store, const char *key,
                  struct error *error);
/* With `keep`, the bytes stay on the disk for a later download. */
void partial_close(struct partial *partial, bool keep);

/* Keeps only the first `kept` bytes, in a new file, because clients may be reading the old one. */
bool partial_restart(struct partial *partial, uint64_t kept, struct error *error);
/* Sets the response that the bytes belong to. */
bool partial_describe(struct partial *partial, const struct file_record *record,
                      const struct sha256 *source, struct error *error);
bool partial_append(struct partial *partial, const char *data, size_t length, struct error *error);
/* Whether the bytes at `offset` equal `data`. The partial must be that long. */
bool partial_has(const struct partial *partial, uint64_t offset, const char *data, size_t length);

/* Remembers where a redirect led for these bytes. The URL must hold no secret. */
void partial_save_target(const struct partial *partial, const struct url *target);
bool partial_load_target(const struct partial *partial, struct url *target);

/* Files whose names begin with this hold later parts of the download; see piece.h. */
#define PARTIAL_PIECE_PREFIX "piece-"
/* How the paths of those files begin, if they are of this version and can still be trusted. */
char *partial_piece_prefix(const struct partial *partial);

/* Moves the bytes into the store, under the record's hash. */
bool partial_publish(const struct partial *partial, const struct store *store, struct error *error);
