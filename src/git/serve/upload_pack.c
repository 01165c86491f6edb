#include "upload_pack.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/base/metrics.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/store/reserve.h"
#include "streaming.h"

/*
 * `git upload-pack` writes a few bytes, and then searches in silence. We can send progress lines
 * only until we forward its output, so we hold that back until the pack has clearly begun.
 */
#define HELD_BACK (64 << 10)
#define POLL_MS 250

void upload_pack_free(struct upload_pack *fetch)
{
    need_free(&fetch->need);
    pack_request_free(&fetch->pack_request);
    cached_pack_free(&fetch->cached);
    pack_stream_release(&fetch->stream);
    pack_stream_release(&fetch->unstored);
    *fetch = (struct upload_pack){fetch->client, fetch->sideband, .body = fetch->body};
}

static void add_excluded_tips(const struct view *shown, const char *name, struct oids *wants)
{
    static const char *const places[] = {"", "refs/", "refs/tags/", "refs/heads/"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        SCOPED char *full = text_format("%s%s", places[i], name);
        const struct view_ref *ref = view_refs_find(&shown->refs, full);
        if (ref)
            oids_add(wants, &ref->oid);
    }
}

/* Only a plain `deepen N` can be served from part of the history. */
static void work_out_need(const struct git_request *request, const struct view *shown,
                          struct objects *objects, struct need *need)
{
    bool everything = request->complex_deepen || request->depth == DEPTH_FULL;
    need->depth = request->depth && !everything ? request->depth : DEPTH_FULL;
    oids_add_all(&need->wants, &request->wants);
    if (!request->depth && !everything)
        oids_add_all(&need->boundary, &request->shallows);
    /* upload-pack deepens from every shallow commit of the client's that it has. */
    for (size_t i = 0; everything && i < request->shallows.count; i++)
        if (objects_find(objects, &request->shallows.items[i]) != OBJECT_ABSENT)
            oids_add(&need->wants, &request->shallows.items[i]);
    for (size_t i = 0; i < request->deepen_not.count; i++)
        add_excluded_tips(shown, request->deepen_not.items[i], &need->wants);
}

/* Objects count as missing until the view lists them, or they could not be served offline. */
static bool view_lists_wants(const struct git_client *client, const struct need *need)
{
    for (size_t i = 0; i < client->view.refs.count; i++) {
        const struct view_ref *ref = &client->view.refs.items[i];
        if (!ref->held_depth && oids_contain(&need->wants, &ref->oid))
            return false;
    }
    return git_client_has_content(client) || !need->wants.count;
}

static bool holds_all(struct walk *walk, const struct need *need)
{
    for (size_t i = 0; i < need->wants.count; i++)
        if (!walk_holds(walk, &need->wants.items[i], need->depth, &need->boundary))
            return false;
    return true;
}

/* After a fill, nothing is missing, so that is not checked again. */
static bool look_up(struct upload_pack *fetch, bool after_fill, struct error *error)
{
    const struct git_client *client = fetch->client;
    const struct git_request *request = fetch->sideband->request;
    SCOPED_WALK struct walk walk = {0};
    SCOPED_VIEW struct view shown = {0};
    upload_pack_free(fetch);
    if (!walk_begin(&walk, &client->repository, error))
        return false;
    if (request->deepen_not.count)
        git_client_visible_refs(client, true, NULL, &shown);
    work_out_need(request, &shown, walk.objects, &fetch->need);
    struct pack_source source = {&client->repository, walk.objects, &client->view, client->pins,
                                 client->policy->frozen};
    if (!pack_request_init(&fetch->pack_request, &source, request, fetch->body, error))
        return false;
    const struct need *need = &fetch->need;
    bool listed = after_fill || view_lists_wants(client, need);
    bool cached = listed && fetch->pack_request.cacheable &&
                  client->policy->mirror->config->git.cache &&
                  pack_cache_lookup(&fetch->cached, &client->repository, &fetch->pack_request.key);
    /* A cached response proves nothing: it may outlive the repository. */
    fetch->has_all = after_fill ||
                     (cached && git_client_is_known_to_hold(client, walk.objects, need)) ||
                     (listed && holds_all(&walk, need));
    return true;
}

bool upload_pack_look_up(struct upload_pack *fetch, struct error *error)
{
    return look_up(fetch, false, error);
}

