#include "attempt.h"

#include "depmirror/http/conditional.h"
#include "depmirror/http/hop.h"
#include "depmirror/store/reserve.h"
#include "depmirror/upstream/health.h"
#include "depmirror/upstream/priority.h"
#include "gzip.h"
#include "head.h"
#include "ranges.h"
#include "resume.h"
#include "verdict.h"

#include <inttypes.h>
#include <string.h>

/* We give up on content that changes more often than this during one download. */
#define RESTART_LIMIT 3
#define PIECE_BLOCK (256 << 10)

static void attempt_free(struct attempt *attempt)
{
    transfer_close(&attempt->transfer);
    buffer_free(&attempt->start);
    file_record_free(&attempt->head);
}

static bool is_from_origin(const struct attempt *attempt)
{
    return retry_is_at_origin(&attempt->all->retry) &&
           attempt->transfer.next_hop == NEXT_HOP_DIRECT && !attempt->transfer.left_tls;
}

static enum request_kind add_conditions(const struct attempt *attempt, struct headers *headers)
{
    const struct attempts *all = attempt->all;
    const struct partial *partial = attempt->partial;
    struct version version = resume_version(attempt);
    if (partial->length && partial->record.status == 200 && all->resume == RESUME_WITH_RANGE &&
        (version.validator || version.has_known_hash || all->body == BODY_CONFIRMING_END)) {
        version_ask_from(&version, partial->length, headers);
        return REQUEST_RANGE;
    }
    if (partial->length || !all->stored || all->stored->record.status != 200 ||
        all->stored->record.per_client || all->revalidation == REVALIDATE_BY_DOWNLOAD ||
        !retry_is_at_origin(&all->retry))
        return REQUEST_PLAIN;
    const char *tag = headers_get(&all->stored->record.headers, "ETag");
    const char *date = headers_get(&all->stored->record.headers, "Last-Modified");
    if (all->stored->record.hash.hex[0])
        headers_add(headers, HOP_HAS, all->stored->record.hash.hex);
    if (!tag && !date)
        return REQUEST_PLAIN;
    headers_add(headers, tag ? "If-None-Match" : "If-Modified-Since", tag ? tag : date);
    return REQUEST_CONDITIONAL;
}

static void add_client_headers(const struct attempts *all, struct headers *headers)
{
    if (retry_is_at_origin(&all->retry))
        headers_add_all(headers, &all->request->headers);
    else
        headers_add(headers, "Accept", headers_get(&all->request->headers, "Accept"));
}

static bool send_request(struct attempt *attempt, struct error *error)
{
    const struct attempts *all = attempt->all;
    SCOPED_HEADERS struct headers headers = {0};
    add_client_headers(all, &headers);
    attempt->kind = add_conditions(attempt, &headers);
    file_request_forward_pin(all->request, &headers);
    SCOPED char *subject = file_request_subject(all->request);
    attempt->asked_for_gzip =
        !attempt->partial->length && !all->without_gzip && gzip_is_worth_asking(all->request);
    struct transfer_request request = {
        all->request->head_only ? "HEAD" : "GET",
        retry_source(&all->retry),
        &headers,
        retry_options(&all->retry),
        .follow = all->target_is_lost ? NULL : head_choose_follow(all->request, all->stored),
        .decompress = attempt->asked_for_gzip,
        .subject = subject,
    };
    request.options.patient &= !attempt->partial->length;
    if (attempt->kind == REQUEST_RANGE)
        resume_direct(attempt, &request);
    struct transfer *transfer = &attempt->transfer;
    if (file_request_open(transfer, all->request, &request, all->retry.progress, error))
        return true;
    /* The client may know how to follow a redirect that we cannot, such as one to ftp://. */
    SCOPED_URL struct url target = {0};
    return error->kind == ERROR_UPSTREAM && status_is_redirect(transfer->status) &&
           !transfer_location(transfer, &target) && !all->request->pin &&
           !all->request->rules.hooks;
}

