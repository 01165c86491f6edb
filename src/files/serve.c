#include "depmirror/files/serve.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/files/download.h"
#include "depmirror/http/conditional.h"
#include "depmirror/http/reply.h"
#include "depmirror/upstream/health.h"
#include "depmirror/upstream/journal.h"

#include <inttypes.h>
#include <string.h>

/* How long a changed file may take to arrive whole, while the old one could still be served. */
#define REPLACEMENT_HOLD_MS 10000
/* How long a pinned file may, while a mismatch could still be told in a status line. */
#define PINNED_HOLD_MS 1000
#define PINNED_HOLD_BYTES 65536
#define WATCH_MS 250
#define SIZE_UNKNOWN INT64_MAX

static const struct headers *client_headers(const struct exchange *exchange)
{
    return &exchange_request(exchange)->head.headers;
}

static bool is_head(const struct exchange *exchange)
{
    return text_equal(exchange_request(exchange)->head.method, "HEAD");
}

static bool is_plain_get(const struct exchange *exchange)
{
    const struct headers *headers = client_headers(exchange);
    for (size_t i = 0; i < headers->count; i++)
        if (text_after_nocase(headers->items[i].name, "If-"))
            return false;
    return !is_head(exchange) && !headers_get(headers, "Range");
}

static void report_failure(const struct file_request *request, struct error *error)
{
    SCOPED char *display = url_display(&request->url);
    SCOPED char *subject = request->journal ? draft_file_subject(&request->url) : NULL;
    mirror_blame(display, error);
    journal_note_failure(request->journal, subject, "", error);
}

static char *refusal_reason(const struct file_request *request, int status)
{
    struct error error;
    error_set(&error, ERROR_UPSTREAM, "upstream answered %d", status);
    error.status = status;
    report_failure(request, &error);
    log_error(&error);
    return reply_reason(&error);
}

static void record_pin(const struct file_request *request, const struct file_record *record,
                       enum outcome outcome)
{
    if (!request->journal || record->status != 200)
        return;
    SCOPED char *subject = draft_file_subject(&request->url);
    SCOPED_DRAFT struct draft pins = {0};
    if (record->hash.hex[0])
        draft_pin_file(&pins, record->url, &record->hash, (uint64_t)record->size);
    journal_note(request->journal, subject, "",
                 !record->hash.hex[0]      ? PASSED_THROUGH
                 : outcome == OUTCOME_MISS ? FROM_UPSTREAM
                                           : FROM_MIRROR);
    journal_note_pins(request->journal, subject, &pins, true);
}

/* Sends the head, and gives the part of the content that must follow. */
static struct selection start_response(struct exchange *exchange,
                                       const struct file_request *request,
                                       const struct file_record *record, enum outcome outcome)
{
    uint64_t size = record->size < 0 ? SIZE_UNKNOWN : (uint64_t)record->size;
    struct selection part = {record->status, 0, size};
    SCOPED_HEADERS struct headers headers = {0};
    headers_add_all(&headers, &record->headers);
    if (record->status == 200) {
        part = conditional_select(client_headers(exchange), &record->headers, size);
        headers_add(&headers, "Accept-Ranges", "bytes");
    }
    if (part.status == 206 && size == SIZE_UNKNOWN)
        part = (struct selection){200, 0, size};
    if (part.status == 206 && record->status == 200)
        headers_set(&headers, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, part.start,
                    part.end - 1, size);
    if (part.status == 416 && record->status == 200)
        headers_set(&headers, "Content-Range", "bytes */%" PRIu64, size);

    SCOPED char *reason = record->status >= 400 ? refusal_reason(request, record->status) : NULL;
    int64_t length = part.end == SIZE_UNKNOWN ? LENGTH_UNKNOWN : (int64_t)(part.end - part.start);
    exchange_start(exchange, &(struct response){part.status, reason, &headers, length, outcome});
    return is_head(exchange) ? (struct selection){part.status, 0, 0} : part;
}

static void send_whole(struct exchange *exchange, const struct file_request *request,
                       const struct stored_file *file, enum outcome outcome)
{
    record_pin(request, &file->record, outcome);
    struct selection part = start_response(exchange, request, &file->record, outcome);
    if (part.start == part.end || exchange_send_file(exchange, file->fd, part.start, part.end))
        exchange_finish(exchange);
}