/* A request cannot be relayed once its client has part of a pack. This prepares another way. */
static bool note_failed_stream(struct upload_pack *fetch, struct pack_stream *stream,
                               struct error *error)
{
    const struct git_client *client = fetch->client;
    if (!fetch->sideband->streaming || client->pins || client->policy->frozen ||
        (error->kind != ERROR_UPSTREAM && error->kind != ERROR_UNSUPPORTED))
        return false;
    if (pack_stream_has_upstreams_answer(stream))
        fetch->unstored = pack_stream_share(stream);
    else if (reserve_refused(error))
        error_hint(error, "run the command again; it will pass through, and will not be stored");
    return false;
}

/* `offer` is NULL if the pack may not be streamed. Sets `fetch->stream` if it was. */
static bool fill(struct upload_pack *fetch, const struct need *need, struct pack_stream *offer,
                 struct error *error)
{
    struct git_client *client = fetch->client;
    struct update update = {.need.depth = need->depth, .stream = pack_stream_share(offer)};
    oids_add_all(&update.need.wants, &need->wants);
    oids_add_all(&update.need.boundary, &need->boundary);
    struct policy policy = *client->policy;
    /* It applies only to listing refs. Without it, more clients can share the fill. */
    policy.no_fallback = false;
    policy.forward_refusal = policy_wants_refusal(client->policy);
    SCOPED_FLIGHT struct flight *flight = update_join(&policy, &client->repository, &update);
    fetch->sideband->outcome = OUTCOME_MISS;
    struct pack_stream *joined = update_stream(flight);
    struct pack_stream *stream = streaming_may_follow(offer, joined) ? joined : NULL;
    if (!sideband_await(fetch->sideband, flight, stream, client->repository.name.name, error))
        return stream && note_failed_stream(fetch, stream, error);
    /* That fill was for other clients. It has not checked the pack, or fetched missing tags. */
    if (joined && !stream && joined->deferred)
        return fill(fetch, need, NULL, error);
    if (stream && (fetch->sideband->request->done
                       ? stream->state == STREAM_WHOLE || stream->state == STREAM_SPLICED
                       : stream->length > 0)) {
        fetch->stream = pack_stream_share(stream);
    } else if (stream && fetch->sideband->streaming) {
        *error = stream->error;
        error_prefix(error, "the pack that you were receiving cannot be finished");
        return error_hint(error, "run the command again; the mirror now has all of it");
    }
    return upload_pack_is_deferred(fetch) || git_client_load(client, error);
}

static bool check_reached(const struct git_client *client, const struct oids *pinned,
                          const struct need *need, struct error *error)
{
    SCOPED_OBJECTS struct objects *objects = objects_open(&client->repository, error);
    if (!objects)
        return false;
    const struct oid *stray = reach_find_unreached(objects, pinned, &need->wants, SIZE_MAX);
    SCOPED char *subject = stray ? text_format("object %s", oid_text(stray).hex) : NULL;
    return !stray || mirror_refuse_unpinned(client->policy->mirror, subject, error);
}

bool upload_pack_check_frozen(struct upload_pack *fetch, struct error *error)
{
    const struct git_client *client = fetch->client;
    CLEANUP(need_free) struct need pinned = {.depth = DEPTH_FULL};
    repo_pins_targets(client->pins, &pinned.wants);
    SCOPED_OIDS struct oids starts = {0};
    repo_pins_ids(client->pins, &starts);
    if (check_reached(client, &starts, &fetch->need, error))
        return true;
    /* The want may be in a part of the pins' history that we have not fetched yet. */
    return !client->policy->offline && fill(fetch, &pinned, NULL, IGNORE_ERROR) &&
           check_reached(client, &starts, &fetch->need, error);
}

/* `sync URL` would not help with a commit that a complete mirror lacks. */
static bool explain_missing(const struct git_client *client, struct error *error)
{
    const char *url = client->repository.display;
    if (error->kind != ERROR_OFFLINE || !view_is_complete(&client->view))
        return false;
    return error_hint(error,
                      "where there is a network, run `depmirror sync %s`; for a commit that is "
                      "on no branch, fetch it once, or pin it and sync with --lock",
                      url);
}

bool upload_pack_is_deferred(const struct upload_pack *fetch)
{
    return fetch->stream && (!fetch->sideband->request->done || fetch->stream->deferred);
}

bool upload_pack_fill(struct upload_pack *fetch, struct error *error)
{
    SCOPED_PACK_STREAM struct pack_stream *offer =
        fetch->has_all ? NULL : streaming_offer(fetch->client, fetch->sideband->request);
    if (!fetch->has_all && !fill(fetch, &fetch->need, offer, error))
        return explain_missing(fetch->client, error);
    if (fetch->sideband->outcome != OUTCOME_MISS || upload_pack_is_deferred(fetch))
        return true;
    /* A fill changes the view, and with it the key of the response. This checks the pins too. */
    struct pack_stream *stream = pack_stream_share(fetch->stream);
    bool valid = look_up(fetch, true, error);
    fetch->stream = stream;
    return valid;
}

