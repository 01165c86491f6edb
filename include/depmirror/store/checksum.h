/* git's binary files (packs, their indexes, bitmaps, commit graphs) end in the SHA-1 of the rest.
 */
#pragma once

#include "depmirror/base/error.h"
#include "depmirror/base/oid.h"

/* Hashes the first `length` bytes. Sets errno on failure. */
bool checksum_compute(int fd, uint64_t length, struct oid *sum);
/* Fails, saying why, if the file cannot be read or does not end in its checksum. */
bool checksum_check(const char *path, struct error *error);
/* Checks a pack, its index, and that they belong together. `pack` has no extension. */
bool checksum_check_pack(const char *pack, struct error *error);
