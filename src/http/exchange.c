#include "depmirror/http/exchange_io.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <fcntl.h>
#include <http_parser.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

/* How much may wait on either side, which bounds what a slow peer costs. */
#define QUEUE_LIMIT (128 << 10)
/* A file is copied in pieces of the first size, or handed to sendfile in pieces of the second. */
#define COPY_PIECE (64 << 10)
#define SENDFILE_PIECE (8 << 20)

enum framing {
    FRAMING_NONE, /* no body may follow */
    FRAMING_LENGTH,
    FRAMING_CHUNKED,
    FRAMING_CLOSE,
};

struct exchange {
    struct request request;
    int64_t began;

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t changed;
    struct event *wake; /* NULL once the client is gone */
    bool released;
    char *subject;

    struct buffer request_body;
    bool request_whole;

    int status; /* 0 until the response starts */
    enum outcome outcome;
    enum framing framing;
    int64_t length;
    struct buffer head;
    struct buffer body;
    int file;
    uint64_t file_at;
    uint64_t file_end;
    uint64_t sent;
    bool finished;
    bool terminated; /* the last chunk is out */
    struct sequel sequel;
};

static const char *const outcome_names[] = {
    [OUTCOME_ERROR] = "error",         [OUTCOME_HIT] = "hit",     [OUTCOME_MISS] = "miss",
    [OUTCOME_REFRESHED] = "refreshed", [OUTCOME_STALE] = "stale", [OUTCOME_PASS] = "pass",
    [OUTCOME_TUNNEL] = "tunnel",       [OUTCOME_PAGE] = "page",
};

struct exchange *exchange_new(struct request *request, struct event *wake)
{
    struct exchange *exchange = NEW(struct exchange);
    *exchange = (struct exchange){
        .request = *request,
        .began = clock_now(),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .wake = wake,
        .file = -1,
        .sequel = {.close = !request->head.keep_alive, .relay_fd = -1},
    };
    return exchange;
}

static void destroy(struct exchange *exchange)
{
    request_head_free(&exchange->request.head);
    free(exchange->request.tunnel);
    free(exchange->request.proxy_authorization);
    free(exchange->subject);
    buffer_free(&exchange->request_body);
    buffer_free(&exchange->head);
    buffer_free(&exchange->body);
    fs_close(&exchange->file);
    fs_close(&exchange->sequel.relay_fd);
    SSL_free(exchange->sequel.session);
    pthread_cond_destroy(&exchange->changed);
    pthread_mutex_destroy(&exchange->mutex);
    free(exchange);
}

static void lock(struct exchange *exchange)
{
    pthread_mutex_lock(&exchange->mutex);
}

static void unlock(struct exchange *exchange)
{
    pthread_mutex_unlock(&exchange->mutex);
}

/* Ends a change by the handler. Returns whether the client is still there. */
static bool unlock_and_wake(struct exchange *exchange)
{
    bool present = exchange->wake != NULL;
    if (present)
        event_active(exchange->wake, 0, 0);
    unlock(exchange);
    return present;
}

