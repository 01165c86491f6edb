/* An external project of a build tree: which steps it has, and which of them have run. */
#pragma once

#include "depmirror/base/text.h"

enum external_kind {
    EXTERNAL_GIT,
    EXTERNAL_ARCHIVE,
    EXTERNAL_OTHER, /* any other method, such as a DOWNLOAD_COMMAND, or existing files */
};

struct external {
    enum external_kind kind;
    char *name;
    char *stamp_directory;
    char *method; /* as CMake records it, such as "git" or "custom"; NULL if it has no record */
    bool direct;  /* FetchContent runs its steps itself, without a sub-build (policy CMP0168) */
    char *source; /* NULL for a download that is not extracted */
    struct strings urls; /* alternatives; none for a local archive */

    char *ref;
    char *remote;
    bool submodules;                /* the clone fetches its submodules */
    bool recursive;                 /* and their submodules */
    struct strings submodule_paths; /* GIT_SUBMODULES; empty means all */

    char *command;            /* a DOWNLOAD_COMMAND, as a CMake list; or NULL */
    char *download_directory; /* where `command` runs */
    bool preexisting;         /* it has no download step, and CMake found files in `source` */

    char *archive;
    char *hash; /* "ALGORITHM=HEX", or NULL */
    char *copy; /* where FetchContent copies a download that is not extracted; or NULL */
};

/* A directory that CMake has configured. */
struct build {
    char *directory;
    char *source; /* NULL if the source is not on this machine */
    bool nested;  /* inside another build, as an external project's build is */
};

struct build_tree {
    ARRAY(struct build) builds;
    ARRAY(struct external) externals;
    struct strings repositories; /* every directory that has a .git, parents first */
    struct strings archives;     /* every file with an archive extension */
    struct strings rules;        /* the generated Makefiles and Ninja files */
    struct strings candidates;   /* directories that are named or placed as dependencies are */
    struct strings unparsed;     /* records and stamps that gave no external project */
    struct strings unreadable;   /* directories that this user may not list */
};

/* Whether `path` is in a source directory that was extracted from an archive. */
bool build_tree_has_extracted(const struct build_tree *tree, const char *path);

/* The file that marks a step, such as "download", as done. */
char *external_stamp(const struct external *external, const char *step);
/* Adds that file, and its counterparts for each configuration of a multi-config generator. */
void external_stamps(const struct external *external, const char *step, struct strings *stamps);
/* Whether the build has begun its download step. */
bool external_is_reached(const struct external *external);
/* Whether it has a download method that must leave files in `source`. */
bool external_has_known_method(const struct external *external);
bool external_has_stamp(const struct external *external, const char *step);
/* True unless the generated rules say that there is no patch step. */
bool external_may_patch(const struct build_tree *tree, const struct external *external);
/* Reads the generated Makefile or Ninja file for `external`: the one nearest to its stamps. */
char *external_read_rules(const struct build_tree *tree, const struct external *external);
