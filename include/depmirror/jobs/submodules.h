/* Reads the submodules of a mirrored repository's commits. */
#pragma once

#include "depmirror/store/repository.h"

/* `url` is absolute. Submodules that are no network URL, or have no commit in the tree, are left
 * out. */
typedef void submodule_visitor(void *context, const char *url, const struct oid *commit);

bool submodules_each(const struct repository *repository, const char *repository_url,
                     const struct oids *commits, submodule_visitor *visit, void *context,
                     struct error *error);

/* `parent` is an http or https URL. NULL if the result is no network URL. */
char *submodules_absolute_url(const char *parent, const char *url);
