/* Builds the requests for missing objects by id, and those for all wants at once. */
#include "haves.h"
#include "plan.h"

#include <stdlib.h>

/* The first batch of ids, which is to cost about a tenth of what the link carries. */
#define LINK_BYTES_PER_ID 200
#define FIRST_BATCH 4000
/* A guess at how many trees come with the top tree of a commit. */
#define TREES_PER_WANT 4
/* It is enough to learn whether upstream serves objects that it has not advertised. */
#define TRIAL_BATCH 32
/* A delta against a smaller blob seldom saves as much as naming that blob costs. */
#define SMALLEST_BASE 2048

static size_t batch_size(const struct plan *plan, const struct plan_input *input)
{
    const struct method_state *method = &plan->methods[plan->last.method];
    size_t first = plan->link ? MAX(plan->link / LINK_BYTES_PER_ID, TRIAL_BATCH) : FIRST_BATCH;
    if (plan->last.method == METHOD_TREES)
        first = first / TREES_PER_WANT + 1;
    if (!input->capabilities->by_id)
        first = TRIAL_BATCH;
    return MIN(method->size ? method->size : first, plan_id_limit(plan));
}

static void want_first(const struct oids *ids, size_t count, struct fetch_request *request)
{
    for (size_t i = 0; i < MIN(ids->count, count); i++)
        oids_add(&request->wants, &ids->items[i]);
}

/*
 * A missing tag would bring all the commits below it again. So missing parents go first. Once there
 * are none, we have all commits below the wants that have arrived, and can name those as haves.
 */
static void request_commits(const struct plan *plan, const struct plan_input *input, size_t count,
                            struct fetch_request *request)
{
    const struct gap *gap = input->gap;
    const struct need *need = input->need;
    for (size_t i = 0; i < gap->commits.count && request->wants.count < count; i++)
        if (!oids_contain(&need->wants, &gap->commits.items[i]))
            oids_add(&request->wants, &gap->commits.items[i]);
    bool has_all_parents = !request->wants.count;
    if (has_all_parents)
        want_first(&gap->commits, count, request);
    request->filter = "tree:0";
    if (gap->commit_depth != DEPTH_FULL && input->capabilities->shallow)
        request->depth = gap->commit_depth;

    size_t room = plan_id_limit(plan) - request->wants.count;
    haves_add_tips(input, false, room, request);
    if (!has_all_parents || need->depth != DEPTH_FULL || need->boundary.count)
        return;
    for (size_t i = 0; i < need->wants.count && request->haves.count < room; i++) {
        struct oid commit;
        enum object_type type;
        if (objects_peel(input->walk->objects, &need->wants.items[i], &commit, &type) &&
            type == OBJECT_COMMIT)
            oids_add(&request->haves, &commit);
    }
}

/* A `shallow` line disables git's bitmaps, which can put a tree after its content. */
static void disable_bitmaps(const struct plan_input *input, struct fetch_request *request)
{
    struct oid commit;
    enum object_type type;
    if (input->capabilities->shallow &&
        objects_peel(input->walk->objects, input->need->wants.items, &commit, &type) &&
        type == OBJECT_COMMIT)
        oids_add(&request->shallows, &commit);
}

static int by_name_hash(const void *left, const void *right)
{
    const struct named_blob *a = left;
    const struct named_blob *b = right;
    return (a->name_hash > b->name_hash) - (a->name_hash < b->name_hash);
}

/* If it has bitmaps, git sends a blob as a delta against a have. So name other versions of the
 * files. */
static void add_delta_bases(const struct plan *plan, const struct plan_input *input,
                            struct fetch_request *request)
{
    const struct gap *gap = input->gap;
    size_t wanted = request->wants.count;
    size_t room = MIN(plan_id_limit(plan) - wanted, MAX(plan_spare_ids(plan), TRIAL_BATCH));
    for (size_t i = gap->staged_blobs.count; i-- > 0 && room > 0;) {
        const struct named_blob *base = &gap->staged_blobs.items[i];
        SCOPED_OBJECT struct object blob = {0};
        if (base->name_hash < gap->blobs.items[0].name_hash ||
            base->name_hash > gap->blobs.items[wanted - 1].name_hash ||
            !bsearch(base, gap->blobs.items, wanted, sizeof(*base), by_name_hash))
            continue;
        room--;
        if (objects_read(input->walk->objects, &base->oid, &blob, IGNORE_ERROR) &&
            blob.size >= SMALLEST_BASE)
            oids_add(&request->haves, &base->oid);
    }
    request->has_object_haves = request->haves.count > 0;
}

void plan_request_by_id(struct plan *plan, const struct plan_input *input,
                        struct fetch_request *request)
{
    struct gap *gap = input->gap;
    struct last_request *last = &plan->last;
    size_t count = batch_size(plan, input);
    if (last->method == METHOD_COMMITS) {
        request_commits(plan, input, count, request);
    } else if (last->method == METHOD_TREES) {
        want_first(&gap->trees, count, request);
        request->filter = plan->omit_trees ? "tree:0" : "blob:none";
        /* It is the neighbour of these trees, so most of the trees below it are below them too. */
        request->has_object_haves = !plan->omit_trees && !oid_is_zero(&plan->last_tree) &&
                                    plan_may_use(&plan->limits.object_haves);
        if (request->has_object_haves)
            oids_add(&request->haves, &plan->last_tree);
    } else if (gap->blobs.count) {
        /* Known blobs go first, because an unfiltered tree would bring them with all the rest. */
        gap_sort_blobs(gap);
        for (size_t i = 0; i < MIN(gap->blobs.count, count); i++)
            oids_add(&request->wants, &gap->blobs.items[i].oid);
        if (plan_may_use(&plan->limits.object_haves))
            add_delta_bases(plan, input, request);
    } else {
        want_first(&gap->trees, count, request);
        disable_bitmaps(input, request);
    }
    last->size = last->missing_count = request->wants.count;
    last->missing = request->wants.items[0];
    last->is_smallest = last->size == 1;
}

bool plan_request_all(struct plan *plan, const struct plan_input *input,
                      struct fetch_request *request, struct error *error)
{
    const struct need *need = input->need;
    for (size_t i = 0; i < need->wants.count; i++)
        if (!walk_holds(input->walk, &need->wants.items[i], need->depth, &need->boundary))
            oids_add(&request->wants, &need->wants.items[i]);
    /* The gap is from an earlier walk. An import may have added the objects since then. */
    if (!request->wants.count)
        oids_add_all(&request->wants, &need->wants);
    if (input->capabilities->shallow && need->depth != DEPTH_FULL)
        request->depth = need->depth;
    plan->last.size = 1;
    plan->last.is_smallest = true;
    if (plan->last.method == METHOD_PLAIN)
        return true;

    if (input->gap->is_updated && !walk_gap(input->walk, need, input->gap, error))
        return false;
    haves_add_as_shallow_clone(input, input->gap, plan_id_limit(plan), request);
    if (!request->haves.count)
        plan->last.method = METHOD_PLAIN;
    return true;
}
