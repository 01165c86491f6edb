#include "depmirror/files/gate.h"

#include "depmirror/http/conditional.h"
#include "depmirror/store/grants.h"
#include "depmirror/upstream/admission.h"

bool file_gate_is_private(const struct file_request *request)
{
    struct error ignored;
    const struct mirror *private = mirror_private(request->mirror, false, &ignored);
    SCOPED_STORED_FILE struct stored_file file = {0};
    return private && stored_file_find(&file, &private->store, request);
}

static bool is_known(const struct file_request *request, const struct strings *credentials)
{
    struct error ignored;
    const struct mirror *private = mirror_private(request->mirror, false, &ignored);
    SCOPED char *resource = file_request_resource(request);
    return private && grant_find(&private->store, resource, credentials);
}

/* Asks for the first byte, and gives the size of the whole, or -1 if upstream does not say. */
static bool peek(const struct file_request *request, const struct retry *retry, int64_t *size,
                 struct error *error)
{
    SCOPED_HEADERS struct headers headers = {0};
    headers_add_all(&headers, &request->headers);
    if (request->pin->size)
        headers_add(&headers, "Range", "bytes=0-0");
    struct transfer_request usual = {"GET", retry_source(retry), &headers, retry_limits(retry),
                                     .follow = transfer_follow_secure};
    SCOPED_TRANSFER struct transfer transfer = {0};
    if (!file_request_open(&transfer, request, &usual, retry->mirror, retry->progress, error))
        return false;
    if (transfer.status != 200 && transfer.status != 206)
        return transfer_status_error(&transfer, error);
    int64_t start;
    *size = transfer.length;
    if (transfer.status == 206 &&
        !conditional_parse_content_range(headers_get(&transfer.headers, "Content-Range"), &start,
                                         size))
        *size = -1;
    if (headers_have_type(&transfer.headers, "text/html") && (uint64_t)*size != request->pin->size)
        return error_set(error, ERROR_UPSTREAM,
                         "upstream sent a web page in its place, perhaps to log in");
    return true;
}

/* Some servers say 200 to everybody, so it must be the pinned size, or a 200 that others lack. */
static bool probe(const struct admission *admission, const struct retry *retry, struct error *error)
{
    const struct file_request *request = admission->context;
    int64_t size = -1;
    if (!peek(request, retry, &size, error))
        return false;
    if (size >= 0 && (uint64_t)size == request->pin->size)
        return true;
    struct file_request anonymous = *request;
    anonymous.credentials = (struct strings){0};
    anonymous.seal = (struct sha256){0};
    if (!peek(&anonymous, retry, &size, error))
        return error->kind == ERROR_UPSTREAM;
    return error_set(error, ERROR_UPSTREAM,
                     "upstream answers these credentials as it does anybody");
}

bool file_gate_admit(const struct file_request *request, struct error *error)
{
    SCOPED char *resource = file_request_resource(request);
    return admission_check(&(struct admission){request->mirror, resource, &request->credentials,
                                               file_request_source(request), probe, request},
                           error);
}

static bool serve_privately(struct exchange *exchange, const struct file_request *request,
                            const struct strings *credentials, struct error *error)
{
    SCOPED_FILE_REQUEST struct file_request private = {0};
    file_request_copy(&private, request);
    return file_request_make_private(&private, credentials, error) &&
           (!private.pin || file_gate_admit(&private, error)) &&
           file_serve(exchange, &private, error);
}

bool file_gate_serve(struct exchange *exchange, struct file_request *request,
                     const struct strings *credentials, struct error *error)
{
    bool refused = request->mirror->config->lock.frozen && !file_request_is_locked(request);
    /* For any other URL, what a client gets may depend on who it is. */
    bool same_for_all = request->pin || request->anonymous_first;
    if (refused || !credentials->count || (same_for_all && !is_known(request, credentials))) {
        if (file_serve(exchange, request, error))
            return true;
        if (refused || exchange_has_started(exchange))
            return false;
        bool unanswered = admission_is_outage(error) && file_gate_is_private(request);
        if (!credentials->count)
            return unanswered && admission_demand(credentials, error);
        if (!unanswered && error->kind != ERROR_UPSTREAM)
            return false;
    }
    if (serve_privately(exchange, request, credentials, error))
        return true;
    /* A copy that needed no credentials can stand in. */
    if (exchange_has_started(exchange) || !admission_is_outage(error))
        return false;
    return file_serve_stored(exchange, request, OUTCOME_STALE) ||
           (file_gate_is_private(request) && admission_demand(credentials, error));
}
