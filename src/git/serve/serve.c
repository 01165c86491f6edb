/*
 * The life of a git request. git_serve(), at the end, starts it.
 *
 *   1. choose the store   anonymous first, then the client's credentials: auth_run()
 *   2. look up            load the view; check --frozen and access: serve_from_store()
 *   3. refresh            for info/refs: refresh_and_record()
 *   4. if that failed     serve stale, refuse, or ask in the next way: decide()
 *   5. fill and send      for a fetch: serve_fetch()
 *   6. the last way       relay the client's own request; else serve stale or refuse: last_resort()
 *
 * A clone is GET info/refs, then in protocol v2 a POST for ls-refs, then a POST for the fetch.
 * Each of them starts again at step 1, because upstream may refuse us at any of them.
 */
#include "depmirror/git/serve/serve.h"

#include "body.h"
#include "depmirror/auth/auth.h"
#include "depmirror/base/incidents.h"
#include "depmirror/base/log.h"
#include "depmirror/git/serve/auth.h"
#include "depmirror/git/serve/recorder.h"
#include "depmirror/git/update/update.h"
#include "depmirror/http/credentials.h"
#include "depmirror/http/reply.h"
#include "depmirror/store/grants.h"
#include "depmirror/store/usage.h"
#include "refresh.h"
#include "refs.h"
#include "relay.h"
#include "upload_pack.h"

#include "depmirror/git/update/adopted.h"
#include <string.h>

#define REFS_PATH "/info/refs"
#define UPLOAD_PACK_PATH "/git-upload-pack"

enum git_endpoint git_endpoint_of(const char *method, const struct url *url)
{
    if (text_ends_with(url->path, REFS_PATH) && url->query && strstr(url->query, "service=git-"))
        return text_equal(method, "GET") && text_equal(url->query, "service=git-upload-pack")
                   ? GIT_ENDPOINT_REFS
                   : GIT_ENDPOINT_OTHER;
    if (!text_equal(method, "POST"))
        return GIT_ENDPOINT_NONE;
    if (text_ends_with(url->path, UPLOAD_PACK_PATH) && !url->query)
        return GIT_ENDPOINT_UPLOAD_PACK;
    return text_ends_with(url->path, "/git-receive-pack") ? GIT_ENDPOINT_OTHER : GIT_ENDPOINT_NONE;
}

/* What the steps of one request share. */
struct call {
    struct git_client *client;
    const struct policy *policy; /* The public one. `client` has that of the current step. */
    const struct url *url;
    const char *display; /* The repository's URL, for messages. */
    bool is_info_refs;
    bool sent_credentials; /* The step on the private store has run. */

    /* For a POST: */
    struct git_body body;
    struct git_request request;
    struct sideband sideband;
    bool reached_command; /* From here on, errors go in a packet, which git shows. */
    bool refs_were_relayed;
    bool fill_failed; /* The command has run on the public store, and failed. */
};

static void call_free(struct call *call)
{
    git_body_free(&call->body);
    git_request_free(&call->request);
}

static bool has_authorization(const struct policy *policy)
{
    return credentials_authorization(&policy->credentials) != NULL;
}

/* git erases the credentials that get a 401, so only upstream's own verdict on them may be one. */
static bool may_challenge(const struct call *call, const struct error *error)
{
    if (!error_wants_login(error) || exchange_has_started(call->client->exchange))
        return false;
    const struct policy *policy = call->client->policy;
    return !has_authorization(policy) || credentials_lack_password(&policy->credentials) ||
           (error->upstream_status == 401 && call->sent_credentials);
}

static enum auth_result refuse(struct call *call, struct error *error)
{
    const struct git_client *client = call->client;
    bool is_command = call->request.command != GIT_NOTHING;
    if (may_challenge(call, error))
        error->reply_status = 401;
    else if (error->upstream_status == 401)
        error->reply_status = 403;
    update_explain_unconfirmed(call->policy, &client->name, error);
    mirror_explain_failure(call->display, error);
    record_failure(client, is_command ? &call->request : NULL, error);
    if (!call->reached_command || error->reply_status == 401 || error->reply_status == 413)
        reply_error(client->exchange, error);
    else
        sideband_fail(&call->sideband, error);
    return AUTH_DONE;
}

