#include "transfer.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/task.h"
#include "depmirror/http/hop.h"
#include "depmirror/upstream/admission.h"
#include "depmirror/upstream/fleet.h"
#include "depmirror/upstream/guard.h"
#include "depmirror/upstream/health.h"
#include "depmirror/upstream/priority.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FLEET_DEATH_LIMIT 3
/* How soon a transfer notices that it is cancelled or has stalled. */
#define POLL_MS 50
/* How long we wait for the text of an error, after its head. */
#define ERROR_TEXT_WAIT_MS 1000

static size_t on_body(char *data, size_t size, size_t length, void *context)
{
    struct transfer_state *state = context;
    if (!state->head_done) /* It is the body of a parent proxy's challenge. */
        return length;
    buffer_add(&state->received, data, length);
    state->body_began = true;
    state->last_activity = clock_now();
    state->window_bytes += (int64_t)length;
    return length;
}

static void choose_headers(const struct transfer_state *state, const struct url *url,
                           struct headers *chosen)
{
    bool at_origin = state->for_page || url_same_origin(url, state->request.url);
    next_hop_copy_headers(chosen, state->request.headers, at_origin);
}

static void add_hop_options(const struct transfer_state *state, struct headers *headers)
{
    const struct transfer_options *options = &state->request.options;
    int64_t timeout = config_short_stall(state->policy.mirror->config, options->stall);
    if (!options->no_heartbeat)
        headers_set(headers, HOP_HEARTBEAT, "%" PRId64, timeout / 3);
    if (options->no_fallback)
        headers_add(headers, HOP_NO_FALLBACK, "1");
    if (options->forward_refusal)
        headers_add(headers, HOP_FORWARD_REFUSAL, "1");
    if (options->patient)
        headers_add(headers, HOP_PATIENT, "1");
    if (state->progress->background)
        headers_add(headers, HOP_BACKGROUND, "1");
}

static void set_headers(struct transfer_state *state, const struct url *url)
{
    SCOPED_HEADERS struct headers headers = {0};
    bool to_hop = state->next_hop.kind != NEXT_HOP_DIRECT;
    choose_headers(state, url, &headers);
    if (to_hop)
        next_hop_add_headers(&state->next_hop, state->policy.mirror, url, &headers);
    if (to_hop && !state->for_page)
        add_hop_options(state, &headers);
    curl_slist_free_all(state->fields);
    state->fields = dial_header_list(&headers, to_hop);
    if (state->request.verbatim && !headers_get(&headers, "Accept"))
        dial_add_header(&state->fields, "Accept", ":");
    curl_easy_setopt(state->dial.easy, CURLOPT_USERPWD, NULL);
    if (url->user_info) {
        SCOPED char *decoded = url_decode(url->user_info);
        SCOPED char *pair = text_format(decoded && strchr(decoded, ':') ? "%s" : "%s:",
                                        decoded ? decoded : url->user_info);
        curl_easy_setopt(state->dial.easy, CURLOPT_USERPWD, pair);
    }
}

static void set_method(struct transfer_state *state)
{
    const struct transfer_request *request = &state->request;
    CURL *easy = state->dial.easy;
    if (request->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->length);
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, buffer_text(request->body));
        /* With libcurl 8.14, the default buffer hides the progress of a slow upload. */
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, 16384L);
    } else if (request->upload.read) {
        upload_prepare(state);
    } else if (text_equal(request->method, "HEAD")) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
}

