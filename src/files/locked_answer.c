#include "depmirror/files/locked_answer.h"

#include "depmirror/auth/auth.h"
#include "depmirror/files/answer_record.h"
#include "depmirror/files/response.h"
#include "depmirror/http/credentials.h"

#include <openssl/rand.h>
#include <string.h>

/* A request for what a pin answers, to see if upstream still gives that answer. */
struct question {
    const struct answer_pin *pin;
    const struct url *url;
    const struct headers *headers;
    char **location; /* Gets upstream's Location, with its signature, if it is the pinned one. */
};

static bool leads_to_pinned_target(const struct transfer *transfer, const struct answer_pin *pin,
                                   bool *same_host)
{
    SCOPED_URL struct url now = {0};
    SCOPED_URL struct url pinned = {0};
    if (!transfer_location(transfer, &now) || !answer_pin_target(pin, &pinned))
        return false;
    SCOPED char *bare_now = url_unsigned(&now);
    SCOPED char *bare_pinned = url_unsigned(&pinned);
    *same_host = url_same_origin(&now, &pinned) && !url_same_origin(&now, &transfer->url);
    return text_equal(bare_now, bare_pinned);
}

static bool has_pinned_header(const struct transfer *transfer, const struct answer_pin *pin,
                              const char *name)
{
    const char *pinned = headers_get(&pin->headers, name);
    return !pinned || text_equal(pinned, headers_get(&transfer->headers, name));
}

/* A redirect or a 200 may be a login page, so only the pinned answer proves access. */
static bool probe(const void *context, const struct retry *retry, struct error *error)
{
    const struct question *question = context;
    const struct answer_pin *pin = question->pin;
    const struct policy *policy = retry->policy;
    SCOPED_HEADERS struct headers headers = {0};
    headers_add_all(&headers, question->headers);
    credentials_put(&policy->credentials, &headers);
    struct transfer_request request = {pin->is_head ? "HEAD" : "GET", question->url, &headers,
                                       retry_options(retry), .subject = pin->url};
    SCOPED_TRANSFER struct transfer transfer = {0};
    if (!transfer_open(&transfer, policy, &request, retry->progress, error))
        return false;
    if (transfer.status >= 400)
        return transfer_status_error(&transfer, error);
    bool same_host = false;
    if (status_is_redirect(pin->status) && leads_to_pinned_target(&transfer, pin, &same_host)) {
        text_replace(question->location, headers_get(&transfer.headers, "Location"));
        return true;
    }
    if (!status_is_redirect(pin->status) && transfer.status == pin->status &&
        has_pinned_header(&transfer, pin, "ETag") &&
        has_pinned_header(&transfer, pin, "Content-Length"))
        return true;
    /* The file has changed, and a client that had access is sent to the same storage host. */
    return (same_host && auth_has_grant(policy, pin->url)) ||
           error_set(error, ERROR_UPSTREAM, "upstream does not give this client the pinned answer");
}

static bool ask(const struct policy *policy, const struct question *question, struct error *error)
{
    if (!policy_allows_upstream(policy, error))
        return false;
    SCOPED_PROGRESS struct progress progress = progress_new();
    SCOPED_RETRY struct retry retry;
    retry_init(&retry, policy, question->url, FALLBACK_NONE, &progress);
    while (!probe(question, &retry, error))
        if (!retry_again(&retry, false, error))
            return false;
    retry_succeeded(&retry);
    return true;
}

static bool check_access(const struct policy *policy, const struct question *question,
                         struct error *error)
{
    struct policy private = *policy;
    bool may_have_grant = policy->credentials.count && policy_may_store_download(policy);
    private.mirror = may_have_grant ? mirror_private(policy->mirror, true, IGNORE_ERROR) : NULL;
    if (private.mirror)
        return auth_check(
            &(struct auth_check){&private, question->pin->url, question->url, probe, question},
            error);
    return ask(policy, question, error) ||
           (error_is_outage(error) && auth_demand(&policy->credentials, error));
}

