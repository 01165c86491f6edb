#include "depmirror/git/talk.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/git/pktline.h"

#include <string.h>

#define TICK_MS 1000
/* Empty packets that git does not show: enough to satisfy the usual http.lowSpeedLimit of 1000. */
#define PADDING_PACKETS 400

static bool send_bytes(struct talk *talk, const char *data, size_t length)
{
    if (!exchange_has_started(talk->exchange)) {
        SCOPED_HEADERS struct headers headers = {0};
        headers_add(&headers, "Content-Type", "application/x-git-upload-pack-result");
        headers_add(&headers, "Cache-Control", "no-cache");
        exchange_start(talk->exchange,
                       &(struct response){200, NULL, &headers, LENGTH_UNKNOWN, talk->outcome});
    }
    return exchange_write(talk->exchange, data, length);
}

/*
 * Under sideband-all the side band is open from the start. Otherwise it opens with the pack, so we
 * can use it only where we know all that comes before that.
 */
static bool open_side_band(struct talk *talk)
{
    const struct git_request *request = talk->request;
    if (request->sideband_all || talk->preface)
        return true;
    if (!request->sideband || !request->done || request->depth || request->deepens_oddly ||
        request->shallows.count || (request->has_haves && !request->v2))
        return false;
    talk->preface = request->v2 ? "000dpackfile\n" : "0008NAK\n";
    return send_bytes(talk, talk->preface, strlen(talk->preface));
}

static void send_band(struct talk *talk, const char *text, size_t padding)
{
    SCOPED_BUFFER struct buffer packets = {0};
    pkt_add_band(&packets, BAND_PROGRESS, text);
    for (size_t i = 0; i < padding; i++)
        pkt_add_band(&packets, BAND_PROGRESS, "");
    if (open_side_band(talk))
        send_bytes(talk, packets.data, packets.length);
}

void talk_notice(struct talk *talk, const char *text)
{
    /* Before the pack, git strips one newline from a packet and holds back a line that has none. */
    SCOPED char *line =
        text_format("depmirror: %s\n%s", text, talk->request->sideband_all ? "\n" : "");
    send_band(talk, line, 0);
}

static char *describe(const char *name, const struct progress_report *report, uint64_t rate)
{
    static const char *const doing[] = {
        [PHASE_WORKING] = ", indexing", [PHASE_QUEUED] = ", behind another fetch of it",
        [PHASE_UPSTREAM] = "",          [PHASE_BACKOFF] = ", waiting to retry",
        [PHASE_DONE] = ", done",
    };
    return text_format("fetching %s: %s, %s/s, %u %s%s", name, text_size(report->bytes).text,
                       text_size(rate).text, report->retries,
                       report->retries == 1 ? "retry" : "retries", doing[report->phase]);
}

bool talk_await(struct talk *talk, struct flight *flight, const char *name, struct error *error)
{
    struct progress_report report = {0};
    progress_watch(&flight->progress, &report, 0);
    struct progress_report first = report;
    struct progress_report last = report;
    int64_t began = clock_now();
    int64_t ticked = began;
    bool quiet = talk->request->no_progress;

    while (report.phase != PHASE_DONE) {
        progress_watch(&flight->progress, &report, ticked + TICK_MS - clock_now());
        int64_t now = clock_now();
        if (now - ticked < TICK_MS || report.phase == PHASE_DONE)
            continue;
        if (exchange_is_abandoned(talk->exchange))
            return error_set(error, ERROR_CANCELLED,
                             "the client left; the fetch goes on without it");
        SCOPED char *state =
            describe(name, &report, (report.bytes - last.bytes) * 1000 / (uint64_t)(now - ticked));
        SCOPED char *line = text_format("depmirror: %s\r", state);
        send_band(talk, quiet ? "" : line, PADDING_PACKETS);
        last = report;
        ticked = now;
    }
    if (ticked != began && !quiet && flight->succeeded) {
        uint64_t elapsed = (uint64_t)(clock_now() - began);
        SCOPED char *state = describe(name, &report, (report.bytes - first.bytes) * 1000 / elapsed);
        talk_notice(talk, state);
    }
    return flight_result(flight, error);
}

bool talk_forward(struct talk *talk, const char *data, size_t length)
{
    for (; length && talk->preface && *talk->preface; data++, length--)
        if (*talk->preface++ != *data)
            return false;
    return send_bytes(talk, data, length);
}

void talk_finish(struct talk *talk)
{
    send_bytes(talk, "", 0);
    exchange_finish(talk->exchange);
}

void talk_fail(struct talk *talk, const struct error *error)
{
    log_error(error);
    SCOPED char *block = error_block(error);
    SCOPED char *text = text_format("depmirror: %s", text_after(text_trim(block), "error: "));
    SCOPED_BUFFER struct buffer packet = {0};
    if (talk->preface)
        pkt_add_band(&packet, BAND_ERROR, text);
    else
        pkt_add(&packet, "ERR %s", text);
    talk->outcome = OUTCOME_ERROR;
    send_bytes(talk, packet.data, packet.length);
    exchange_set_outcome(talk->exchange, OUTCOME_ERROR);
    exchange_finish(talk->exchange);
}