static bool send_request(struct transfer *transfer, struct error *error)
{
    struct transfer_state *state = transfer->state;
    if (state->dial.easy)
        curl_multi_remove_handle(state->multi, state->dial.easy);
    if (state->next_hop.kind != NEXT_HOP_DIRECT)
        dial_prepare_hop(&state->dial, state->policy.mirror, &state->next_hop.url);
    else if (!dial_prepare(&state->dial, &state->policy, &transfer->url, error))
        return false;
    state->dial.detects_dead_link = !state->request.upload.read;
    CURL *easy = state->dial.easy;
    SCOPED char *target =
        state->for_page ? text_copy(transfer->url.path) : url_as_spelled(&transfer->url);
    curl_easy_setopt(easy, CURLOPT_REQUEST_TARGET,
                     state->next_hop.kind != NEXT_HOP_DIRECT ? target : NULL);
    set_headers(state, &transfer->url);
    set_method(state);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, state->fields);
    curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL,
                     (long)(state->request.tunnel && state->dial.proxy));
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, state->request.decompress ? "gzip" : NULL);
    /* Some redirects set a cookie that the next step needs. It lives as long as this transfer. */
    curl_easy_setopt(easy, CURLOPT_COOKIEFILE, "");
    if (state->request.wants_other_server) {
        curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 1L);
        curl_easy_setopt(easy, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
        curl_easy_setopt(easy, CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
    }
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 65536L);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, transfer_on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, state);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, state);

    buffer_clear(&state->received);
    state->head_length = 0;
    state->head_done = state->body_began = state->ended = state->lent = false;
    transfer->status = 0;
    transfer->next_hop = state->next_hop.kind;
    free(state->endpoint);
    state->endpoint =
        health_endpoint(&transfer->url, state->request.kind ? state->request.kind : "");
    metric_add(
        transfer->next_hop == NEXT_HOP_FLEET ? METRIC_FLEET_REQUESTS : METRIC_UPSTREAM_REQUESTS, 1);
    INVARIANT(curl_multi_add_handle(state->multi, easy) == CURLM_OK);
    return true;
}

static bool perform(struct transfer_state *state)
{
    int count = 0;
    upload_resume(state);
    if (curl_multi_perform(state->multi, &count) != CURLM_OK)
        return false;
    const CURLMsg *message = curl_multi_info_read(state->multi, &count);
    if (message) {
        state->ended = true;
        state->result = message->data.result;
    }
    return true;
}

/* Lets the start of an error's body arrive, for transfer_status_error(). It can still be read. */
static void await_error_text(struct transfer_state *state)
{
    int64_t deadline = clock_now() + ERROR_TEXT_WAIT_MS;
    while (!state->ended && perform(state) && !state->ended &&
           state->received.length < sizeof((struct error){0}.upstream_text) &&
           clock_now() < deadline)
        curl_multi_poll(state->multi, NULL, 0, POLL_MS, NULL);
}

/* Returns at the end of the response, or once the head (or with `for_body`, any bytes) is in. */
static bool run_libcurl(struct transfer *transfer, bool for_body, struct error *error)
{
    struct transfer_state *state = transfer->state;
    while (!state->ended && !(for_body ? state->received.length > 0 : state->head_done)) {
        if (!progress_may_continue(state->progress, error) ||
            !priority_may_transfer(state->progress, error))
            return false;

        if (!perform(state))
            return error_set(error, ERROR_LOCAL, "libcurl failed");
        if (!state->ended && !state->received.length && (for_body || !state->head_done)) {
            if (!timeouts_check(transfer, error))
                return false;
            upload_poll(state, POLL_MS);
        }
    }
    return true;
}

static bool receive_head(struct transfer *transfer, struct error *error)
{
    struct transfer_state *state = transfer->state;
    if (!state->resuming && !send_request(transfer, error))
        return false;
    state->resuming = false;
    state->sent_at = state->last_activity = state->window_start = clock_now();
    progress_enter_upstream(state->progress, state->endpoint);
    if (!run_libcurl(transfer, false, error))
        return false;
    if (!state->head_done) {
        curl_multi_remove_handle(state->multi, state->dial.easy);
        if (dial_try_next_login(&state->dial))
            return receive_head(transfer, error);
        return dial_explain(&state->dial, state->result ? state->result : CURLE_GOT_NOTHING, error);
    }
    if (transfer->status > 599 && !state->request.verbatim)
        return error_set(error, ERROR_UPSTREAM, "upstream answered %d", transfer->status);

    const char *length = headers_get(&transfer->headers, "Content-Length");
    bool chunked = headers_have_member(&transfer->headers, "Transfer-Encoding", "chunked");
    uint64_t number;
    transfer->length = !chunked && length && text_to_number(length, &number) ? (int64_t)number : -1;
    transfer->close_delimited = !chunked && transfer->length < 0;
    if (transfer_has_error_text(transfer))
        await_error_text(state);
    return true;
}

