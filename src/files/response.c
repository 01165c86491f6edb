#include "depmirror/files/response.h"

#include "depmirror/base/incidents.h"
#include "depmirror/base/log.h"
#include "depmirror/files/answer_record.h"
#include "depmirror/files/auth.h"
#include "depmirror/files/issued.h"
#include "depmirror/files/kind.h"
#include "depmirror/http/hop.h"
#include "depmirror/http/replay.h"
#include "depmirror/http/reply.h"
#include "depmirror/recorder/journal.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/grants.h"
#include "depmirror/upstream/relay.h"
#include "gzip.h"

#include <inttypes.h>
#include <string.h>

/* A replay cannot refuse a HEAD and allow a GET, so a GET does not cancel the failure of a HEAD. */
static const char *attempt_name(const struct file_request *request)
{
    return request->is_head ? "HEAD" : "";
}

static void note_failure(const struct file_request *request, const struct headers *answer,
                         struct error *error)
{
    const struct mirror *mirror = request->policy.mirror;
    SCOPED char *display = url_display(&request->url);
    mirror_explain_failure(display, error);
    if (!mirror->journal)
        return;
    SCOPED char *subject = draft_file_subject(&request->url);
    SCOPED_ANSWER_PIN struct answer_pin absence = {0};
    const struct answer_pin *pinned =
        lock_find_answer(&mirror->lock, &request->url, request->is_head);
    bool is_upstreams = error->kind == ERROR_UPSTREAM;
    struct failure_details details = {
        .is_locked = pinned && status_is_absence(pinned->status),
        .is_optional = request->rules.optional,
        .is_wrong_content = request->pin && is_upstreams && !error->upstream_status,
    };
    if (is_upstreams && (!pinned || details.is_locked) &&
        answer_record_absence(&absence, request, error->upstream_status, answer))
        details.absence = &absence;
    /* The line for GET answers a HEAD too, and a second line would add nothing. */
    if (details.is_locked)
        absence.is_head = pinned->is_head;
    journal_note_download_failure(mirror->journal, subject, attempt_name(request), error, &details);
}

void response_note_failure(const struct file_request *request, struct error *error)
{
    note_failure(request, &request->refusal.headers, error);
}

void response_note_refusal(const struct file_request *request, int status,
                           const struct headers *headers, struct error *error)
{
    bool is_pinned =
        lock_find_answer(&request->policy.mirror->lock, &request->url, request->is_head);
    error_set(error, ERROR_UPSTREAM, "upstream answered %d%s", status,
              is_pinned ? " when the lock was recorded" : "");
    error->upstream_status = status;
    if (is_pinned)
        error_hint(error, "if the file exists now, remove its line from the lock");
    note_failure(request, headers, error);
}

/* Returns NULL if the client expects that the file may be absent. */
static char *refusal_reason(const struct file_request *request, const struct file_record *record)
{
    struct error error;
    response_note_refusal(request, record->status, &record->headers, &error);
    if (record->status == 404 && request->rules.optional)
        return NULL;
    if (file_has_private_copy(request))
        incidents_withhold(true);
    log_error(&error);
    return reply_reason(&error);
}

bool response_needs_body(const struct file_request *request, const struct file_record *record)
{
    return request->policy.mirror->journal && request->head_only && record->status == 200 &&
           (!request->after_head || record->is_page);
}

static bool pin_content(const struct file_request *request, const struct file_record *record,
                        const char *subject)
{
    /* After a failure, the content counts as not stored. */
    bool stored = record->hash.hex[0] &&
                  (request->pin || file_request_is_plain(request) ||
                   file_record_save_version(record, file_request_store(request), IGNORE_ERROR));
    if (stored)
        journal_pin_file(request->policy.mirror->journal, subject, record);
    return stored;
}

static bool pin_answer(const struct file_request *request, const struct file_record *record,
                       const char *subject)
{
    SCOPED_ANSWER_PIN struct answer_pin pin = {0};
    if (record->is_page || stored_file_is_secret(record, request) ||
        !answer_record_to_pin(&pin, request, record))
        return false;
    journal_pin_answer(request->policy.mirror->journal, subject, &pin);
    return true;
}

/* Tells the journal what the build has got: the content, or the name of another URL. */
static void note_destination(const struct file_request *request, const struct file_record *record,
                             const char *subject)
{
    struct journal *journal = request->policy.mirror->journal;
    SCOPED_URL struct url target = {0};
    if (record->status == 200 && !record->is_page)
        journal_note_arrival(journal, subject);
    if (!journal || !file_record_is_redirect(record) ||
        !url_resolve(&target, file_request_source(request),
                     headers_get(&record->headers, "Location"), IGNORE_ERROR))
        return;
    SCOPED char *target_subject = draft_file_subject(&target);
    SCOPED_ANSWER_PIN struct answer_pin pin = {0};
    struct file_record redirect = *record; /* It borrows from `record`. */
    redirect.dead_end = false;
    bool may_pin = record->dead_end && !policy_is_private(&request->policy) &&
                   answer_record_to_pin(&pin, request, &redirect);
    journal_note_redirect(journal, subject, target_subject, may_pin ? &pin : NULL);
}

