/*
 * The loop of a fill. Each attempt sends the request that plan.h chooses, stages what arrives, and
 * tells the plan how it went. upstream/retry.h decides when to pause, and when to give up.
 */
#include "depmirror/base/fs.h"
#include "depmirror/base/memo.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/recorder/journal.h"
#include "depmirror/store/pack_recover.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/reserve.h"
#include "haves.h"
#include "host_limits.h"
#include "plan.h"
#include "too_large.h"

#include <fcntl.h>
#include <stdlib.h>

/* A smaller pack is indexed so quickly that its clients may as well wait. */
#define DEFER_FROM (1 << 20)
/* So many objects of a pack are looked up, to estimate how many of them are new. */
#define SAMPLE_SIZE 200
/* A refresh drops its haves only after so many failures in a row, in this fill or earlier ones. */
#define FAILURES_WITH_HAVES 3

static struct memo failures_with_haves = MEMO_INITIALIZER(1024);

struct source_state {
    struct plan plan;
    struct host_limits limits;
};

/* The state of the upstream requests for one need. */
struct fill_state {
    struct fill *fill;
    const struct need *need;
    struct pack_stream *stream; /* NULL unless `need` is what its clients asked for. */
    struct gap gap;
    struct retry retry;
    struct source_state *sources; /* One for each of the retry's. */

    /* These describe the last request. */
    struct plan *plan;
    bool refused;
    bool streamed; /* Clients have been shown its pack. */
    bool stuck;    /* It was cut before any missing object had arrived. */
};

static void fill_state_free(struct fill_state *state)
{
    for (size_t i = 0; state->sources && i < state->retry.sources.count; i++) {
        plan_free(&state->sources[i].plan);
        host_limits_free(&state->sources[i].limits);
    }
    free(state->sources);
    gap_free(&state->gap);
    retry_free(&state->retry);
}

static bool find_gap(struct fill_state *state, struct error *error)
{
    struct walk *walk = &state->fill->walk;
    bool found = walk_begin(walk, state->fill->repository, error) &&
                 walk_gap(walk, state->need, &state->gap, error);
    walk_end(walk);
    return found;
}

static bool choose_request(struct fill_state *state, struct fetch_request *request,
                           struct error *error)
{
    struct fill *fill = state->fill;
    struct host_limits *limits = &state->sources[state->retry.current].limits;
    struct plan_input input = {
        &fill->walk, state->need,    &state->gap,          &fill->remote.capabilities,
        fill->view,  &fill->fetched, &fill->fallback_tips, fill->repository->bare};
    if (!limits->path && plan_is_resuming(state->plan, &state->gap))
        host_limits_load(limits, fill->repository->store, retry_source(&state->retry), state->plan);
    bool chosen = walk_begin(&fill->walk, fill->repository, error) &&
                  plan_next(state->plan, &input, request, error);
    walk_end(&fill->walk);
    return chosen;
}

static bool receive(struct fill_state *state, uint64_t *received, struct error *error)
{
    struct fill *fill = state->fill;
    CLEANUP(fetch_request_free) struct fetch_request request = {0};
    if (!choose_request(state, &request, error))
        return false;
    request.destination = fill->repository;
    state->retry.is_resuming = state->plan->last.method < METHOD_HAVES;
    SCOPED char *path = workdir_path(&fill->workdir, FILL_INCOMING);
    if (fill->remote.capabilities.protocol == PROTOCOL_DUMB)
        return remote_fetch_dumb(fill->policy->mirror, fill->repository, fill->remote.url,
                                 &request.wants, path, error);
    SCOPED_FD int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_errno(error, "cannot create %s", path);

    bool attached =
        retry_is_at_trusted_source(&state->retry) &&
        pack_stream_attach(state->stream, state->need, &request, &fill->workdir, fill->progress);
    if (attached)
        state->stream->from_fallback = !retry_is_at_origin(&state->retry);
    bool whole = remote_fetch(&fill->remote, &state->retry, &request, fd, received, error);
    if (attached)
        pack_stream_detach(state->stream, fd, *received);
    state->streamed = attached && state->stream->length;
    return whole;
}

static void note_gain(const struct fill *fill)
{
    SCOPED char *subject = draft_repo_subject(&fill->repository->name);
    journal_note(fill->policy->mirror->journal, subject, "fill", FROM_UPSTREAM);
}

/* Leaves a whole streamed pack to be indexed later, if the clients allow that. */
static bool defer_indexing(struct fill_state *state, uint64_t received)
{
    struct fill *fill = state->fill;
    struct pack_stream *stream = state->stream;
    SCOPED char *path = workdir_path(&fill->workdir, FILL_INCOMING);
    if (!state->streamed || stream->state != STREAM_WHOLE || !stream->may_defer)
        return false;
    /* A shallow upstream may end the history too early. git accepts that, so we must check it. */
    bool may_be_too_shallow = state->need->depth > 1 && stream->shallows.count;
    if (received < DEFER_FROM || may_be_too_shallow ||
        !fill_defer(fill, path, state->need, IGNORE_ERROR))
        return false;
    stream->deferred = true;
    gap_free(&state->gap);
    note_gain(fill);
    retry_succeeded(&state->retry);
    return true;
}