static bool try_next_hop(struct transfer *transfer, struct error *error)
{
    const struct next_hop *next_hop = &transfer->state->next_hop;
    return (receive_head(transfer, error) &&
            (next_hop->kind == NEXT_HOP_DIRECT ||
             next_hop_check_answer(transfer->status, &transfer->headers, error))) ||
           next_hop_name_in_error(next_hop, error);
}

static enum fleet_result classify_fleet_reply(const struct transfer *transfer,
                                              const struct error *failure)
{
    const struct transfer_state *state = transfer->state;
    if (state->next_hop.kind != NEXT_HOP_FLEET)
        return FLEET_ANSWERED;
    bool dropped =
        state->ended && (state->result == CURLE_GOT_NOTHING || state->result == CURLE_RECV_ERROR ||
                         state->result == CURLE_SEND_ERROR);
    struct fleet_reply reply = {state->head_done ? transfer->status : 0, &transfer->headers,
                                dropped, failure};
    return fleet_classify(&state->next_hop.subject, &reply);
}

static bool open_by_next_hop(struct transfer *transfer, struct error *error)
{
    struct transfer_state *state = transfer->state;
    const struct policy *policy = &state->policy;
    SCOPED_HEADERS struct headers headers = {0};
    if (!policy_allows_upstream(policy, error) ||
        !guard_check_name(policy->mirror, &transfer->url, error) ||
        !admission_enter(policy, &transfer->url, error))
        return false;
    choose_headers(state, &transfer->url, &headers);
    if (!state->resuming) {
        next_hop_free(&state->next_hop);
        next_hop_choose(&state->next_hop, policy, state->request.subject, &transfer->url, &headers);
    }
    if (state->next_hop.kind != NEXT_HOP_FLEET)
        state->request.subject = NULL; /* We follow its redirects ourselves too. */
    if (state->next_hop.kind == NEXT_HOP_TIER &&
        !transfer_check_tier(policy, state->progress, error))
        return false;
    bool answered = try_next_hop(transfer, error);
    enum fleet_result result = classify_fleet_reply(transfer, answered ? NULL : error);
    if (result != FLEET_ANSWERED) {
        if (result == FLEET_DECLINED || ++state->fleet_deaths == FLEET_DEATH_LIMIT)
            state->request.subject = NULL;
        return open_by_next_hop(transfer, error);
    }
    if (answered) {
        headers_list(&transfer->headers, "Vary", &transfer->vary);
        progress_add_bytes(state->progress, 0);
    }
    return answered;
}

static const char *redirect_of(const struct transfer *transfer)
{
    return status_is_redirect(transfer->status) ? headers_get(&transfer->headers, "Location")
                                                : NULL;
}

static void keep_first_redirect(struct transfer *transfer)
{
    const struct transfer_state *state = transfer->state;
    struct redirect *first = &transfer->first_redirect;
    if (first->status)
        return;
    first->status = transfer->status;
    headers_add_all(&first->headers, &transfer->headers);
    if (state->ended && state->result == CURLE_OK &&
        !headers_get(&first->headers, "Content-Encoding"))
        buffer_add(&first->body, buffer_text(&state->received), state->received.length);
}

static void begin(struct transfer *transfer, const struct policy *policy,
                  const struct transfer_request *request, struct progress *progress)
{
    *transfer = (struct transfer){.state = NEW(struct transfer_state)};
    *transfer->state = (struct transfer_state){
        .policy = *policy,
        .owner = transfer,
        .request = *request,
        .progress = progress,
        .multi = dial_pool_take(request->connection_owner),
        .window_start = clock_now(),
    };
    transfer->state->policy.credentials = (struct strings){0};
}

bool transfer_open_page(struct transfer *transfer, const struct policy *policy,
                        enum next_hop_kind next_hop, const char *path,
                        const struct transfer_request *request, struct progress *progress,
                        struct error *error)
{
    begin(transfer, policy, request, progress);
    task_note_wait();
    transfer->state->for_page = true;
    next_hop_to_mirror(&transfer->state->next_hop, policy->mirror, next_hop, request->subject);
    url_copy(&transfer->url, &transfer->state->next_hop.url);
    text_replace(&transfer->url.user_info, NULL);
    text_replace(&transfer->url.path, path);
    return try_next_hop(transfer, error);
}