/* Step 4: what to do after a failed refresh. */

enum decision {
    DECISION_NEXT_WAY,      /* Try the client's credentials, and then its own request. */
    DECISION_REVOKE,        /* Upstream no longer accepts the credentials. */
    DECISION_DEMAND_ACCESS, /* Only the private store has it. */
    DECISION_SERVE_STALE,
    DECISION_REFUSE,
};

static bool has_untried_credentials(const struct policy *policy)
{
    return policy->credentials.count && !policy_is_private(policy);
}

/* Whether upstream answered in a way that git itself might cope with, or might not provoke. */
static bool is_not_understood(const struct error *failure)
{
    return failure->kind == ERROR_UNSUPPORTED ||
           (failure->kind == ERROR_TRANSIENT &&
            (failure->upstream_status == 200 || failure->upstream_status == 500));
}

static bool may_be_private(const struct git_client *client, const struct error *failure)
{
    const struct mirror *mirror = client->policy->mirror;
    return auth_hides_miss(mirror, client->repository.display, failure) ||
           git_has_private_copy(mirror, &client->name);
}

/* The first rule that matches wins. */
static enum decision decide(const struct git_client *client, const struct error *failure)
{
    const struct policy *policy = client->policy;
    bool has_content = git_client_has_content(client);
    bool rejected = error_is_rejection(failure);

    if (error_is_refusal(failure) && policy_is_private(policy))
        return DECISION_REVOKE;
    if (rejected && has_untried_credentials(policy) && !(client->pins && has_content))
        return DECISION_NEXT_WAY;
    if (error_is_refusal(failure) && git_client_wants_refusal(client))
        return DECISION_REFUSE;
    if (!policy_is_private(policy) && !has_content && may_be_private(client, failure) &&
        failure->kind != ERROR_UNSUPPORTED)
        return failure->upstream_status == 401 ? DECISION_REFUSE : DECISION_DEMAND_ACCESS;
    if ((rejected || is_not_understood(failure)) && !client->pins)
        return DECISION_NEXT_WAY;
    return git_client_can_serve_without_origin(client) ? DECISION_SERVE_STALE : DECISION_REFUSE;
}

static enum auth_result serve_stale_refs(struct git_client *client, const struct error *failure)
{
    enum outcome outcome = failure->kind == ERROR_OFFLINE ? OUTCOME_HIT : OUTCOME_STALE;
    if (outcome == OUTCOME_STALE)
        log_warning("serving the mirror's copy of %s: %s", client->repository.display,
                    failure->cause);
    refs_send_advertisement(client, git_client_speaks_v2(client), failure, outcome);
    return AUTH_DONE;
}

static enum auth_result last_resort(struct call *call, struct error *error);

static enum auth_result serve_info_refs(struct call *call, struct error *error)
{
    struct git_client *client = call->client;
    const struct policy *policy = client->policy;
    bool v2 = git_client_speaks_v2(client);
    /* Protocol v0 cannot say which refs it wants, so it gets them all. */
    enum outcome outcome = refresh_and_record(client, !v2, error);
    if (outcome != OUTCOME_ERROR) {
        backfill_consider(policy, &client->repository, &client->view);
        refs_send_advertisement(client, v2, NULL, outcome);
        return AUTH_DONE;
    }
    switch (decide(client, error)) {
    case DECISION_NEXT_WAY:
        /* If all else fails, the stale copy to serve is this store's. */
        return policy_is_private(policy) && git_client_has_content(client)
                   ? last_resort(call, error)
                   : AUTH_NEXT_STEP;
    case DECISION_SERVE_STALE:
        return serve_stale_refs(client, error);
    case DECISION_REVOKE:
        grant_drop(client->repository.store, client->repository.display, &policy->credentials);
        return AUTH_NEXT_STEP;
    case DECISION_DEMAND_ACCESS:
        auth_demand(&policy->credentials, error);
        break;
    case DECISION_REFUSE:
        break;
    }
    return policy_is_private(policy) && error_is_outage(error) ? AUTH_NEXT_STEP
                                                               : refuse(call, error);
}

