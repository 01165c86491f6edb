#include "ranges.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/base/memo.h"
#include "depmirror/base/metrics.h"
#include "depmirror/upstream/turns.h"
#include "pace.h"
#include "piece_list.h"
#include "resume.h"

#include <stdlib.h>
#include <string.h>

#define TICK_MS 50
/* A piece starts at most this many seconds of transfer ahead of the connection before it. */
#define STRIDE_SECONDS 30
/* The first piece starts nearer. If it brings no gain, the two connections soon become one. */
#define FIRST_STRIDE_SECONDS 6
/* A smaller gap is not split. */
#define SMALLEST_GAP_SECONDS 2
#define SMALLEST_GAP (64 << 10)
/* How many pieces in a row may reach a server with another validator. */
#define MISS_LIMIT 12

#define RATE_LIMIT_HOLD_MS 600000
#define FIRST_HOLD_MS 30000
#define LONGEST_HOLD_MS 300000

/* By host: those that have answered 429, and the number of connections beyond which none helped. */
static struct memo rate_limited = MEMO_INITIALIZER(1024);
static struct memo useful_levels = MEMO_INITIALIZER(1024);

struct ranges {
    struct attempts *attempts;
    struct piece_source source;
    struct sha256 source_hash;
    char *validator; /* These two are the strings of `source.version`. */
    char *tag;
    char *host; /* After redirects. */

    struct pace pace;
    unsigned limit;
    unsigned misses;
    bool skips_target;
    bool was_logged;
    int64_t hold;
    int64_t ticked_at;
    int64_t not_before; /* From a Retry-After. */
    ARRAY(struct turn *) turns;

    pthread_mutex_t mutex; /* Guards the members below, and the owner's members of each piece. */
    pthread_cond_t changed;
    struct piece_list pieces;
    int64_t received;  /* On all connections. */
    size_t unreported; /* Bytes of pieces that the download's progress does not show yet. */
};

/* Called by the pieces */

static bool on_bytes(void *context, struct piece *piece, size_t length)
{
    struct ranges *ranges = context;
    pthread_mutex_lock(&ranges->mutex);
    ranges->received += (int64_t)length;
    ranges->unreported += length;
    bool goes_on = piece_is_live(piece);
    if (goes_on) {
        piece->end += length;
        goes_on = piece_list_advance(&ranges->pieces, piece->start, piece->end);
    }
    pthread_cond_signal(&ranges->changed);
    pthread_mutex_unlock(&ranges->mutex);
    return goes_on;
}

static void on_end(void *context, struct piece *piece)
{
    struct ranges *ranges = context;
    pthread_mutex_lock(&ranges->mutex);
    piece->is_running = false;
    piece->has_result = true;
    pthread_cond_signal(&ranges->changed);
    pthread_mutex_unlock(&ranges->mutex);
}

/* Starting and stopping connections. The mutex must be held. */

static struct survey take_survey(const struct ranges *ranges, bool main_is_open)
{
    return piece_list_survey(&ranges->pieces, ranges->attempts->partial.length,
                             (uint64_t)ranges->source.version.size, main_is_open);
}

void ranges_back_off(const char *host)
{
    memo_set(&rate_limited, host, "", RATE_LIMIT_HOLD_MS);
}

/* One more connection has not helped. Each time, the next trial waits twice as long. */
static void hold_level(struct ranges *ranges)
{
    ranges->hold = MIN(MAX(ranges->hold * 2, FIRST_HOLD_MS), LONGEST_HOLD_MS);
    memo_set_value(&useful_levels, ranges->host, &ranges->pace.level, sizeof(unsigned),
                   ranges->hold);
}

static void take_result(struct ranges *ranges, const struct piece *piece)
{
    ranges->skips_target |= piece->target_refused;
    if (piece->result == PIECE_OTHER_VERSION && ++ranges->misses < MISS_LIMIT)
        return;
    if (piece->result == PIECE_RECEIVED) {
        ranges->misses = 0;
        return;
    }
    pace_lower(&ranges->pace, ranges->pace.level - 1);
    if (piece->result == PIECE_FAILED) {
        hold_level(ranges);
    } else if (piece->result == PIECE_RATE_LIMITED) {
        log_info("%s limits requests, so downloads from it use one connection", ranges->host);
        ranges_back_off(ranges->host);
        ranges->not_before = MAX(ranges->not_before, clock_now() + piece->retry_after_ms);
    } else {
        ranges->limit = ranges->pace.level;
    }
}

static void remove_used_pieces(struct ranges *ranges)
{
    size_t kept = 0;
    for (size_t i = 0; i < ranges->pieces.count; i++) {
        struct piece *piece = ranges->pieces.items[i];
        if (piece->has_result)
            take_result(ranges, piece);
        piece->has_result = false;
        if (piece->is_running || piece->end > MAX(piece->start, ranges->attempts->partial.length))
            ranges->pieces.items[kept++] = piece;
        else
            piece_close(piece, false);
    }
    ranges->pieces.count = kept;
}

