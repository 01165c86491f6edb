/* Recovers the intact objects from a git pack that is damaged or was cut short. */
#pragma once

#include "depmirror/base/error.h"

#include "depmirror/store/pack_scan.h"

/*
 * Writes a pack for packs_stage() to `path`. If the index is valid, the new pack has every object
 * whose bytes and delta bases are intact. Otherwise it is a copy of all the bytes that can be read.
 * `pack` has no extension. Fails only if it cannot write, or is out of descriptors or memory.
 */
bool pack_recover(const char *pack, const char *path, struct error *error);

/* Reads the object count from a pack's header. It is 0 if the header is short or not valid. */
bool pack_read_object_count(int fd, uint32_t *count, struct error *error);

/*
 * Truncates a pack before its first incomplete or damaged object, and rewrites the count and the
 * checksum. If `count` is set to 0, the file is not a usable pack.
 */
bool pack_truncate(int fd, uint32_t *count, struct error *error);
