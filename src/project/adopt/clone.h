/*
 * Reads the refs, the remotes and the logs of a git directory or a bundle. The files are read as
 * data. git never runs there, because the directory's config can make git run any program.
 */
#pragma once

#include "place.h"

#include "depmirror/store/view.h"

struct clone_remote {
    char *name; /* NULL if the config does not have it. */
    struct repo_name repo;
    struct strings refspecs;
    bool is_the_clone; /* With --as: the repository's own branches are upstream's. */
};

/* A line of FETCH_HEAD: what the last `git fetch` got. */
struct clone_fetched {
    struct oid oid;
    char *ref;    /* The full name of a branch or a tag, or NULL. */
    char *source; /* The repository's canonical name, or NULL if it is no network URL. */
};

/* A zeroed clone is empty. */
struct clone {
    char *path;      /* For messages: the working tree, if there is one. */
    char *directory; /* The git directory, or NULL for a bundle. */
    bool is_bare;
    bool is_submodule; /* Its git directory is in the "modules" directory of another. */
    struct view_refs refs;
    struct view_refs packed;            /* As packed-refs has them. A loose ref may override one. */
    char *head_ref;                     /* NULL if HEAD is detached. */
    struct oid head;                    /* Zero if HEAD is unborn. */
    ARRAY(struct clone_remote) remotes; /* Only those with a network URL. The main one is first. */
    ARRAY(struct clone_fetched) fetched;
    bool has_reflog;
    struct oids made_here; /* The commits that the reflog says were made in this clone. */
    struct strings users;  /* The "<EMAIL>" of each person in the reflog. */
    /* The canonical name of what `git clone` copied, or "" for a local path. NULL if the reflog
     * does not go back to the clone. */
    char *cloned_from;
    bool has_other_sources; /* It may have fetched from somewhere other than its main remote. */
    bool was_repacked;      /* `git gc` has run, so packed-refs may have local tags. */

    struct strings object_directories; /* Its own, and its alternates. */
    uint64_t pack_offset;              /* In a bundle: where the pack starts. */
    bool has_prerequisites;            /* In a bundle. */
};

/* Whether the directory has the files of a git directory. */
bool clone_is_git_directory(const char *path);
/* Follows a ".git" file and "commondir". Reports and returns NULL if that is not possible. */
char *clone_find_directory(const struct place *place, const char *dot_git);

/* These two report and return false if the repository cannot be used. Always free it. */
bool clone_read(struct clone *clone, const struct place *place, const char *path,
                const char *directory);
bool clone_read_bundle(struct clone *clone, const struct place *place, const char *path);
bool clone_is_bundle(const char *path);
void clone_free(struct clone *clone);

/* The target of a symbolic ref, or NULL. */
char *clone_read_symref(const struct clone *clone, const char *name);
/* Makes `url` the only remote. It takes over the refs of the remote that fits best. */
void clone_set_url(struct clone *clone, const struct repo_name *url);
