#include "exchange.h"
#include "status.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/task.h"
#include "depmirror/http/hop.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

void exchange_destroy(struct exchange *exchange)
{
    request_head_free(&exchange->request.head);
    free(exchange->request.tunnel);
    free(exchange->request.proxy_authorization);
    free(exchange->request.fingerprint);
    free(exchange->log_name);
    free(exchange->gateway);
    buffer_free(&exchange->request_body);
    buffer_free(&exchange->head);
    buffer_free(&exchange->body);
    fs_close(&exchange->file);
    fs_close(&exchange->body_signal);
    fs_close(&exchange->spooled_body);
    fs_close(&exchange->after_response.relay_fd);
    SSL_free(exchange->after_response.session);
    pthread_cond_destroy(&exchange->changed);
    pthread_mutex_destroy(&exchange->mutex);
    free(exchange);
}

/* Called after the handler changes something. Returns whether the client is still connected. */
static bool unlock_and_wake(struct exchange *exchange)
{
    bool present = exchange->wake != NULL;
    if (present)
        event_active(exchange->wake, 0, 0);
    unlock(exchange);
    return present;
}

const struct request *exchange_request(const struct exchange *exchange)
{
    return &exchange->request;
}

const struct headers *exchange_headers(const struct exchange *exchange)
{
    return &exchange->request.head.headers;
}

bool exchange_is_head(const struct exchange *exchange)
{
    return text_equal(exchange->request.head.method, "HEAD");
}

void exchange_set_log_name(struct exchange *exchange, const char *log_name)
{
    lock(exchange);
    text_replace(&exchange->log_name, log_name);
    unlock(exchange);
}

void exchange_set_gateway(struct exchange *exchange, const char *prefix)
{
    text_replace(&exchange->gateway, prefix);
}

const char *exchange_gateway(const struct exchange *exchange)
{
    return exchange->gateway;
}

void exchange_skip_log(struct exchange *exchange)
{
    lock(exchange);
    exchange->skip_log = true;
    unlock(exchange);
}

char *exchange_copy_log_name(struct exchange *exchange)
{
    lock(exchange);
    char *log_name = text_copy(exchange->log_name);
    unlock(exchange);
    return log_name;
}

static bool is_body_whole(const struct exchange *exchange)
{
    return exchange->status == 101 ? exchange->upgraded_input_ended : exchange->request_whole;
}

static ssize_t read_body(struct exchange *exchange, void *data, size_t size, bool may_block)
{
    struct buffer *body = &exchange->request_body;
    lock(exchange);
    if (exchange->continue_due && !exchange->status)
        buffer_add_text(&exchange->head, "HTTP/1.1 100 Continue\r\n\r\n");
    if (exchange->continue_due && exchange->wake)
        event_active(exchange->wake, 0, 0);
    exchange->continue_due = false;
    while (!body->length && !is_body_whole(exchange) && exchange->wake) {
        if (!may_block) {
            if (exchange->body_signal >= 0)
                eventfd_read(exchange->body_signal, &(eventfd_t){0});
            unlock(exchange);
            return EXCHANGE_READ_LATER;
        }
        task_note_wait();
        pthread_cond_wait(&exchange->changed, &exchange->mutex);
    }
    size_t length = MIN(size, body->length);
    memcpy(data, buffer_text(body), length);
    buffer_drop(body, length);
    bool cut = !length && !is_body_whole(exchange);
    unlock_and_wake(exchange);
    return cut ? -1 : (ssize_t)length;
}

ssize_t exchange_read(struct exchange *exchange, void *data, size_t size)
{
    return read_body(exchange, data, size, true);
}

ssize_t exchange_try_read(struct exchange *exchange, void *data, size_t size)
{
    return read_body(exchange, data, size, false);
}

int exchange_body_signal(struct exchange *exchange)
{
    lock(exchange);
    if (exchange->body_signal < 0)
        exchange->body_signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int fd = exchange->body_signal;
    unlock(exchange);
    return fd;
}

