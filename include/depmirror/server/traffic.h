/* A day's history of the bytes sent to clients, by minute, for the plot on the status page. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TRAFFIC_BARS 60

struct traffic {
    uint64_t stored;  /* Sent from the store. */
    uint64_t fetched; /* Fetched from upstream for the request. */
};

/* Call it at start-up, and then several times a minute. */
void traffic_sample(void);
struct traffic traffic_total(void);
/* Fills the bars, oldest first. Returns how many minutes each bar covers. */
size_t traffic_history(struct traffic bars[TRAFFIC_BARS]);
