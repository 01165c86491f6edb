/*
 * The life of a download request. file_serve(), at the end, starts it.
 *
 *   1. check the lock     a pinned redirect is replayed; --frozen refuses what is not pinned
 *   2. choose the store   anonymous first, or the client's credentials: auth_run()
 *   3. look up            lookup.h; a fresh copy is sent at once
 *   4. refresh or fill    download_and_send(), which follows one shared download
 *   5. serve stale        if that failed: choose_stale_copy()
 *   6. pass through       if upstream may accept the client's own request: own_request.h
 *   7. refuse             file_refuse()
 * file_serve_stale() is the last resort after a pass-through, the credentials or a preferred form
 * of an index has failed.
 */
#include "depmirror/files/serve.h"

#include "depmirror/auth/auth.h"
#include "depmirror/base/clock.h"
#include "depmirror/base/incidents.h"
#include "depmirror/base/log.h"
#include "depmirror/base/task.h"
#include "depmirror/files/auth.h"
#include "depmirror/files/kind.h"
#include "depmirror/files/locked_answer.h"
#include "depmirror/files/response.h"
#include "depmirror/http/reply.h"
#include "depmirror/store/reserve.h"
#include "depmirror/upstream/circuit_breaker.h"
#include "follower.h"
#include "lookup.h"
#include "own_request.h"

#include "depmirror/mirror/adopted.h"
#include <stdlib.h>
#include <string.h>

/* A shared download may turn out to be for another client. We then start another. */
#define DOWNLOAD_LIMIT 4

/* A lock of format 1 has no redirects. So under --frozen, "/index" redirects to a pinned
 * "/index/". */
static bool redirect_to_pin(struct exchange *exchange, const struct file_request *request)
{
    const struct url *url = &request->url;
    struct url with_slash = *url;
    SCOPED char *path = with_slash.path = text_format("%s/", url->path);
    if (!lock_find_file(&request->policy.mirror->lock, &with_slash))
        return false;
    SCOPED_HEADERS struct headers headers = {0};
    headers_set(&headers, "Location", ".%s/%s%s", strrchr(url->path, '/'), url->query ? "?" : "",
                url->query ? url->query : "");
    exchange_start(exchange, &(struct response){301, NULL, &headers, 0, OUTCOME_HIT});
    exchange_finish(exchange);
    return true;
}

/* Step 4: refresh or fill. `expired` is the stored answer, or NULL after a miss. */

static bool may_download(const struct file_request *request, const struct file_record *expired,
                         struct error *error)
{
    return policy_allows_upstream(&request->policy, error) &&
           (!expired ||
            circuit_breaker_allows(request->policy.mirror, file_request_source(request), error));
}

static bool has_content(const struct file_record *expired)
{
    return expired && file_record_is_good(expired);
}

/* After a miss there is nothing else to serve, so the wait has no limit, and is the caller's. */
static enum wait_result wait_for_refresh(struct flight *flight, const struct file_request *request,
                                         const struct file_record *expired,
                                         struct exchange *exchange, struct error *error)
{
    struct wait_options options = {.ends_when_busy = true,
                                   .for_mirror = request->policy.from_mirror,
                                   .through_retries = !has_content(expired),
                                   .exchange = exchange};
    return expired ? circuit_breaker_wait(request->policy.mirror, file_request_source(request),
                                          flight, options, error)
                   : WAIT_SUCCEEDED;
}

/* A long download is worth more of the client's time only if it is fast, and the file has changed.
 */
static bool is_worth_following(struct flight *flight, const struct file_record *expired,
                               enum wait_result waited, struct error *error)
{
    if (waited == WAIT_SUCCEEDED || waited == WAIT_FAILED)
        return waited == WAIT_SUCCEEDED;
    if (!has_content(expired))
        return true;
    /* The poll also tells a download of unknown length that it is still wanted. */
    SCOPED_DOWNLOAD_SNAPSHOT struct download_snapshot snapshot = {0};
    const struct file_record *new = &snapshot.file.record;
    if (!download_poll(flight, &snapshot, error) || waited == WAIT_CRAWLING)
        return false;
    bool changed = new->status && (new->status != expired->status ||
                                   (new->size >= 0 && new->size != expired->size) ||
                                   (expired->checked != FILE_RECORD_UNCONFIRMED &&
                                    !text_equal(conditional_validator(&new->headers),
                                                conditional_validator(&expired->headers))));
    return changed || error_set(error, ERROR_TRANSIENT, "upstream is slow to send it again");
}

static void terms_free(struct download_terms *terms)
{
    free(terms->variant);
}

