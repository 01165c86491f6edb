#include "plan.h"

/* An id takes 50 bytes of a request, or 22 after gzip. Many servers refuse more than 1 MiB. */
#define ID_LIMIT 20000
#define ID_BYTES 22
/* No server refuses a request of so few ids for its length. */
#define FEW_IDS 32
/* Ids that may turn out to be of no use may cost this share of the link. */
#define SPARE_SHARE 0.02
/* A request that has worked before is repeated so often before we doubt it. */
#define PASSING_FAILURES 2
#define RATE_LIMITS_BEFORE_TEST 3
/* A method is left after this many responses in a row with less than POOR_YIELD of new objects. */
#define POOR_RESPONSES 2
#define POOR_YIELD 0.5

size_t plan_id_limit(const struct plan *plan)
{
    return plan->limits.ids ? plan->limits.ids : ID_LIMIT;
}

void plan_limit_ids(struct plan *plan, size_t refused)
{
    plan->limits.ids = MIN(MAX(refused / 2, FEW_IDS), ID_LIMIT);
    plan->limits.refused_ids = refused;
    plan->limits.is_certain = true;
}

bool plan_is_resuming(const struct plan *plan, const struct gap *gap)
{
    return plan->resuming || gap->trees.count || gap->blobs.count;
}

bool plan_may_use(const struct method_state *method)
{
    return !method->refused && !method->rest;
}

bool plan_is_poor(const struct method_state *method)
{
    return method->poor >= POOR_RESPONSES;
}

static bool is_range(enum method method)
{
    return method == METHOD_CLIMB || method == METHOD_TIPS || method == METHOD_DEEPEN;
}

/* Wants by id are tried even if v0 does not advertise them: over HTTP, git serves them anyway. */
static bool applies(const struct plan *plan, const struct plan_input *input, enum method method)
{
    const struct gap *gap = input->gap;
    const struct need *need = input->need;
    const struct capabilities *offered = input->capabilities;
    if (offered->protocol == PROTOCOL_DUMB || (!plan->resuming && method != METHOD_HAVES))
        return false;
    switch (method) {
    case METHOD_COMMITS:
        return gap->commits.count && offered->filter;
    case METHOD_TREES:
        return gap->trees.count && offered->filter;
    case METHOD_BLOBS:
        /* While many trees are missing, a range of commits is better: it has no ids to upload. */
        return gap->blobs.count > 16 * gap->trees.count;
    case METHOD_CLIMB:
        return need->depth == DEPTH_FULL && !need->boundary.count;
    case METHOD_DEEPEN:
        return offered->shallow && need->depth > 1;
    case METHOD_UNFILTERED:
        return gap->trees.count && (!gap->blobs.count || !plan->methods[METHOD_BLOBS].refused);
    default:
        return true;
    }
}

/* The first method that can be used. A poor one is used only if no better one is left. */
static enum method choose_method(const struct plan *plan, const struct plan_input *input)
{
    enum method best = METHOD_PLAIN;
    for (enum method method = 0; method < METHOD_PLAIN && !plan->plain_next; method++) {
        const struct method_state *state = &plan->methods[method];
        if (!plan_may_use(state) || !applies(plan, input, method))
            continue;
        if (!plan_is_poor(state) && method != METHOD_HAVES)
            return method;
        if (best == METHOD_PLAIN || state->yield > plan->methods[best].yield)
            best = method;
    }
    return best;
}

bool plan_next(struct plan *plan, const struct plan_input *input, struct fetch_request *request,
               struct error *error)
{
    plan->resuming = plan_is_resuming(plan, input->gap);
    if (plan->stuck.missing_count &&
        objects_find(input->walk->objects, &plan->stuck.missing) != OBJECT_ABSENT)
        plan->stuck = (struct last_request){0};
    enum method method = choose_method(plan, input);
    plan->last = (struct last_request){.method = method};
    plan->backlog.is_current &= is_range(method);

    bool built = true;
    if (is_range(method))
        built = plan_request_range(plan, input, request, error);
    else if (method >= METHOD_HAVES)
        built = plan_request_all(plan, input, request, error);
    else
        plan_request_by_id(plan, input, request);
    INVARIANT(!built || request->wants.count > 0);
    plan->last.ids = request->wants.count + request->haves.count + request->shallows.count;
    plan->last.has_object_haves = request->has_object_haves;
    if (built)
        plan->last.last_want = request->wants.items[request->wants.count - 1];
    return built;
}

void plan_free(struct plan *plan)
{
    backlog_free(&plan->backlog);
}

/* A method that keeps failing is tried again more and more seldom. */
static void suspend(struct method_state *method)
{
    method->rest = 1U << MIN(2 * method->strikes, 20);
    method->strikes++;
}

