#include "depmirror/git/fill/fill.h"

#include "depmirror/base/fs.h"
#include "depmirror/recorder/journal.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/reserve.h"
#include "plan.h"

#include <fcntl.h>
#include <stdlib.h>

#define INCOMING "incoming.pack"
/* A smaller pack is indexed so quickly that its clients may as well wait. */
#define DEFER_FROM (1 << 20)

/* The state of the upstream requests for one need. */
struct fill_state {
    struct fill *fill;
    const struct need *need;
    struct gap gap;
    struct retry retry;
    struct plan *plans; /* One for each source. */
    struct plan *plan;  /* The plan of the last request. */
    struct oid first_want;
    uint64_t link_limit; /* The most bytes ever received, if the smallest request failed. */
    bool refused;        /* The source refused the last request. */
    bool streamed;       /* Clients have been shown the last pack. */
};

static void fill_state_free(struct fill_state *state)
{
    gap_free(&state->gap);
    retry_free(&state->retry);
    free(state->plans);
}

static bool stage_incoming(struct fill *fill, bool *intact, struct oids *staged,
                           struct error *error)
{
    SCOPED char *path = workdir_path(&fill->workdir, INCOMING);
    return packs_stage_and_list(fill->repository, path, intact, staged, error) &&
           packs_consolidate(fill->repository, error);
}

bool fill_lock(struct fill *fill, struct error *error)
{
    if (fill->workdir.path)
        return true;
    /* Do this first: it cancels a backfill, which may have the lock. */
    fill->foreground = priority_enter_foreground(fill->progress);
    progress_enter(fill->progress, PHASE_QUEUED);
    bool locked = workdir_lock(&fill->workdir, fill->repository->store, WORKDIR_FILL,
                               fill->repository->key, error);
    progress_enter(fill->progress, PHASE_WORKING);
    walk_free(&fill->walk); /* A repair may have removed objects while we waited. */
    bool deferred = locked && fill_has_deferred(fill->repository);
    return locked && stage_incoming(fill, &(bool){deferred}, NULL, error) &&
           (!deferred || fill_finish_deferred(fill, error));
}

bool fill_start_retry(const struct fill *fill, struct retry *retry, enum fallback_use use,
                      struct error *error)
{
    /* Use the URL that worked before, however this client spelled it. */
    const char *known = fill->view->checked ? fill->view->url : NULL;
    SCOPED_URL struct url url = {0};
    if (!policy_allows_upstream(fill->policy, error) ||
        !url_parse(&url, known ? known : fill->repository->name.url, error))
        return false;
    retry_init(retry, fill->policy, &url, use, fill->progress);
    retry->single_attempt = fill->single_attempt;
    retry->options.forward_refusal = fill->policy->forward_refusal;
    retry->known_public = known || use == FALLBACK_ANY;
    return true;
}

bool fill_connect(struct fill *fill, struct retry *retry, struct error *error)
{
    if (remote_connect(&fill->remote, retry, error))
        return true;
    /* A lock file names a repository without ".git", but some servers require it. */
    struct url *url = &retry->sources.items[0].url;
    if (error->upstream_status != 404 || !retry_is_at_origin(retry) ||
        text_ends_with(url->path, ".git") ||
        !lock_find_repo(&fill->policy->mirror->lock, &fill->repository->name))
        return false;
    SCOPED char *path = text_format("%s.git", url->path);
    text_replace(&url->path, path);
    return remote_connect(&fill->remote, retry, error);
}

static size_t drop_present(struct objects *objects, struct oids *ids)
{
    SCOPED_OIDS struct oids before = *ids;
    *ids = (struct oids){0};
    for (size_t i = 0; i < before.count; i++)
        if (objects_find(objects, &before.items[i]) == OBJECT_ABSENT)
            oids_add(ids, &before.items[i]);
    return before.count - ids->count;
}

/* Updates the gap, and sets `gained` to the number of its objects that have arrived. */
static bool update_gap(struct fill_state *state, size_t *gained, struct error *error)
{
    struct walk *walk = &state->fill->walk;
    struct gap *gap = &state->gap;
    if (!walk_begin(walk, state->fill->repository, error))
        return false;
    size_t non_blobs = drop_present(walk->objects, &gap->commits);
    non_blobs += drop_present(walk->objects, &gap->trees);
    size_t blobs = drop_present(walk->objects, &gap->blobs);
    *gained = non_blobs + blobs;
    /* Blobs refer to no other objects. If only blobs arrived by id, no new walk is needed. */
    bool current =
        !non_blobs && gap->blobs.count && state->plan && state->plan->method == METHOD_BY_ID;
    bool measured = current || walk_gap(walk, state->need, gap, error);
    walk_end(walk);
    return measured;
}

