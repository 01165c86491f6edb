/* Reads the submodules of a mirrored repository's commits. */
#pragma once

#include "depmirror/store/repository.h"

/* `url` is absolute. A submodule with no network URL, or with no commit in the tree, is skipped. */
typedef void submodule_visitor(void *context, const char *url, const struct oid *commit);

bool submodules_each(const struct repository *repository, const char *repository_url,
                     const struct oids *commits, submodule_visitor *visit, void *context,
                     struct error *error);

struct submodule_link {
    const char *path;
    const char *url;
    struct oid commit;
    bool disabled; /* by `update = none` */
};

typedef void submodule_link_visitor(void *context, const struct submodule_link *link);

/* Like submodules_each(), with more about each submodule. */
bool submodules_each_link(const struct repository *repository, const char *repository_url,
                          const struct oids *commits, submodule_link_visitor *visit, void *context,
                          struct error *error);

/* Resolves `url` against `parent`, an http(s) URL. NULL if the result is not a network URL. */
char *submodules_absolute_url(const char *parent, const char *url);