/* Ends a change by the connection. */
static void unlock_and_signal(struct exchange *exchange)
{
    pthread_cond_signal(&exchange->changed);
    unlock(exchange);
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

void exchange_set_subject(struct exchange *exchange, const char *subject)
{
    lock(exchange);
    text_replace(&exchange->subject, subject);
    unlock(exchange);
}

ssize_t exchange_read(struct exchange *exchange, void *data, size_t size)
{
    struct buffer *body = &exchange->request_body;
    lock(exchange);
    while (!body->length && !exchange->request_whole && exchange->wake)
        pthread_cond_wait(&exchange->changed, &exchange->mutex);
    size_t length = MIN(size, body->length);
    memcpy(data, buffer_text(body), length);
    buffer_drop(body, length);
    bool cut = !length && !exchange->request_whole;
    unlock_and_wake(exchange);
    return cut ? -1 : (ssize_t)length;
}

static void choose_framing(struct exchange *exchange, const struct response *response)
{
    const struct request_head *request = &exchange->request.head;
    bool never_a_body = response->status == 204 || response->status == 304;
    if (response->length >= 0 && !never_a_body)
        buffer_format(&exchange->head, "Content-Length: %" PRId64 "\r\n", response->length);

    if (never_a_body || text_equal(request->method, "HEAD")) {
        exchange->framing = FRAMING_NONE;
    } else if (response->length >= 0) {
        exchange->framing = FRAMING_LENGTH;
    } else if (request->http_1_0) {
        exchange->framing = FRAMING_CLOSE;
        exchange->sequel.close = true;
    } else {
        exchange->framing = FRAMING_CHUNKED;
        buffer_add_text(&exchange->head, "Transfer-Encoding: chunked\r\n");
    }
    if (text_equal(request->method, "CONNECT")) /* refused */
        exchange->sequel.close = true;
    if (exchange->sequel.close || request->http_1_0)
        buffer_format(&exchange->head, "Connection: %s\r\n",
                      exchange->sequel.close ? "close" : "keep-alive");
}

void exchange_start(struct exchange *exchange, const struct response *response)
{
    lock(exchange);
    INVARIANT(!exchange->status);
    exchange->status = response->status;
    exchange->outcome = response->outcome;
    exchange->length = response->length;
    buffer_format(&exchange->head, "HTTP/1.1 %d %s\r\n", response->status,
                  response->reason ? response->reason
                                   : http_status_str((enum http_status)response->status));
    for (size_t i = 0; response->headers && i < response->headers->count; i++) {
        const struct header *field = &response->headers->items[i];
        if (header_is_valid(field->name, field->value))
            buffer_format(&exchange->head, "%s: %s\r\n", field->name, field->value);
    }
    choose_framing(exchange, response);
    buffer_format(&exchange->head, "X-Depmirror: %s\r\n\r\n", outcome_names[response->outcome]);
    unlock_and_wake(exchange);
}

void exchange_set_outcome(struct exchange *exchange, enum outcome outcome)
{
    lock(exchange);
    exchange->outcome = outcome;
    unlock(exchange);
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
    lock(exchange);
    INVARIANT(exchange->status && exchange->file < 0);
    while (exchange->body.length >= QUEUE_LIMIT && exchange->wake)
        pthread_cond_wait(&exchange->changed, &exchange->mutex);
    if (exchange->wake && exchange->framing != FRAMING_NONE)
        buffer_add(&exchange->body, data, length);
    return unlock_and_wake(exchange);
}

bool exchange_send_file(struct exchange *exchange, int fd, uint64_t start, uint64_t end)
{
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
    return abandoned;
}

static void accept_connect(struct exchange *exchange, struct sequel sequel)
{
    lock(exchange);
    INVARIANT(!exchange->status);
    buffer_add_text(&exchange->head, "HTTP/1.1 200 Connection established\r\n\r\n");
    exchange->status = 200;
    exchange->outcome = OUTCOME_TUNNEL;
    exchange->sequel = sequel;
    exchange->finished = true;
    unlock_and_wake(exchange);
}

void exchange_intercept(struct exchange *exchange, SSL *session)
{
    accept_connect(exchange, (struct sequel){.session = session, .relay_fd = -1});
}

void exchange_relay(struct exchange *exchange, int upstream_fd)
{
    accept_connect(exchange, (struct sequel){.relay_fd = upstream_fd});
}

void exchange_release(struct exchange *exchange)
{
    lock(exchange);
    exchange->released = true;
    if (!unlock_and_wake(exchange))
        destroy(exchange);
}

void exchange_detach(struct exchange *exchange, size_t unsent)
{
    const struct request *request = &exchange->request;
    lock(exchange);
    bool whole = exchange->finished && !unsent;
    /* An intercepted CONNECT is left out: the requests inside it say all. */
    if (exchange->subject || exchange->outcome != OUTCOME_TUNNEL)
        log_info("%s %s %s %03d %s %" PRIu64 " %" PRId64, address_text(&request->client).text,
                 request->head.method, exchange->subject ? exchange->subject : "-",
                 exchange->status, outcome_names[whole ? exchange->outcome : OUTCOME_ERROR],
                 exchange->sent - MIN(unsent, exchange->sent), clock_now() - exchange->began);
    exchange->wake = NULL;
    bool last = exchange->released;
    unlock_and_signal(exchange);
    if (last)
        destroy(exchange);
}

bool exchange_has_room(struct exchange *exchange)
{
    lock(exchange);
    bool room = exchange->released || exchange->request_body.length < QUEUE_LIMIT;
    unlock(exchange);
    return room;
}

void exchange_feed(struct exchange *exchange, const struct buffer *body, bool last)
{
    lock(exchange);
    if (body->length && !exchange->released)
        buffer_add(&exchange->request_body, body->data, body->length);
    exchange->request_whole = last;
    unlock_and_signal(exchange);
}

static bool add_file_piece(const struct exchange *exchange, struct evbuffer *output, size_t length)
{
    if (length > COPY_PIECE) {
        struct evbuffer_file_segment *segment =
            evbuffer_file_segment_new(exchange->file, (ev_off_t)exchange->file_at, (ev_off_t)length,
                                      EVBUF_FS_DISABLE_LOCKING | EVBUF_FS_DISABLE_MMAP);
        if (!segment || evbuffer_add_file_segment(output, segment, 0, (ev_off_t)length) != 0)
            return false; /* libevent drops the segment itself on failure */
        evbuffer_file_segment_free(segment);
        return true;
    }
    struct evbuffer_iovec space;
    if (evbuffer_reserve_space(output, (ev_ssize_t)length, &space, 1) != 1 ||
        !fs_read_at(exchange->file, space.iov_base, length, exchange->file_at))
        return false;
    space.iov_len = length;
    return evbuffer_commit_space(output, &space, 1) == 0;
}

static bool drain_body(struct exchange *exchange, struct evbuffer *output, bool zero_copy)
{
    struct buffer *body = &exchange->body;
    size_t piece = zero_copy ? SENDFILE_PIECE : COPY_PIECE;
    size_t length =
        body->length ? body->length : MIN(exchange->file_end - exchange->file_at, piece);
    if (!length)
        return true;

    bool chunked = exchange->framing == FRAMING_CHUNKED;
    if (chunked && evbuffer_add_printf(output, "%zx\r\n", length) < 0)
        return false;
    if (body->length) {
        if (evbuffer_add(output, body->data, length) != 0)
            return false;
        buffer_clear(body);
    } else {
        if (!add_file_piece(exchange, output, length))
            return false;
        exchange->file_at += length;
    }
    exchange->sent += length;
    return !chunked || evbuffer_add(output, "\r\n", 2) == 0;
}

static enum exchange_state drain(struct exchange *exchange, struct evbuffer *output, bool zero_copy)
{
    if (evbuffer_get_length(output) > 0)
        return EXCHANGE_BUSY;
    if (exchange->head.length && evbuffer_add(output, exchange->head.data, exchange->head.length))
        return EXCHANGE_BROKEN;
    buffer_clear(&exchange->head);
    if (!drain_body(exchange, output, zero_copy))
        return EXCHANGE_BROKEN;

    if (exchange->file_at < exchange->file_end)
        return EXCHANGE_BUSY;
    if (!exchange->finished)
        return exchange->released ? EXCHANGE_BROKEN : EXCHANGE_BUSY;
    if (exchange->framing == FRAMING_LENGTH && exchange->sent != (uint64_t)exchange->length)
        return EXCHANGE_BROKEN;
    if (exchange->framing == FRAMING_CHUNKED && !exchange->terminated &&
        evbuffer_add(output, "0\r\n\r\n", 5) != 0)
        return EXCHANGE_BROKEN;
    exchange->terminated = true;
    return EXCHANGE_WHOLE;
}

enum exchange_state exchange_drain(struct exchange *exchange, struct evbuffer *output,
                                   bool zero_copy)
{
    lock(exchange);
    enum exchange_state state = drain(exchange, output, zero_copy);
    if (state == EXCHANGE_BROKEN)
        exchange->finished = false;
    unlock_and_signal(exchange);
    return state;
}

struct sequel exchange_take_sequel(struct exchange *exchange)
{
    lock(exchange);
    struct sequel sequel = exchange->sequel;
    exchange->sequel = (struct sequel){.relay_fd = -1};
    unlock(exchange);
    return sequel;
}