static void read_head(struct attempt *attempt, bool first_redirect)
{
    struct attempts *all = attempt->all;
    struct file_record *head = &attempt->head;
    head_read(head, all->request, &attempt->transfer, first_redirect);
    head->is_page = attempt->is_page;
    head->dead_end |= all->target_is_lost && file_record_is_redirect(head);
    if (retry_is_at_origin(&all->retry))
        head_read_cookies(&all->cookies, all->request, &attempt->transfer, first_redirect);
    all->bytes.decoded = !first_redirect && verdict_is_decoded(attempt);
    if (all->bytes.decoded) {
        headers_remove(&head->headers, "Content-Encoding");
        head->size = -1;
    }
}

static ssize_t read_body(struct attempt *attempt, const char **data, struct error *error)
{
    if (attempt->offset || !attempt->start.length)
        return transfer_read(&attempt->transfer, data, error);
    *data = attempt->start.data;
    return (ssize_t)attempt->start.length;
}

static bool save_head(struct attempt *attempt, struct error *error)
{
    bool adopted = !attempt->head.status ||
                   partial_describe(attempt->partial, &attempt->head, &attempt->source, error);
    file_record_free(&attempt->head);
    return adopted;
}

/* Drops the bytes from `offset` on, because the response differs from them. */
static bool start_over(struct attempt *attempt, struct error *error)
{
    struct attempts *all = attempt->all;
    ranges_close(all);
    attempt->restarted = attempt->partial->length > 0;
    all->restarts += attempt->restarted;
    all->bytes.spliced = false;
    all->body = BODY_RECEIVING;
    return partial_restart(attempt->partial, attempt->offset, error) && save_head(attempt, error) &&
           all->on_change(all->context, true, error);
}

static enum attempt_result failure(const struct attempt *attempt, uint64_t length_before)
{
    bool further = attempt->restarted ? attempt->all->restarts <= RESTART_LIMIT
                                      : attempt->partial->length > length_before;
    return further ? ATTEMPT_INTERRUPTED : ATTEMPT_FAILED;
}

static enum attempt_result check_pin(struct attempt *attempt, struct error *error)
{
    struct attempts *all = attempt->all;
    const struct file_pin *pin = all->request->pin;
    struct sha256 hash = digest_result(attempt->partial->digest);
    uint64_t size = attempt->partial->length;
    if (!pin || (text_equal(hash.hex, pin->hash.hex) && file_pin_allows_size(pin, size)))
        return ATTEMPT_WHOLE;

    bool spliced = all->bytes.spliced;
    all->bytes.spliced = false;
    all->splice_failed |= spliced;
    ranges_close(all);
    if (!partial_restart(attempt->partial, 0, error))
        return ATTEMPT_FAILED;
    /* The parts may be of different versions, so try again in one piece. */
    if (spliced && ++all->restarts <= RESTART_LIMIT)
        return ATTEMPT_CONTINUE;
    if (file_request_has_forwarded_pin(all->request)) {
        error_set(error, ERROR_UPSTREAM,
                  "we asked for sha256:%s, and upstream sent sha256:%s (%" PRIu64 " bytes)",
                  pin->hash.hex, hash.hex, size);
        error_hint(error, "if a lock pins it and the new content is right, update the pin");
        return ATTEMPT_FAILED;
    }
    if (all->request->pin_source == PIN_FROM_PROTOCOL) {
        error_set(error, ERROR_TRANSIENT, "it should be sha256:%s, and upstream sent sha256:%s",
                  pin->hash.hex, hash.hex);
        error_hint(error, "upstream's copy is damaged, or is being updated; try again later");
        return ATTEMPT_FAILED;
    }
    error_set(error, ERROR_UPSTREAM,
              "the lock pins sha256:%s (%" PRIu64 " bytes), and upstream sent sha256:%s (%" PRIu64
              " bytes)",
              pin->hash.hex, pin->size, hash.hex, size);
    error_hint(error, "if the new content is right, update its pin in %s",
               all->request->policy.mirror->lock_path);
    return ATTEMPT_FAILED;
}

