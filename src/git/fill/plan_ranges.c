/*
 * Builds the requests for a range of commits with all their files. They need no filters, and no
 * wants of trees or blobs. Each has object haves for the files that came with an earlier cut.
 */
#include "depmirror/git/graph/partial.h"
#include "haves.h"
#include "plan.h"

#include <stdlib.h>

/* A guess for the first range. */
#define BYTES_PER_COMMIT (16 << 10)
#define FIRST_RANGE 64
#define FIRST_LEVELS 16
#define FEW_HAVES 64

void backlog_free(struct backlog *backlog)
{
    oids_free(&backlog->commits);
    oids_free(&backlog->absent);
    oids_free(&backlog->content);
    oids_free(&backlog->tips);
    free(backlog->wants.items);
    *backlog = (struct backlog){0};
}

static bool is_full(const struct need *need)
{
    return need->depth == DEPTH_FULL && !need->boundary.count;
}

static bool holds(const struct plan_input *input, const struct oid *oid)
{
    return walk_holds(input->walk, oid, input->need->depth, &input->need->boundary);
}

static void add_tip(struct backlog *backlog, const struct oid *tip, const struct oid *want)
{
    if (oids_add(&backlog->tips, tip))
        ARRAY_PUSH(&backlog->wants, *want);
}

static void add_if_commit(struct backlog *backlog, const struct plan_input *input,
                          const struct oid *want)
{
    struct oid commit;
    enum object_type type;
    if (objects_peel(input->walk->objects, want, &commit, &type) && type == OBJECT_COMMIT)
        add_tip(backlog, &commit, want);
}

/* HEAD goes first, because the other wants mostly share its history. */
static void list_backlog(struct backlog *backlog, const struct plan_input *input)
{
    const struct oids *wants = &input->need->wants;
    const struct view_ref *head = view_refs_find(&input->view->refs, "HEAD");
    backlog_free(backlog);
    backlog->is_current = true;
    bool wants_head = head && oids_contain(wants, &head->oid);
    if (is_full(input->need)) {
        if (wants_head)
            add_if_commit(backlog, input, &head->oid);
        for (size_t i = 0; i < wants->count; i++)
            add_if_commit(backlog, input, &wants->items[i]);
        partial_list_commits(input->walk, &backlog->tips, &backlog->commits, &backlog->absent);
    } else if (wants_head) {
        oids_add(&backlog->commits, &head->oid);
    }
    oids_add_all(&backlog->commits, wants);
    for (size_t i = 0; i < wants->count; i++)
        add_tip(backlog, &wants->items[i], &wants->items[i]);
}

static size_t range_size(const struct plan *plan)
{
    size_t size = plan->methods[plan->last.method].size;
    return size ? size : plan->link ? MAX(plan->link / BYTES_PER_COMMIT, 1) : FIRST_RANGE;
}

/*
 * Takes the next `size` incomplete commits. With `to_tip`, the range ends at a tip: at the last one
 * among those commits, or else at the first one after them.
 */
static void take_range(struct plan *plan, const struct plan_input *input, size_t size, bool to_tip,
                       struct oids *range)
{
    struct backlog *backlog = &plan->backlog;
    SCOPED_OIDS struct oids taken = {0};
    size_t end = 0;
    size_t tips = 0;
    for (size_t i = backlog->next; i < backlog->commits.count; i++) {
        const struct oid *commit = &backlog->commits.items[i];
        if (end && (taken.count >= size || tips >= plan_id_limit(plan) / 4))
            break;
        if (holds(input, commit)) {
            backlog->next += i == backlog->next;
            continue;
        }
        oids_add(&taken, commit);
        bool is_tip = oids_contain(&backlog->tips, commit);
        tips += is_tip;
        end = is_tip || !to_tip ? taken.count : end;
    }
    for (size_t i = 0; i < end; i++)
        oids_add(range, &taken.items[i]);
}

/* A server that checks wants against its refs knows a tag, but not the commit that it names. */
static const struct oid *want_for(const struct backlog *backlog, const struct oid *commit)
{
    bool is_tip = oids_contain(&backlog->tips, commit);
    for (size_t i = 0; is_tip && i < backlog->tips.count; i++)
        if (oid_equal(&backlog->tips.items[i], commit))
            return &backlog->wants.items[i];
    return commit;
}

/* A tree that we lack may hold files that have arrived for another commit. */
static void add_content_of_others(struct plan *plan, const struct plan_input *input,
                                  struct oids *complete)
{
    struct backlog *backlog = &plan->backlog;
    if (!backlog->has_content) {
        CLEANUP(partial_content_free) struct partial_content all = {0};
        partial_list_content(input->walk, &backlog->commits, &(struct oids){0}, &all);
        oids_add_all(&backlog->content, &all.complete);
        backlog->has_content = true;
    }
    size_t count = MIN(backlog->content.count, MAX(plan_spare_ids(plan) / 2, FEW_HAVES));
    for (size_t i = 0; i < count; i++)
        oids_add(complete, &backlog->content.items[i]);
}