static enum follow_result download_and_send(struct exchange *exchange, struct file_request *request,
                                            const struct file_record *expired, struct error *error)
{
    if (!may_download(request, expired, error))
        return FOLLOW_FAILED;
    CLEANUP(terms_free)
    struct download_terms terms = {text_copy(expired ? expired->variant : NULL),
                                   .has_copy = has_content(expired)};
    for (int attempt = 0; attempt < DOWNLOAD_LIMIT; attempt++) {
        SCOPED_FLIGHT struct flight *flight = download_join_on(request, &terms);
        enum wait_result waited = wait_for_refresh(flight, request, expired, exchange, error);
        bool waits = is_worth_following(flight, expired, waited, error);
        enum follow_result result =
            waits ? follower_run(exchange, request, flight, &terms, error) : FOLLOW_FAILED;
        /* Only a flight that has ended gives an error with upstream's status. */
        if (result == FOLLOW_FAILED && error->upstream_status)
            download_copy_refusal(flight, &request->refusal);
        if (result != FOLLOW_ASK_AGAIN)
            return result;
    }
    error_set(error, ERROR_UPSTREAM, "upstream's Vary keeps changing");
    return FOLLOW_FAILED;
}

static bool watch_client(void *context, const struct progress_report *report, struct error *error)
{
    return task_is_awaited() || error_set(error, ERROR_CANCELLED, "the client left");
}

static bool download_whole(struct download_snapshot *snapshot, const struct file_request *request,
                           const struct file_record *expired, struct error *error)
{
    if (!may_download(request, expired, error))
        return false;
    struct file_request asking = *request; /* It borrows from `request`. */
    asking.policy.has_copy = expired != NULL;
    SCOPED_FLIGHT struct flight *flight = download_join(&asking, NULL, has_content(expired));
    enum wait_result waited = wait_for_refresh(flight, request, expired, NULL, error);
    struct flight_wait wait = {.observe = request->policy.patient ? watch_client : NULL};
    return waited == WAIT_SUCCEEDED && flight_wait(flight, wait, error) &&
           download_poll(flight, snapshot, error) &&
           (!snapshot->file.record.is_page || kind_page_error(error));
}

/* Step 5: serve stale. */

/* Decides whether a stale copy is served after `failure`. If so, `stored` is that copy. */
static bool choose_stale_copy(struct stored_file *stored, enum lookup lookup,
                              struct file_request *request, const struct error *failure)
{
    /* The limit may not apply to the client's credentials. */
    if (error_is_rate_limit(failure) && policy_wants_refusal(&request->policy))
        return false;
    if (error_is_outage(failure)) {
        request->match = MATCH_ANY_USER_AGENT;
        return lookup == LOOKUP_EXPIRED || lookup_for_client(stored, request) != LOOKUP_MISS;
    }
    request->match = MATCH_ALL_HEADERS;
    /* Upstream answered. For private content, that answer may mean that access has ended. */
    if (policy_is_private(&request->policy))
        return false;
    if (error_is_refusal(failure) && policy_wants_refusal(&request->policy))
        return false;
    return lookup == LOOKUP_EXPIRED;
}

static void use_stale_copy(struct stored_file *stored, const struct file_request *request,
                           const struct error *failure)
{
    stored_file_update_from_bucket(stored, request);
    SCOPED char *display = url_display(&request->url);
    if (stored->record.checked == FILE_RECORD_UNCONFIRMED)
        log_warning("serving the adopted copy of %s: %s", display, failure->cause);
    else
        log_warning("serving the mirror's copy of %s, which is %s old: %s", display,
                    text_duration(clock_age(stored->record.checked)).text, failure->cause);
}

static bool find_stale(struct stored_file *stored, const struct exchange *exchange,
                       struct file_request *request)
{
    request->is_head = exchange_is_head(exchange);
    bool found = file_request_check_frozen(request, IGNORE_ERROR) &&
                 lookup_for_client(stored, request) != LOOKUP_MISS &&
                 file_record_is_good(&stored->record);
    request->head_only = found && stored->fd < 0;
    return found;
}

bool file_has_stale(const struct exchange *exchange, struct file_request *request)
{
    SCOPED_STORED_FILE struct stored_file stored = {0};
    return find_stale(&stored, exchange, request);
}

bool file_serve_stale(struct exchange *exchange, struct file_request *request)
{
    SCOPED_STORED_FILE struct stored_file stored = {0};
    if (!find_stale(&stored, exchange, request))
        return false;
    response_send_whole(exchange, request, &stored, OUTCOME_STALE);
    return true;
}

/* Step 7: refuse. */

