#include "sideband.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/git/protocol/pktline.h"
#include "depmirror/http/replay.h"
#include "depmirror/http/reply.h"

#include "streaming.h"
#include <string.h>

/* Empty packets that git does not show: enough to satisfy the usual http.lowSpeedLimit of 1000. */
#define PADDING_PACKETS 400
/* How long the response's head waits for an upstream that has said nothing yet. */
#define VERDICT_WAIT_MS 10000

static struct response make_head(const struct sideband *sideband, int64_t length)
{
    static struct header fields[] = {{"Content-Type", "application/x-git-upload-pack-result"},
                                     {"Cache-Control", "no-cache"}};
    static const struct headers headers = {fields, .count = COUNT_OF(fields)};
    return (struct response){200, NULL, &headers, length, sideband->outcome};
}

static void start(struct sideband *sideband, int64_t length)
{
    struct response response = make_head(sideband, length);
    if (!exchange_has_started(sideband->exchange))
        exchange_start(sideband->exchange, &response);
}

static bool send_bytes(struct sideband *sideband, const char *data, size_t length)
{
    start(sideband, LENGTH_UNKNOWN);
    return exchange_write(sideband->exchange, data, length);
}

/* With sideband-all, the sideband is open from the start. Otherwise it opens with the pack, so we
 * can use it only if we know every byte that upload-pack will send before the pack. */
bool sideband_can_keep_alive(const struct sideband *sideband)
{
    const struct git_request *request = sideband->request;
    bool only_a_pack = request->sideband && request->done && !request->depth &&
                       !request->complex_deepen && !request->shallows.count &&
                       (!request->has_haves || request->v2);
    return !sideband->forwarding && (request->sideband_all || only_a_pack || sideband->to_mirror);
}

static bool open_sideband(struct sideband *sideband)
{
    if (sideband->streaming)
        return true;
    if (!sideband_can_keep_alive(sideband) || sideband->to_mirror)
        return false;
    if (sideband->request->sideband_all || sideband->preface)
        return true;
    sideband->preface = sideband->request->v2 ? "000dpackfile\n" : "0008NAK\n";
    return send_bytes(sideband, sideband->preface, strlen(sideband->preface));
}

static void send_band(struct sideband *sideband, const char *text, size_t padding)
{
    SCOPED_BUFFER struct buffer packets = {0};
    pkt_add_band(&packets, BAND_PROGRESS, text);
    for (size_t i = 0; i < padding; i++)
        pkt_add_band(&packets, BAND_PROGRESS, "");
    if (open_sideband(sideband))
        send_bytes(sideband, packets.data, packets.length);
}

void sideband_notice(struct sideband *sideband, const char *text)
{
    /* Before the pack, git strips one newline from a packet and holds back a line that has none. */
    bool before_pack = sideband->request->sideband_all && !sideband->streaming;
    SCOPED char *line = text_format("depmirror: %s\n%s", text, before_pack ? "\n" : "");
    send_band(sideband, line, 0);
}