static size_t estimate_new_objects(struct objects *before, const struct oids *arrived)
{
    size_t stride = arrived->count / SAMPLE_SIZE + 1;
    size_t count = 0;
    for (size_t i = 0; i < arrived->count; i += stride)
        count += objects_find(before, &arrived->items[i]) == OBJECT_ABSENT;
    return count * stride;
}

/* Stages the pack that has arrived, counts its objects, and updates the gap. */
static bool stage(struct fill_state *state, bool *intact, struct plan_result *result,
                  struct error *error)
{
    struct fill *fill = state->fill;
    struct walk *walk = &fill->walk;
    SCOPED char *path = workdir_path(&fill->workdir, FILL_INCOMING);
    SCOPED_FD int pack = open(path, O_RDONLY | O_CLOEXEC);
    SCOPED_OIDS struct oids listed = {0};
    struct oids *arrived = state->streamed ? &state->stream->sent : &listed;
    SCOPED_OBJECTS struct objects *before = objects_open(fill->repository, error);
    if (!before || !packs_stage_and_list(fill->repository, path, intact, arrived, error))
        return false;
    result->new_objects = estimate_new_objects(before, arrived);
    objects_close(&before);
    /* `arrived` also has the bases that git adds to a thin pack. The header counts no such base. */
    uint32_t count = 0;
    pack_read_object_count(pack, &count, IGNORE_ERROR);
    result->objects = MIN(count, arrived->count);
    if (!arrived->count)
        return true;

    bool updated = packs_consolidate(fill->repository, error) &&
                   walk_begin(walk, fill->repository, error) &&
                   walk_update_gap(walk, state->need, arrived, &state->gap, &result->gained, error);
    walk_end(walk);
    return updated;
}

enum attempt_result {
    ATTEMPT_CONTINUE,
    ATTEMPT_PARTIAL, /* It failed, but made progress, or the next request will be smaller. */
    ATTEMPT_FAILED,
};

/* Returns the new count. */
static unsigned count_failure_with_haves(const struct fill_state *state, unsigned more)
{
    const char *key = state->fill->repository->bare;
    unsigned count = 0;
    memo_get_value(&failures_with_haves, key, &count, sizeof(count));
    count += more;
    memo_set_value(&failures_with_haves, key, &count, sizeof(count), MEMO_FOREVER);
    return count;
}

/* For a request that brought no usable pack. */
static enum attempt_result note_failure(struct fill_state *state, const struct error *error)
{
    struct plan *plan = state->plan;
    int status = error->upstream_status;
    bool is_certain = error->kind == ERROR_UPSTREAM;
    state->refused = is_certain && (!status || status == 400);
    /* These say nothing about the request. */
    if ((!is_certain && error->kind != ERROR_TRANSIENT) || error->transient == TRANSIENT_PARKED ||
        error->transient == TRANSIENT_TOO_SLOW || (!plan->resuming && error_wants_login(error)) ||
        (error_is_rate_limit(error) && error->retry_after_ms))
        return ATTEMPT_FAILED;

    enum plan_failure failure = status == 413                ? FAILURE_TOO_LONG
                                : error_is_rate_limit(error) ? FAILURE_RATE_LIMIT
                                : is_certain                 ? FAILURE_REFUSED
                                                             : FAILURE_UNCLEAR;
    if (failure == FAILURE_UNCLEAR && plan->last.method == METHOD_HAVES)
        count_failure_with_haves(state, error->transient == TRANSIENT_STALL ? 2 : 1);
    return plan_note_failure(plan, failure) ? ATTEMPT_CONTINUE : ATTEMPT_FAILED;
}

static enum attempt_result note_whole_response(struct fill_state *state,
                                               const struct plan_result *result, bool intact,
                                               struct error *error)
{
    if (result->gained || !gap_size(&state->gap)) {
        plan_note_success(state->plan, result);
        retry_succeeded(&state->retry);
        return ATTEMPT_CONTINUE;
    }
    if (intact)
        error_set(error, ERROR_UPSTREAM,
                  "upstream does not send object %s; it may be shallow itself",
                  oid_text(gap_first(&state->gap)).hex);
    else
        error_set(error, ERROR_TRANSIENT, "upstream's pack is damaged");
    enum attempt_result next = note_failure(state, error);
    state->refused = false;
    return next;
}