static bool client_hung_up(struct error *error)
{
    return error_set(error, ERROR_CANCELLED, "the client hung up before the end");
}

static bool follow_build(struct flight *flight, struct sideband *sideband, struct error *error)
{
    struct progress_report report = {0};
    for (int64_t ticked = clock_now(); report.phase != PHASE_DONE;) {
        progress_watch(&flight->progress, &report, POLL_MS);
        struct build_output output = build_poll(flight);
        bool done = report.phase == PHASE_DONE;
        bool whole = done && flight->succeeded;
        bool due = done ? whole || sideband->forwarding
                        : output.length > (sideband_can_keep_alive(sideband) ? HELD_BACK : 0);
        if (exchange_is_abandoned(sideband->exchange))
            return client_hung_up(error);
        if (due && !sideband_forward_file(sideband, output.fd, output.length, whole))
            return done && !whole ? flight_result(flight, error) : client_hung_up(error);
        if (!done && clock_now() - ticked >= SIDEBAND_TICK_MS) {
            sideband_tick(sideband, report.phase == PHASE_QUEUED
                                        ? "waiting for a turn to build the pack"
                                        : "building the pack");
            ticked = clock_now();
        }
    }
    return flight_result(flight, error);
}

static bool forward(void *sideband, const char *data, size_t length, struct error *error)
{
    return sideband_forward(sideband, data, length) || client_hung_up(error);
}

static bool is_abandoned(void *context)
{
    const struct sideband *sideband = context;
    return exchange_is_abandoned(sideband->exchange);
}

/* If the response cannot be written to the disk, it is built again, straight to the client. */
static bool build_and_send(const struct mirror *mirror, const struct pack_request *pack_request,
                           struct sideband *sideband, struct error *error)
{
    SCOPED_FLIGHT struct flight *flight = build_join(mirror, pack_request);
    if (follow_build(flight, sideband, error))
        return true;
    return build_poll(flight).unwritable && !sideband->forwarding &&
           build_directly(mirror, pack_request,
                          &(struct build_reader){forward, is_abandoned, sideband}, error);
}

static bool send_stream(const struct upload_pack *fetch, struct error *error)
{
    struct sideband *sideband = fetch->sideband;
    if (!sideband->request->done)
        return sideband_forward_stream(sideband, fetch->stream, 0) || client_hung_up(error);
    /* This comes first, so that the client's next request finds the work and waits for it. */
    if (fetch->stream->state == STREAM_WHOLE)
        streaming_follow_up(fetch->client, fetch->body, sideband->request->v2, fetch->stream);
    return sideband_forward_stream(sideband, fetch->stream, fetch->stream->whole_length) ||
           client_hung_up(error);
}

bool upload_pack_pass_through(const struct upload_pack *fetch, const struct error *why)
{
    struct sideband *sideband = fetch->sideband;
    if (!fetch->unstored)
        return false;
    log_warning("%s passes through: %s", fetch->client->repository.display, why->cause);
    exchange_set_outcome(sideband->exchange, OUTCOME_PASS);
    if (!sideband_forward_stream(sideband, fetch->unstored, fetch->unstored->whole_length))
        return false;
    sideband_finish(sideband);
    return true;
}

static bool send_from_mirror(const struct upload_pack *fetch, struct error *error)
{
    const struct mirror *mirror = fetch->client->policy->mirror;
    const struct cached_pack *cached = &fetch->cached;
    struct sideband *sideband = fetch->sideband;
    metric_add(METRIC_PACK_CACHE_HITS, cached->path != NULL);
    if (cached->path && sideband->outcome == OUTCOME_HIT)
        sideband_store_replay(sideband, cached, &fetch->client->deps);
    if (cached->path && !sideband_forward_file(sideband, cached->fd, cached->length, true))
        return client_hung_up(error);
    return cached->path || build_and_send(mirror, &fetch->pack_request, sideband, error);
}

bool upload_pack_send(const struct upload_pack *fetch, struct error *error)
{
    const struct mirror *mirror = fetch->client->policy->mirror;
    struct sideband *sideband = fetch->sideband;
    if (!(fetch->stream ? send_stream : send_from_mirror)(fetch, error))
        return false;
    sideband_finish(sideband);
    /* `run` must report a clone that the client gave up half way. */
    return !mirror->journal || exchange_await_delivery(sideband->exchange) || client_hung_up(error);
}
