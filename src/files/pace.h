/*
 * Chooses the number of connections for one download. It measures the total rate, adds one
 * connection as a trial, and keeps it only if the total rate rises. This is arithmetic only: the
 * caller gives the time and the byte counts.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A smaller rest is not worth another connection. */
#define PACE_SMALLEST_REST ((uint64_t)2 << 20)

struct pace_sample {
    int64_t now;
    int64_t received; /* By this download, in all. */
    int64_t others;   /* By all other transfers of this process. */
    uint64_t missing;
    unsigned connections;
    bool all_receiving; /* No connection is still waiting for its first byte. */
    unsigned limit;     /* The most connections that are allowed now. */
};

/* Set `level` to 1, and zero the rest. Rates are in bytes a second. */
struct pace {
    unsigned level;          /* How many connections the download should have. */
    int64_t connection_rate; /* The average of one connection; 0 until it is measured. */

    unsigned trial_windows; /* How many more measurements the newest connection gets. */
    int64_t rate_before;    /* Before the trial. */
    int64_t others_before;
    struct pace_sample window; /* At the start of the current measurement. Zeroed if none runs. */
    int64_t updated_at;
};

/* Call it often. It may change `level`. Returns false if a trial has just shown no gain. */
bool pace_update(struct pace *pace, const struct pace_sample *sample);
/* Lowers `level` to this, or to 1 for 0, and ends any trial. */
void pace_lower(struct pace *pace, unsigned level);