static bool choose_request(struct fill_state *state, struct fetch_request *request,
                           struct error *error)
{
    struct fill *fill = state->fill;
    struct plan_input input = {
        &fill->walk, state->need,    &state->gap,          &fill->remote.capabilities,
        fill->view,  &fill->fetched, &fill->fallback_tips, fill->repository->bare};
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
    state->first_want = request.wants.items[0];
    state->retry.is_resuming = state->plan->method != METHOD_PLAIN;
    SCOPED char *path = workdir_path(&fill->workdir, INCOMING);
    if (fill->remote.capabilities.protocol == PROTOCOL_DUMB)
        return remote_fetch_dumb(fill->policy->mirror, fill->repository, fill->remote.url,
                                 &request.wants, path, error);
    SCOPED_FD int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_errno(error, "cannot create %s", path);

    bool attached =
        retry_is_at_origin(&state->retry) &&
        pack_stream_attach(fill->stream, state->need, &request, &fill->workdir, fill->progress);
    bool whole = remote_fetch(&fill->remote, &state->retry, &request, fd, received, error);
    if (attached)
        pack_stream_detach(fill->stream, fd, *received);
    state->streamed = attached && fill->stream->length;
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
    struct pack_stream *stream = fill->stream;
    SCOPED char *path = workdir_path(&fill->workdir, INCOMING);
    if (!state->streamed || stream->state != STREAM_WHOLE || !stream->may_defer ||
        received < DEFER_FROM || !fill_defer(fill, path, state->need, IGNORE_ERROR))
        return false;
    stream->deferred = true;
    gap_free(&state->gap);
    note_gain(fill);
    retry_succeeded(&state->retry);
    return true;
}

static const struct oid *first_missing(const struct gap *gap)
{
    if (gap->commits.count)
        return gap->commits.items;
    return gap->trees.count ? gap->trees.items : gap->blobs.items;
}

enum attempt_result {
    ATTEMPT_CONTINUE,
    ATTEMPT_PARTIAL, /* It failed, but made progress, or the next request will be smaller. */
    ATTEMPT_FAILED,
};

static enum attempt_result check_full_response(struct fill_state *state, uint64_t received,
                                               bool intact, bool gained, struct error *error)
{
    if (gained) {
        plan_note_success(state->plan, received);
        retry_succeeded(&state->retry);
        return ATTEMPT_CONTINUE;
    }
    if (!intact) {
        error_set(error, ERROR_TRANSIENT, "upstream's pack is damaged");
        return ATTEMPT_FAILED;
    }
    if (plan_note_omission(state->plan))
        return ATTEMPT_CONTINUE;
    error_set(error, ERROR_UPSTREAM, "upstream does not send object %s; it may be shallow itself",
              oid_text(first_missing(&state->gap)).hex);
    return ATTEMPT_FAILED;
}

static enum attempt_result attempt_fetch(struct fill_state *state, struct error *error)
{
    struct fill *fill = state->fill;
    state->plan = &state->plans[state->retry.current];
    state->refused = state->streamed = false;
    state->link_limit = 0;
    if (!reserve_check(fill->repository->store, fill->repository->bare, 0, error) ||
        !fill_connect(fill, &state->retry, error))
        return ATTEMPT_FAILED;
    uint64_t received = 0;
    bool whole = receive(state, &received, error);
    if (defer_indexing(state, received))
        return ATTEMPT_CONTINUE;

    /* Stage what arrived, even after a failure. At shutdown, the next fill_lock() does it. */
    struct error local;
    bool intact = whole;
    size_t gained = 0;
    if (!progress_may_continue(fill->progress, &local) ||
        !stage_incoming(fill, &intact, state->streamed ? &fill->stream->sent : NULL, &local) ||
        !update_gap(state, &gained, &local)) {
        *error = local;
        return ATTEMPT_FAILED;
    }
    /* A whole pack that left objects out is not what the clients need. */
    if (state->streamed && fill->stream->state == STREAM_WHOLE && gap_size(&state->gap))
        fill->stream->state = STREAM_OPEN;
    if (gained)
        note_gain(fill);
    if (whole || !gap_size(&state->gap))
        return check_full_response(state, received, intact, gained > 0, error);