/* `known` has the commits whose files upstream leaves out anyway. */
static void add_object_haves(struct plan *plan, const struct plan_input *input,
                             const struct oids *commits, const struct oids *known,
                             struct fetch_request *request)
{
    CLEANUP(partial_content_free) struct partial_content content = {0};
    partial_list_content(input->walk, commits, known, &content);
    if (content.lacks_trees || !commits->count)
        add_content_of_others(plan, input, &content.complete);
    size_t used = request->wants.count + request->haves.count + request->shallows.count;
    size_t room = plan_id_limit(plan) - MIN(used, plan_id_limit(plan));
    size_t count = plan_may_use(&plan->limits.object_haves) ? MIN(content.complete.count, room) : 0;
    for (size_t i = 0; i < count; i++)
        oids_add(&request->haves, &content.complete.items[i]);
    request->has_object_haves = count > 0;
    plan->last.repeated = commits->count + content.incomplete_trees;
    plan->last.missing_count = content.missing.count;
    if (content.missing.count)
        plan->last.missing = content.missing.items[0];
}

/* For a want whose parents are unknown, any complete tip may be the base. */
static void add_complete_tips(const struct plan *plan, const struct plan_input *input,
                              struct fetch_request *request)
{
    const struct oids *tips = &plan->backlog.tips;
    size_t limit = plan_id_limit(plan) / 2;
    haves_add_tips(input, false, limit, request);
    for (size_t i = 0; i < tips->count && request->haves.count < limit; i++)
        if (holds(input, &tips->items[i]))
            oids_add(&request->haves, &tips->items[i]);
}

/* Adds the complete parents of `commits`. */
static void add_bases(const struct plan *plan, const struct plan_input *input,
                      const struct oids *commits, struct oids *bases)
{
    SCOPED_OIDS struct oids parents = {0};
    for (size_t i = 0; i < commits->count; i++)
        partial_add_parents(input->walk->objects, &commits->items[i], &parents);
    for (size_t i = 0; i < parents.count && bases->count < plan_id_limit(plan) / 2; i++)
        if (!oids_contain(commits, &parents.items[i]) && holds(input, &parents.items[i]))
            oids_add(bases, &parents.items[i]);
}

/* Commits come first in a pack, so this gains some even if it is cut. */
static void request_absent_parents(struct plan *plan, const struct plan_input *input,
                                   struct fetch_request *request)
{
    const struct oids *absent = &plan->backlog.absent;
    plan->last.size = MIN(absent->count, MIN(range_size(plan), plan_id_limit(plan) / 2));
    plan->last.is_smallest = plan->last.size == 1;
    plan->last.is_open_ended = true;
    plan->backlog.is_current = false;
    for (size_t i = 0; i < plan->last.size; i++)
        oids_add(&request->wants, &absent->items[i]);
    add_complete_tips(plan, input, request);
}

static void request_full_range(struct plan *plan, const struct plan_input *input,
                               const struct oids *range, struct fetch_request *request)
{
    const struct backlog *backlog = &plan->backlog;
    SCOPED_OIDS struct oids parents = {0};
    SCOPED_OIDS struct oids bases = {0};
    bool has_unknown = backlog->absent.count > 0;
    for (size_t i = 0; i < range->count; i++) {
        partial_add_parents(input->walk->objects, &range->items[i], &parents);
        has_unknown |= !objects_peel(input->walk->objects, &range->items[i], &(struct oid){0},
                                     &(enum object_type){0});
    }
    for (size_t i = 0; i < range->count; i++) {
        const struct oid *commit = &range->items[i];
        if (!oids_contain(&parents, commit) &&
            (plan->last.method == METHOD_CLIMB || oids_contain(&backlog->tips, commit)))
            oids_add(&request->wants, want_for(backlog, commit));
    }
    if (!request->wants.count)
        oids_add(&request->wants, want_for(backlog, &range->items[range->count - 1]));
    add_bases(plan, input, range, &bases);
    oids_add_all(&request->haves, &bases);
    plan->backlog.is_current &= !has_unknown;
    if (has_unknown)
        add_complete_tips(plan, input, request);
    add_object_haves(plan, input, range, &bases, request);
}

