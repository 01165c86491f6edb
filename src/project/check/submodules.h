/* Lists a checkout's submodules, from its .gitmodules, its config and its index. */
#pragma once

#include "depmirror/project/checkout.h"

struct submodule {
    char *name;
    char *path; /* relative to the superproject; path and name pass path_is_safe_relative() */
    char *url;
    char *commit;    /* NULL if the superproject is not a repository, as in a source archive */
    bool registered; /* `git submodule init` has put its URL in the config */
    bool disabled;   /* by `update = none`, or by being inactive */
    char
        *declared_url; /* the one in .gitmodules; `url` is the one in the config, if there is one */
};

struct submodule_list {
    ARRAY_MEMBERS(struct submodule);
    struct strings unlisted; /* paths in the index that .gitmodules gives no usable entry for */
    char *base_url;          /* where relative URLs start; or NULL */
};

/* Relative URLs start from the checkout's default remote, else from `url`, which may be NULL. */
void submodule_list_read(struct submodule_list *submodules, const struct checkout *checkout,
                         const char *url);
/* Whether the URL in the config is one that .gitmodules had in an earlier commit. */
bool submodule_url_changed(const struct submodule_list *submodules,
                           const struct submodule *submodule, const struct checkout *checkout);
void submodule_list_free(struct submodule_list *submodules);
