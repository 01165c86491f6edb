#include "depmirror/git/fetch.h"

#include "depmirror/base/child.h"
#include "depmirror/base/log.h"
#include "depmirror/git/backfill.h"
#include "depmirror/git/reach.h"
#include "depmirror/git/record.h"
#include "depmirror/git/standing.h"

#include <stdint.h>

static bool provide(struct git_client *client, struct talk *talk, const struct need *need,
                    struct error *error)
{
    struct update update = {.need.depth = need->depth};
    oids_add_all(&update.need.wants, &need->wants);
    oids_add_all(&update.need.boundary, &need->boundary);
    SCOPED_FLIGHT struct flight *flight = update_join(client->mirror, &client->repository, &update);
    talk->outcome = OUTCOME_MISS;
    return talk_await(talk, flight, client->repository.name.name, error) &&
           git_client_load(client, error);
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
    bool everything = request->deepens_oddly || request->depth == DEPTH_FULL;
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

static bool check_reached(const struct git_client *client, const struct oids *pinned,
                          const struct need *need, struct error *error)
{
    SCOPED_OBJECTS struct objects *objects = objects_open(&client->repository, error);
    if (!objects)
        return false;
    const struct oid *stray = reach_find_unreached(objects, pinned, &need->wants, SIZE_MAX);
    SCOPED char *subject = stray ? text_format("object %s", oid_text(stray).hex) : NULL;
    return !stray || mirror_refuse_unpinned(client->mirror, subject, error);
}

static bool check_frozen(struct git_client *client, struct talk *talk, const struct need *need,
                         struct error *error)
{
    CLEANUP(need_free) struct need pinned = {.depth = DEPTH_FULL};
    repo_pins_targets(client->pins, &pinned.wants);
    SCOPED_OIDS struct oids starts = {0};
    oids_add_all(&starts, &pinned.wants);
    for (size_t i = 0; i < client->pins->refs.count; i++)
        oids_add(&starts, &client->pins->refs.items[i].commit);
    if (check_reached(client, &starts, need, error))
        return true;
    /* The want may be in history of the pins that we do not have yet. */
    struct error ignored;
    return !client->mirror->config->upstream.offline && provide(client, talk, &pinned, &ignored) &&
           check_reached(client, &starts, need, error);
}

/* Also false if it is all here, but the view does not say so yet, which it must to work offline. */
static bool is_ready(const struct git_client *client, const struct need *need, struct walk *walk)
{
    for (size_t i = 0; i < need->wants.count; i++)
        if (!walk_holds(walk, &need->wants.items[i], need->depth, &need->boundary))
            return false;
    for (size_t i = 0; i < client->view.refs.count; i++) {
        const struct view_ref *ref = &client->view.refs.items[i];
        if (!ref->held && oids_contain(&need->wants, &ref->oid))
            return false;
    }
    return git_client_has_content(client) || !need->wants.count;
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

static bool prepare(struct git_client *client, struct talk *talk, struct error *error)
{
    SCOPED_WALK struct walk walk = {0};
    SCOPED_VIEW struct view shown = {0};
    CLEANUP(need_free) struct need need = {0};
    if (!walk_begin(&walk, &client->repository, error))
        return false;
    if (talk->request->deepen_not.count)
        git_client_show(client, true, NULL, &shown);
    work_out_need(talk->request, &shown, walk.objects, &need);
    bool ready = is_ready(client, &need, &walk);
    walk_end(&walk);
    return (!client->mirror->config->lock.frozen || check_frozen(client, talk, &need, error)) &&
           (ready || provide(client, talk, &need, error) || explain_missing(client, error));
}

/* upload-pack reads real refs for include-tag and for deepening, so it gets those we can serve. */
static bool make_workspace(const struct git_client *client, struct claim *workspace,
                           struct strings *environment, struct error *error)
{
    SCOPED_VIEW struct view shown = {0};
    SCOPED_OBJECTS struct objects *objects = NULL;
    git_client_show(client, false, NULL, &shown);
    if (client->pins && !(objects = objects_open(&client->repository, error)))
        return false;
    for (size_t i = 0; objects && i < shown.refs.count; i++) {
        struct view_ref *ref = &shown.refs.items[i];
        struct oid peeled;
        enum object_type type;
        if (ref->held || !objects_peel(objects, &ref->oid, &peeled, &type))
            continue;
        ref->held = 1;
        if (!oid_equal(&peeled, oid_is_zero(&ref->peeled) ? &ref->oid : &ref->peeled)) {
            error_set(error, ERROR_INPUT, "the pin of %s does not name the commit, which is %s",
                      ref->name, oid_text(&peeled).hex);
            return error_hint(error, "for an annotated tag, write: %s %s tag:%s", ref->name,
                              oid_text(&peeled).hex, oid_text(&ref->oid).hex);
        }
    }
    return repository_workspace(&client->repository, &shown, workspace, environment, error);
}

static bool upload_pack(const struct git_client *client, struct talk *talk,
                        const struct buffer *body, struct error *error)
{
    SCOPED_CLAIM struct claim workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    if (!make_workspace(client, &workspace, &environment, error))
        return false;
    const struct git_request *request = talk->request;
    if (request->v2)
        strings_add(&environment, "GIT_PROTOCOL=version=2");
    const char *arguments[] = {"git",      "upload-pack",  "--stateless-rpc",
                               "--strict", workspace.path, NULL};
    struct child child;
    if (!child_start(&child, &(struct command){arguments, environment.items, .input = body}, error))
        return false;

    char block[65536];
    bool forwarded = false;
    ssize_t length;
    while ((length = child_read(&child, block, sizeof(block), error)) > 0 &&
           talk_forward(talk, block, (size_t)length))
        forwarded = true;
    if (length != 0) {
        child_kill(&child);
        error_set(error, ERROR_CANCELLED, "the client hung up before the end");
        mirror_blame(client->repository.display, error);
        record_failure(client, request, error);
        return true; /* the response is left to be broken off */
    }
    /* v0's first round of a shallow fetch ends without a pack, which older gits take for a hang-up.
     */
    bool first_round = forwarded && !request->v2 && !request->done && !request->has_haves;
    if (child_finish(&child, NULL, error) == 0 || first_round) {
        record_success(client, request, FROM_MIRROR);
        talk_finish(talk);
        return true;
    }
    if (forwarded) { /* it has told the client itself, if it could */
        mirror_blame(client->repository.display, error);
        log_error(error);
        record_failure(client, request, error);
    }
    return forwarded;
}

static void warn_if_stale(const struct git_client *client, struct talk *talk)
{
    struct error failure;
    if (standing_is_good(&client->repository, &failure) || failure.kind == ERROR_OFFLINE)
        return;
    talk->outcome = OUTCOME_STALE;
    SCOPED char *text = text_format("warning: serving the mirror's copy of %s: %s",
                                    client->repository.display, failure.cause);
    if (talk->request->done)
        talk_notice(talk, text);
}

bool fetch_serve(struct git_client *client, struct talk *talk, const struct buffer *body,
                 struct error *error)
{
    talk->outcome = OUTCOME_HIT;
    if (!prepare(client, talk, error) || !record_pins(client, talk->request, error))
        return false;
    if (talk->outcome == OUTCOME_MISS)
        backfill_consider(client->mirror, &client->repository, &client->view);
    else
        warn_if_stale(client, talk);
    return upload_pack(client, talk, body, error);
}
