/* Lists what a source tree will fetch, without building it or running any of its code. */
#pragma once

#include "depmirror/project/source_tree.h"

/* Every member may be NULL. */
struct scan_options {
    const struct strings *definitions; /* "NAME=VALUE", as for CMake's -D */
    const struct strings *platforms;   /* as for --platform; none means all platforms */
    /* These two are for a dependency that was unpacked, and so has no checkout to tell them. */
    const char *boundary; /* the directory that it was unpacked to */
    const char *url;      /* the repository that it came from */
};

/* Free the scan even if this fails. */
bool scan_tree_with_options(struct scan *scan, const char *directory,
                            const struct scan_options *options, struct error *error);
/* Scans for all platforms. */
bool scan_tree(struct scan *scan, const char *directory, const struct strings *definitions,
               struct error *error);
void scan_free(struct scan *scan);