/* A client that is sent a download while it arrives. */
struct follower {
    struct exchange *exchange;
    const struct file_request *request;
    struct download_picture picture;
    int64_t began;
    unsigned generation; /* that the response is of; 0 until it starts */
    struct selection part;
};

static void follower_free(struct follower *follower)
{
    stored_file_free(&follower->picture.file);
}

/* Until the file is verified and stored, the client gets too little to take it for complete. */
static uint64_t sendable(const struct follower *follower)
{
    const struct file_pin *pin = follower->request->pin;
    int64_t size = follower->picture.file.record.size;
    uint64_t limit = size > 0 ? (uint64_t)size - 1 : SIZE_UNKNOWN;
    if (pin)
        limit = pin->size - MIN(pin->size, PINNED_HOLD_BYTES);
    return MIN(follower->picture.available, limit);
}

static bool may_start_early(const struct follower *follower)
{
    const struct file_pin *pin = follower->request->pin;
    const struct file_record *record = &follower->picture.file.record;
    bool ranged = headers_get(client_headers(follower->exchange), "Range") != NULL;
    if (record->status != 200 || !sendable(follower) || follower->picture.unchanged)
        return false;
    /* To be pinned it must be whole, so the client must not be done with it before that. */
    if (follower->request->journal && !is_plain_get(follower->exchange))
        return false;
    if (!pin)
        return record->size >= 0 || !ranged;
    return !ranged && !is_head(follower->exchange) &&
           (record->size < 0 || (uint64_t)record->size == pin->size) &&
           clock_now() - follower->began >= PINNED_HOLD_MS;
}

/* Returns whether there is more to send. */
static bool send_more(struct follower *follower, bool done)
{
    const struct download_picture *picture = &follower->picture;
    struct selection part = follower->part;
    uint64_t end = MIN(part.end, done ? picture->available : sendable(follower));
    if (end > part.start &&
        !exchange_send_file(follower->exchange, picture->file.fd, part.start, end))
        return false;
    if (!done && end < part.end)
        return true;
    exchange_finish(follower->exchange);
    return false;
}

/* Sets `variant`, and sends nothing, if the download turns out to be of another variant. */
static bool follow(struct exchange *exchange, const struct file_request *request,
                   struct flight *flight, char **variant, struct error *error)
{
    CLEANUP(follower_free) struct follower follower = {exchange, request, .began = clock_now()};
    struct download_picture *picture = &follower.picture;
    for (struct progress_report report = {0}; !exchange_is_abandoned(exchange);) {
        progress_watch(&flight->progress, &report, WATCH_MS);
        bool done = report.phase == PHASE_DONE;
        if ((done && !flight_result(flight, error)) || !download_look(flight, picture, error))
            return false;
        if (follower.generation && follower.generation != picture->generation) {
            error_set(error, ERROR_UPSTREAM, "it changed upstream while it was being sent");
            return error_hint(error, "fetch it again");
        }
        if (!file_request_matches(request, &picture->file.record)) {
            *variant = file_request_variant(request, picture->file.record.vary);
            return error_set(error, ERROR_UPSTREAM, "upstream's Vary keeps changing");
        }
        enum outcome outcome = picture->unchanged ? OUTCOME_REFRESHED : OUTCOME_MISS;
        if (done)
            record_pin(request, &picture->file.record, outcome);
        if (!follower.generation && (done || may_start_early(&follower))) {
            follower.generation = picture->generation;
            follower.part = start_response(exchange, request, &picture->file.record, outcome);
        }
        if (follower.generation && !send_more(&follower, done))
            break;
    }
    return true;
}

/* Without a sign that it has changed, the stored copy is a safer bet than a slow download. */
static bool is_different(struct flight *flight, const struct file_record *stored,
                         struct error *error)
{
    struct download_picture picture = {0};
    const struct file_record *coming = &picture.file.record;
    bool different =
        download_look(flight, &picture, error) && coming->status &&
        (coming->status != stored->status || (coming->size >= 0 && coming->size != stored->size) ||
         !text_equal(conditional_validator(&coming->headers),
                     conditional_validator(&stored->headers)));
    stored_file_free(&picture.file);
    return different || error_set(error, ERROR_TRANSIENT, "upstream is slow to send it again");
}