/* The response ended without an error. Decides whether that is the end of the content. */
static enum attempt_result finish_body(struct attempt *attempt, uint64_t length_before,
                                       struct error *error)
{
    struct attempts *all = attempt->all;
    const struct partial *partial = attempt->partial;
    const struct file_pin *pin = all->request->pin;
    bool framed = !attempt->transfer.close_delimited;
    if (framed && attempt->head.status && attempt->offset < partial->length &&
        !start_over(attempt, error))
        return ATTEMPT_FAILED;

    bool short_of_size =
        partial->record.size >= 0 && attempt->offset < (uint64_t)partial->record.size;
    if (short_of_size || attempt->offset < partial->length) {
        error_set(error, ERROR_TRANSIENT, "the body ended early, after %s",
                  text_size(attempt->offset).text);
        return failure(attempt, length_before);
    }
    if (!save_head(attempt, error))
        return ATTEMPT_FAILED;
    if (!pin && verdict_hop_header(attempt, HOP_UNSURE))
        return ATTEMPT_UNSURE;
    bool known_whole = framed || partial->record.size >= 0 || partial->record.status != 200 ||
                       (pin && partial->length >= pin->size);
    if (known_whole || (all->body == BODY_CONFIRMING_END && partial->length == length_before))
        return check_pin(attempt, error);
    if (all->restarts > RESTART_LIMIT)
        return pin ? check_pin(attempt, error) : ATTEMPT_UNSURE;
    all->body = BODY_CONFIRMING_END;
    return ATTEMPT_CONTINUE;
}

/* The size may be unknown, and other downloads use the same room. */
static bool may_grow(const struct attempt *attempt, struct error *error)
{
    const struct partial *partial = attempt->partial;
    return reserve_check_growth(file_request_store(attempt->all->request), partial->workdir.path,
                                partial->length, attempt->offset, 1, error);
}

static bool has_room(const struct attempt *attempt, int64_t size, struct error *error)
{
    const struct partial *partial = attempt->partial;
    uint64_t missing = (uint64_t)MAX(size - (int64_t)partial->length, 0);
    return reserve_check(file_request_store(attempt->all->request), partial->workdir.path, missing,
                         error);
}

static bool append(struct attempt *attempt, const char *data, size_t length, struct error *error)
{
    const struct attempts *all = attempt->all;
    return may_grow(attempt, error) && save_head(attempt, error) &&
           partial_append(attempt->partial, data, length, error) &&
           all->on_change(all->context, false, error);
}

/* The response has begun to add bytes to the partial. */
static void adopt_response(struct attempt *attempt)
{
    SCOPED_HEADERS struct headers headers = {0};
    add_client_headers(attempt->all, &headers);
    attempt->all->servers.failures = 0;
    attempt->is_adopted = true;
    resume_keep_server(attempt);
    ranges_open(attempt, &headers);
}

/* Continues the partial with what the extra connections bring, for as long as they do. */
static enum attempt_result receive_pieces(struct attempt *attempt, struct error *error)
{
    struct attempts *all = attempt->all;
    const struct partial *partial = attempt->partial;
    SCOPED_FOREGROUND struct foreground foreground = priority_enter_foreground(all->retry.progress);
    SCOPED char *endpoint = health_endpoint(retry_source(&all->retry), "");
    SCOPED char *block = memory_alloc(PIECE_BLOCK);
    progress_enter_upstream(all->retry.progress, endpoint);
    uint64_t length_before = partial->length;
    all->bytes.spliced = true;
    all->bytes.from_origin = false;
    while (partial->length < (uint64_t)partial->record.size) {
        ssize_t size = ranges_read(all->ranges, block, PIECE_BLOCK, error);
        if (size == 0) {
            error_set(error, ERROR_TRANSIENT, "a connection ended early, after %s",
                      text_size(partial->length).text);
            return failure(attempt, length_before);
        }
        attempt->offset = partial->length + (uint64_t)size;
        if (size < 0 || !append(attempt, block, (size_t)size, error))
            return ATTEMPT_FAILED;
    }
    progress_enter(all->retry.progress, PHASE_WORKING);
    return check_pin(attempt, error);
}