/* Step 5: fill and send. */

static void warn_if_stale(const struct git_client *client, struct sideband *sideband)
{
    struct error failure;
    if (!git_client_last_refresh_failed(client, &failure) || failure.kind == ERROR_OFFLINE)
        return;
    sideband->outcome = OUTCOME_STALE;
    SCOPED char *text = text_format("warning: serving the mirror's copy of %s: %s",
                                    client->repository.display, failure.cause);
    if (sideband->request->done)
        sideband_notice(sideband, text);
}

static bool serve_fetch(struct git_client *client, struct sideband *sideband,
                        const struct buffer *body, struct error *error)
{
    const struct policy *policy = client->policy;
    SCOPED_UPLOAD_PACK struct upload_pack fetch = {client, sideband, .body = body};
    if (!upload_pack_look_up(&fetch, error) ||
        (policy->frozen && !upload_pack_check_frozen(&fetch, error)))
        return false;
    if (!upload_pack_fill(&fetch, error)) {
        bool passed = upload_pack_pass_through(&fetch, error);
        if (passed)
            record_success(client, sideband->request, PASSED_THROUGH);
        return passed;
    }
    /* For a pack that is not indexed yet, streaming_follow_up() does these steps later. */
    bool is_indexed = !upload_pack_is_deferred(&fetch);
    if (is_indexed && !record_pins(client, sideband->request, error))
        return false;
    if (sideband->outcome != OUTCOME_MISS)
        warn_if_stale(client, sideband);
    else if (is_indexed)
        backfill_consider(policy, &client->repository, &client->view);
    if (!upload_pack_send(&fetch, error))
        return false;
    record_success(client, sideband->request, FROM_MIRROR);
    if (is_indexed && !fetch.cached.path)
        maintenance_consider(policy->mirror, &client->repository);
    return true;
}

static bool is_unknown(const struct git_client *client)
{
    return !client->view.checked && !client->pins;
}

/* Past http.postBuffer, git sends a probe first, and can log in only if that gets the 401. */
static bool serve_probe(struct call *call, struct error *error)
{
    const struct git_client *client = call->client;
    const struct policy *policy = client->policy;
    bool may_need_login = !has_authorization(policy) && !policy_is_private(policy) &&
                          !policy->offline && !view_is_complete(&client->view);
    if (may_need_login &&
        !git_auth_check_public_objects(policy, &client->repository, &client->view, error))
        return false;
    sideband_finish(&call->sideband);
    return true;
}

static bool serve_command(struct call *call, struct error *error)
{
    struct git_client *client = call->client;
    call->reached_command = true;
    git_request_free(&call->request);
    if (!git_request_parse(&call->request, &call->body.content, git_client_speaks_v2(client),
                           error))
        return false;
    call->sideband.outcome = OUTCOME_HIT;
    if (call->request.command == GIT_NOTHING)
        return serve_probe(call, error);
    /* The client may have got its advertisement from somewhere else. */
    if (is_unknown(client) && !git_client_has_content(client) &&
        !git_client_refresh(client, &(struct scope){0}, error))
        return false;
    if (call->request.command == GIT_FETCH)
        return serve_fetch(client, &call->sideband, &call->body.content, error);
    return refs_serve_list(client, &call->request, error);
}

/* The mirror fetches all objects. The client may not want the one that is too large. */
static bool asks_for_less(const struct call *call, const struct error *error)
{
    return error->transient == TRANSIENT_TOO_LARGE &&
           (call->request.filter || call->request.complex_deepen);
}

