/* Which refs a listing covers, and the `ref-prefix` lines that ask for them in protocol v2. */
#pragma once

#include "depmirror/base/text.h"
#include "depmirror/store/view.h"

/* HEAD, branches and tags, plus `all` refs or those with `prefixes`. */
struct scope {
    bool all;
    struct strings prefixes;
    bool narrow; /* Of the branches and tags too, it covers only those with `prefixes`. */
};

bool scope_contains(const struct scope *scope, const char *name);
/* Adds none for `all`. */
void scope_list_prefixes(const struct scope *scope, struct strings *prefixes);
/*
 * For a listing that was cut after `listed`, which must not be empty. The prefixes match each name
 * of the scope that sorts after those, and a few that do not.
 */
void scope_list_prefixes_after(const struct scope *scope, const struct view_refs *listed,
                               struct strings *prefixes);
