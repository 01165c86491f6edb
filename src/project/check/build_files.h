/*
 * Searches a project's build files for the names and versions of dependencies. Builds use a
 * submodule in too many ways to analyse, from add_subdirectory() to a `git checkout` in a patch
 * step. But each of these ways names the submodule.
 */
#pragma once

#include "depmirror/project/checkout.h"
#include "removals.h"

/* Set `directory` and `outer`, and zero the rest. The files are read when first needed. */
struct build_files {
    const char *directory;
    struct build_files *outer; /* the project that this one is a dependency of; or NULL */
    bool loaded;
    struct strings names;
    struct strings texts;   /* without comments */
    struct strings patches; /* paths */
    bool removals_read;
    struct strings removals;
};

void build_files_free(struct build_files *build_files);

/* False only if the project has build files, and neither they nor the outer ones contain `name`. */
bool build_files_may_use(struct build_files *build_files, const char *name);
/* Whether these build files and patches, or the outer ones, remove the file or directory. */
enum removal build_files_remove(struct build_files *build_files, const char *path);
/*
 * Whether HEAD is at `commit`, at local commits on top of it, or at a version that the build files
 * give for the dependency `name`.
 */
bool build_files_accept_head(const struct checkout *checkout, const char *commit, const char *name,
                             struct build_files *build_files);