/* A POST must go where its info/refs went: to this store, to the private one, or upstream. */
static bool belongs_to_next_step(struct call *call, struct error *failure)
{
    struct git_client *client = call->client;
    bool may_go_private = has_untried_credentials(client->policy);
    if (is_unknown(client) && !git_client_last_refresh_failed(client, failure))
        refresh_if_behind_balancer(client);
    if (!git_client_last_refresh_failed(client, failure)) {
        error_set(failure, ERROR_UNSUPPORTED, "its credentials cannot be used twice");
        return is_unknown(client) && may_go_private;
    }
    if (decide(client, failure) != DECISION_NEXT_WAY)
        return false;
    call->refs_were_relayed |= failure->kind == ERROR_UNSUPPORTED;
    return call->refs_were_relayed || may_go_private;
}

static enum auth_result serve_post(struct call *call, struct error *error)
{
    struct git_client *client = call->client;
    const struct policy *policy = client->policy;
    if (belongs_to_next_step(call, error))
        return AUTH_NEXT_STEP;
    if (policy_is_private(policy))
        refresh_if_older_than(client, call->policy->mirror);
    if (serve_command(call, error))
        return AUTH_DONE;

    bool try_next =
        error_is_rejection(error) || is_not_understood(error) || asks_for_less(call, error);
    if (policy_is_private(policy)) {
        if (error->upstream_status == 401)
            grant_drop(client->repository.store, client->repository.display, &policy->credentials);
        try_next |= error_is_outage(error);
    } else {
        call->fill_failed = true;
        /* A pin may have been recorded with a login, after the public copy was made. */
        if (error_is_outage(error) && !try_next &&
            (git_client_has_content(client)
                 ? client->pins && git_has_private_copy(policy->mirror, &client->name)
                 : may_be_private(client, error)))
            auth_demand(&policy->credentials, error);
    }
    return try_next && !call->sideband.forwarding ? AUTH_NEXT_STEP : refuse(call, error);
}

/* Step 6: the last way. */

/* Our info/refs differs from the client's in nothing that could explain these failures. */
static bool would_fail_alike(const struct git_client *client, const struct error *error)
{
    const char *asked = client->view.checked ? client->view.url : client->repository.name.url;
    return (error_is_refusal(error) || !error->upstream_status) && !error->after_info_refs &&
           !error->redirected && text_equal(asked, client->name.url);
}

static bool may_relay(const struct call *call, const struct error *error, bool has_stale)
{
    const struct policy *policy = call->policy;
    if (call->client->pins || policy->frozen || policy->offline || call->sideband.preface)
        return false;
    if (error->kind == ERROR_UNSUPPORTED || asks_for_less(call, error) ||
        (policy->credentials.count && !call->sent_credentials))
        return true;
    /* Upstream's info/refs would lead the client to a request that fails. */
    if (has_stale && error->after_info_refs)
        return false;
    if (error->retry_after_ms)
        return false;
    /* If each mirror of a chain tried again, the attempts would multiply. */
    if (is_not_understood(error))
        return !policy->from_mirror && error->transient != TRANSIENT_EXHAUSTED;
    return error_is_rejection(error) && !would_fail_alike(call->client, error) &&
           (error->upstream_status != 401 || error->redirected);
}

/* Under `run` we can see whether git would answer a challenge, or would prompt or fail. */
static bool user_can_log_in(const struct call *call, const struct error *error)
{
    SCOPED_URL struct url url = {0};
    SCOPED_STRINGS struct strings credentials = {0};
    return call->policy->mirror->journal && !has_authorization(call->policy) &&
           error_wants_login(error) && url_parse(&url, call->client->name.url, IGNORE_ERROR) &&
           keychain_find(&credentials, &url, true) && credentials_authorization(&credentials);
}

static bool may_serve_stale(const struct call *call, const struct error *error)
{
    bool turned_down = call->sent_credentials && error_is_refusal(error) &&
                       credentials_have_named(&call->policy->credentials);
    return git_client_can_serve_without_origin(call->client) && !turned_down &&
           !call->fill_failed && !call->refs_were_relayed && !user_can_log_in(call, error);
}