bool exchange_awaits_continue(struct exchange *exchange)
{
    lock(exchange);
    bool due = exchange->continue_due;
    unlock(exchange);
    return due;
}

void exchange_unread(struct exchange *exchange, const struct buffer *data)
{
    struct buffer *body = &exchange->request_body;
    lock(exchange);
    SCOPED_BUFFER struct buffer rest = *body;
    *body = (struct buffer){0};
    buffer_add(body, buffer_text(data), data->length);
    buffer_add(body, buffer_text(&rest), rest.length);
    unlock(exchange);
}

void exchange_keep_spooled_body(struct exchange *exchange, int fd)
{
    exchange->spooled_body = fd;
}

int exchange_spooled_body(const struct exchange *exchange)
{
    return exchange->spooled_body;
}

static void choose_framing(struct exchange *exchange, const struct response *response)
{
    const struct request_head *request = &exchange->request.head;
    if (response->status == 101) {
        exchange->framing = FRAMING_CLOSE;
        exchange->after_response.close = true;
        buffer_add_text(&exchange->head, "Connection: Upgrade\r\n");
        return;
    }
    /* The client will not send the rest of its body, so no request can follow it. */
    if (!exchange->request_whole && response->status >= 300)
        exchange->after_response.close = true;
    bool never_a_body = response->status == 204 || response->status == 304;
    if (response->length >= 0 && !never_a_body)
        buffer_format(&exchange->head, "Content-Length: %" PRId64 "\r\n", response->length);

    if (never_a_body || text_equal(request->method, "HEAD")) {
        exchange->framing = FRAMING_NONE;
    } else if (response->length >= 0) {
        exchange->framing = FRAMING_LENGTH;
    } else if (request->http_1_0) {
        exchange->framing = FRAMING_CLOSE;
        exchange->after_response.close = true;
    } else {
        exchange->framing = FRAMING_CHUNKED;
        buffer_add_text(&exchange->head, "Transfer-Encoding: chunked\r\n");
    }
    if (text_equal(request->method, "CONNECT")) /* An accepted CONNECT never gets here. */
        exchange->after_response.close = true;
    if (exchange->after_response.close || request->http_1_0)
        buffer_format(&exchange->head, "Connection: %s\r\n",
                      exchange->after_response.close ? "close" : "keep-alive");
}

/*
 * To a browser, all hosts behind the gateway have our origin. So upstream's page may run no script,
 * which could read the mirror, and may load nothing, which could give away a token in our URL.
 */
static void confine_upstream_page(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    const char *target = request->head.target; /* NULL if the request could not be read. */
    if (request->tunnel || !target || target[0] != '/' || exchange->outcome == OUTCOME_PAGE)
        return;
    const char *accepted = headers_get(&request->head.headers, "Accept");
    if (accepted && strstr(accepted, "text/html"))
        buffer_add_text(&exchange->head,
                        "Content-Security-Policy: sandbox allow-downloads; default-src 'none'; "
                        "style-src 'unsafe-inline'\r\n"
                        "Referrer-Policy: no-referrer\r\n");
}

void exchange_start(struct exchange *exchange, const struct response *response)
{
    if (task_is_postponed())
        return;
    lock(exchange);
    INVARIANT(!exchange->status);
    exchange->status = response->status;
    exchange->outcome = response->outcome;
    exchange->length = response->length;
    buffer_reserve(&exchange->head, TYPICAL_HEAD);
    buffer_format(&exchange->head, "HTTP/1.1 %d %s\r\n", response->status,
                  response->reason ? response->reason : status_reason(response->status));
    for (size_t i = 0; response->headers && i < response->headers->count; i++) {
        const struct header *field = &response->headers->items[i];
        if (header_is_valid(field->name, field->value))
            buffer_join(&exchange->head, field->name, ": ", field->value, "\r\n", NULL);
    }
    confine_upstream_page(exchange);
    choose_framing(exchange, response);
    buffer_join(&exchange->head, HOP_OUTCOME ": ", outcome_name(response->outcome), "\r\n\r\n",
                NULL);
    unlock_and_wake(exchange);
}