/* Requests `wants` down to `depth`, as a shallow clone would that has our complete commits. */
static bool request_to_depth(struct plan *plan, const struct plan_input *input,
                             const struct oids *wants, uint32_t depth,
                             struct fetch_request *request, struct error *error)
{
    SCOPED_GAP struct gap part = {0};
    struct need need = {*wants, depth, input->need->boundary};
    if (!walk_gap(input->walk, &need, &part, error))
        return false;
    oids_add_all(&request->wants, wants);
    bool full = is_full(input->need);
    if (!full && input->gap->is_updated && !walk_gap(input->walk, input->need, input->gap, error))
        return false;
    haves_add_as_shallow_clone(input, full ? &part : input->gap, plan_id_limit(plan) / 4, request);
    if (depth != DEPTH_FULL && input->capabilities->shallow)
        request->depth = depth;
    SCOPED_OIDS struct oids known = {0};
    if (full) {
        add_bases(plan, input, &part.partial, &known);
        oids_add_all(&request->haves, &known);
        add_complete_tips(plan, input, request);
    }
    oids_add_all(&known, &request->shallows);
    add_object_haves(plan, input, &part.partial, &known, request);
    return true;
}

static bool request_levels(struct plan *plan, const struct plan_input *input, struct oid tip,
                           struct fetch_request *request, struct error *error)
{
    SCOPED_OIDS struct oids wants = {0};
    SCOPED_GAP struct gap gap = {0};
    oids_add(&wants, &tip);
    struct need need = {wants, input->need->depth, input->need->boundary};
    if (!walk_gap(input->walk, &need, &gap, error))
        return false;
    /* The first level is a whole snapshot, and each one after it only a change. */
    size_t levels = plan->methods[METHOD_DEEPEN].size;
    levels = levels ? levels : gap.whole_depth ? FIRST_LEVELS : 1;
    plan->backlog.is_current &= !gap.commits.count;
    plan->last.method = METHOD_DEEPEN;
    plan->last.size = MAX(MIN(levels, need.depth - gap.whole_depth), 1);
    plan->last.is_smallest = plan->last.size == 1;
    uint32_t depth = gap.whole_depth + (uint32_t)plan->last.size;
    return request_to_depth(plan, input, &wants, depth, request, error);
}

static bool may_deepen(const struct plan *plan, const struct plan_input *input)
{
    return input->capabilities->shallow && plan_may_use(&plan->methods[METHOD_DEEPEN]) &&
           !plan_is_poor(&plan->methods[METHOD_DEEPEN]);
}

/*
 * Whether to go down from the first tip. git stores older files as deltas against newer ones, so
 * that direction needs the fewest bytes. JGit sends much again when it deepens. But to go up, we
 * must first find the oldest commit, and then all commits come a second time.
 */
static bool prefers_deepening(const struct plan *plan, const struct plan_input *input)
{
    const struct backlog *backlog = &plan->backlog;
    const struct oid *tip = backlog->tips.items;
    if (!is_full(input->need) || holds(input, tip))
        return false;
    size_t end = backlog->next;
    while (end < backlog->commits.count && !oid_equal(&backlog->commits.items[end], tip))
        end++;
    return backlog->absent.count ||
           (input->capabilities->is_git && end - backlog->next >= range_size(plan));
}

bool plan_request_range(struct plan *plan, const struct plan_input *input,
                        struct fetch_request *request, struct error *error)
{
    struct backlog *backlog = &plan->backlog;
    struct last_request *last = &plan->last;
    if (!backlog->is_current)
        list_backlog(backlog, input);
    if (last->method != METHOD_DEEPEN && may_deepen(plan, input) && prefers_deepening(plan, input))
        return request_levels(plan, input, backlog->wants.items[0], request, error);
    if (last->method == METHOD_CLIMB && backlog->absent.count) {
        request_absent_parents(plan, input, request);
        return true;
    }

    SCOPED_OIDS struct oids range = {0};
    size_t size = last->method == METHOD_DEEPEN ? 1 : range_size(plan);
    take_range(plan, input, size, last->method != METHOD_CLIMB, &range);
    if (!range.count)
        return error_set(error, ERROR_LOCAL, "the mirror changed while it was being filled");
    last->size = MIN(range.count, size);
    last->is_smallest = last->size == 1 || range.count > size;

    bool tip_is_far = range.count > size || backlog->absent.count;
    bool deepens = last->method == METHOD_DEEPEN ||
                   (last->method == METHOD_TIPS && tip_is_far && may_deepen(plan, input));
    if (!deepens && is_full(input->need)) {
        request_full_range(plan, input, &range, request);
        return true;
    }
    if (!deepens)
        return request_to_depth(plan, input, &range, input->need->depth, request, error);
    const struct oid *tip = range.items;
    while (!oids_contain(&backlog->tips, tip))
        tip++;
    return request_levels(plan, input, *want_for(backlog, tip), request, error);
}
