/* Finds the version in the URL of a download, to tell when two URLs are releases of one file. */
#pragma once

#include "depmirror/base/text.h"

/* For https://example.org/v1.3/zlib-1.3.tar.gz: */
struct versioned_url {
    char *pattern; /* The URL with a space in place of each version. NULL if it has none. */
    char *name;    /* "zlib" */
    struct strings versions; /* "v1.3", "1.3" */
};

#define SCOPED_VERSIONED_URL CLEANUP(versioned_url_free)

void versioned_url_parse(struct versioned_url *parsed, const char *url);
void versioned_url_free(struct versioned_url *parsed);

/*
 * If the URLs differ only in their versions, returns the version of `a` that differs. If several
 * do, it is the last one. Otherwise returns NULL.
 */
const char *versioned_url_difference(const struct versioned_url *a, const struct versioned_url *b);