void exchange_set_outcome(struct exchange *exchange, enum outcome outcome)
{
    lock(exchange);
    exchange->outcome = outcome;
    unlock(exchange);
}

void exchange_note_progress(struct exchange *exchange, const struct progress_report *report)
{
    lock(exchange);
    exchange->retries = MAX(exchange->retries, report->retries);
    exchange->working = report->phase == PHASE_WORKING;
    if (report->phase == PHASE_UPSTREAM && (report->bytes || !report->retries))
        exchange->advanced_at = report->since;
    unlock(exchange);
}

bool exchange_has_advanced(struct exchange *exchange)
{
    lock(exchange);
    bool advanced = exchange->working || exchange->advanced_at != exchange->reported_advance;
    exchange->reported_advance = exchange->advanced_at;
    unlock(exchange);
    return advanced;
}

bool exchange_has_started(struct exchange *exchange)
{
    lock(exchange);
    bool started = exchange->status != 0;
    unlock(exchange);
    return started;
}

bool exchange_write(struct exchange *exchange, const void *data, size_t length)
{
    if (task_is_postponed())
        return false;
    lock(exchange);
    INVARIANT(exchange->status);
    while (exchange->body.length >= QUEUE_LIMIT && exchange->wake)
        pthread_cond_wait(&exchange->changed, &exchange->mutex);
    if (exchange->wake && exchange->framing != FRAMING_NONE)
        buffer_add(&exchange->body, data, length);
    return unlock_and_wake(exchange);
}

bool exchange_send_file(struct exchange *exchange, int fd, uint64_t start, uint64_t end)
{
    if (task_is_postponed())
        return false;
    lock(exchange);
    INVARIANT(exchange->status && start <= end);
    if (exchange->framing == FRAMING_NONE)
        return unlock_and_wake(exchange);
    if (exchange->file < 0) {
        exchange->file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        exchange->file_at = start;
    }
    exchange->file_end = MAX(exchange->file_end, end);
    bool usable = exchange->file >= 0;
    return unlock_and_wake(exchange) && usable;
}

void exchange_finish(struct exchange *exchange)
{
    if (task_is_postponed())
        return;
    lock(exchange);
    INVARIANT(exchange->status);
    exchange->finished = true;
    unlock_and_wake(exchange);
}

bool exchange_is_abandoned(struct exchange *exchange)
{
    lock(exchange);
    bool abandoned = !exchange->wake;
    unlock(exchange);
    return abandoned || task_is_postponed();
}

bool exchange_await_delivery(struct exchange *exchange)
{
    if (task_is_postponed())
        return false;
    task_note_wait();
    lock(exchange);
    while (exchange->wake)
        pthread_cond_wait(&exchange->changed, &exchange->mutex);
    bool delivered = exchange->delivered;
    unlock(exchange);
    return delivered;
}

static void accept_connect(struct exchange *exchange, struct after_response after_response)
{
    lock(exchange);
    INVARIANT(!exchange->status);
    buffer_add_text(&exchange->head, "HTTP/1.1 200 Connection established\r\n\r\n");
    exchange->status = 200;
    exchange->outcome = OUTCOME_TUNNEL;
    exchange->after_response = after_response;
    exchange->finished = true;
    unlock_and_wake(exchange);
}

void exchange_intercept(struct exchange *exchange, SSL *session)
{
    accept_connect(exchange, (struct after_response){.session = session, .relay_fd = -1});
}

void exchange_relay(struct exchange *exchange, int upstream_fd)
{
    accept_connect(exchange, (struct after_response){.relay_fd = upstream_fd});
}

void exchange_release(struct exchange *exchange)
{
    lock(exchange);
    exchange->released = true;
    if (!unlock_and_wake(exchange))
        exchange_destroy(exchange);
}
