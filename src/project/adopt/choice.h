/*
 * Chooses what of a clone belongs to one upstream repository, and leaves out local work.
 *
 * Branches come from the remote-tracking refs. A tag counts if it is on their history, or if the
 * clone's files show that git fetched it. Any other commit needs a claim. Nothing counts whose
 * history has a commit that the reflog says was made in the clone, and that was never pushed.
 */
#pragma once

#include "verified.h"

#include "depmirror/git/graph/walk.h"

/* A submodule, a build or a lock says that a repository has this commit. */
struct claim {
    struct repo_name repo;
    struct oid commit;
    bool may_be_local; /* The superproject's commit that records it may be local work. */
};

struct claims {
    ARRAY_MEMBERS(struct claim);
    struct table seen;
};

void claims_add(struct claims *claims, const char *url, const struct oid *commit,
                bool may_be_local);
void claims_free(struct claims *claims);

/* Zero-initialise it. */
struct choice {
    struct view view;        /* `refs` and `kept` have only what can be served. */
    struct oids tips;        /* Also has those whose files are missing, as in a partial clone. */
    struct strings left_out; /* The names of the refs that may be local work. */
};

void choice_make(struct choice *choice, const struct clone *clone,
                 const struct clone_remote *remote, const struct claims *claims, struct walk *walk);
void choice_free(struct choice *choice);
