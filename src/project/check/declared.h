/*
 * Finds the files that file(DOWNLOAD) wrote. CMake keeps no record of them, so this scans each
 * build's source, with the values in that build's cache.
 */
#pragma once

#include "checker.h"
#include "depmirror/project/source_tree.h"

/* What the build may have fetched to one path. Their own `path` is NULL. */
struct download_variants {
    ARRAY_MEMBERS(struct download_target);
};

struct declared {
    struct strings paths;  /* of files that exist, or must exist */
    struct table variants; /* of struct download_variants, by path */
    struct strings urls;   /* of every file that the build files name */
};

void declared_read(struct declared *declared, struct checker *checker);
/* The first URL whose file has this name, or NULL. */
const char *declared_url_named(const struct declared *declared, const char *name);
void declared_free(struct declared *declared);
