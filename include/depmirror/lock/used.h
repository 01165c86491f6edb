/*
 * Marks in a lock which version of each repository the build used. A clone pins every tag, so the
 * pins alone do not show that.
 *
 *     # used: https://github.com/gflags/gflags refs/tags/v2.2.2
 *
 * Each version of an archive has its own URL, so a new version adds a pin. The old pin stays,
 * because another build may still need it, and is marked:
 *
 *     # replaced: https://example.org/zlib-1.2.tar.gz
 *
 * A mark changes nothing that is served. So it is written as a comment, which every version of
 * depmirror reads rightly, and it needs no newer lock format.
 */
#pragma once

#include "depmirror/lock/draft.h"

/* How we know of a version. For each repository, only the last kind that we have counts. */
enum evidence {
    EVIDENCE_MAY_BE_DECLARED, /* A build file names it under a condition. */
    EVIDENCE_SHALLOW_CLONE,   /* A clone fetched this commit and no other. */
    EVIDENCE_DECLARED,        /* A build file names it. */
    EVIDENCE_NAMED_REF,       /* A clone or a fetch asked for this ref by name. */
    EVIDENCE_NAMED_COMMIT,    /* A fetch asked for this commit. */
    EVIDENCE_CHECKOUT,        /* The build left a checkout at this commit. */
};

struct use {
    struct repo_name repo;
    enum evidence evidence;
    char *name;        /* as the build spells it, such as "v1" or "origin/main"; or NULL */
    struct oid commit; /* zero if only the name is known */
};

struct uses {
    ARRAY_MEMBERS(struct use);
    struct strings archives; /* The URLs, as pins spell them, of the archives that it uses. */
    struct strings possible_archives; /* A build file names these under a condition. */
};

/* One of `name` and `commit` may be NULL. */
void uses_add(struct uses *uses, const struct repo_name *repo, enum evidence evidence,
              const char *name, const struct oid *commit);
void uses_add_archive(struct uses *uses, const char *url, bool is_certain);
void uses_free(struct uses *uses);

struct used_version {
    const char *ref; /* NULL for a bare commit. It is borrowed from the lock. */
    struct oid commit;
};

struct used_versions {
    ARRAY_MEMBERS(struct used_version);
};

/* Lists the repository's marked versions. Ignores the mark of a ref that has no pin. */
void used_versions_find(struct used_versions *versions, const struct lock *lock,
                        const struct repo_pins *pins);
void used_versions_free(struct used_versions *versions);

struct version_change {
    char *url;
    char *name; /* such as "gflags" */
    char *from; /* such as "v2.2.1", "main@1a2b3c4d5e6f" or "1a2b3c4d5e6f" */
    char *to;
};

struct version_changes {
    ARRAY_MEMBERS(struct version_change);
};

/* Returns a line such as "gflags v2.2.1 -> v2.2.2". */
char *version_change_text(const struct version_change *change);
void version_changes_free(struct version_changes *changes);

/*
 * Replaces the marks of each pinned repository that `uses` tells something about. Adds to `changes`
 * the repositories whose versions then differ from those marked in `before`, and the archives that
 * have replaced another.
 */
void used_mark_draft(struct draft *draft, const struct uses *uses, const struct lock *before,
                     struct version_changes *changes);
