/* Finds the objects that a repository lacks for a fetch, like git's connectivity check. The result
 * says whether the fetch can be served, and what to request from upstream next.
 *
 * A walk reads only staged objects, because those in the bare repository are known to be complete.
 * So it is fast unless much is staged. */
#pragma once

#include "depmirror/store/objects.h"

/* What a fetch needs: everything reachable from `wants`, down to `depth` commits. */
struct need {
    struct oids wants;
    uint32_t depth;
    struct oids boundary; /* commits whose parents are not needed */
};

void need_free(struct need *need);

struct named_blob {
    uint32_t name_hash;
    uint32_t order;
    struct oid oid;
};

/* The objects of a need that are missing. */
struct gap {
    struct oids commits;   /* Also has the wants of unknown type. */
    uint32_t commit_depth; /* The greatest depth that is needed from any of `commits`. */
    struct oids trees;
    ARRAY(struct named_blob) blobs;
    bool blobs_are_sorted;
    ARRAY(struct named_blob) staged_blobs; /* Not missing. They may be delta bases for `blobs`. */

    /* What the walk has seen, so that walk_update_gap() reads no object twice. */
    struct oids seen_history;
    struct oids seen_content;

    bool is_updated; /* By walk_update_gap(), which leaves the members below out of date. */
    /* The staged commits that have all their files, as a shallow clone would report them. */
    struct oids haves;
    struct oids shallows;
    struct oids partial;  /* The staged commits that lack some of their files. */
    uint32_t whole_depth; /* For one want: the depth down to which nothing is missing. */
};

#define SCOPED_GAP CLEANUP(gap_free)

size_t gap_size(const struct gap *gap);
/* One of the missing objects. The gap must not be empty. */
const struct oid *gap_first(const struct gap *gap);
/* Puts the versions of one file together, so that upstream can send them as deltas. */
void gap_sort_blobs(struct gap *gap);
void gap_free(struct gap *gap);

/* Zero-initialise it. Its caches stay valid when packs are added, so reuse it between fetches. */
struct walk {
    struct objects *objects; /* Open between walk_begin() and walk_end(). */
    struct oids connected;   /* Staged objects from which nothing reachable is missing. */
    struct oids complete;    /* Objects that were found in the bare repository. */
    struct oids incomplete;  /* Staged objects that lack something. Cleared by walk_end(). */
};

#define SCOPED_WALK CLEANUP(walk_free)

bool walk_begin(struct walk *walk, const struct repository *repository, struct error *error);
void walk_end(struct walk *walk);
void walk_free(struct walk *walk);

/* Fails only if the store cannot be read. */
bool walk_gap(struct walk *walk, const struct need *need, struct gap *gap, struct error *error);
/*
 * Takes the objects that have `arrived` out of the gap, and adds what they lack. It reads only
 * those objects, unless nothing is left. Sets `gained` to how many of them were in the gap.
 */
bool walk_update_gap(struct walk *walk, const struct need *need, const struct oids *arrived,
                     struct gap *gap, size_t *gained, struct error *error);
/* Whether nothing is missing for one want. `boundary` may be NULL. */
bool walk_holds(struct walk *walk, const struct oid *want, uint32_t depth,
                const struct oids *boundary);

/* Returns one of `targets` that is not reachable from `starts`, or NULL if all are. Reads at most
 * `limit` commits. Searches trees only if a target is a tree or a blob. */
const struct oid *reach_find_unreached(struct objects *objects, const struct oids *starts,
                                       const struct oids *targets, size_t limit);
