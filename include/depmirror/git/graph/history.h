/* Lists the commits that a shallow fetch gets. */
#pragma once

#include "depmirror/store/objects.h"

/*
 * Adds the commits within `depth` of `tip` to `commits`. It passes neither a commit in `boundary`,
 * which may be NULL, nor one that is missing. Returns the depth that it reached.
 */
uint32_t history_list(struct objects *objects, const struct oid *tip, uint32_t depth,
                      const struct oids *boundary, struct oids *commits);