    state->refused =
        error->kind == ERROR_UPSTREAM && (!error->upstream_status || error->upstream_status == 400);
    if (state->refused && plan_note_refusal(state->plan))
        return ATTEMPT_CONTINUE;
    bool cut = received && error->kind == ERROR_TRANSIENT && error->transient != TRANSIENT_TOO_SLOW;
    if ((cut && plan_note_cut(state->plan, received, gained)) || gained)
        return ATTEMPT_PARTIAL;
    state->link_limit = cut ? state->plan->longest_transfer : 0;
    return ATTEMPT_FAILED;
}

static bool explain_too_large(const struct fill_state *state, struct error *error)
{
    if (!state->link_limit || error->kind != ERROR_TRANSIENT)
        return false;
    struct oid_text id = oid_text(&state->first_want);
    struct short_text longest_transfer = text_size(state->link_limit);
    if (state->plan->method == METHOD_BY_ID)
        error_prefix(error, "object %s is larger than the link has ever carried (%s)", id.hex,
                     longest_transfer.text);
    else
        error_prefix(
            error,
            "the least that upstream will send is larger than the link has ever carried (%s)",
            longest_transfer.text);
    error->transient = TRANSIENT_TOO_LARGE;
    return error_hint(error,
                      "what arrived is kept; try on a better link, or add a fallback.source");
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
    size_t gained = 0;
    fill_missing(fill, &theirs, retry_source(&state->retry), IGNORE_ERROR);
    return update_gap(state, &gained, IGNORE_ERROR) && !gap_size(&state->gap);
}

void fill_add_fetched(struct fill *fill, const struct oids *tips, uint32_t depth)
{
    for (size_t i = 0; i < tips->count; i++) {
        struct oid_text name = oid_text(&tips->items[i]);
        view_refs_add(&fill->fetched,
                      &(struct view_ref){name.hex, tips->items[i], .held_depth = depth});
    }
    view_refs_sort(&fill->fetched);
}

bool fill_missing(struct fill *fill, const struct need *need, const struct url *only,
                  struct error *error)
{
    CLEANUP(fill_state_free) struct fill_state state = {fill, .need = need};
    size_t gained;
    if (!update_gap(&state, &gained, error))
        return false;
    if (only)
        retry_init(&state.retry, fill->policy, only, FALLBACK_NONE, fill->progress);
    else if (gap_size(&state.gap) && !fill_start_retry(fill, &state.retry, FALLBACK_ANY, error))
        return error_prefix(error, "object %s", oid_text(first_missing(&state.gap)).hex);

    state.plans = memory_alloc(state.retry.sources.count * sizeof(struct plan));
    while (gap_size(&state.gap)) {
        enum attempt_result result = attempt_fetch(&state, error);
        if (result == ATTEMPT_CONTINUE ||
            (state.refused && !retry_is_at_origin(&state.retry) && fetch_fallback_history(&state)))
            continue;
        if (!retry_again(&state.retry, result == ATTEMPT_PARTIAL, error))
            return explain_too_large(&state, error);
    }
    if (only)
        oids_add_all(&fill->fallback_tips, &need->wants);
    else
        fill_add_fetched(fill, &need->wants, need->boundary.count ? 1 : need->depth);
    if (need->depth != DEPTH_FULL && need->wants.count)
        plan_note_snapshot(fill->repository->bare, need->wants.items);
    return true;
}

bool fill_need(struct fill *fill, const struct need *need, struct error *error)
{
    if (!fill_lock(fill, error))
        return false;
    if (fill_missing(fill, need, NULL, error))
        return true;
    if (error_is_rejection(error) && fill_may_use_token(fill->policy, &fill->repository->name) &&
        fill_with_token(fill, need, error))
        return true;
    error->after_info_refs = true;
    return false;
}

void fill_free(struct fill *fill)
{
    remote_free(&fill->remote);
    walk_free(&fill->walk);
    view_refs_free(&fill->fetched);
    oids_free(&fill->fallback_tips);
    workdir_unlock(&fill->workdir);
    priority_leave_foreground(&fill->foreground);
}
