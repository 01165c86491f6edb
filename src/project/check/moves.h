/* A build that was made elsewhere, as in a container, records paths that have since moved. */
#pragma once

#include "depmirror/base/text.h"

struct moves {
    ARRAY_MEMBERS(struct move);
};

/* Compares `directory` with the paths that its CMakeCache.txt records, if it has one. */
void moves_detect(struct moves *moves, const char *directory, const char *top);
/*
 * Maps a path that was read from the file `origin`. Returns NULL if `path` is not absolute, or if
 * it exists only on the machine that made the build.
 */
char *moves_apply(const struct moves *moves, const char *path, const char *origin);
void moves_free(struct moves *moves);