static bool fetch_and_send(const struct mirror *mirror, struct exchange *exchange,
                           const struct file_request *request, const struct file_record *stored,
                           struct error *error)
{
    if (!mirror_may_go_upstream(mirror, error) ||
        (stored && !health_may_ask(mirror, &request->url, error)))
        return false;
    bool good = stored && stored->status == 200;
    struct patience patience = {REPLACEMENT_HOLD_MS, .through_pauses = !good};
    SCOPED char *variant = text_copy(stored ? stored->variant : NULL);
    for (int round = 0; round == 0 || (variant && round < 3); round++) {
        SCOPED_FLIGHT struct flight *flight = download_join(mirror, request, variant, good);
        text_replace(&variant, NULL);
        enum wait_result waited =
            stored ? health_await(mirror, &request->url, flight, patience, error) : WAIT_SUCCEEDED;
        if (waited == WAIT_FAILED ||
            (waited == WAIT_BUSY && good && !is_different(flight, stored, error)))
            return false;
        if (follow(exchange, request, flight, &variant, error))
            return true;
    }
    return false;
}

static bool is_fresh(const struct mirror *mirror, const struct file_record *record)
{
    static const char *const ask_first[] = {"no-cache", "no-store", "private", NULL};
    SCOPED_STRINGS struct strings directives = {0};
    headers_list(&record->headers, "Cache-Control", &directives);
    for (size_t i = 0; i < directives.count; i++)
        if (text_is_one_of(directives.items[i], ask_first))
            return false;
    return !headers_have_member(&record->headers, "Vary", "*") &&
           mirror_is_fresh(mirror, record->checked);
}

/* A HEAD is answered from a stored GET if there is one, and otherwise downloads nothing. */
static bool look_up(const struct mirror *mirror, const struct exchange *exchange,
                    struct file_request *request, struct stored_file *stored)
{
    if (stored_file_find(stored, &mirror->store, request))
        return true;
    request->head_only = is_head(exchange) && !request->pin && !request->journal;
    return request->head_only && stored_file_find(stored, &mirror->store, request);
}

/* A recorded build was redirected from "/index" to "/index/", and only that is in its lock. */
static bool redirect_to_pin(const struct mirror *mirror, struct exchange *exchange,
                            const struct url *url)
{
    struct url longer = *url;
    SCOPED char *path = text_format("%s/", url->path);
    longer.path = path;
    if (!lock_find_file(&mirror->lock, &longer))
        return false;
    SCOPED_HEADERS struct headers headers = {0};
    headers_set(&headers, "Location", ".%s/%s%s", strrchr(url->path, '/'), url->query ? "?" : "",
                url->query ? url->query : "");
    exchange_start(exchange, &(struct response){301, NULL, &headers, 0, OUTCOME_HIT});
    exchange_finish(exchange);
    return true;
}

void file_serve(const struct mirror *mirror, struct exchange *exchange, const struct url *url)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file stored = {0};
    file_request_init(&request, mirror, url, client_headers(exchange));
    if (!request.pin && redirect_to_pin(mirror, exchange, url))
        return;
    bool refused = mirror->config->lock.frozen && !request.pin;
    bool found = !refused && look_up(mirror, exchange, &request, &stored);
    if (found &&
        (request.pin || mirror->config->upstream.offline || is_fresh(mirror, &stored.record))) {
        send_whole(exchange, &request, &stored, OUTCOME_HIT);
        return;
    }

    struct error error;
    if (refused)
        mirror_refuse_unpinned(mirror, "the file", &error);
    else if (fetch_and_send(mirror, exchange, &request, found ? &stored.record : NULL, &error))
        return;

    SCOPED char *display = url_display(url);
    request.any_agent = error.kind == ERROR_OFFLINE || error.kind == ERROR_TRANSIENT;
    found = found || (request.any_agent && stored_file_find(&stored, &mirror->store, &request));
    if (found && !exchange_has_started(exchange)) {
        log_warning("serving the mirror's copy of %s, which is %s old: %s", display,
                    text_duration(clock_age(stored.record.checked)).text, error.cause);
        send_whole(exchange, &request, &stored, OUTCOME_STALE);
    } else {
        report_failure(&request, &error);
        reply_error(exchange, &error);
    }
}

bool file_serve_stored(const struct mirror *mirror, struct exchange *exchange,
                       const struct url *url, enum outcome outcome)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file stored = {0};
    file_request_init(&request, mirror, url, client_headers(exchange));
    if (!look_up(mirror, exchange, &request, &stored) || stored.record.status != 200)
        return false;
    send_whole(exchange, &request, &stored, outcome);
    return true;
}
