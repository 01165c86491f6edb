#include "depmirror/git/update/update.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/bucket/content.h"
#include "depmirror/git/bucket/restore.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/git/update/incoming.h"
#include "depmirror/upstream/admission.h"

#include "depmirror/git/fill/adopted.h"
#include "depmirror/git/update/indexing.h"
#include <stdlib.h>
#include <string.h>

#define LARGE_LISTING (32 << 10)
#define SINGLE_TIP_LIMIT 16
#define FAILURES_BEFORE_NARROWING 2

void update_free(struct update *update)
{
    strings_free(&update->scope.prefixes);
    need_free(&update->need);
    pack_stream_release(&update->stream);
}

void update_resolve(struct repository *repository, const struct mirror *mirror,
                    const struct repo_name *name)
{
    repository_init(repository, &mirror->store, name);
    repository_mark_in_use(repository);
    if (name->tls || repository_exists(repository))
        return;
    const struct repo_pins *pins = lock_find_repo(&mirror->lock, name);
    SCOPED_REPOSITORY struct repository other = {0};
    repository_init_https(&other, &mirror->store, name);
    if (repository_exists(&other) || (pins && pins->repo.tls)) {
        struct repository plain = *repository;
        *repository = other;
        repository->in_use = plain.in_use;
        other = plain;
        other.in_use = (struct in_use){0};
    }
}

static void note_source(struct fill *fill, const struct retry *retry, const struct scope *scope,
                        struct view *listing)
{
    const struct capabilities *parent = &fill->remote.capabilities;
    bool at_origin = retry_is_at_origin(retry);
    fill->from_copy = !at_origin || parent->stale;
    listing->url = text_copy(at_origin ? fill->remote.source : NULL);
    if (fill->from_copy)
        listing->source = parent->outage[0] ? VIEW_COPY_IN_OUTAGE : VIEW_COPY;
    if (scope->narrow)
        listing->source = VIEW_PARTIAL;
    /* A stale mirror's refs keep their own date, not the time of this request. */
    if (parent->stale)
        listing->as_of = MIN(
            parent->as_of > VIEW_UNDATED ? parent->as_of : MAX(view_date(fill->view), VIEW_UNDATED),
            listing->checked);
}

/* After `failures` of ls-refs, makes the scope smaller if that may help. Returns whether it has. */
static bool narrow_scope(const struct fill *fill, const struct retry *retry, struct update *update,
                         unsigned failures, bool progressed, const struct error *error)
{
    const char *name = fill->repository->display;
    struct progress_report report = {0};
    progress_watch(fill->progress, &report, 0);
    if (update->scope.all && report.bytes > LARGE_LISTING) {
        log_warning("listing only the branches and tags of %s: %s", name, error->cause);
        update->scope.all = false;
        return true;
    }
    bool is_last = error->kind == ERROR_UPSTREAM || (retry->single_attempt && !progressed);
    bool may_be_too_long = (error->kind == ERROR_UPSTREAM || error->kind == ERROR_TRANSIENT) &&
                           !error_wants_login(error) && !error_is_rate_limit(error) &&
                           !error->retry_after_ms && error->transient != TRANSIENT_PARKED;
    if (!update->may_narrow || update->scope.narrow || !may_be_too_long ||
        (failures < FAILURES_BEFORE_NARROWING && !is_last))
        return false;
    log_warning("listing only the refs of %s that clients ask for: %s", name, error->cause);
    update->scope.narrow = true;
    return true;
}

