/*
 * A source tree that is being scanned. The readers of CMake, Meson and .gitmodules files use it to
 * read files inside the tree, and to record the dependencies that they find.
 */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/error.h"
#include "depmirror/base/table.h"
#include "depmirror/base/text.h"

enum dependency_kind {
    DEPENDENCY_GIT,
    DEPENDENCY_FILE,
};

/* Which submodules a clone fetches. */
enum clone_submodules {
    CLONE_RECURSIVE,
    CLONE_ONE_LEVEL,
    CLONE_NO_SUBMODULES,
    CLONE_MAYBE_SUBMODULES, /* the clone leaves them out, but a later command may fetch them */
};

struct dependency {
    enum dependency_kind kind;
    char *url;
    char *ref;          /* a branch, tag or commit; NULL if none is named */
    char *hash;         /* as declared, such as "sha256:HEX" or "md5:HEX"; or NULL */
    char *source;       /* "FILE:LINE", from the tree's top */
    bool conditional;   /* the build fetches it only under some condition */
    char *spare_for;    /* this URL is tried only if that one fails; or NULL */
    const char *unused; /* a static text that says why the build probably never fetches it */
    char *content;      /* its name for FetchContent or CPM, in lower case; or NULL */
    char *path;         /* a submodule's path; or NULL */

    enum clone_submodules submodules;
    char *submodule_paths; /* GIT_SUBMODULES, separated by semicolons; NULL for all */
    char *subdirectory;    /* SOURCE_SUBDIR; or NULL */
    bool not_configured;   /* the build does not run CMake on it */
    bool entered;          /* the build itself includes or adds a part of it */
};

/* A value of `unused`. It stops being true if a dependency populates the content. */
extern const char NOT_POPULATED[];

struct dependencies {
    ARRAY_MEMBERS(struct dependency);
};

void dependency_copy(struct dependency *copy, const struct dependency *dependency);
void dependency_free(struct dependency *dependency);
void dependencies_free(struct dependencies *dependencies);
/* The URL for printing, without the user info and signatures that `url` may have. */
char *dependency_display(const struct dependency *dependency);

/* A fetch whose URL or ref the scan could not work out. */
struct unresolved {
    char *source;
    char *text;   /* what was written there */
    char *reason; /* such as the variable that has no value */
    bool conditional;
    const char *unused; /* as in a dependency */
    char *content;
    bool needs_run; /* no -D can resolve it */
};

void unresolved_free(struct unresolved *unresolved);

/* A name for FetchContent or CPM. The numbers give the order of events in a scan; 0 is never. */
struct content {
    char *name;
    unsigned first_declared_at;
    unsigned declared_at;  /* from then on, every build has a declaration of it */
    unsigned populated_at; /* the first command that may fetch it */
    bool always_populated;
    bool always_added; /* every build also runs its CMakeLists.txt */
    bool may_be_added;
    bool bare_populated; /* by FetchContent_Populate(), which only fetches */
    bool entered;        /* an include() or add_subdirectory() names its NAME_SOURCE_DIR */
};

/* A file that the build includes, or a project that it adds. It may be in an absent submodule. */
struct inclusion {
    char *path;        /* from the top of the checkout, with a leading slash */
    unsigned added_at; /* if every build runs it as part of this project, the event; else 0 */
    bool conditional;
};

/* Stands for the top build directory in a scan's paths. Nothing is read from there. */
#define SCAN_BUILD_DIRECTORY "/<build>"

/* Where a file(DOWNLOAD) writes. */
struct download_target {
    char *path; /* has a "*" for each part that is not known */
    char *url;  /* NULL if it is not known */
    char *hash;
    char *always_in; /* the file of the command, if every configure that lacks `path` runs it; or
                        NULL */
    bool may_be_removed; /* that file, or its caller's, also deletes or renames something */
};

struct scan {
    struct dependencies dependencies;
    ARRAY(struct unresolved) unresolved;
    ARRAY(struct content) contents;
    ARRAY(struct download_target) targets;
    ARRAY(struct inclusion) inclusions;
    bool has_all_inclusions; /* there is a top CMakeLists.txt, and each path was known */
};

/* A key of `mentions`: a command of the build updates every submodule. */
#define MENTION_ALL_SUBMODULES "git submodule update"

struct source_tree {
    char *root; /* a real path */
    struct scan *scan;
    const char *boundary;  /* `root` or a directory above it; nothing outside is read */
    const char *url;       /* the remote that relative URLs start from; or NULL */
    bool is_dependency;    /* it was fetched for another project, which may have files around it */
    struct table indexes;  /* maps each entry's content to its index, to find duplicates */
    struct table mentions; /* the words in the CMake files that the build is seen to read */
    struct strings required; /* the packages that every build must find installed */
    struct strings hooks;    /* the -D options, the toolchain file, and what every build includes */
};

/* The real path; NULL if there is none, or if it is outside the boundary. */
char *source_tree_resolve(const struct source_tree *tree, const char *path);
/* Reads only regular files inside the boundary. */
bool source_tree_read(const struct source_tree *tree, const char *path, size_t limit,
                      struct buffer *content);
/* Like source_tree_read(), and reports a file that exists but cannot be read as unresolved. */
bool source_tree_load(struct source_tree *tree, const char *path, size_t limit,
                      struct buffer *content);
/* Formats "FILE:LINE", relative to the root. */
char *source_tree_location(const struct source_tree *tree, const char *path, unsigned line);

/* Copies the entry, unless it is listed already or names a local path. */
void source_tree_add_dependency(struct source_tree *tree, const struct dependency *entry);
void source_tree_add_unresolved(struct source_tree *tree, const struct unresolved *entry);
void source_tree_add_target(struct source_tree *tree, const struct download_target *target);
void source_tree_add_inclusion(struct source_tree *tree, const struct inclusion *inclusion);
/* Finds or adds the content. The pointer is valid until the next call. */
struct content *source_tree_content(struct source_tree *tree, const char *name);
