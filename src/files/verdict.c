#include "verdict.h"

#include "depmirror/base/clock.h"
#include "depmirror/files/kind.h"
#include "depmirror/http/hop.h"
#include "head.h"

#define REFUSAL_LIMIT (64 << 10)

const char *verdict_hop_header(const struct attempt *attempt, const char *name)
{
    const struct transfer *transfer = &attempt->transfer;
    return transfer->next_hop == NEXT_HOP_DIRECT ? NULL : headers_get(&transfer->headers, name);
}

bool verdict_is_decoded(const struct attempt *attempt)
{
    return attempt->asked_for_gzip && headers_get(&attempt->transfer.headers, "Content-Encoding");
}

bool verdict_shows_redirect(const struct attempt *attempt)
{
    return retry_is_at_origin(&attempt->all->retry) &&
           head_shows_redirect(attempt->all->request, &attempt->transfer, attempt->is_page);
}

bool verdict_look_for_page(struct attempt *attempt, struct error *error)
{
    const struct file_request *request = attempt->all->request;
    struct transfer *transfer = &attempt->transfer;
    struct buffer *start = &attempt->start;
    if (!request->rules.never_html || request->pin || transfer->status != 200)
        return true;
    attempt->is_page = request->head_only && kind_is_html(&transfer->headers);
    while (!request->head_only && !attempt->is_page && start->length < KIND_SAMPLE_BYTES) {
        const char *data;
        ssize_t size = transfer_read(transfer, &data, error);
        if (size <= 0)
            return size == 0;
        buffer_add(start, data, (size_t)size);
        attempt->is_page = kind_is_page(&transfer->headers, start->data, start->length);
        if (!attempt->is_page && !kind_may_be_page(start->data, start->length))
            break;
    }
    return true;
}

/* Keeps the origin's error whole, so that a client can get it as it was sent. */
static void keep_refusal(struct attempt *attempt)
{
    struct attempts *all = attempt->all;
    struct transfer *transfer = &attempt->transfer;
    struct refusal *refusal = &all->refusal;
    if (!retry_is_at_origin(&all->retry))
        return;
    refusal_free(refusal);
    /* If a stale copy will be served, nobody should wait for the text. */
    bool is_needed = !all->has_copy || policy_is_private(&all->request->policy);
    if (!is_needed || all->request->pin || all->request->rules.hooks ||
        verdict_hop_header(attempt, HOP_FAILURE) ||
        !transfer_read_all(transfer, REFUSAL_LIMIT, &refusal->body, IGNORE_ERROR) ||
        !refusal->body.length)
        return;
    refusal->status = transfer->status;
    headers_add_end_to_end(&refusal->headers, &transfer->headers);
    if (verdict_is_decoded(attempt))
        headers_remove(&refusal->headers, "Content-Encoding");
    if (!url_same_origin(&transfer->url, file_request_source(all->request)))
        headers_remove(&refusal->headers, "Set-Cookie");
}

bool verdict_rejects(struct attempt *attempt, struct error *error)
{
    const struct attempts *all = attempt->all;
    const struct transfer *transfer = &attempt->transfer;
    const struct file_record *good =
        all->stored && all->stored->record.status == 200 ? &all->stored->record : NULL;
    bool midway = attempt->partial->length && attempt->partial->record.status == 200;
    const struct file_record *expected = midway ? &attempt->partial->record : good;
    bool at_origin = retry_is_at_origin(&all->retry);
    if (transfer->status != 200) {
        bool moved =
            (transfer->status / 100 == 3 && headers_get(&transfer->headers, "Location")) ||
            (verdict_shows_redirect(attempt) && (!expected || (transfer->left_tls && !midway)));
        if (!transfer_status_is_transient(transfer->status) && !all->request->pin && at_origin &&
            (moved || !(expected || all->has_copy)))
            return false;
        transfer_status_error(transfer, error);
        keep_refusal(attempt);
        return true;
    }
    bool became_html =
        expected && !kind_is_html(&expected->headers) && kind_is_html(&transfer->headers);
    bool is_rejected = attempt->is_page
                           ? (expected && !expected->is_page) || all->has_copy || !at_origin
                           : became_html && !attempt->start.length;
    return is_rejected && !kind_page_error(error);
}

int64_t verdict_hop_checked_date(const struct attempt *attempt)
{
    const char *checked = verdict_hop_header(attempt, HOP_CHECKED);
    uint64_t date;
    return checked && text_to_number(checked, &date)
               ? (int64_t)MIN(MAX(date, 1), (uint64_t)clock_wall())
               : 0;
}

bool verdict_is_stale_and_not_newer(const struct attempt *attempt, struct error *error)
{
    const struct stored_file *stored = attempt->all->stored;
    int64_t theirs = verdict_hop_checked_date(attempt);
    if (!stored || stored->record.status != 200 || !theirs)
        return false;
    if (attempt->transfer.status == 304 ? !attempt->all->stale_since
                                        : theirs > stored->record.checked)
        return false;
    error_set(error, ERROR_TRANSIENT, "the mirror above cannot reach upstream");
    error->transient = TRANSIENT_EXHAUSTED;
    return true;
}

bool verdict_confirms_stored(const struct attempt *attempt)
{
    const struct file_record *stored = &attempt->all->stored->record;
    struct attempt as_stored = *attempt;
    as_stored.transfer.status = stored->status;
    as_stored.transfer.headers = stored->headers;
    if (verdict_shows_redirect(&as_stored))
        return false;
    /* A redirect may now lead to another file, about which our date says nothing. */
    return verdict_hop_header(attempt, HOP_OUTCOME) || headers_get(&stored->headers, "ETag") ||
           text_equal(stored->final_url_hash.hex, head_hash_final_url(&attempt->transfer).hex);
}
