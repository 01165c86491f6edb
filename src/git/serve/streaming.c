#include "streaming.h"

#include "build.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/git/protocol/advertise.h"
#include "depmirror/git/protocol/pktline.h"
#include "depmirror/git/serve/recorder.h"
#include "depmirror/git/update/indexing.h"
#include "depmirror/git/update/update.h"
#include "depmirror/store/pack_cache.h"

#include <stdlib.h>

/* Whether `other` has every annotated tag of `refs`. */
static bool has_tags_of(const struct view_refs *other, const struct view_refs *refs)
{
    for (size_t i = 0; i < refs->count; i++) {
        const struct view_ref *ref = &refs->items[i];
        const struct view_ref *same = view_refs_find(other, ref->name);
        if (!oid_is_zero(&ref->peeled) && !(same && oid_equal(&same->oid, &ref->oid)))
            return false;
    }
    return true;
}

static bool shows_upstreams_tags(const struct git_client *client)
{
    if (!client->pins)
        return true;
    SCOPED_VIEW struct view shown = {0};
    git_client_visible_refs(client, true, NULL, &shown);
    /* Under --frozen the view is not refreshed, so upstream may have tags that we do not know. */
    return !client->policy->frozen && has_tags_of(&shown.refs, &client->view.refs) &&
           has_tags_of(&client->view.refs, &shown.refs);
}

/* Any other pin must be checked against its objects, before the client gets the trailer. */
static bool listing_confirms_pins(const struct git_client *client)
{
    for (size_t i = 0; client->pins && i < client->pins->refs.count; i++) {
        const struct ref_pin *pin = &client->pins->refs.items[i];
        const struct view_ref *ref = view_refs_find(&client->view.refs, pin->name);
        if (!ref || !oid_equal(&ref->oid, ref_pin_target(pin)) ||
            !oid_equal(oid_is_zero(&ref->peeled) ? &ref->oid : &ref->peeled, &pin->commit))
            return false;
    }
    return true;
}

static bool wants_only_pins(const struct git_client *client, const struct git_request *request)
{
    SCOPED_OIDS struct oids pinned = {0};
    repo_pins_ids(client->pins, &pinned);
    for (size_t i = 0; i < request->wants.count; i++)
        if (!oids_contain(&pinned, &request->wants.items[i]))
            return false;
    return true;
}

static bool is_annotated_tag(const struct view_ref *ref)
{
    return !oid_is_zero(&ref->peeled) && text_after(ref->name, "refs/tags/");
}

/* The tags that `include-tag` chooses from, or the hash of nothing without that option. */
static struct sha256 hash_tags(const struct view *view, const struct git_request *request)
{
    SCOPED_BUFFER struct buffer ids = {0};
    for (size_t i = 0; request->include_tag && i < view->refs.count; i++)
        if (is_annotated_tag(&view->refs.items[i]))
            buffer_add_text(&ids, oid_text(&view->refs.items[i].oid).hex);
    return digest_of_text(buffer_text(&ids));
}

/* Later clients expect the tags on the commits that we have. A deferred fill does not get them. */
static bool may_leave_out_tags(const struct view *view, const struct git_request *request)
{
    for (size_t i = 0; !request->include_tag && i < view->refs.count; i++) {
        const struct view_ref *ref = &view->refs.items[i];
        if (is_annotated_tag(ref) && !ref->held_depth &&
            !oids_contain(&request->wants, &ref->oid) &&
            (request->depth != 1 || oids_contain(&request->wants, &ref->peeled)))
            return true;
    }
    return false;
}

struct pack_stream *streaming_offer(const struct git_client *client,
                                    const struct git_request *request)
{
    bool is_plain = git_request_is_cacheable(request) && !request->shallows.count &&
                    !request->filter && !request->complex_deepen && request->depth != DEPTH_FULL;
    if (!is_plain || !request->sideband || !request->ofs_delta ||
        (request->include_tag && !shows_upstreams_tags(client)) ||
        (client->policy->frozen && !wants_only_pins(client, request)) || client->repository.adopted)
        return NULL;
    bool may_defer = listing_confirms_pins(client) && !policy_is_private(client->policy) &&
                     !may_leave_out_tags(&client->view, request) && indexing_has_room();
    struct pack_stream *stream = pack_stream_new(request->include_tag, may_defer);
    stream->tags = hash_tags(&client->view, request);
    return stream;
}

bool streaming_may_follow(const struct pack_stream *offer, const struct pack_stream *stream)
{
    return offer && stream && offer->include_tag == stream->include_tag &&
           text_equal(offer->tags.hex, stream->tags.hex) &&
           (offer->may_defer || !stream->may_defer);
}