static void blame(struct method_state *method, bool is_certain)
{
    if (is_certain)
        method->refused = true;
    else
        suspend(method);
}

/* No other method is left. Those that may have failed by chance get another turn. */
static void start_new_round(struct plan *plan)
{
    for (struct method_state *method = plan->methods; method < plan->methods + METHOD_COUNT;
         method++) {
        method->rest = 0;
        method->refused &= !method->remembered;
        method->remembered = false;
    }
    plan->limits.object_haves.rest = 0;
}

/* Returns whether it was sent out of turn. */
static bool note_plain_request(struct plan *plan)
{
    bool out_of_turn = plan->plain_next;
    plan->plain_next = false;
    plan->plain_tried = true;
    if (!out_of_turn)
        start_new_round(plan);
    return out_of_turn;
}

/* Lets requests grow towards half of the length that failed. That failure is forgotten in time. */
static void raise_id_limit(struct plan *plan)
{
    struct request_limits *limits = &plan->limits;
    if (limits->refused_ids && ++plan->accepted >= (limits->is_certain ? 64 : 8)) {
        limits->refused_ids = limits->refused_ids < ID_LIMIT ? 2 * limits->refused_ids : 0;
        plan->accepted = 0;
    }
    size_t ceiling = limits->refused_ids ? MAX(limits->refused_ids / 2, plan->last.ids) : ID_LIMIT;
    limits->ids = MIN(MIN(8 * plan_id_limit(plan), MAX(ceiling, FEW_IDS)), ID_LIMIT);
}

static void note_pack(struct plan *plan, const struct plan_result *result)
{
    struct method_state *method = &plan->methods[plan->last.method];
    plan->failures = plan->rate_limits = 0;
    if (plan->last.method == METHOD_PLAIN) {
        /* Upstream has just answered 429 to another method, so that was no general limit. */
        if (plan->plain_next && plan->rate_limited != METHOD_PLAIN)
            suspend(&plan->methods[plan->rate_limited]);
    } else {
        plan->accepted_ids = MAX(plan->accepted_ids, plan->last.ids);
        raise_id_limit(plan);
    }
    method->has_worked = true;
    if (!result->gained)
        return;
    method->strikes = 0;
    plan->plain_tried = plan->plain_next = false;
    for (enum method other = 0; other < METHOD_COUNT; other++)
        plan->methods[other].rest -= plan->methods[other].rest > 0;
    plan->limits.object_haves.rest -= plan->limits.object_haves.rest > 0;
}

/* `excused` is how many old objects no other method would have avoided. */
static void note_yield(struct plan *plan, const struct plan_result *result, size_t excused)
{
    size_t objects = MAX(result->objects - MIN(excused, result->objects), result->new_objects);
    struct method_state *method = &plan->methods[plan->last.method];
    method->yield = objects ? (double)result->new_objects / (double)objects : 1;
    method->poor = method->yield < POOR_YIELD ? method->poor + 1 : 0;
    /* The trees that we ask for share much with those that we have. */
    if (plan->last.method == METHOD_TREES && plan_is_poor(method) && !plan->omit_trees) {
        plan->omit_trees = true;
        method->poor = 0;
    }
}

/* Whether much of what comes before a cut must come again: commits, or the trees below a want. */
static bool loses_by_a_cut(const struct plan *plan)
{
    return is_range(plan->last.method) || (plan->last.method == METHOD_TREES && !plan->omit_trees);
}

/* The bytes to aim at. Each cut makes us wait longer before we try whether the link is mended. */
static double target_bytes(const struct plan *plan)
{
    unsigned patience = (1U << MIN(2 * MAX(plan->cuts, 1) - 2, 20)) - 1;
    unsigned doublings = plan->successes > patience ? MIN(plan->successes - patience, 20) : 0;
    return (double)(plan->link << doublings) * (loses_by_a_cut(plan) ? 0.8 : 1);
}

size_t plan_spare_ids(const struct plan *plan)
{
    return (size_t)((double)plan->link * SPARE_SHARE / ID_BYTES);
}

void plan_note_success(struct plan *plan, const struct plan_result *result)
{
    const struct last_request *last = &plan->last;
    struct method_state *method = &plan->methods[last->method];
    note_pack(plan, result);
    note_yield(plan, result, last->repeated);
    plan->successes++;
    if (last->method == METHOD_TREES && !plan->omit_trees)
        plan->last_tree = last->last_want;
    plan->link = plan->link ? MAX(plan->link, result->bytes) : 0;

    if (last->is_open_ended)
        return;
    double most = is_range(last->method) ? 4 : 16;
    double room = plan->link ? target_bytes(plan) / (double)(result->bytes + 1) : most;
    /* Much of this range came with the cut, so its few bytes say nothing of the next range. */
    if (plan->cut_size && is_range(last->method))
        room = MIN(room, 1);
    plan->cut_size -= MIN(plan->cut_size, last->size);
    size_t size = (size_t)MIN((double)last->size * MIN(room, most) + 0.5, 1 << 24);
    method->size = MAX(room < 1 ? size : MAX(size, method->size), 1);
}

