/*
 * Decides whether a response continues the bytes that a download already has. Bytes are joined only
 * if they have the same validator, or if the hash of the whole file is known and will be checked.
 */
#pragma once

#include "depmirror/upstream/transfer.h"

/* The version of a file that a partial download belongs to. It borrows its strings. */
struct version {
    const char
        *validator;      /* A strong ETag or else a date; NULL if there is none that we can use. */
    const char *tag;     /* The ETag, even if it is weak; or NULL. */
    int64_t size;        /* -1 if unknown. */
    bool has_known_hash; /* Any response of the right size may be joined. */
};

/* Adds the header fields that ask for this version, from `offset` to the end. */
void version_ask_from(const struct version *version, uint64_t offset, struct headers *headers);
/* Whether the response's validator, or the known hash, allows its bytes to be joined. */
bool version_accepts(const struct version *version, const struct headers *response);
/* Whether the response is a 206 of this version that starts at `offset`. */
bool version_continues(const struct version *version, const struct transfer *transfer,
                       uint64_t offset);
/* Whether the response has content with another validator, which must not be joined. */
bool version_differs(const struct version *version, const struct transfer *transfer);
/* The size of the whole file, as a 200, a 206 or a 416 gives it; or -1. */
int64_t version_size_in(const struct transfer *transfer);
