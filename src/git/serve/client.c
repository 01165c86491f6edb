#include "depmirror/git/serve/client.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/memo.h"
#include "depmirror/bucket/content.h"
#include "depmirror/git/bucket/restore.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/git/protocol/advertise.h"
#include "depmirror/git/serve/auth.h"
#include "depmirror/git/update/adopted.h"
#include "depmirror/git/update/incoming.h"
#include "depmirror/git/update/indexing.h"
#include "depmirror/http/credentials.h"
#include "depmirror/http/replay.h"
#include "depmirror/upstream/circuit_breaker.h"

static struct memo failed_refreshes = MEMO_INITIALIZER(2048);

void git_client_free(struct git_client *client)
{
    repo_name_free(&client->name);
    repository_free(&client->repository);
    view_free(&client->view);
    cache_deps_free(&client->deps);
}

bool git_client_load(struct git_client *client, struct error *error)
{
    /* The repository stays marked as in use while we reload. */
    SCOPED_REPOSITORY struct repository previous = client->repository;
    view_free(&client->view);
    cache_deps_free(&client->deps);
    /* If an http:// repository of this name appears, it takes over from the https:// one. */
    SCOPED_REPOSITORY struct repository own = {0};
    repository_init(&own, &client->policy->mirror->store, &client->name);
    repository_add_view_dep(&own, &client->deps);
    update_resolve(&client->repository, client->policy->mirror, &client->name);
    /* Another mirror gets heartbeats while we index. */
    if (client->exchange && fill_has_deferred(&client->repository))
        exchange_note_progress(client->exchange, &(struct progress_report){.phase = PHASE_WORKING});
    indexing_await(&client->repository, true);
    update_overlay_adopted(&client->repository, client->policy);
    if (!text_equal(own.key, client->repository.key))
        repository_add_view_dep(&client->repository, &client->deps);
    if (!repository_exists(&client->repository) || policy_is_private(client->policy) ||
        client->repository.adopted)
        cache_deps_mark_uncacheable(&client->deps);
    client->pins = lock_find_repo(&client->policy->mirror->lock, &client->name);
    return repository_load_view(&client->repository, &client->view, error);
}

bool git_client_speaks_v2(const struct git_client *client)
{
    const char *value = headers_get(exchange_headers(client->exchange), "Git-Protocol");
    SCOPED_STRINGS struct strings parameters = {0};
    strings_split(&parameters, value ? value : "", ": ");
    return strings_contain(&parameters, "version=2");
}

bool git_client_is_fresh(struct git_client *client, bool all)
{
    const struct mirror *mirror = client->policy->mirror;
    int64_t checked = all ? client->view.checked_all : client->view.checked;
    cache_deps_expire_in(&client->deps, mirror_fresh_for(mirror, checked));
    return mirror_is_fresh(mirror, checked);
}

bool git_client_has_content(const struct git_client *client)
{
    return view_has_content(&client->view);
}

/* Adds the wants that `refs` has to the needed depth. */
static void add_held(const struct view_refs *refs, const struct need *need, struct oids *held)
{
    for (size_t i = 0; i < refs->count; i++)
        if (refs->items[i].held_depth >= need->depth &&
            oids_contain(&need->wants, &refs->items[i].oid))
            oids_add(held, &refs->items[i].oid);
}

bool git_client_is_known_to_hold(const struct git_client *client, struct objects *objects,
                                 const struct need *need)
{
    SCOPED_OIDS struct oids held = {0};
    add_held(&client->view.refs, need, &held);
    add_held(&client->view.kept, need, &held);
    for (size_t i = 0; i < need->wants.count; i++) {
        const struct oid *want = &need->wants.items[i];
        enum object_place place = objects_find(objects, want);
        if (place == OBJECT_ABSENT || (place == OBJECT_STAGED && !oids_contain(&held, want)))
            return false;
    }
    return true;
}

bool git_client_can_serve_without_origin(const struct git_client *client)
{
    const struct policy *policy = client->policy;
    if (client->pins && policy->mirror->config->fallback.source.count && !policy->offline &&
        !policy_is_private(policy))
        return true;
    /* A peer may have pins of its own, which we do not see. */
    bool has_refs = client->view.checked || client->pins || policy->from_peer;
    return has_refs && git_client_has_content(client);
}

static bool watch_client(void *exchange, const struct progress_report *report, struct error *error)
{
    exchange_note_progress(exchange, report);
    return report->phase == PHASE_DONE || !exchange_is_abandoned(exchange) ||
           error_set(error, ERROR_CANCELLED, "the client left");
}

static bool wait_while_connected(struct git_client *client, struct flight *flight,
                                 struct error *error)
{
    return flight_wait(
        flight, (struct flight_wait){.observe = watch_client, .context = client->exchange}, error);
}

bool git_client_restore(struct git_client *client, struct error *error)
{
    static struct memo consulted = MEMO_INITIALIZER(4096);
    const struct config *config = client->policy->mirror->config;
    if (!bucket_is_in_use(client->policy->mirror))
        return true;
    bool servable = git_client_has_content(client);
    SCOPED char *recently = servable ? memo_get(&consulted, client->repository.key) : NULL;
    if (recently)
        return true;
    memo_set(&consulted, client->repository.key, "", config->refresh.after);

    SCOPED_FLIGHT struct flight *flight = restore_join(client->policy->mirror, &client->repository);
    if (!servable)
        return wait_while_connected(client, flight, error) && git_client_load(client, error);
    int64_t deadline = clock_now() + config->refresh.wait;
    flight_wait(flight, (struct flight_wait){.deadline = deadline}, IGNORE_ERROR);
    return git_client_load(client, error);
}

