/*
 * The patterns of --exclude. A pattern is a shell glob. It matches whole components of a
 * dependency's URL, of the path of the file that declares it, or of its name. So "examples",
 * "acme/private" and "*.zip" all work.
 */
#pragma once

#include "depmirror/project/source_tree.h"

/* Set `patterns`, and zero the rest. */
struct exclusions {
    const struct strings *patterns;
    struct table matched; /* the patterns that have excluded something */
    size_t count;         /* of what was excluded */
};

bool exclusions_match(struct exclusions *exclusions, const struct dependency *dependency);
/* Removes the dependencies and the unresolved entries that match. */
void exclusions_apply(struct exclusions *exclusions, struct scan *scan);
/* Prints a warning for each pattern that has matched nothing, since it may be a typing mistake. */
void exclusions_warn_of_unmatched(const struct exclusions *exclusions);
void exclusions_free(struct exclusions *exclusions);
