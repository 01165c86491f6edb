/* The result of a check. */
#pragma once

#include "depmirror/project/check/external_project.h"
#include "depmirror/project/checkout.h"

/* One broken dependency. Paths are absolute. The URL may contain secrets. */
struct finding {
    struct diagnosis diagnosis;
    char *path;
    char *url;             /* NULL for a local archive */
    char *ref;             /* the commit, tag or branch that is wanted; NULL if none is recorded */
    char *acceptable_head; /* the current HEAD, if the build can use it in place of `ref` */

    bool refetch;     /* the build fetched it in its own way, and must do that again */
    bool replaceable; /* or else a copy of `url` may be put at `path` */
    bool is_clone;    /* or else it may get its files back from its own repository */
    char *hash;       /* what a download must have, as "ALGORITHM=HEX"; or NULL */

    const struct external *external; /* NULL for a submodule or a file(DOWNLOAD) */
    const struct external *owner;    /* the external project that a submodule came with, if any */
    char *module;                    /* a submodule's name */
    char *parent_git_directory;      /* the git directory of a submodule's superproject */
    char *declared_url;              /* a submodule's URL in .gitmodules, if that is not `url` */
    bool url_changed; /* `url` is an earlier URL from .gitmodules, not the user's own choice */
};

/* Something that looks like a dependency, but may or may not be whole. */
struct unjudged {
    char *path;
    char *reason; /* safe to print */
    bool suspect; /* it is probably broken */
};

struct check {
    char *top;
    struct build_tree tree;
    size_t checked;
    size_t skipped; /* dependencies that the build has not reached, or does not need */
    ARRAY(struct unjudged) unjudged; /* sorted by path */
    ARRAY(struct finding) findings;  /* sorted by path; none is inside a broken checkout */
};
