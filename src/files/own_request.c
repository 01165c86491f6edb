#include "own_request.h"

#include "depmirror/files/issued.h"
#include "depmirror/http/credentials.h"
#include "depmirror/store/reserve.h"
#include "depmirror/upstream/relay.h"

#include "depmirror/files/response.h"
#include <string.h>

/* Whether the header is for caches. Without it a server sends more, but does not refuse. */
static bool is_optional(const char *name)
{
    static const char *const names[] = {"Cache-Control", "Pragma", "Via", "Accept-Encoding", NULL};
    return text_is_one_of(name, names) || text_after_nocase(name, "If-");
}

static bool lacks_a_header(const struct exchange *exchange, const struct file_request *request)
{
    SCOPED_HEADERS struct headers offered = {0};
    headers_add_end_to_end(&offered, exchange_headers(exchange));
    for (size_t i = 0; i < offered.count; i++) {
        const struct header *field = &offered.items[i];
        const char *ours = headers_get(&request->headers, field->name);
        if (!is_optional(field->name) && !credentials_is_field(field->name) &&
            !(ours && strstr(ours, field->value)))
            return true;
    }
    return false;
}

/* server/route.c leaves out a visitor's cookies, and what `upstream.ignore_headers` lists. */
static bool lacks_credentials(const struct exchange *exchange, const struct file_request *request)
{
    SCOPED_STRINGS struct strings sent = {0};
    credentials_collect(&sent, &request->url, exchange_headers(exchange));
    return sent.count > request->policy.credentials.count;
}

static bool may_relay(const struct file_request *request)
{
    return !request->pin && !request->rules.hooks &&
           policy_allows_pass_through(&request->policy, IGNORE_ERROR);
}

bool own_request_may_help(const struct exchange *exchange, const struct file_request *request,
                          int status)
{
    if (!may_relay(request) || status < 400 || transfer_status_is_transient(status))
        return false;
    bool is_absent = status == 404 || status == 410;
    if (lacks_credentials(exchange, request))
        return !is_absent || !request->rules.optional;
    if (is_absent || status == 401)
        return false;
    return (request->is_head && request->rules.head_needs_body) ||
           lacks_a_header(exchange, request) ||
           (status == 406 && headers_get(exchange_headers(exchange), "Accept-Encoding"));
}

/* A server that wants to see its cookie again redirects to the same place. */
static bool redirects_to_itself(const struct file_request *request,
                                const struct file_record *answer)
{
    const struct url *url = file_request_source(request);
    SCOPED_URL struct url target = {0};
    return file_record_is_redirect(answer) &&
           url_resolve(&target, url, headers_get(&answer->headers, "Location"), IGNORE_ERROR) &&
           url_same_origin(&target, url) && text_equal(target.path, url->path);
}

bool own_request_is_due(const struct exchange *exchange, const struct file_request *request,
                        const struct file_record *answer, struct error *error)
{
    bool is_veiled_refusal = (answer->is_page || redirects_to_itself(request, answer)) &&
                             lacks_credentials(exchange, request);
    int status = is_veiled_refusal ? 403 : answer->status;
    if (!own_request_may_help(exchange, request, status))
        return false;
    error_set(error, ERROR_UPSTREAM, "upstream answered %d", answer->status);
    error->upstream_status = status;
    return true;
}

/* A client checks a hash that its protocol gave. With an `open` hook, the URL alone is not enough.
 */
bool own_request_replaces_download(const struct file_request *request, const struct error *failure)
{
    const struct file_hooks *hooks = request->rules.hooks;
    return reserve_refused(failure) && !file_request_is_locked(request) &&
           !lock_find_file(&request->policy.mirror->lock, &request->url) &&
           !(hooks && hooks->open) && policy_allows_pass_through(&request->policy, IGNORE_ERROR);
}

bool own_request_send(struct exchange *exchange, const struct file_request *request,
                      struct error *error)
{
    if (policy_allows_pass_through(&request->policy, IGNORE_ERROR))
        issued_unpin_cookie_sources(exchange_headers(exchange), request->policy.mirror->journal);
    SCOPED_RELAY struct relay relay = {&request->policy, exchange,
                                       .url = file_request_source(request)};
    bool opened = relay_open(&relay, error);
    /* This comes first, because the client may go on to another mirror as soon as it has the head.
     */
    bool is_absent = opened && status_is_absence(relay.transfer.status);
    if (is_absent)
        response_note_refusal(request, relay.transfer.status, &relay.transfer.headers,
                              IGNORE_ERROR);
    if (!opened || !relay_send(&relay, error))
        return error_hint(error, "this request passes through, so it needs the network");
    if (!is_absent)
        relay_note_in_journal(&relay);
    return true;
}
