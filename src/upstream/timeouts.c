/*
 * Decides how long a transfer may be silent or slow. A patient transfer waits for its first byte
 * without a limit. If there is another source, it is parked meanwhile: its request stays open, and
 * whichever source answers first is used.
 */
#include "depmirror/base/clock.h"
#include "depmirror/base/task.h"
#include "depmirror/upstream/fleet.h"
#include "transfer.h"

#include <stdlib.h>

/* Another depmirror sends heartbeats, so only this limit ends the wait if it is stuck. */
#define HOP_TIMEOUT_MS 3600000

static struct sha256 identify(const struct transfer_request *request)
{
    SCOPED char *url = url_text(request->url);
    SCOPED_BUFFER struct buffer text = {0};
    buffer_format(&text, "%zu %s %s\n", request->options.source, request->method, url);
    for (size_t i = 0; request->headers && i < request->headers->count; i++)
        buffer_format(&text, "%s: %s\n", request->headers->items[i].name,
                      request->headers->items[i].value);
    if (request->body)
        buffer_add(&text, request->body->data, request->body->length);
    return digest_of(text.data, text.length);
}

static void move_transfer(struct transfer *to, struct transfer *from)
{
    *to = *from;
    *from = (struct transfer){0};
    to->state->owner = to;
    to->state->dial.url = &to->url;
}

void standby_park(struct transfer *transfer)
{
    struct transfer_state *state = transfer->state;
    state->identity = identify(&state->request);
    state->woke_others = false;
    struct transfer *parked = NEW(struct transfer);
    move_transfer(parked, transfer);
    ARRAY_PUSH(&state->request.options.standby->parked, parked);
}

bool standby_take(struct transfer *transfer, const struct transfer_request *request)
{
    struct standby *standby = request->options.standby;
    for (size_t i = 0; standby && i < standby->parked.count; i++) {
        struct transfer *parked = standby->parked.items[i];
        if (!text_equal(parked->state->identity.hex, identify(request).hex))
            continue;
        standby->parked.items[i] = standby->parked.items[--standby->parked.count];
        move_transfer(transfer, parked);
        free(parked);
        transfer->state->request = *request;
        transfer->state->resuming = true;
        return true;
    }
    return false;
}

void standby_free(struct standby *standby)
{
    for (size_t i = 0; standby && i < standby->parked.count; i++) {
        transfer_close(standby->parked.items[i]);
        free(standby->parked.items[i]);
    }
    if (standby)
        free(standby->parked.items);
    free(standby);
}

/* Whether another source's parked request has got its answer. Each answer counts once. */
static bool other_source_has_answered(const struct transfer_options *options)
{
    for (size_t i = 0; options->standby && i < options->standby->parked.count; i++) {
        struct transfer_state *parked = options->standby->parked.items[i]->state;
        if (parked->request.options.source == options->source || parked->woke_others)
            continue;
        if (!parked->head_done)
            curl_multi_perform(parked->multi, &(int){0});
        parked->woke_others = parked->head_done;
        if (parked->woke_others)
            return true;
    }
    return false;
}

static bool upstream_has_request(const struct transfer_state *state)
{
    curl_off_t sent_after = 0;
    curl_easy_getinfo(state->dial.easy, CURLINFO_PRETRANSFER_TIME_T, &sent_after);
    return sent_after > 0;
}

/* A response that has begun cannot be parked, so with an alternative it has the usual limit. */
static bool waits_for_first_byte(const struct transfer *transfer)
{
    const struct transfer_state *state = transfer->state;
    const struct transfer_options *options = &state->request.options;
    return options->patient && !state->body_began && transfer->next_hop == NEXT_HOP_DIRECT &&
           !(state->head_done && options->has_alternative) && upstream_has_request(state) &&
           task_is_awaited();
}

static bool host_was_reached(const struct transfer *transfer)
{
    return transfer->next_hop == NEXT_HOP_DIRECT &&
           (transfer->first_redirect.status || upstream_has_request(transfer->state));
}

static bool silence_error(const struct transfer *transfer, int64_t stall, enum error_transient kind,
                          struct error *error)
{
    bool configured = stall == transfer->state->policy.mirror->config->upstream.stall;
    error_set(error, ERROR_TRANSIENT, "%s sent nothing for %s%s",
              transfer->next_hop == NEXT_HOP_DIRECT ? transfer->url.host : "it",
              text_duration(stall).text, configured ? " (upstream.stall)" : "");
    error->transient = kind;
    error->host_reached = host_was_reached(transfer);
    return false;
}

static bool give_way(const struct transfer *transfer, struct error *error)
{
    error_set(error, ERROR_TRANSIENT, "%s has not answered yet, and another source has",
              transfer->url.host);
    error->transient = TRANSIENT_PARKED;
    error->host_reached = host_was_reached(transfer);
    return false;
}

/* On a slow uplink a request takes long to send, and upstream rightly says nothing meanwhile. */
static void count_upload(struct transfer_state *state, int64_t now)
{
    curl_off_t uploaded = 0;
    if (!state->request.body || state->head_done)
        return;
    curl_easy_getinfo(state->dial.easy, CURLINFO_SIZE_UPLOAD_T, &uploaded);
    if (uploaded > state->uploaded) {
        state->last_activity = now;
        state->window_bytes += uploaded - state->uploaded;
        progress_add_bytes(state->progress, 0);
    }
    state->uploaded = uploaded;
}

bool timeouts_check(struct transfer *transfer, struct error *error)
{
    struct transfer_state *state = transfer->state;
    struct transfer_options options = state->request.options;
    int64_t now = clock_now();
    count_upload(state, now);
    if (state->head_done && options.stall_in_body)
        options.stall = options.stall_in_body;
    if (transfer->next_hop == NEXT_HOP_FLEET && !state->head_done &&
        fleet_is_asking_us_for(&state->next_hop.subject))
        return error_set(error, ERROR_TRANSIENT, "this node now fetches it");
    if (transfer->next_hop != NEXT_HOP_DIRECT && !state->head_done &&
        now - state->sent_at > HOP_TIMEOUT_MS)
        return error_set(error, ERROR_UPSTREAM, "it has not answered in %s",
                         text_duration(HOP_TIMEOUT_MS).text);
    if (state->request.is_abandoned && state->request.is_abandoned(state->request.context))
        return error_set(error, ERROR_CANCELLED, "the client left");
    if (!state->head_done && transfer->next_hop == NEXT_HOP_DIRECT &&
        other_source_has_answered(&options))
        return give_way(transfer, error);
    bool silent = now - state->last_activity >= options.stall;
    if (waits_for_first_byte(transfer)) {
        state->window_start = now;
        return !silent || !options.has_alternative ||
               silence_error(transfer, options.stall, TRANSIENT_PARKED, error);
    }
    if (silent)
        return silence_error(transfer, options.stall, TRANSIENT_STALL, error);
    if (now - state->window_start < state->policy.mirror->config->fallback.window)
        return true;
    int64_t rate = state->window_bytes * 1000 / (now - state->window_start);
    state->window_start = now;
    state->window_bytes = 0;
    /* Another depmirror leaves a slow source by itself. */
    if (rate >= options.min_rate || transfer->next_hop != NEXT_HOP_DIRECT)
        return true;
    error_set(error, ERROR_TRANSIENT, "%s crawls at %s/s", transfer->url.host,
              text_size((uint64_t)rate).text);
    error->transient = TRANSIENT_TOO_SLOW;
    return false;
}