static bool list_refs(struct fill *fill, struct update *update, struct view *listing,
                      struct error *error)
{
    SCOPED_RETRY struct retry retry = {0};
    bool may_be_private = fill->policy->no_fallback && !fill->view->checked;
    if (!fill_start_retry(fill, &retry, may_be_private ? FALLBACK_NONE : FALLBACK_TRUSTED, error))
        return false;
    update->scope.narrow |= update->may_narrow && fill->view->source == VIEW_PARTIAL;
    int64_t began = 0;
    for (unsigned failures = 0;;) {
        size_t source = retry.current;
        size_t listed = listing->refs.count; /* By earlier attempts, which were cut. */
        if (!listed) {
            began = clock_wall();
            remote_free(&fill->remote);
        }
        retry.asks_in_v0 = update->as_v0;
        update->as_v0 = false; /* Only v2 can narrow a listing that is too large. */
        bool connected = fill_connect(fill, &retry, error);
        /* In other protocols, all refs have come with info/refs. */
        update->scope.narrow &= !connected || fill->remote.capabilities.protocol == PROTOCOL_V2;
        if (connected &&
            remote_resume_list(&fill->remote, &retry, &update->scope, listing, error)) {
            listing->checked = began;
            note_source(fill, &retry, &update->scope, listing);
            retry_succeeded(&retry);
            return true;
        }
        bool progressed = listing->refs.count > listed;
        bool narrowed =
            connected && narrow_scope(fill, &retry, update, ++failures, progressed, error);
        if (!narrowed && !retry_again(&retry, progressed, error)) {
            error->after_info_refs = connected;
            return false;
        }
        if (narrowed || retry.current != source)
            view_free(listing);
    }
}

/* Whether a new http:// name redirects to https://. The https:// repository is then used. */
static bool was_upgraded(const struct fill *fill)
{
    SCOPED_REPO_NAME struct repo_name reached = {0};
    return !fill->repository->name.tls && !fill->view->checked &&
           repo_name_parse(&reached, fill->remote.url, IGNORE_ERROR) && reached.tls &&
           text_equal(reached.name, fill->repository->name.name);
}

/* The depth to fetch before a listed ref is advertised, or 0 to fetch it only on demand. */
static uint32_t required_depth(const struct view *view, bool complete, const struct view_ref *ref)
{
    if (complete && view_name_is_standard(ref->name))
        return DEPTH_FULL;
    const struct view_ref *before = view_refs_find(&view->refs, ref->name);
    return before ? before->held_depth : 0;
}

/* Sets `need` to the missing tips that require the greatest depth below `ceiling`. */
static bool collect_missing_tips(struct fill *fill, const struct update *update,
                                 const struct view *listing, uint64_t ceiling, struct need *need,
                                 struct error *error)
{
    struct walk *walk = &fill->walk;
    if (!walk_begin(walk, fill->repository, error))
        return false;
    bool complete = update->complete || view_is_complete(fill->view);
    for (size_t i = 0; i < listing->refs.count; i++) {
        const struct view_ref *ref = &listing->refs.items[i];
        uint32_t depth = required_depth(fill->view, complete, ref);
        const struct view_ref *before = view_refs_find(&fill->view->refs, ref->name);
        enum object_place place = depth ? objects_find(walk->objects, &ref->oid) : OBJECT_ABSENT;
        bool held = place == OBJECT_COMPLETE || (place == OBJECT_STAGED && depth != DEPTH_FULL &&
                                                 before && oid_equal(&before->oid, &ref->oid));
        if (!depth || depth >= ceiling || depth < need->depth || held ||
            !scope_contains(&update->scope, ref->name))
            continue;
        if (depth > need->depth)
            oids_free(&need->wants);
        need->depth = depth;
        oids_add(&need->wants, &ref->oid);
    }
    walk_end(walk);
    return true;
}

/* Fetches the tips one by one, so that one that is too large does not block the others. */
static void fetch_tips_singly(struct fill *fill, const struct update *update,
                              const struct view *listing, const struct need *need)
{
    fill->single_attempt = fill->incomplete = true;
    for (size_t i = 0; i < MIN(need->wants.count, SINGLE_TIP_LIMIT); i++) {
        CLEANUP(need_free) struct need one = {.depth = need->depth};
        oids_add(&one.wants, &need->wants.items[i]);
        fill_need_using_adopted(fill, &one, IGNORE_ERROR);
    }
    fill_finish(fill, listing, &update->scope, IGNORE_ERROR);
}

static bool fetch_missing_tips(struct fill *fill, const struct update *update,
                               const struct view *listing, struct error *error)
{
    for (uint64_t ceiling = UINT64_MAX;;) {
        CLEANUP(need_free) struct need need = {0};
        if (!collect_missing_tips(fill, update, listing, ceiling, &need, error))
            return false;
        if (!need.wants.count)
            return true;
        if (!fill_need_using_adopted(fill, &need, error)) {
            if (error->transient == TRANSIENT_TOO_LARGE && need.wants.count > 1 &&
                view_is_complete(fill->view))
                fetch_tips_singly(fill, update, listing, &need);
            return false;
        }
        ceiling = need.depth;
    }
}