/* Compares the bytes that we already have, so a response from byte 0 can continue the partial. */
static enum attempt_result receive(struct attempt *attempt, struct error *error)
{
    struct attempts *all = attempt->all;
    struct partial *partial = attempt->partial;
    SCOPED_FOREGROUND struct foreground foreground = priority_enter_foreground(all->retry.progress);
    uint64_t length_before = partial->length;
    const char *data;
    ssize_t size;
    while ((size = read_body(attempt, &data, error)) > 0) {
        size_t known = MIN((size_t)size, partial->length - attempt->offset);
        if (known && !partial_has(partial, attempt->offset, data, known)) {
            if (all->body == BODY_CONFIRMING_END && !all->request->pin) /* It differs each time. */
                return ATTEMPT_UNSURE;
            if (!start_over(attempt, error))
                return ATTEMPT_FAILED;
            known = 0;
        }
        attempt->offset += (uint64_t)size;
        if (known == (size_t)size)
            continue;
        if (!append(attempt, data + known, (size_t)size - known, error))
            return ATTEMPT_FAILED;
        if (!attempt->is_adopted)
            adopt_response(attempt);
        if (all->ranges && !ranges_note_bytes(all->ranges, (size_t)size))
            return ATTEMPT_CONTINUE;
    }
    if (size == 0)
        return finish_body(attempt, length_before, error);
    /* If the validator has changed, only the bytes compared so far are of the new version. */
    const char *validator = conditional_validator(&attempt->head.headers);
    if (validator && attempt->offset && !all->request->pin && error->kind == ERROR_TRANSIENT &&
        !text_equal(validator, resume_version(attempt).validator) && !start_over(attempt, error))
        return ATTEMPT_FAILED;
    return failure(attempt, length_before);
}

static enum attempt_result receive_range(struct attempt *attempt, struct error *error)
{
    struct attempts *all = attempt->all;
    struct file_record *record = &attempt->partial->record;
    const struct transfer *transfer = &attempt->transfer;
    struct version version = resume_version(attempt);
    int64_t total = version_size_in(transfer);
    bool same_size = total >= 0 && (record->size < 0 || record->size == total);
    uint64_t length = attempt->partial->length;

    if (transfer->status == 416) {
        if (same_size && (uint64_t)total == length &&
            (version_accepts(&version, &transfer->headers) || all->body == BODY_CONFIRMING_END))
            return check_pin(attempt, error);
    } else if (version_continues(&version, transfer, length)) {
        record->size = total;
        attempt->offset = length;
        all->bytes.spliced = true;
        all->bytes.from_origin &=
            is_from_origin(attempt) && version.validator &&
            text_equal(version.validator, conditional_validator(&transfer->headers));
        all->body = BODY_RECEIVING;
        return receive(attempt, error);
    } else if (same_size && all->body == BODY_CONFIRMING_END) {
        record->size = total; /* With the size known, a short body counts as cut. */
        all->body = BODY_RECEIVING;
    }
    all->resume = RESUME_FROM_START;
    return ATTEMPT_CONTINUE;
}

/* The redirect that the transfer followed first is the answer. */
static enum attempt_result receive_redirect(struct attempt *attempt, struct error *error)
{
    const struct buffer *body = &attempt->transfer.first_redirect.body;
    read_head(attempt, true);
    return has_room(attempt, 0, error) && start_over(attempt, error) &&
                   partial_append(attempt->partial, buffer_text(body), body->length, error)
               ? ATTEMPT_WHOLE
               : ATTEMPT_FAILED;
}