void sideband_tick(struct sideband *sideband, const char *state)
{
    SCOPED char *line = text_format("depmirror: %s\r", state);
    send_band(sideband, sideband->request->no_progress ? "" : line, PADDING_PACKETS);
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

/* git asks its credential helper only on a 401, which we cannot send once progress has begun. */
static bool may_need_challenge(const struct sideband *sideband,
                               const struct progress_report *report, int64_t waited)
{
    if (exchange_has_started(sideband->exchange) || report->verdict == PACK_ACCEPTED)
        return false;
    return report->verdict == PACK_WANTS_LOGIN || (!report->retries && waited < VERDICT_WAIT_MS);
}

static bool client_left(struct error *error)
{
    return error_set(error, ERROR_CANCELLED, "the client left; the fetch goes on without it");
}

bool sideband_await(struct sideband *sideband, struct flight *flight,
                    const struct pack_stream *stream, const char *name, struct error *error)
{
    struct progress_report report = {0};
    progress_watch(&flight->progress, &report, 0);
    exchange_note_progress(sideband->exchange, &report);
    struct progress_report first = report;
    struct progress_report last = report;
    int64_t began = clock_now();
    int64_t ticked = began;
    uint64_t forwarded = 0;
    bool has_ticked = false;

    while (report.phase != PHASE_DONE) {
        progress_watch(&flight->progress, &report, ticked + SIDEBAND_TICK_MS - clock_now());
        exchange_note_progress(sideband->exchange, &report);
        int64_t now = clock_now();
        if (stream && stream->length && !sideband->request->done)
            return true;
        if (stream && stream->length > forwarded && report.phase != PHASE_DONE) {
            forwarded = stream->length;
            if (!sideband_forward_stream(sideband, stream, forwarded))
                return client_left(error);
            /* git shows its own progress while objects arrive. */
            last = report;
            ticked = now;
        }
        if (now - ticked < SIDEBAND_TICK_MS || report.phase == PHASE_DONE)
            continue;
        if (exchange_is_abandoned(sideband->exchange))
            return client_left(error);
        SCOPED char *state =
            describe(name, &report, (report.bytes - last.bytes) * 1000 / (uint64_t)(now - ticked));
        if (!may_need_challenge(sideband, &report, now - began))
            sideband_tick(sideband, state);
        has_ticked = true;
        last = report;
        ticked = now;
    }
    if (has_ticked && !sideband->request->no_progress && flight->succeeded) {
        uint64_t elapsed = (uint64_t)(clock_now() - began);
        SCOPED char *state = describe(name, &report, (report.bytes - first.bytes) * 1000 / elapsed);
        sideband_notice(sideband, state);
    }
    return flight_result(flight, error);
}

bool sideband_forward(struct sideband *sideband, const char *data, size_t length)
{
    for (; length && sideband->preface && *sideband->preface; data++, length--)
        if (*sideband->preface++ != *data)
            return false;
    sideband->forwarding = true;
    return send_bytes(sideband, data, length);
}

bool sideband_forward_file(struct sideband *sideband, int fd, uint64_t length, bool whole)
{
    size_t skipped = sideband->preface ? strlen(sideband->preface) : 0;
    char beginning[sizeof("000dpackfile\n")];
    if (!sideband->forwarding && skipped &&
        (!fs_read_at(fd, beginning, skipped, 0) ||
         memcmp(beginning, sideband->preface, skipped) != 0))
        return false;
    sideband->forwarding = true;
    start(sideband, whole ? (int64_t)length : LENGTH_UNKNOWN);
    return !length || exchange_send_file(sideband->exchange, fd, skipped, length);
}

bool sideband_forward_stream(struct sideband *sideband, const struct pack_stream *stream,
                             uint64_t length)
{
    if (!sideband->streaming) {
        SCOPED_BUFFER struct buffer preface = {0};
        streaming_format_preface(sideband->request, stream, &preface);
        if (!sideband_forward(sideband, preface.data, preface.length))
            return false;
        sideband->streaming = true;
    }
    return !length || exchange_send_file(sideband->exchange, stream->spool, 0, length);
}

void sideband_store_replay(const struct sideband *sideband, const struct cached_pack *pack,
                           const struct cache_deps *view)
{
    SCOPED_CACHE_DEPS struct cache_deps deps = {0};
    cache_deps_add_all(&deps, view);
    cache_deps_add_all(&deps, &pack->deps);
    struct response response = make_head(sideband, (int64_t)pack->length);
    replay_store(sideband->exchange, &response,
                 &(struct replay_body){NULL, pack->path, pack->fd, 0, pack->length}, &deps);
}

void sideband_finish(struct sideband *sideband)
{
    start(sideband, 0);
    exchange_finish(sideband->exchange);
}

void sideband_fail(struct sideband *sideband, const struct error *error)
{
    if (sideband->to_mirror && !sideband->streaming) {
        reply_error(sideband->exchange, error);
        return;
    }
    log_error(error);
    /* upload-pack has already reported the error, if it could. */
    if (sideband->forwarding && !sideband->streaming)
        return;
    SCOPED char *block = error_block(error);
    SCOPED char *text = text_format("depmirror: %s", text_after(text_trim(block), "error: "));
    SCOPED_BUFFER struct buffer packet = {0};
    if (sideband->preface || sideband->streaming)
        pkt_add_band(&packet, BAND_ERROR, text);
    else
        pkt_add(&packet, "ERR %s", text);
    sideband->outcome = OUTCOME_ERROR;
    send_bytes(sideband, packet.data, packet.length);
    exchange_set_outcome(sideband->exchange, OUTCOME_ERROR);
    exchange_finish(sideband->exchange);
}