/* Whether the client's next request will go upstream, where it needs the signature. */
static bool needs_signature(const struct policy *policy, const struct answer_pin *pin)
{
    SCOPED_URL struct url target = {0};
    if (!pin->is_signed || !answer_pin_target(pin, &target))
        return false;
    const struct lock *lock = &policy->mirror->lock;
    const struct file_pin *content = lock_find_file(lock, &target);
    SCOPED_STORED_FILE struct stored_file file = {0};
    return content ? !stored_file_find_pin(&file, &policy->mirror->store, content)
                   : !policy->frozen && !lock_find_answer(lock, &target, false);
}

/* Stands in for the signature, so that only this client can follow the redirect. */
static char *add_ticket(const char *location)
{
    unsigned char bytes[16];
    INVARIANT(RAND_bytes(bytes, sizeof(bytes)) == 1);
    return text_format("%s%ctoken=%s", location, strchr(location, '?') ? '&' : '?',
                       digest_of(bytes, sizeof(bytes)).hex);
}

bool locked_answer_check_target(const struct file_request *request, struct error *error)
{
    const struct lock *lock = &request->policy.mirror->lock;
    const struct file_pin *pin = lock_find_file(lock, &request->url);
    if (!pin || (request->after_head && url_is_signed(&request->url)) ||
        !lock_is_private_target(lock, pin))
        return true;
    error_set(error, ERROR_FORBIDDEN, "it is the target of a private redirect");
    return error_hint(error, "ask for the URL that redirects to it, with your credentials");
}

/*
 * An absence is no secret, so any client gets it. It must not earn a grant either, since upstream
 * gives it to any credentials. The lock has no bodies, but the mirror may have upstream's.
 */
static void serve_absence(struct exchange *exchange, const struct file_request *request,
                          const struct answer_pin *pin)
{
    SCOPED_FILE_RECORD struct file_record record = answer_record_from_pin(pin);
    SCOPED_STORED_FILE struct stored_file stored = {0};
    if (!request->is_head && !pin->is_private && !pin->headers.count && !request->pin &&
        stored_file_find(&stored, file_request_store(request), request) &&
        stored.record.status == pin->status)
        response_send_whole(exchange, request, &stored, OUTCOME_HIT);
    else
        response_send_pinned(exchange, request, &record);
}

bool locked_answer_serve(struct exchange *exchange, const struct file_request *request,
                         const struct answer_pin *pin, struct error *error)
{
    if (status_is_absence(pin->status)) {
        serve_absence(exchange, request, pin);
        return true;
    }
    const struct policy *policy = &request->policy;
    SCOPED char *location = NULL;
    struct question question = {pin, file_request_source(request), &request->headers, &location};
    if (pin->is_private && !check_access(policy, &question, error))
        return false;
    if (!location && needs_signature(policy, pin))
        ask(policy, &question, IGNORE_ERROR);
    if (!location && pin->is_private && pin->is_signed)
        location = add_ticket(headers_get(&pin->headers, "Location"));

    SCOPED_FILE_RECORD struct file_record record = answer_record_from_pin(pin);
    if (location)
        headers_set(&record.headers, "Location", "%s", location);
    response_send_pinned(exchange, request, &record);
    return true;
}

void locked_answer_sign(struct file_request *request)
{
    const struct lock *lock = &request->policy.mirror->lock;
    for (size_t i = 0; request->pin && i < lock->answers.count; i++) {
        const struct answer_pin *pin = lock->answers.items[i];
        SCOPED_URL struct url url = {0};
        SCOPED_URL struct url target = {0};
        if (!pin->is_signed || !answer_pin_target(pin, &target) ||
            lock_find_file(lock, &target) != request->pin ||
            !url_parse(&url, pin->url, IGNORE_ERROR))
            continue;
        /* The request's credentials are for the target's host. */
        struct policy anonymous = request->policy;
        anonymous.credentials = (struct strings){0};
        SCOPED char *location = NULL;
        ask(&anonymous, &(struct question){pin, &url, &(struct headers){0}, &location},
            IGNORE_ERROR);
        if (!location)
            continue;
        url_free(&request->source);
        url_resolve(&request->source, &url, location, IGNORE_ERROR);
        return;
    }
}