/* Holds one turn for each connection but the first. Returns false if there are not enough. */
static bool hold_turns(struct ranges *ranges, unsigned connections)
{
    struct turn *own = turn_of_this_flight();
    while (ranges->turns.count && ranges->turns.count >= connections)
        turn_release(ranges->turns.items[--ranges->turns.count]);
    while (own && ranges->turns.count + 1 < connections) {
        struct turn *turn = turn_take_extra(own);
        if (!turn)
            return false;
        ARRAY_PUSH(&ranges->turns, turn);
    }
    return true;
}

/* Returns false if no gap is worth a connection. */
static bool choose_start(const struct ranges *ranges, const struct survey *survey, uint64_t *start)
{
    uint64_t rate = (uint64_t)ranges->pace.connection_rate;
    uint64_t stride = rate * (ranges->pieces.count ? STRIDE_SECONDS : FIRST_STRIDE_SECONDS);
    stride = MIN(MIN(stride, survey->missing / ranges->limit), survey->largest.length / 2);
    *start = survey->unattended.length ? survey->unattended.start
                                       : survey->largest.start + MAX(stride, SMALLEST_GAP / 2);
    return survey->unattended.length ||
           survey->largest.length >= MAX(rate * SMALLEST_GAP_SECONDS, SMALLEST_GAP);
}

static bool add_piece(struct ranges *ranges, uint64_t start)
{
    struct piece *piece = piece_open(&ranges->source, start, false);
    if (!piece)
        return false;
    piece->wants_other_server = ranges->misses > 0;
    const struct url *target =
        ranges->skips_target ? NULL : resume_target(ranges->attempts, &ranges->source_hash);
    piece->is_running = piece_start(piece, target);
    piece_list_insert(&ranges->pieces, piece);
    return piece->is_running;
}

/* Connections beyond the level are not stopped. They end when they reach the next piece. */
static void match_level(struct ranges *ranges, bool main_is_open)
{
    struct survey survey = take_survey(ranges, main_is_open);
    bool gives_way = !hold_turns(ranges, survey.open) ||
                     (ranges->turns.count && turn_is_wanted(ranges->turns.items[0]));
    if (gives_way) {
        if (survey.live == survey.open && survey.last_live) {
            progress_cancel(&survey.last_live->progress);
            pace_lower(&ranges->pace, survey.live - 1);
        }
        return;
    }
    uint64_t start;
    while (ranges->pace.level > 1 && survey.open < ranges->pace.level &&
           choose_start(ranges, &survey, &start)) {
        if (!hold_turns(ranges, survey.open + 1) || !add_piece(ranges, start)) {
            pace_lower(&ranges->pace, survey.open);
            return;
        }
        survey = take_survey(ranges, main_is_open);
    }
}

static void measure(struct ranges *ranges, bool main_is_open, unsigned limit)
{
    unsigned useful = limit;
    memo_get_value(&useful_levels, ranges->host, &useful, sizeof(useful));
    struct survey survey = take_survey(ranges, main_is_open);
    struct pace_sample sample = {
        .now = clock_now(),
        .received = ranges->received,
        .others = metric_value(METRIC_UPSTREAM_BYTES) - ranges->received,
        .missing = survey.missing,
        .connections = survey.live,
        .all_receiving = survey.all_receiving,
        .limit = MIN(useful, limit),
    };
    if (!pace_update(&ranges->pace, &sample))
        hold_level(ranges);
    if (ranges->pace.level > 1 && !ranges->pace.trial_windows && !ranges->was_logged) {
        log_info("%s is slow on each connection, so a download uses several", ranges->host);
        ranges->was_logged = true;
    }
}

static void tick(struct ranges *ranges, bool main_is_open)
{
    ranges->ticked_at = clock_now();
    if (ranges->unreported)
        progress_add_bytes(ranges->attempts->retry.progress, ranges->unreported);
    ranges->unreported = 0;
    remove_used_pieces(ranges);
    SCOPED char *is_rate_limited = memo_get(&rate_limited, ranges->host);
    unsigned limit = is_rate_limited ? 1 : ranges->limit;
    pace_lower(&ranges->pace, limit);
    match_level(ranges, main_is_open);
    measure(ranges, main_is_open, limit);
}

/* The interface */

static bool can_be_split(const struct attempt *attempt, const struct version *version)
{
    const struct transfer *transfer = &attempt->transfer;
    bool has_ranges = transfer->status == 206 ||
                      headers_have_member(&transfer->headers, "Accept-Ranges", "bytes");
    /* Another depmirror has only the start of the file, and splits its own download. */
    return attempt->partial->record.status == 200 && version->size >= (int64_t)PACE_SMALLEST_REST &&
           has_ranges && (version->validator || version->has_known_hash) &&
           transfer->next_hop == NEXT_HOP_DIRECT && !attempt->all->splice_failed;
}

