#include "pace.h"

#include "depmirror/base/memory.h"

/* A measurement takes at least this long, and longer until each connection could bring a few
 * blocks. */
#define SHORTEST_WINDOW_MS 1000
#define LONGEST_WINDOW_MS 5000
#define WINDOW_BYTES (256 << 10)
/* A longer time without an update is a stall or a pause, and says nothing about the rate. */
#define STALL_MS 3000
/* A single connection that is this fast is not throttled. */
#define FAST_RATE 8000000
/* A trial takes a second or two, so it cannot help a download that is nearly done. */
#define SHORTEST_REST_SECONDS 4
/* A new connection may need some time to reach its rate, so it gets a second measurement. */
#define TRIAL_WINDOWS 2

void pace_lower(struct pace *pace, unsigned level)
{
    if (MAX(level, 1) >= pace->level)
        return;
    pace->level = MAX(level, 1);
    pace->trial_windows = 0;
    pace->window = (struct pace_sample){0};
}

static bool window_is_complete(const struct pace *pace, const struct pace_sample *sample)
{
    int64_t length = sample->now - pace->window.now;
    int64_t bytes = sample->received - pace->window.received;
    return length >= LONGEST_WINDOW_MS ||
           (length >= SHORTEST_WINDOW_MS && bytes >= (int64_t)sample->connections * WINDOW_BYTES);
}

/* The new connection must add half of what each of the others had, and not take it from other
 * transfers. */
static bool has_gained(const struct pace *pace, int64_t rate, int64_t others)
{
    int64_t gain = rate - pace->rate_before;
    bool took_from_others = others > 0 && pace->others_before - others > gain * 2 / 3;
    return gain > pace->rate_before / (pace->level - 1) / 2 && !took_from_others;
}

static bool is_worth_a_trial(const struct pace *pace, const struct pace_sample *sample,
                             int64_t rate)
{
    return pace->level < sample->limit && rate > 0 && pace->connection_rate < FAST_RATE &&
           sample->missing >= MAX(PACE_SMALLEST_REST, (uint64_t)rate * SHORTEST_REST_SECONDS);
}

bool pace_update(struct pace *pace, const struct pace_sample *sample)
{
    if (sample->now - pace->updated_at > STALL_MS ||
        sample->connections != pace->window.connections)
        pace->window = (struct pace_sample){0};
    pace->updated_at = sample->now;
    if (!pace->window.connections && sample->all_receiving)
        pace->window = *sample;
    if (!sample->connections || !pace->window.connections || !window_is_complete(pace, sample))
        return true;

    int64_t length = sample->now - pace->window.now;
    int64_t rate = (sample->received - pace->window.received) * 1000 / length;
    int64_t others = (sample->others - pace->window.others) * 1000 / length;
    pace->window = (struct pace_sample){0};
    pace->connection_rate = rate / sample->connections;
    if (sample->connections != pace->level)
        return true;
    if (pace->trial_windows && !has_gained(pace, rate, others)) {
        if (--pace->trial_windows)
            return true;
        pace_lower(pace, pace->level - 1);
        return false;
    }
    pace->trial_windows = 0;
    if (is_worth_a_trial(pace, sample, rate)) {
        pace->level++;
        pace->trial_windows = TRIAL_WINDOWS;
        pace->rate_before = rate;
        pace->others_before = others;
    }
    return true;
}
