/*
 * The sorted ids in a pack's index, for a quick test of whether the pack has an object. libgit2
 * formats an error message for each pack that lacks one. With many packs, that is most of the time
 * of a walk.
 */
#pragma once

#include "depmirror/base/oid.h"

/* Zeroed, it may contain every id. So it does if the index cannot be read. */
struct pack_ids {
    const unsigned char *index;
    size_t size;
};

void pack_ids_open(struct pack_ids *ids, const char *index_path);
bool pack_ids_may_contain(const struct pack_ids *ids, const struct oid *oid);
void pack_ids_close(struct pack_ids *ids);
