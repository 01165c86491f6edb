/* Where the bytes that we sent came from, minute by minute, for the last day. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TRAFFIC_BARS 60

struct traffic {
    uint64_t saved;   /* from the mirror */
    uint64_t fetched; /* from upstream, for that request */
};

/* To be called at the start, and then several times a minute. */
void traffic_sample(void);
struct traffic traffic_total(void);
/* Fills the bars, the oldest first, and gives the minutes that each covers. */
size_t traffic_history(struct traffic bars[TRAFFIC_BARS]);