void response_note_success(const struct file_request *request, const struct file_record *record,
                           enum outcome outcome)
{
    struct journal *journal = request->policy.mirror->journal;
    const struct store *store = file_request_store(request);
    if (!journal || record->status >= 400)
        return;
    SCOPED char *subject = draft_file_subject(&request->url);
    note_destination(request, record, subject);
    bool is_content = record->status == 200 && !request->head_only;
    bool pinned = (is_content ? pin_content : pin_answer)(request, record, subject);
    journal_note(journal, subject, attempt_name(request),
                 !pinned                   ? PASSED_THROUGH
                 : outcome == OUTCOME_MISS ? FROM_UPSTREAM
                                           : FROM_MIRROR);
    if (!pinned || request->pin)
        return;
    if (policy_upstream_credentials(&request->policy)->count) {
        SCOPED char *resource = file_request_resource(request);
        grant_save(store, resource, &request->policy.credentials);
    }
    /* A redirect's signature may expire during the build. */
    SCOPED char *key = stored_file_record_path(store, request, NULL);
    if (is_content || !record->per_client)
        journal_keep_answer(journal, subject, key, record);
}

/* Another depmirror sends the hash of its copy, which is more reliable than a validator. */
static struct selection select_of_content(const struct headers *asked,
                                          const struct file_record *record, uint64_t size)
{
    struct sha256 theirs;
    if (!record->hash.hex[0] || !hop_read_hash(asked, HOP_HAS, &theirs))
        return conditional_select(asked, &record->headers, size);
    return text_equal(theirs.hex, record->hash.hex) ? (struct selection){304, 0, 0}
                                                    : (struct selection){200, 0, size};
}

static void add_hop_headers(struct headers *headers, const struct file_request *request,
                            const struct file_record *record, enum outcome outcome)
{
    if (record->unsure)
        headers_add(headers, HOP_UNSURE, "1");
    if (outcome == OUTCOME_STALE || (request->policy.offline && !request->pin))
        headers_set(headers, HOP_CHECKED, "%" PRId64, record->checked);
}

/* Some clients follow a relative redirect to a HEAD, and read the headers of an absolute one. */
static void keep_absolute(struct headers *headers, const struct exchange *exchange)
{
    const char *location = headers_get(headers, "Location");
    const char *host = headers_get(exchange_headers(exchange), "Host");
    if (host && url_is_relative(location))
        headers_set(headers, "Location", "%s://%s%s",
                    exchange_request(exchange)->encrypted ? "https" : "http", host, location);
}

static void prepare_redirect(struct headers *headers, const struct exchange *exchange,
                             const struct file_request *request)
{
    const struct url *url = file_request_source(request);
    const char *location = headers_get(headers, "Location");
    bool was_absolute = !url_is_relative(location);
    SCOPED_URL struct url target = {0};
    if (request->is_head && url_resolve(&target, url, location, IGNORE_ERROR))
        issued_note_redirect(&target, request->cache_key);
    relay_rewrite_location(headers, exchange, url);
    if (request->is_head && was_absolute)
        keep_absolute(headers, exchange);
}

static void add_cookies(struct headers *headers, const struct exchange *exchange,
                        const struct file_request *request, const struct headers *from)
{
    for (size_t i = 0; i < from->count; i++)
        if (strcasecmp(from->items[i].name, "Set-Cookie") == 0)
            headers_add(headers, from->items[i].name, from->items[i].value);
    relay_confine_cookies(headers, exchange, &request->url);
    if (!headers_get(from, "Set-Cookie"))
        return;
    bool has_secret = url_is_signed(&request->url);
    for (size_t i = 0; i < request->headers.count; i++)
        has_secret |= file_request_is_named_by(request, request->headers.items[i].name);
    SCOPED char *subject = draft_file_subject(&request->url);
    issued_note_cookies(from, subject, has_secret ? NULL : &request->policy.credentials,
                        kind_is_static_file(&request->url, headers));
}

/* Chooses the status, the header fields and the part of the content. */
static struct selection select_part(const struct exchange *exchange,
                                    const struct file_request *request,
                                    const struct file_record *record, enum outcome outcome,
                                    struct headers *headers)
{
    uint64_t size = record->size < 0 ? RESPONSE_SIZE_UNKNOWN : (uint64_t)record->size;
    struct selection part = {record->status, 0, size};
    headers_add_all(headers, &record->headers);
    if (record->status == 200) {
        part = select_of_content(exchange_headers(exchange), record, size);
        headers_add(headers, "Accept-Ranges", "bytes");
    }
    if (file_record_is_redirect(record))
        prepare_redirect(headers, exchange, request);
    if (request->policy.from_mirror)
        add_hop_headers(headers, request, record, outcome);
    if (part.status == 206 && size == RESPONSE_SIZE_UNKNOWN)
        part = (struct selection){200, 0, size};
    if (part.status == 206 && record->status == 200)
        headers_set(headers, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, part.start,
                    part.end - 1, size);
    if (part.status == 416 && record->status == 200)
        headers_set(headers, "Content-Range", "bytes */%" PRIu64, size);
    return part;
}

