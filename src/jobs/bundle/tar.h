/* Reads and writes the ustar format, for bundles. The reader checks the padding and the end marker
 * too, so it notices any change to an archive. General tar readers ignore both. */
#pragma once

#include "compression.h"
#include "depmirror/base/digest.h"
#include "depmirror/base/error.h"

#define TAR_END_SIZE 1024

/* The bytes that a member with that much content takes in the archive. */
uint64_t tar_member_size(uint64_t size);
/* Appends a member with the first `size` bytes of `content_fd`. The name is under 100 bytes. */
bool tar_add(struct compressor *output, const char *name, int content_fd, uint64_t size,
             struct error *error);
bool tar_end(struct compressor *output, struct error *error);

/* Set `input`, and zero the rest. */
struct tar_reader {
    struct decompressor *input;
    uint64_t offset; /* how many bytes have been read */
    bool ended;

    /* The current member, which is a regular file with a relative name that has no "..". */
    char name[260];
    uint64_t size;
};

/* Moves to the next member, or sets `ended`. Call tar_copy() once for each member. */
bool tar_next(struct tar_reader *reader, struct error *error);
/* Hashes the current member, and copies it to `to_fd` unless that is negative. */
bool tar_copy(struct tar_reader *reader, int to_fd, struct sha256 *hash, struct error *error);