void file_refuse(struct exchange *exchange, const struct file_request *request, struct error *error)
{
    SCOPED_STORED_FILE struct stored_file adopted = {0};
    if (!policy_uses_adopted(&request->policy) && error->kind != ERROR_FORBIDDEN &&
        stored_file_find_adopted(&adopted, request))
        mirror_explain_unconfirmed(error);
    if (file_has_private_copy(request))
        incidents_withhold(true);
    response_note_failure(request, error);
    if (!response_send_refusal(exchange, request, error))
        reply_error(exchange, error);
}

/* In an outage a copy for another User-Agent is served, so the client need not wait for ever. */
static bool has_copy_for_other_agent(const struct exchange *exchange,
                                     const struct file_request *request)
{
    struct file_request any = *request;
    any.match = MATCH_ANY_USER_AGENT;
    return !request->pin && file_has_stale(exchange, &any);
}

/* Steps 3 to 5, on the one store that the request's policy names. */
static bool serve_from_store(struct exchange *exchange, struct file_request *request,
                             struct error *error)
{
    SCOPED_STORED_FILE struct stored_file stored = {0};
    enum lookup lookup = lookup_for_client(&stored, request);
    enum follow_result result = FOLLOW_NEEDS_BODY;
    if (lookup == LOOKUP_FRESH && own_request_is_due(exchange, request, &stored.record, error))
        return false;
    if (lookup == LOOKUP_FRESH && !response_needs_body(request, &stored.record)) {
        response_store_replay(exchange, request, &stored);
        response_send_whole(exchange, request, &stored, OUTCOME_HIT);
        return true;
    }
    if (lookup == LOOKUP_MISS && request->policy.patient)
        request->policy.patient = !has_copy_for_other_agent(exchange, request);
    request->policy.has_copy = lookup == LOOKUP_EXPIRED;
    if (lookup != LOOKUP_FRESH)
        result = download_and_send(exchange, request,
                                   lookup == LOOKUP_EXPIRED ? &stored.record : NULL, error);
    if (result == FOLLOW_NEEDS_BODY) {
        request->rules.head_needs_body = true;
        return serve_from_store(exchange, request, error);
    }
    if (result == FOLLOW_SENT || exchange_has_started(exchange))
        return result == FOLLOW_SENT;
    if (lookup == LOOKUP_EXPIRED && stored.record.status != 200 &&
        own_request_may_help(exchange, request, error->upstream_status))
        return false;
    /* Hooks keep a set of files consistent, so their stale copy is better than a new part. */
    if (!request->rules.hooks && own_request_replaces_download(request, error))
        return false;
    if (!choose_stale_copy(&stored, lookup, request, error)) {
        if (error_is_outage(error))
            lookup_explain_miss(request, error);
        return false;
    }
    request->head_only = stored.fd < 0; /* Stored content may answer a HEAD. */
    use_stale_copy(&stored, request, error);
    response_send_whole(exchange, request, &stored, OUTCOME_STALE);
    return true;
}

/* Step 1: check the lock. */

enum lock_verdict {
    LOCK_ALLOWS,
    LOCK_ANSWERED,
    LOCK_REFUSED,
};

static enum lock_verdict apply_lock(struct exchange *exchange, struct file_request *request,
                                    struct error *error)
{
    request->is_head = exchange_is_head(exchange);
    const struct answer_pin *answer =
        lock_find_answer(&request->policy.mirror->lock, &request->url, request->is_head);
    if (answer)
        return locked_answer_serve(exchange, request, answer, error) ? LOCK_ANSWERED : LOCK_REFUSED;
    if (!locked_answer_check_target(request, error))
        return LOCK_REFUSED;
    if (file_request_check_frozen(request, error))
        return LOCK_ALLOWS;
    return redirect_to_pin(exchange, request) ? LOCK_ANSWERED : LOCK_REFUSED;
}

bool file_serve_anonymously(struct exchange *exchange, struct file_request *request,
                            struct error *error)
{
    enum lock_verdict verdict = apply_lock(exchange, request, error);
    return verdict == LOCK_ALLOWS ? serve_from_store(exchange, request, error)
                                  : verdict == LOCK_ANSWERED;
}

bool file_pass(struct exchange *exchange, struct file_request *request, const struct policy *policy,
               struct error *error)
{
    struct file_request own = *request; /* It borrows from both. */
    own.policy = *policy;
    own.is_head = exchange_is_head(exchange);
    const struct answer_pin *answer =
        lock_find_answer(&policy->mirror->lock, &request->url, own.is_head);
    if (answer)
        return locked_answer_serve(exchange, &own, answer, error);
    if (file_request_is_locked(request))
        return file_serve_anonymously(exchange, request, error);
    own.policy.has_copy = file_has_stale(exchange, request);
    own.policy.patient &= !own.policy.has_copy;
    return own_request_send(exchange, &own, error) ||
           (error_is_outage(error) && !exchange_has_started(exchange) &&
            file_serve_stale(exchange, request));
}