static enum auth_result last_resort(struct call *call, struct error *error)
{
    struct git_client *client = call->client;
    bool has_stale = may_serve_stale(call, error);
    if (call->is_info_refs) {
        if (may_relay(call, error, has_stale) &&
            relay_info_refs(client, call->url, has_stale, error))
            return AUTH_DONE;
        return has_stale ? serve_stale_refs(client, error) : refuse(call, error);
    }
    if (has_stale && serve_command(call, IGNORE_ERROR))
        return AUTH_DONE;
    return !call->sideband.forwarding && may_relay(call, error, false) &&
                   relay_post(client, call->url, &call->body.content, &call->sideband,
                              call->refs_were_relayed, error)
               ? AUTH_DONE
               : refuse(call, error);
}

/* Steps 1 and 2: choose the store, and look up. */

static enum auth_result serve_from_store(void *context, const struct policy *policy,
                                         struct error *error)
{
    struct call *call = context;
    struct git_client *client = call->client;
    client->policy = policy;
    call->sent_credentials = policy_is_private(policy);
    if (!git_client_load(client, error))
        return refuse(call, error);
    if (policy->frozen && !client->pins) {
        mirror_refuse_unpinned(policy->mirror, "the repository", error);
        return refuse(call, error);
    }
    if (!git_client_has_content(client) && !git_client_restore(client, error))
        return refuse(call, error);
    if (policy_is_private(policy) &&
        !git_auth_check(policy, &client->repository, &client->view, error))
        return AUTH_NEXT_STEP;
    if (git_client_has_content(client))
        usage_record(&policy->mirror->store, client->repository.key);
    return call->is_info_refs ? serve_info_refs(call, error) : serve_post(call, error);
}

static void run_steps(struct call *call)
{
    struct git_client *client = call->client;
    const struct policy *policy = call->policy;
    SCOPED char *resource =
        policy->credentials.count ? git_auth_resource(policy->mirror, &client->name) : NULL;
    struct auth_steps steps = {resource, .same_for_all = true, .anonymous = serve_from_store,
                               .with_credentials = serve_from_store, call};
    struct error error;
    if (auth_run(policy, &steps, &error) != AUTH_NEXT_STEP)
        return;
    client->policy = policy; /* Back to the public store: no step has given access to the other. */
    struct error unreadable;
    if (git_client_load(client, &unreadable))
        last_resort(call, &error);
    else
        refuse(call, &unreadable);
}

void git_serve(const struct policy *routed, struct exchange *exchange, const struct url *url)
{
    SCOPED_POLICY struct policy policy;
    policy_copy(&policy, routed);
    policy_add_unknown_headers(&policy, exchange_headers(exchange));
    bool is_info_refs = text_ends_with(url->path, REFS_PATH);
    SCOPED char *path = text_slice(
        url->path, strlen(url->path) - strlen(is_info_refs ? REFS_PATH : UPLOAD_PACK_PATH));
    struct url base = {url->tls, .host = url->host, .port = url->port, .path = path};
    SCOPED char *display = url_display(&base);
    SCOPED_GIT_CLIENT struct git_client client = {&policy, .exchange = exchange};
    CLEANUP(call_free)
    struct call call = {&client, &policy, url, display, .is_info_refs = is_info_refs};
    call.sideband = (struct sideband){exchange, &call.request, .to_mirror = policy.from_mirror};

    struct error error;
    if (!repo_name_from_url(&client.name, &base, &error)) {
        refuse(&call, &error);
        return;
    }
    if (!is_info_refs && !git_body_read(&call.body, exchange, &policy.mirror->store, &error)) {
        call.reached_command = true;
        refuse(&call, &error);
        return;
    }
    if (policy.credentials.count || git_has_private_copy(policy.mirror, &client.name))
        incidents_withhold(true);
    run_steps(&call);
}