/* Fetches missing annotated tags, which clients expect through include-tag. Upstream sends us most
 * of them that way. It omits tags on commits that we had, and pinned tags that it has moved. */
static void fetch_tags(struct fill *fill, const struct view_refs *refs)
{
    struct walk *walk = &fill->walk;
    const struct repo_pins *pins =
        lock_find_repo(&fill->policy->mirror->lock, &fill->repository->name);
    CLEANUP(need_free) struct need live = {.depth = 1};
    CLEANUP(need_free) struct need pinned = {.depth = 1};
    struct error error;
    if (fill->policy->offline || !walk_begin(walk, fill->repository, &error))
        return;
    for (size_t i = 0; !fill->policy->frozen && i < refs->count; i++) {
        const struct view_ref *ref = &refs->items[i];
        if (!oid_is_zero(&ref->peeled) && objects_find(walk->objects, &ref->oid) == OBJECT_ABSENT &&
            walk_holds(walk, &ref->peeled, 1, NULL))
            oids_add(&live.wants, &ref->oid);
    }
    for (size_t i = 0; pins && i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        if (!oid_is_zero(&pin->tag) && objects_find(walk->objects, &pin->tag) == OBJECT_ABSENT &&
            walk_holds(walk, &pin->commit, 1, NULL))
            oids_add(&pinned.wants, &pin->tag);
    }
    walk_end(walk);
    const struct need *needs[] = {&live, &pinned};
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (needs[i]->wants.count && !fill_need_using_adopted(fill, needs[i], &error))
            log_warning("cannot fetch some tags of %s: %s", fill->repository->display, error.cause);
}

/* The status page shows only the host until an anonymous listing proves that the name is public. */
static void announce(const struct fill *fill, bool listed)
{
    const struct repository *repository = fill->repository;
    SCOPED char *host = text_slice(repository->name.name, strcspn(repository->name.name, "/"));
    if (listed && !repository->store->is_private)
        progress_announce(fill->progress, fill->progress->background ? "completing" : "fetching",
                          repository->display);
    else
        progress_announce(fill->progress, "fetching a repository from", host);
}

/* The parent mirror served stale refs. That is enough for a client, but `sync` must fail. */
static bool report_outage(const struct fill *fill, const struct update *update, const char *cause,
                          struct error *error)
{
    if (update->complete && !fill->progress->background)
        return error_set(error, ERROR_TRANSIENT, "the mirror above gave its own copy: %s", cause);
    log_warning("the mirror above gave its own copy of %s: %s", fill->repository->display, cause);
    return true;
}

static bool run(const struct policy *policy, const struct repo_name *name,
                const struct update *requested, struct progress *progress, struct error *error)
{
    const struct mirror *mirror = policy->mirror;
    struct update *update = &(struct update){0};
    *update = *requested; /* A shallow copy, because list_refs() may narrow the scope. */
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    SCOPED_VIEW struct view listing = {0};
    update_resolve(&repository, mirror, name);
    CLEANUP(fill_free)
    struct fill fill = {policy, &repository, &view, progress,
                        .single_attempt = update->single_attempt};
    indexing_await(&repository, !progress->background);
    if (!repository_load_view(&repository, &view, error))
        return false;
    announce(&fill, view.checked != 0);
    if (update->refresh && !list_refs(&fill, update, &listing, error))
        return false;
    announce(&fill, true);
    if (update->refresh && was_upgraded(&fill)) {
        SCOPED_REPOSITORY struct repository secure = {0};
        repository_init_https(&secure, &mirror->store, name);
        return update_run(policy, &secure.name, update, progress, error);
    }

    SCOPED_INCOMING struct incoming incoming = {0};
    incoming_announce(&incoming, &repository, &view, &listing);
    struct capabilities parent = fill.remote.capabilities;
    if (listing.url)
        text_replace(&repository.name.url, listing.url);
    if (!fill_adopted_tips(&fill, &listing, error) ||
        !fetch_missing_tips(&fill, update, &listing, error))
        return false;
    fill.stream = update->stream;
    if (update->need.wants.count && !fill_need_using_adopted(&fill, &update->need, error))
        return false;
    if (update->stream && update->stream->deferred)
        return true;
    fill.stream = NULL;
    fetch_tags(&fill, update->refresh ? &listing.refs : &view.refs);
    pack_stream_splice(update->stream, &repository, &update->need, &view.refs);
    return fill_finish(&fill, update->refresh ? &listing : NULL, &update->scope, error) &&
           (!parent.outage[0] || report_outage(&fill, update, parent.outage, error));
}