bool file_obtain(struct stored_file *file, enum outcome *outcome,
                 const struct file_request *request, struct error *error)
{
    if (!file_request_check_frozen(request, error))
        return false;
    enum lookup lookup = lookup_content(file, request);
    *outcome = OUTCOME_HIT;
    if (lookup == LOOKUP_FRESH)
        return true;
    SCOPED_DOWNLOAD_SNAPSHOT struct download_snapshot snapshot = {0};
    if (download_whole(&snapshot, request, lookup == LOOKUP_EXPIRED ? &file->record : NULL,
                       error)) {
        stored_file_free(file);
        *file = snapshot.file;
        snapshot.file = (struct stored_file){0};
        *outcome = download_outcome(&snapshot);
        return true;
    }
    *outcome = OUTCOME_STALE;
    if (lookup == LOOKUP_EXPIRED)
        use_stale_copy(file, request, error);
    return lookup == LOOKUP_EXPIRED;
}

/* Step 2: choose the store. */

struct client {
    struct exchange *exchange;
    struct file_request *request; /* On the public store. */
};

static enum auth_result try_anonymously(void *context, const struct policy *policy,
                                        struct error *error)
{
    const struct client *client = context;
    if (serve_from_store(client->exchange, client->request, error))
        return AUTH_DONE;
    if (exchange_has_started(client->exchange))
        return AUTH_FAILED;
    bool only_private = file_may_be_private(client->request, error);
    if (policy->credentials.count)
        return only_private || error->kind == ERROR_UPSTREAM || error_is_rate_limit(error) ||
                       reserve_refused(error)
                   ? AUTH_NEXT_STEP
                   : AUTH_FAILED;
    if (only_private)
        auth_demand(&policy->credentials, error);
    return AUTH_FAILED;
}

static enum auth_result try_with_credentials(void *context, const struct policy *policy,
                                             struct error *error)
{
    const struct client *client = context;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    file_request_copy(&request, client->request);
    if (!file_request_make_private(&request, policy, error))
        return AUTH_NEXT_STEP;
    /* A refusal of any part of a resource drops its grant, which ends access to every part. */
    if (request.resource && !request.pin && !auth_has_grant(policy, request.resource))
        stored_file_forget(&request);
    /* In an outage a public copy is served, so the client need not wait for ever. */
    if (request.policy.patient && file_has_stale(client->exchange, client->request))
        request.policy.patient = false;
    if ((!request.pin || file_auth_check(&request, error)) &&
        serve_from_store(client->exchange, &request, error))
        return AUTH_DONE;
    refusal_free(&client->request->refusal);
    client->request->refusal = request.refusal;
    request.refusal = (struct refusal){0};
    return exchange_has_started(client->exchange) ? AUTH_FAILED : AUTH_NEXT_STEP;
}

static bool serve_from_either_store(struct exchange *exchange, struct file_request *request,
                                    struct error *error)
{
    SCOPED char *resource = file_request_resource(request);
    struct auth_steps steps = {resource, request->pin || request->rules.same_for_all,
                               try_anonymously, try_with_credentials,
                               &(struct client){exchange, request}};
    enum auth_result result = auth_run(&request->policy, &steps, error);
    if (result != AUTH_NEXT_STEP)
        return result == AUTH_DONE;

    /* The credentials did not help. A stale public copy may still do. */
    bool outage = error_is_outage(error);
    if ((outage || steps.same_for_all) && file_serve_stale(exchange, request))
        return true;
    return file_may_be_private(request, error) && auth_demand(&request->policy.credentials, error);
}

bool file_serve(struct exchange *exchange, struct file_request *request, struct error *error)
{
    file_request_take_forwarded_pin(request, exchange_headers(exchange));
    enum lock_verdict verdict = apply_lock(exchange, request, error);
    if (verdict != LOCK_ALLOWS)
        return verdict == LOCK_ANSWERED;
    if (serve_from_either_store(exchange, request, error))
        return true;
    if (!exchange_has_started(exchange) && own_request_replaces_download(request, error)) {
        log_warning("a download from %s passes through: %s", request->url.host, error->cause);
        return own_request_send(exchange, request, error) ||
               (error_is_outage(error) && !exchange_has_started(exchange) &&
                file_serve_stale(exchange, request));
    }
    return !exchange_has_started(exchange) &&
           own_request_may_help(exchange, request, error->upstream_status) &&
           own_request_send(exchange, request, error);
}