static enum attempt_result receive_from_start(struct attempt *attempt, struct error *error)
{
    struct attempts *all = attempt->all;
    const struct file_record *earlier = &attempt->partial->record;
    if (!verdict_look_for_page(attempt, error))
        return ATTEMPT_FAILED;
    /* A one-time URL is refused the second time, so the end of its body cannot be confirmed. */
    if (verdict_rejects(attempt, error))
        return all->body == BODY_CONFIRMING_END && !all->request->pin &&
                       error->kind != ERROR_TRANSIENT
                   ? ATTEMPT_UNSURE
                   : ATTEMPT_FAILED;
    if (verdict_shows_redirect(attempt))
        return receive_redirect(attempt, error);
    ranges_close(all);
    read_head(attempt, false);
    struct file_record *head = &attempt->head;
    if (!has_room(attempt, all->request->head_only ? 0 : head->size, error))
        return ATTEMPT_FAILED;
    bool may_be_same = (attempt->partial->length || all->body == BODY_CONFIRMING_END) &&
                       earlier->status == head->status &&
                       (earlier->size < 0 || head->size < 0 || earlier->size == head->size);
    if (may_be_same && attempt->transfer.close_delimited)
        head->size = earlier->size;
    if (!may_be_same && !start_over(attempt, error))
        return ATTEMPT_FAILED;
    if (all->request->head_only)
        return ATTEMPT_WHOLE;
    enum attempt_result result = receive(attempt, error);
    all->bytes.from_origin = is_from_origin(attempt) && attempt->offset == attempt->partial->length;
    if (attempt->restarted || result == ATTEMPT_INTERRUPTED)
        all->resume = RESUME_WITH_RANGE;
    return result;
}

static enum attempt_result ask_upstream(struct attempt *attempt, struct error *error)
{
    struct attempts *attempts = attempt->all;
    bool answered = send_request(attempt, error);
    if (retry_is_at_origin(&attempts->retry))
        attempts->target_is_optional =
            head_may_show_redirect(attempts->request, &attempt->transfer);
    if (attempt->transfer.status == 429)
        ranges_back_off(attempt->transfer.url.host);
    if (attempt->kind == REQUEST_RANGE && resume_asks_again(attempt, answered ? NULL : error))
        return ATTEMPT_CONTINUE;
    if (!answered)
        return ATTEMPT_FAILED;
    int status = attempt->transfer.status;
    attempts->stale_since =
        hop_is_stale(&attempt->transfer.headers) ? verdict_hop_checked_date(attempt) : 0;
    if (verdict_is_stale_and_not_newer(attempt, error))
        return ATTEMPT_FAILED;
    if (status == 304 && attempts->stored && attempts->revalidation == REVALIDATE_CONDITIONALLY &&
        (attempt->kind == REQUEST_CONDITIONAL || verdict_hop_header(attempt, HOP_OUTCOME))) {
        head_read_cookies(&attempts->cookies, attempts->request, &attempt->transfer, false);
        attempts->redirected = attempt->transfer.first_redirect.status != 0;
        if (verdict_confirms_stored(attempt))
            return ATTEMPT_UNCHANGED;
        attempts->revalidation = REVALIDATE_BY_DOWNLOAD;
        return ATTEMPT_CONTINUE;
    }
    if (verdict_is_decoded(attempt) &&
        !gzip_was_negotiated(attempts->request, &attempt->transfer) &&
        !head_shows_redirect(attempts->request, &attempt->transfer, false)) {
        attempts->without_gzip = true;
        return ATTEMPT_CONTINUE;
    }
    if ((status == 206 || status == 416) && attempt->kind == REQUEST_RANGE)
        return receive_range(attempt, error);
    return receive_from_start(attempt, error);
}

enum attempt_result attempt_download(struct attempts *attempts, struct error *error)
{
    SCOPED char *source = url_text(retry_source(&attempts->retry));
    CLEANUP(attempt_free)
    struct attempt attempt = {attempts, &attempts->partial, .source = digest_of_text(source)};
    if (attempts->ranges && !ranges_are_from(attempts->ranges, &attempt.source))
        ranges_close(attempts);
    enum attempt_result result = attempts->ranges && ranges_have_next(attempts->ranges)
                                     ? receive_pieces(&attempt, error)
                                     : ask_upstream(&attempt, error);
    if (attempts->ranges && (result == ATTEMPT_FAILED || result == ATTEMPT_INTERRUPTED))
        ranges_add_pause(attempts->ranges, error);
    /* The extra connections may be the reason that upstream refuses this one. */
    if (result == ATTEMPT_FAILED)
        ranges_close(attempts);
    return result;
}
