/*
 * Describes a history that has arrived only in part: which commits are incomplete, what is present
 * of their files, and where a missing object belongs. A fill builds its requests from this.
 *
 * An object that cannot be read counts as absent. walk_gap() reports such errors.
 */
#pragma once

#include "depmirror/git/graph/walk.h"

/*
 * Adds the staged commits that `tips` reach, each after its parents, to `commits`. Adds the parents
 * that have not arrived to `absent`.
 */
void partial_list_commits(struct walk *walk, const struct oids *tips, struct oids *commits,
                          struct oids *absent);
/* Adds the parents of `oid`, if it is a commit that is present. */
void partial_add_parents(struct objects *objects, const struct oid *oid, struct oids *parents);

/* The trees and blobs of some commits. */
struct partial_content {
    struct oids complete;    /* Blobs, and trees with all their content, that are present. */
    size_t incomplete_trees; /* Trees that are present, but lack something. */
    struct oids missing;
    bool lacks_trees; /* Some of `missing` are trees, so not all content is known. */
};

/* Leaves out the content of the commits `known`. */
void partial_list_content(struct walk *walk, const struct oids *commits, const struct oids *known,
                          struct partial_content *content);
void partial_content_free(struct partial_content *content);

struct location {
    char *path; /* Empty for a commit's top tree. */
    struct oid commit;
    uint32_t depth; /* The smallest depth of a clone that has the object. */
};

/* Finds a tree or a blob in the history of `tips`. The caller frees `location->path`. */
bool partial_locate(struct objects *objects, const struct oids *tips, const struct oid *target,
                    struct location *location);
