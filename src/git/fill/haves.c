#include "haves.h"

#include "depmirror/base/memo.h"

#include <string.h>

#define HAVE_LIMIT 1024
#define ANCESTOR_LIMIT 1024
#define RECENT_SNAPSHOTS 4
#define OTHER_SNAPSHOTS 8

/* The tips that were last fetched without their history, newest first, by repository. */
struct recent_snapshots {
    struct oid tips[RECENT_SNAPSHOTS];
};
static struct memo recent_snapshots = MEMO_INITIALIZER(4096);

void haves_note_snapshot(const char *repository, const struct oid *tip)
{
    struct recent_snapshots recent = {0};
    memo_get_value(&recent_snapshots, repository, &recent, sizeof(recent));
    memmove(recent.tips + 1, recent.tips, sizeof(recent.tips) - sizeof(*tip));
    recent.tips[0] = *tip;
    memo_set_value(&recent_snapshots, repository, &recent, sizeof(recent), MEMO_FOREVER);
}

/* After a force-push, upstream may not know the old tip, but it will know some ancestor. */
static void add_ancestors(struct walk *walk, struct oid oid, struct oids *haves)
{
    for (unsigned distance = 1; distance <= ANCESTOR_LIMIT; distance++) {
        SCOPED_OBJECT struct object commit = {0};
        SCOPED_OIDS struct oids parents = {0};
        if (objects_read(walk->objects, &oid, &commit, IGNORE_ERROR) &&
            commit.type == OBJECT_COMMIT)
            object_parents(&commit, &parents);
        if (!parents.count)
            return;
        oid = parents.items[0];
        if ((distance & (distance - 1)) == 0)
            oids_add(haves, &oid);
    }
}

static void add_tips(const struct plan_input *input, const struct view_refs *refs, bool snapshots,
                     size_t limit, struct fetch_request *request)
{
    struct walk *walk = input->walk;
    for (size_t i = 0; i < refs->count && request->haves.count < MIN(limit, HAVE_LIMIT); i++) {
        const struct view_ref *ref = &refs->items[i];
        struct oid commit;
        enum object_type type;
        if (!ref->held_depth || (ref->held_depth != DEPTH_FULL && !snapshots) ||
            !objects_peel(walk->objects, &ref->oid, &commit, &type) || type != OBJECT_COMMIT)
            continue;
        bool complete =
            ref->held_depth == DEPTH_FULL && walk_holds(walk, &commit, DEPTH_FULL, NULL);
        if (!complete && !(snapshots && walk_holds(walk, &commit, 1, NULL)))
            continue;
        if (!complete)
            oids_add(&request->shallows, &commit);
        oids_add(&request->haves, &commit);
        if (complete && text_equal(ref->name, "HEAD"))
            add_ancestors(walk, commit, &request->haves);
    }
}

/*
 * Each fetch by hash keeps a snapshot, and each one that we name costs a walk of its tree, here
 * and upstream. So this takes only those that the client has, the latest, and a few others.
 */
static void choose_snapshots(const struct plan_input *input, struct view_refs *chosen)
{
    const struct view_refs *kept = &input->view->kept;
    struct recent_snapshots recent = {0};
    SCOPED_OIDS struct oids preferred = {0};
    memo_get_value(&recent_snapshots, input->repository, &recent, sizeof(recent));
    for (size_t i = 0; i < RECENT_SNAPSHOTS && !oid_is_zero(&recent.tips[i]); i++)
        oids_add(&preferred, &recent.tips[i]);
    oids_add_all(&preferred, &input->need->boundary);
    oids_add_all(&preferred, &input->need->wants);
    for (size_t i = 0, others = 0; i < kept->count; i++) {
        const struct view_ref *tip = &kept->items[i];
        if (tip->held_depth != DEPTH_FULL &&
            (oids_contain(&preferred, &tip->oid) || oids_contain(&preferred, &tip->peeled) ||
             others++ < OTHER_SNAPSHOTS))
            view_refs_add(chosen, tip);
    }
}

void haves_add_tips(const struct plan_input *input, bool snapshots, size_t limit,
                    struct fetch_request *request)
{
    oids_add_all(&request->haves, input->fallback_tips);
    add_tips(input, input->fetched, snapshots, limit, request);
    add_tips(input, &input->view->refs, snapshots, limit, request);
    CLEANUP(view_refs_free) struct view_refs chosen = {0};
    if (snapshots)
        choose_snapshots(input, &chosen);
    add_tips(input, &chosen, true, limit, request);
    add_tips(input, &input->view->kept, false, limit, request);
}

void haves_add_as_shallow_clone(const struct plan_input *input, const struct gap *gap, size_t limit,
                                struct fetch_request *request)
{
    const struct need *need = input->need;
    bool shallow = input->capabilities->shallow;
    haves_add_tips(input, shallow && (need->depth != DEPTH_FULL || need->boundary.count), limit,
                   request);
    /* A have without its `shallow` line would claim too much, so it is all of them or none. */
    if (!shallow || gap->haves.count + 2 * gap->shallows.count > limit)
        return;
    oids_add_all(&request->haves, &gap->haves);
    /* When JGit deepens, it leaves out only the files of the commits that are named as haves. */
    oids_add_all(&request->haves, &gap->shallows);

    oids_add_all(&request->shallows, &gap->shallows);
    for (size_t i = 0; i < gap->shallows.count; i++)
        if (!oids_contain(&need->boundary, &gap->shallows.items[i]))
            request->depth = need->depth;
}