bool git_client_wants_refusal(const struct git_client *client)
{
    return !client->pins && policy_wants_refusal(client->policy);
}

/* Until upstream has listed a repository for us, fallback sources may see only a public name. */
static struct policy policy_for_refresh(const struct git_client *client)
{
    struct policy policy = *client->policy;
    policy.no_fallback = (!client->view.checked || client->view.is_only_adopted) &&
                         (credentials_have_named(&policy.credentials) || policy.no_fallback ||
                          git_has_private_copy(policy.mirror, &client->name));
    policy.forward_refusal = git_client_wants_refusal(client);
    policy.has_copy = git_client_can_serve_without_origin(client);
    policy.background = false; /* Other clients may join this refresh. */
    return policy;
}

bool git_client_refresh(struct git_client *client, const struct scope *scope, struct error *error)
{
    const struct mirror *mirror = client->policy->mirror;
    bool servable = git_client_can_serve_without_origin(client);
    /* An incomplete mirror may lack what this client wants, so its refresh is worth retrying. */
    bool complete = view_is_complete(&client->view);
    SCOPED char *refs_url =
        text_format("%s/info/refs?service=git-upload-pack",
                    client->view.checked ? client->view.url : client->repository.name.url);
    SCOPED_URL struct url url = {0};
    if (!policy_allows_upstream(client->policy, error) || !url_parse(&url, refs_url, error) ||
        (servable && !circuit_breaker_allows(mirror, &url, error)))
        return false;

    struct update update = {.refresh = true, .scope.all = scope->all, .single_attempt = complete};
    update.scope.narrow = scope->narrow;
    update.may_narrow = !scope->all && !scope->prefixes.count && git_client_speaks_v2(client);
    update.as_v0 = scope->all && !servable && !git_client_speaks_v2(client);
    strings_add_all(&update.scope.prefixes, &scope->prefixes);
    const struct policy policy = policy_for_refresh(client);
    SCOPED_FLIGHT struct flight *flight = update_join(&policy, &client->repository, &update);
    struct wait_options options = {.for_mirror = policy.from_mirror,
                                   .through_retries = !complete,
                                   .exchange = client->exchange};
    bool refreshed =
        servable ? circuit_breaker_wait(mirror, &url, flight, options, error) == WAIT_SUCCEEDED
                 : wait_while_connected(client, flight, error);
    /* Even a failed refresh may have brought some refs. */
    bool loaded = git_client_load(client, refreshed ? error : IGNORE_ERROR);
    return refreshed && loaded;
}

/* Upstream is slow but there, so a ref whose objects we lack can still be fetched. */
static void show_refs_during_crawl(const struct git_client *client, const struct strings *named,
                                   struct view *shown)
{
    struct view view = client->view; /* It borrows all but the refs. */
    view.refs = (struct view_refs){0};
    for (size_t i = 0; i < client->view.refs.count; i++)
        view_refs_add(&view.refs, &client->view.refs.items[i]);
    incoming_add_refs(&view.refs, &client->repository, named);
    advertise_overlay(shown, &view, client->pins, ADVERTISE_ALL, named);
    view_refs_free(&view.refs);
}

void git_client_visible_refs(const struct git_client *client, bool upstream_is_reachable,
                             const struct strings *named, struct view *shown)
{
    struct error failure;
    if (!client->policy->frozen && !client->policy->offline &&
        git_client_last_refresh_failed(client, &failure) &&
        failure.transient == TRANSIENT_TOO_SLOW) {
        show_refs_during_crawl(client, named, shown);
        return;
    }
    /*
     * A mirror that holds only commits fetched by hash still shows all refs. git takes an empty
     * list for an empty repository: a clone would seem to succeed, and v0 would not fetch by hash.
     */
    bool only_held =
        !upstream_is_reachable && (view_refs_have_content(&client->view.refs) || client->pins);
    enum advertise_mode live = only_held ? ADVERTISE_MIRRORED : ADVERTISE_ALL;
    advertise_overlay(shown, &client->view, client->pins,
                      client->policy->frozen ? ADVERTISE_PINNED : live, named);
}

void git_client_record_refresh(const struct git_client *client, const struct error *failure)
{
    struct error before;
    bool had_failed = memo_swap_value(&failed_refreshes, client->repository.bare, failure, &before,
                                      sizeof(before));
    /* Replayed responses depend on this state. --offline does not count, since it cannot change. */
    bool was_failing = had_failed && before.kind != ERROR_OFFLINE;
    bool is_failing = failure && failure->kind != ERROR_OFFLINE;
    bool kind_changed =
        was_failing && is_failing &&
        (before.transient == TRANSIENT_TOO_SLOW) != (failure->transient == TRANSIENT_TOO_SLOW);
    if ((was_failing != is_failing || kind_changed) && repository_exists(&client->repository))
        replay_clear();
}

bool git_client_last_refresh_failed(const struct git_client *client, struct error *failure)
{
    return memo_get_value(&failed_refreshes, client->repository.bare, failure, sizeof(*failure));
}
