/*
 * Finds the files that a build deletes, renames or empties on purpose. It reads the operands of
 * commands such as `rm` and file(REMOVE), and the headers of patches.
 */
#pragma once

#include "depmirror/base/text.h"

enum removal {
    REMOVAL_NONE,
    REMOVAL_MAYBE, /* only a wildcard matches, as in `rm *.h` */
    REMOVAL_NAMED,
};

/* Both add glob patterns for the end of a path. A build file's comments must be blank. */
void removals_read_build_file(struct strings *patterns, const char *text);
void removals_read_patch(struct strings *patterns, const char *text);

/* `path` is absolute. */
enum removal removals_match(const struct strings *patterns, const char *path);
