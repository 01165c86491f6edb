#include "history_limit.h"

#include "depmirror/git/graph/history.h"
#include "depmirror/git/update/adopted.h"
#include "depmirror/git/update/update.h"
#include "depmirror/jobs/pin_store.h"

static bool keeps_everything(const struct history_limit *limit)
{
    return !limit->fetched.deepest || limit->fetched.deepest == DEPTH_FULL;
}

bool history_limit_load(struct history_limit *limit, const struct mirror *mirror,
                        const struct repo_pins *pins)
{
    const struct mirror *source = pin_store_for_repository(mirror, pins);
    fetch_depths_load(&limit->fetched,
                      (struct fetch_depths_key){&source->store, mirror->lock_path, &pins->repo});
    return limit->fetched.deepest > 0;
}

static void keep(struct history_limit *limit, struct objects *objects, const struct oid *tip,
                 uint32_t depth, struct oids *kept)
{
    struct oid_text id = oid_text(tip);
    view_refs_add(&limit->tips, &(struct view_ref){id.hex, *tip, .held_depth = depth});
    history_list(objects, tip, depth, NULL, kept);
}

static void find_boundary(struct objects *objects, const struct oids *kept, struct oids *boundary)
{
    for (size_t i = 0; i < kept->count; i++) {
        SCOPED_OBJECT struct object commit = {0};
        SCOPED_OIDS struct oids parents = {0};
        if (objects_read(objects, &kept->items[i], &commit, IGNORE_ERROR))
            object_parents(&commit, &parents);
        for (size_t j = 0; j < parents.count; j++)
            if (!oids_contain(kept, &parents.items[j]))
                oids_add(boundary, &kept->items[i]);
    }
}

void history_limit_apply(struct history_limit *limit, struct walk *walk,
                         const struct repo_pins *pins)
{
    SCOPED_OIDS struct oids tips = {0};
    SCOPED_OIDS struct oids fetched = {0};
    SCOPED_OIDS struct oids kept = {0};
    if (keeps_everything(limit))
        return;
    repo_pins_targets(pins, &tips);
    for (size_t i = 0; i < tips.count; i++) {
        uint32_t depth = view_tip_depth(&limit->fetched.tips, &tips.items[i]);
        if (depth)
            keep(limit, walk->objects, &tips.items[i], depth, &fetched);
    }
    /* The other pins are tags that came with that history, or pins that no build has used yet. */
    for (size_t i = 0; i < tips.count; i++) {
        struct oid commit;
        bool came_along =
            objects_peel(walk->objects, &tips.items[i], &commit, &(enum object_type){0}) &&
            oids_contain(&fetched, &commit);
        if (!view_tip_depth(&limit->fetched.tips, &tips.items[i]))
            keep(limit, walk->objects, &tips.items[i], came_along ? 1 : limit->fetched.deepest,
                 &kept);
    }
    view_refs_sort(&limit->tips);
    oids_add_all(&kept, &fetched);
    find_boundary(walk->objects, &kept, &limit->boundary);
}

uint32_t history_limit_depth(const struct history_limit *limit, const struct oid *tip)
{
    return keeps_everything(limit) ? DEPTH_FULL : view_tip_depth(&limit->tips, tip);
}

uint32_t history_limit_depth_to_fetch(const struct mirror *mirror, const struct repo_pins *pins)
{
    SCOPED_HISTORY_LIMIT struct history_limit limit = {0};
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_WALK struct walk walk = {0};
    history_limit_load(&limit, mirror, pins);
    if (keeps_everything(&limit))
        return 0;
    const struct policy policy = policy_default(pin_store_for_repository(mirror, pins));
    update_resolve(&repository, policy.mirror, &pins->repo);
    update_overlay_adopted(&repository, &policy);
    bool held = walk_begin(&walk, &repository, IGNORE_ERROR);
    if (held)
        history_limit_apply(&limit, &walk, pins);
    for (size_t i = 0; held && i < limit.tips.count; i++)
        held = walk_holds(&walk, &limit.tips.items[i].oid, limit.tips.items[i].held_depth, NULL);
    return held ? 1 : limit.fetched.deepest;
}

void history_limit_free(struct history_limit *limit)
{
    fetch_depths_free(&limit->fetched);
    view_refs_free(&limit->tips);
    oids_free(&limit->boundary);
}