bool transfer_open(struct transfer *transfer, const struct policy *policy,
                   const struct transfer_request *request, struct progress *progress,
                   struct error *error)
{
    if (!standby_take(transfer, request)) {
        begin(transfer, policy, request, progress);
        url_copy(&transfer->url, request->target ? request->target : request->url);
        transfer->left_tls = request->url->tls && !transfer->url.tls;
        transfer->state->redirected_away = !url_same_origin(&transfer->url, request->url);
    }
    for (int redirects = 0; open_by_next_hop(transfer, error); redirects++) {
        const char *location = request->follow ? redirect_of(transfer) : NULL;
        SCOPED_URL struct url next = {0};
        if (location && !url_resolve(&next, &transfer->url, location, error)) {
            error->kind = ERROR_UPSTREAM;
            return error_prefix(error, "upstream redirects to a URL that depmirror cannot fetch");
        }
        if (!location || !request->follow(&transfer->url, &next))
            return true;
        if (redirects == REDIRECT_LIMIT)
            return error_set(error, ERROR_UPSTREAM, "more than %d redirects", REDIRECT_LIMIT);
        keep_first_redirect(transfer);
        transfer->left_tls |= transfer->url.tls && !next.tls;
        url_free(&transfer->url);
        url_copy(&transfer->url, &next);
        transfer->state->redirected_away = !url_same_origin(&next, request->url);
    }
    if (error->transient == TRANSIENT_PARKED)
        standby_park(transfer);
    return false;
}

ssize_t transfer_read(struct transfer *transfer, const char **data, struct error *error)
{
    struct transfer_state *state = transfer->state;
    if (state->lent)
        buffer_clear(&state->received);
    /* The time that the caller spent elsewhere is not upstream's silence. */
    state->last_activity = clock_now();
    if (!timeouts_check(transfer, error) || !run_libcurl(transfer, true, error)) {
        next_hop_name_in_error(&state->next_hop, error);
        return -1;
    }
    state->lent = true;
    *data = state->received.data;
    if (state->received.length) {
        progress_add_bytes(state->progress, state->received.length);
        metric_add(transfer->next_hop == NEXT_HOP_FLEET ? METRIC_FLEET_BYTES
                                                        : METRIC_UPSTREAM_BYTES,
                   (int64_t)state->received.length);
    } else if (state->result != CURLE_OK) {
        dial_explain(&state->dial, state->result, error);
        next_hop_name_in_error(&state->next_hop, error);
        return -1;
    }
    return (ssize_t)state->received.length;
}

bool transfer_read_all(struct transfer *transfer, size_t limit, struct buffer *body,
                       struct error *error)
{
    const char *data;
    ssize_t length;
    while ((length = transfer_read(transfer, &data, error)) > 0) {
        if (body->length + (size_t)length > limit)
            return error_set(error, ERROR_UPSTREAM, "upstream's answer is larger than %s",
                             text_size(limit).text);
        buffer_add(body, data, (size_t)length);
    }
    return length == 0;
}

void transfer_close(struct transfer *transfer)
{
    struct transfer_state *state = transfer->state;
    if (!state)
        return;
    if (state->dial.easy)
        curl_multi_remove_handle(state->multi, state->dial.easy);
    dial_free(&state->dial);
    next_hop_free(&state->next_hop);
    dial_pool_return(state->multi, state->request.connection_owner);
    upload_free(&state->upload);
    progress_enter(state->progress, PHASE_WORKING);
    /* The retry loop records the health of the first host. Other endpoints are recorded here. */
    bool other_place = state->request.kind || state->redirected_away;
    if (other_place && state->ended && state->result == CURLE_OK &&
        !transfer_status_is_transient(transfer->status))
        health_note_answer_at(state->endpoint);
    free(state->endpoint);
    curl_slist_free_all(state->fields);
    buffer_free(&state->received);
    free(state);
    free(transfer->reason);
    headers_free(&transfer->headers);
    headers_free(&transfer->first_redirect.headers);
    buffer_free(&transfer->first_redirect.body);
    strings_free(&transfer->vary);
    url_free(&transfer->url);
    *transfer = (struct transfer){0};
}