void streaming_format_preface(const struct git_request *request, const struct pack_stream *stream,
                              struct buffer *preface)
{
    const char *band = request->sideband_all ? "\1" : "";
    if (request->depth && request->v2)
        pkt_add(preface, "%sshallow-info", band);
    for (size_t i = 0; i < stream->shallows.count; i++)
        pkt_add(preface, "%sshallow %s", band, oid_text(&stream->shallows.items[i]).hex);
    if (request->depth)
        (request->v2 ? pkt_add_delimiter : pkt_add_flush)(preface);
    if (request->done)
        pkt_add(preface, "%s%s", band, request->v2 ? "packfile" : "NAK");
}

struct follow_up {
    struct policy policy;
    struct git_client client;
    struct git_request request;
    struct pack_stream *stream;
    bool is_first; /* Of the stream's clients, only the first saves the response. */
};

static bool copy_response(struct pack_draft *draft, const struct follow_up *job,
                          struct error *error)
{
    const struct pack_stream *stream = job->stream;
    SCOPED_BUFFER struct buffer block = {0};
    streaming_format_preface(&job->request, stream, &block);
    for (uint64_t at = 0; at < stream->whole_length; buffer_clear(&block)) {
        size_t size =
            MIN(stream->whole_length - at, PACK_DRAFT_STEP - block.length % PACK_DRAFT_STEP);
        buffer_reserve(&block, size);
        if (!fs_read_at(stream->spool, block.data + block.length, size, at))
            return error_errno(error, "cannot read the arriving pack from disk");
        at += size;
        if (!pack_draft_append(draft, block.data, block.length + size, error))
            return false;
    }
    return true;
}

/* The cache key has the tags that the mirror has now, and those may be newer than the pack. */
static bool has_current_tags(const struct follow_up *job)
{
    return !(job->request.include_tag && job->stream->from_fallback) &&
           text_equal(hash_tags(&job->client.view, &job->request).hex, job->stream->tags.hex);
}

/* The response is kept only if the mirror now has all that it should contain. */
static bool save_response(const struct follow_up *job, struct error *error)
{
    const struct git_client *client = &job->client;
    const struct git_request *request = &job->request;
    uint64_t limit = (uint64_t)job->policy.mirror->config->git.cache;
    SCOPED_OBJECTS struct objects *objects = objects_open(&client->repository, error);
    if (!objects)
        return false;
    struct need need = {request->wants, .depth = request->depth ? request->depth : DEPTH_FULL};
    if (!limit || !has_current_tags(job) || !git_client_is_known_to_hold(client, objects, &need))
        return true;
    struct pack_source source = {&client->repository, objects, &client->view, client->pins,
                                 job->policy.frozen};
    CLEANUP(pack_request_free) struct pack_request pack_request = {0};
    if (!pack_request_init(&pack_request, &source, request, NULL, error))
        return false;
    objects_close(&objects);
    CLEANUP(pack_draft_free) struct pack_draft draft = {0};
    return pack_draft_open(&draft, &client->repository, error) &&
           copy_response(&draft, job, error) &&
           pack_draft_publish(&draft, &client->repository, &pack_request.key, limit, error);
}

static void follow_up(void *context, const struct error *failure)
{
    struct follow_up *job = context;
    struct git_client *client = &job->client;
    struct error error = failure ? *failure : (struct error){0};
    bool ready = git_client_load(client, failure ? IGNORE_ERROR : &error) && !failure &&
                 (!job->stream->deferred || record_pins(client, &job->request, &error));
    if (!ready)
        record_unpinned_fetch(client, &error);
    if (ready && job->is_first) {
        if (!save_response(job, &error))
            log_warning("cannot keep an answer from %s: %s", client->repository.display,
                        error.cause);
        backfill_consider(&job->policy, &client->repository, &client->view);
        maintenance_consider(job->policy.mirror, &client->repository);
    }
    git_client_free(client);
    git_request_free(&job->request);
    pack_stream_release(&job->stream);
    policy_free(&job->policy);
    free(job);
}

void streaming_follow_up(const struct git_client *client, const struct buffer *body, bool v2,
                         struct pack_stream *stream)
{
    bool is_recorded = client->policy->mirror->journal != NULL;
    bool is_first = !atomic_exchange(&stream->is_followed_up, true);
    if (!is_first && !is_recorded)
        return;
    struct follow_up *job = NEW(struct follow_up);
    *job = (struct follow_up){
        .client.policy = &job->policy, .stream = pack_stream_share(stream), .is_first = is_first};
    policy_copy(&job->policy, client->policy);
    repo_name_copy(&job->client.name, &client->name);
    INVARIANT(git_request_parse(&job->request, body, v2, IGNORE_ERROR));
    /* `run` must wait for the pack before it ends, so a delay would gain nothing. */
    int64_t delay = stream->deferred && !is_recorded ? indexing_delay(stream->whole_length) : 0;
    indexing_start(&client->repository, delay, follow_up, job);
    /* Little is left to do for a pack that is indexed, so the client's fetch ends with it done. */
    if (!stream->deferred)
        indexing_await(&client->repository, true);
}