static void restore_if_empty(const struct mirror *mirror, const struct repo_name *name,
                             struct progress *progress)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    update_resolve(&repository, mirror, name);
    if (repository_load_view(&repository, &view, IGNORE_ERROR) && !view_has_content(&view))
        restore_run(mirror, &repository.name, progress);
}

bool update_run(const struct policy *policy, const struct repo_name *name,
                const struct update *requested, struct progress *progress, struct error *error)
{
    const struct mirror *mirror = policy->mirror;
    /* For a plain refresh, git/serve/serve.c has already asked the bucket. */
    bool uses_bucket =
        bucket_is_in_use(mirror) && (requested->complete || requested->need.wants.count);
    if (uses_bucket)
        restore_if_empty(mirror, name, progress);
    if (run(policy, name, requested, progress, error))
        return true;
    if (!uses_bucket || error->kind == ERROR_CANCELLED)
        return false;
    SCOPED_REPOSITORY struct repository repository = {0};
    update_resolve(&repository, mirror, name);
    struct update again = *requested;
    again.single_attempt = true;
    return restore_run(mirror, &repository.name, progress) && !requested->refresh &&
           run(policy, name, &again, progress, error);
}

struct job {
    struct policy policy;
    struct repo_name name;
    struct update update;
};

static bool run_job(void *argument, struct progress *progress, struct error *error)
{
    const struct job *job = argument;
    progress->background = job->policy.background;
    while (!update_run(&job->policy, &job->name, &job->update, progress, error))
        if (!progress->background || error->kind != ERROR_CANCELLED ||
            !priority_await_quiet(progress, error))
            return false;
    return true;
}

static void release_job(void *argument)
{
    struct job *job = argument;
    repo_name_free(&job->name);
    update_free(&job->update);
    policy_free(&job->policy);
    free(job);
}

struct flight *update_join(const struct policy *policy, const struct repository *repository,
                           struct update *update)
{
    static const struct flight_type type = {run_job, release_job};
    SCOPED_BUFFER struct buffer text = {0};
    buffer_format(&text, "%d %d %d %d %d %d %d %d %d %d %u\n", update->may_narrow,
                  update->scope.narrow, policy->background, update->as_v0, update->refresh,
                  update->scope.all, update->complete, update->single_attempt, policy->no_fallback,
                  policy->forward_refusal, update->need.depth);
    for (size_t i = 0; i < update->scope.prefixes.count; i++)
        buffer_format(&text, "%s\n", update->scope.prefixes.items[i]);
    oids_format(&update->need.wants, &text);
    buffer_add_text(&text, "\n");
    oids_format(&update->need.boundary, &text);
    /* Clients with different credentials must not share a flight. */
    struct policy upstream = *policy;
    upstream.credentials = *policy_upstream_credentials(policy);
    for (size_t i = 0; i < upstream.credentials.count; i++)
        buffer_format(&text, "%s\n", upstream.credentials.items[i]);
    const char *lock_path = policy->mirror->lock_path;
    /* A token that only pays for public objects serves all who share the flight. */
    if (fill_may_use_token(policy, &repository->name))
        upstream.credentials = policy->credentials;
    SCOPED char *key = text_format("%s %s %s", repository->bare, lock_path ? lock_path : "-",
                                   digest_of(text.data, text.length).hex);

    struct job *job = NEW(struct job);
    *job = (struct job){.update = *update};
    policy_copy(&job->policy, &upstream);
    *update = (struct update){0};
    repo_name_copy(&job->name, &repository->name);
    SCOPED_URL struct url url = {0};
    struct error error;
    return url_parse(&url, repository->name.url, &error)
               ? admission_join(policy, &url, key, &type, job)
               : flight_new_failed(&type, job, &error);
}

struct pack_stream *update_stream(const struct flight *flight)
{
    const struct job *job = flight->job;
    return job->update.stream;
}