static enum attempt_result note_broken_response(struct fill_state *state,
                                                const struct plan_result *result,
                                                const struct error *error)
{
    if (!result->bytes && !result->gained)
        return note_failure(state, error);
    if (error->kind != ERROR_TRANSIENT || error->transient == TRANSIENT_TOO_SLOW)
        return result->gained ? ATTEMPT_PARTIAL : ATTEMPT_FAILED;
    state->stuck = !result->gained;
    return plan_note_cut(state->plan, result) ? ATTEMPT_PARTIAL : ATTEMPT_FAILED;
}

static enum attempt_result attempt_fetch(struct fill_state *state, struct error *error)
{
    struct fill *fill = state->fill;
    struct source_state *source = &state->sources[state->retry.current];
    state->plan = &source->plan;
    state->refused = state->streamed = state->stuck = false;
    if (!reserve_check(fill->repository->store, fill->repository->bare, 0, error) ||
        !fill_connect(fill, &state->retry, error))
        return ATTEMPT_FAILED;
    struct plan_result result = {0};
    bool whole = receive(state, &result.bytes, error);
    if (defer_indexing(state, result.bytes))
        return ATTEMPT_CONTINUE;

    /* Stage what arrived, even after a failure. At shutdown, the next fill_lock() does it. */
    struct error local;
    bool intact = whole;
    if (!progress_may_continue(fill->progress, &local) || !stage(state, &intact, &result, &local)) {
        *error = local;
        return ATTEMPT_FAILED;
    }
    /* A whole pack that left objects out is not what the clients need. */
    if (state->streamed && state->stream->state == STREAM_WHOLE && gap_size(&state->gap))
        state->stream->state = STREAM_OPEN;
    enum attempt_result next = whole || !gap_size(&state->gap)
                                   ? note_whole_response(state, &result, intact, error)
                                   : note_broken_response(state, &result, error);
    if (result.gained) {
        note_gain(fill);
        host_limits_save(&source->limits, fill->repository->store, state->plan);
        memo_remove(&failures_with_haves, fill->repository->bare);
    }
    return next;
}

/* A fallback source that is behind lacks our wants, but has most of their history. Fetches its
 * HEAD, and returns whether that left nothing missing. */
static bool fetch_fallback_history(struct fill_state *state)
{
    struct fill *fill = state->fill;
    SCOPED_VIEW struct view listing = {0};
    CLEANUP(need_free) struct need theirs = {.depth = DEPTH_FULL};
    if (state->need->depth != DEPTH_FULL ||
        !remote_list(&fill->remote, &state->retry, &(struct scope){0}, &listing, IGNORE_ERROR))
        return false;
    const struct view_ref *head = view_refs_find(&listing.refs, "HEAD");
    if (head)
        oids_add(&theirs.wants, &head->oid);
    fill_missing(fill, &theirs, retry_source(&state->retry), IGNORE_ERROR);
    return find_gap(state, IGNORE_ERROR) && !gap_size(&state->gap);
}

/* The attempts are used up. An empty mirror would have sent the plain request, so we send it too.
 */
static bool fall_back(struct fill_state *state, struct error *error)
{
    struct plan *plan = &state->sources[0].plan;
    return error->kind == ERROR_TRANSIENT &&
           (plan->resuming || count_failure_with_haves(state, 0) >= FAILURES_WITH_HAVES) &&
           plan_fall_back(plan) && retry_once_more(&state->retry, error);
}

static bool explain_failure(const struct fill_state *state, struct error *error)
{
    return state->stuck && error->kind == ERROR_TRANSIENT &&
           too_large_explain(state->fill, state->need, state->plan, error);
}

bool fill_missing(struct fill *fill, const struct need *need, const struct url *only,
                  struct error *error)
{
    CLEANUP(fill_state_free)
    struct fill_state state = {fill, need, .stream = only ? NULL : fill->stream};
    if (!find_gap(&state, error))
        return false;
    if (only)
        retry_init(&state.retry, fill->policy, only, FALLBACK_NONE, fill->progress);
    else if (gap_size(&state.gap) && !fill_start_retry(fill, &state.retry, FALLBACK_ANY, error))
        return error_prefix(error, "object %s", oid_text(gap_first(&state.gap)).hex);

    state.sources = memory_alloc(state.retry.sources.count * sizeof(struct source_state));
    while (gap_size(&state.gap)) {
        enum attempt_result result = attempt_fetch(&state, error);
        if (result == ATTEMPT_CONTINUE ||
            (state.refused && !retry_is_at_origin(&state.retry) && fetch_fallback_history(&state)))
            continue;
        if (!retry_again(&state.retry, result == ATTEMPT_PARTIAL, error) &&
            !fall_back(&state, error))
            return explain_failure(&state, error);
    }
    if (only)
        oids_add_all(&fill->fallback_tips, &need->wants);
    else
        fill_add_fetched(fill, &need->wants, need->boundary.count ? 1 : need->depth);
    if (need->depth != DEPTH_FULL && need->wants.count)
        haves_note_snapshot(fill->repository->bare, need->wants.items);
    return true;
}