bool plan_note_cut(struct plan *plan, const struct plan_result *result)
{
    const struct last_request *last = &plan->last;
    struct method_state *method = &plan->methods[last->method];
    note_pack(plan, result);
    plan->resuming = true;
    plan->cuts++;
    plan->successes = 0;
    plan->cut_size = is_range(last->method) ? last->size : 0;
    plan->link = plan->link ? (plan->link + result->bytes) / 2 : result->bytes;
    plan->longest_transfer = MAX(plan->longest_transfer, result->bytes);

    if (result->gained) {
        note_yield(plan, result, last->is_smallest ? 0 : last->repeated);
        if (last->method == METHOD_COMMITS || last->is_open_ended)
            plan->cut_size = 0;
        else if (is_range(last->method))
            method->size = MAX(last->size / 2, 1);
        else if (loses_by_a_cut(plan))
            method->size = MAX(last->size / 2, result->gained * 3 / 4 + 1);
        else
            method->size = result->gained + plan_spare_ids(plan) / 2 + 1;
        return true;
    }
    /* After plan_fall_back(), this shows that upstream is there. So the other methods get their
     * turn. */
    if (last->method == METHOD_PLAIN)
        return note_plain_request(plan) && plan->rate_limited == METHOD_PLAIN;
    method->size = MAX(last->size / (is_range(last->method) ? 4 : 16), 1);
    /* With bitmaps, git may send a tree after the trees below it. */
    if (last->method == METHOD_TREES && !plan->omit_trees) {
        plan->omit_trees = true;
        return true;
    }
    if (!last->is_smallest)
        return true;
    if (last->missing_count &&
        (!plan->stuck.missing_count || last->missing_count < plan->stuck.missing_count))
        plan->stuck = *last;
    suspend(method);
    return false;
}

/* Returns false if the length cannot have been the cause. */
static bool shorten_requests(struct plan *plan, enum plan_failure failure)
{
    size_t ids = plan->last.ids;
    struct request_limits *limits = &plan->limits;
    bool too_long = failure == FAILURE_TOO_LONG;
    if (ids <= FEW_IDS || (plan->last.method == METHOD_HAVES && !too_long))
        return false;
    /* If nothing says that the length is the cause, a very short request shows whether it is. */
    size_t shorter = too_long ? ids / 4 : plan->accepted_ids < ids ? plan->accepted_ids : 0;
    shorter = MAX(shorter, FEW_IDS);
    if (shorter >= plan_id_limit(plan))
        return false;
    limits->ids = shorter;
    limits->refused_ids = ids;
    limits->is_certain = failure != FAILURE_UNCLEAR;
    plan->accepted = 0;
    return true;
}

/* The limit may be on costly requests only. The plain request, sent at once, shows that. */
static bool note_rate_limit(struct plan *plan)
{
    bool is_test = plan->plain_next;
    plan->plain_next = !is_test && ++plan->rate_limits == RATE_LIMITS_BEFORE_TEST &&
                       plan->last.method != METHOD_PLAIN;
    plan->rate_limited = plan->plain_next ? plan->last.method : METHOD_PLAIN;
    plan->plain_tried |= plan->last.method == METHOD_PLAIN;
    return plan->plain_next;
}

bool plan_note_failure(struct plan *plan, enum plan_failure failure)
{
    const struct last_request *last = &plan->last;
    struct method_state *method = &plan->methods[last->method];
    bool is_certain = failure != FAILURE_UNCLEAR;
    if (failure == FAILURE_RATE_LIMIT)
        return note_rate_limit(plan);
    if (last->method == METHOD_PLAIN) {
        note_plain_request(plan);
        return false;
    }
    if (!plan->failures++)
        plan->before_failure = plan->limits;
    /* Without its haves, a refresh would fetch the whole repository. See plan_fall_back(). */
    if (!is_certain && (!plan->resuming || (method->has_worked && last->ids <= plan->accepted_ids &&
                                            plan->failures <= PASSING_FAILURES)))
        return false;
    if (shorten_requests(plan, failure))
        return is_certain;
    if (last->has_object_haves) {
        blame(&plan->limits.object_haves, is_certain);
        return is_certain;
    }
    plan->limits = plan->before_failure;
    blame(method, is_certain);
    return is_certain;
}

bool plan_fall_back(struct plan *plan)
{
    plan->rate_limited = METHOD_PLAIN;
    plan->plain_next = !plan->plain_tried && plan->last.ids;
    plan->plain_tried = true;
    return plan->plain_next;
}