static struct response describe(struct selection part, const struct headers *headers,
                                enum outcome outcome)
{
    int64_t length =
        part.end == RESPONSE_SIZE_UNKNOWN ? LENGTH_UNKNOWN : (int64_t)(part.end - part.start);
    return (struct response){part.status, NULL, headers, length, outcome};
}

static struct selection part_to_send(const struct exchange *exchange, struct selection part)
{
    return exchange_is_head(exchange) ? (struct selection){part.status, 0, 0} : part;
}

static void warn_of_page(const struct file_request *request)
{
    SCOPED char *display = url_display(&request->url);
    log_warning("%s is not stored: upstream sent a web page in its place, perhaps a login page",
                display);
}

struct selection response_start(struct exchange *exchange, const struct file_request *request,
                                const struct file_record *record, enum outcome outcome,
                                const struct headers *cookies)
{
    SCOPED_HEADERS struct headers headers = {0};
    struct selection part = select_part(exchange, request, record, outcome, &headers);
    add_cookies(&headers, exchange, request, cookies);
    if (record->is_page && !request->head_only)
        warn_of_page(request);
    struct response response = describe(part, &headers, outcome);
    SCOPED char *reason = record->status >= 400 ? refusal_reason(request, record) : NULL;
    response.reason = reason;
    exchange_start(exchange, &response);
    return part_to_send(exchange, part);
}

static bool send_compressed(struct exchange *exchange, const struct file_request *request,
                            const struct stored_file *file, enum outcome outcome,
                            const struct headers *cookies)
{
    SCOPED_HEADERS struct headers headers = {0};
    if (!gzip_suits_client(exchange, request, &file->record) ||
        select_part(exchange, request, &file->record, outcome, &headers).status != 200)
        return false;
    add_cookies(&headers, exchange, request, cookies);
    headers_add(&headers, "Content-Encoding", "gzip");
    headers_add(&headers, "Vary", "Accept-Encoding");
    exchange_start(exchange, &(struct response){200, NULL, &headers, LENGTH_UNKNOWN, outcome});
    gzip_send(exchange, file);
    return true;
}

void response_send_live(struct exchange *exchange, const struct file_request *request,
                        const struct stored_file *file, enum outcome outcome,
                        const struct headers *cookies)
{
    response_note_success(request, &file->record, outcome);
    if (send_compressed(exchange, request, file, outcome, cookies))
        return;
    struct selection part = response_start(exchange, request, &file->record, outcome, cookies);
    if (part.start == part.end || exchange_send_file(exchange, file->fd, part.start, part.end))
        exchange_finish(exchange);
}

void response_send_whole(struct exchange *exchange, const struct file_request *request,
                         const struct stored_file *file, enum outcome outcome)
{
    response_send_live(exchange, request, file, outcome, &(struct headers){0});
}

void response_send_pinned(struct exchange *exchange, const struct file_request *request,
                          const struct file_record *record)
{
    SCOPED char *subject = draft_file_subject(&request->url);
    if (record->status < 400) {
        journal_note(request->policy.mirror->journal, subject, attempt_name(request), FROM_MIRROR);
        note_destination(request, record, subject);
    }
    response_start(exchange, request, record, OUTCOME_HIT, &(struct headers){0});
    exchange_finish(exchange);
}

bool response_send_refusal(struct exchange *exchange, const struct file_request *request,
                           const struct error *error)
{
    const struct refusal *refusal = &request->refusal;
    int status = refusal->status;
    /* A mirror needs HOP_FAILURE. reply_error() explains why it changes the two statuses. */
    if (!status || status != error->upstream_status || status < 400 || status == 407 ||
        status == 504 || request->policy.from_mirror || exchange_has_started(exchange))
        return false;
    SCOPED_HEADERS struct headers headers = {0};
    SCOPED char *reason = reply_reason(error);
    headers_add_all(&headers, &refusal->headers);
    headers_remove(&headers, "Set-Cookie");
    add_cookies(&headers, exchange, request, &refusal->headers);
    log_error(error);
    reply_send(
        exchange,
        &(struct response){status, reason, &headers, (int64_t)refusal->body.length, OUTCOME_ERROR},
        refusal->body.data);
    return true;
}

void response_store_replay(struct exchange *exchange, const struct file_request *request,
                           const struct stored_file *file)
{
    if (file->record.status != 200 || request->head_only || request->rules.per_client ||
        policy_is_private(&request->policy) || gzip_suits_client(exchange, request, &file->record))
        return;
    SCOPED_HEADERS struct headers headers = {0};
    struct selection part = select_part(exchange, request, &file->record, OUTCOME_HIT, &headers);
    struct response response = describe(part, &headers, OUTCOME_HIT);
    SCOPED char *path = blob_path(file_request_store(request), &file->record.hash);
    part = part_to_send(exchange, part);
    replay_store(exchange, &response,
                 &(struct replay_body){NULL, path, file->fd, part.start, part.end}, &file->deps);
}