static void load_pieces(struct ranges *ranges)
{
    const struct workdir *workdir = &ranges->attempts->partial.workdir;
    SCOPED_STRINGS struct strings names = {0};
    fs_list(workdir->path, &names);
    for (size_t i = 0; i < names.count; i++) {
        SCOPED char *path = workdir_path(workdir, names.items[i]);
        const char *number = text_after(path, ranges->source.path_prefix);
        uint64_t start;
        bool is_ours = number && text_to_number(number, &start) &&
                       start < (uint64_t)ranges->source.version.size;
        struct piece *piece = is_ours ? piece_open(&ranges->source, start, true) : NULL;
        if (piece)
            piece_list_insert(&ranges->pieces, piece);
        else if (text_after(names.items[i], PARTIAL_PIECE_PREFIX))
            fs_remove(path, IGNORE_ERROR);
    }
}

void ranges_open(const struct attempt *attempt, const struct headers *request_headers)
{
    struct attempts *all = attempt->all;
    struct version version = resume_version(attempt);
    if (all->ranges || !can_be_split(attempt, &version))
        return;
    struct ranges *ranges = all->ranges = NEW(struct ranges);
    struct transfer_options options = retry_options(&all->retry);
    *ranges = (struct ranges){
        all,
        {all->request, .options = {options.stall, .min_rate = options.min_rate}, .version = version,
         .path_prefix = partial_piece_prefix(attempt->partial), .on_bytes = on_bytes,
         .on_end = on_end, .context = ranges},
        attempt->source,
        .validator = text_copy(version.validator),
        .tag = text_copy(version.tag),
        .host = text_copy(attempt->transfer.url.host),
        .pace.level = 1,
        .limit = (unsigned)all->request->policy.mirror->config->upstream.connections,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    ranges->source.version.validator = ranges->validator;
    ranges->source.version.tag = ranges->tag;
    url_copy(&ranges->source.url, retry_source(&all->retry));
    headers_add_all(&ranges->source.headers, request_headers);
    load_pieces(ranges);
}

void ranges_close(struct attempts *attempts)
{
    struct ranges *ranges = attempts->ranges;
    if (!ranges)
        return;
    pthread_mutex_lock(&ranges->mutex);
    for (size_t i = 0; i < ranges->pieces.count; i++)
        progress_cancel(&ranges->pieces.items[i]->progress);
    while (take_survey(ranges, false).open)
        pthread_cond_wait(&ranges->changed, &ranges->mutex);
    pthread_mutex_unlock(&ranges->mutex);

    hold_turns(ranges, 0);
    for (size_t i = 0; i < ranges->pieces.count; i++)
        piece_close(ranges->pieces.items[i], true);
    free(ranges->pieces.items);
    free(ranges->turns.items);
    url_free(&ranges->source.url);
    headers_free(&ranges->source.headers);
    free(ranges->source.path_prefix);
    free(ranges->validator);
    free(ranges->tag);
    free(ranges->host);
    pthread_cond_destroy(&ranges->changed);
    pthread_mutex_destroy(&ranges->mutex);
    free(ranges);
    attempts->ranges = NULL;
}

bool ranges_note_bytes(struct ranges *ranges, size_t length)
{
    pthread_mutex_lock(&ranges->mutex);
    ranges->received += (int64_t)length;
    bool goes_on = piece_list_advance(&ranges->pieces, 0, ranges->attempts->partial.length);
    if (goes_on && clock_now() - ranges->ticked_at >= TICK_MS)
        tick(ranges, true);
    pthread_mutex_unlock(&ranges->mutex);
    return goes_on;
}

bool ranges_have_next(struct ranges *ranges)
{
    uint64_t offset = ranges->attempts->partial.length;
    pthread_mutex_lock(&ranges->mutex);
    bool found = piece_list_covers(&ranges->pieces, offset);
    pthread_mutex_unlock(&ranges->mutex);
    return found;
}

ssize_t ranges_read(struct ranges *ranges, char *data, size_t size, struct error *error)
{
    uint64_t offset = ranges->attempts->partial.length;
    const struct piece *piece = NULL;
    bool may_continue;
    pthread_mutex_lock(&ranges->mutex);
    while ((may_continue = progress_may_continue(ranges->attempts->retry.progress, error))) {
        if (clock_now() - ranges->ticked_at >= TICK_MS ||
            !piece_list_covers(&ranges->pieces, offset))
            tick(ranges, false);
        if ((piece = piece_list_find(&ranges->pieces, offset)) ||
            !piece_list_covers(&ranges->pieces, offset))
            break;
        clock_wait(&ranges->changed, &ranges->mutex, clock_now() + TICK_MS);
    }
    size_t length = piece ? MIN(size, piece->end - offset) : 0;
    pthread_mutex_unlock(&ranges->mutex);
    /* Only this thread closes pieces. */
    if (piece && !fs_read_at(piece->fd, data, length, offset - piece->start))
        may_continue = error_errno(error, "cannot read the download back");
    return may_continue ? (ssize_t)length : -1;
}

bool ranges_are_from(const struct ranges *ranges, const struct sha256 *source)
{
    return text_equal(ranges->source_hash.hex, source->hex);
}

void ranges_add_pause(const struct ranges *ranges, struct error *error)
{
    error->retry_after_ms = MAX(error->retry_after_ms, ranges->not_before - clock_now());
}
