/*
 * Shows the slow transfers of `run` on the terminal that the build also writes to.
 *
 * The build's output does not pass through us, so we never know where its cursor is. The display
 * therefore takes the last rows out of the terminal's scrolling region, as apt's progress bar does.
 * A terminal that cannot do that gets a plain line now and then. Elsewhere nothing is printed.
 */
#pragma once

#include <stdint.h>

#define TRANSFER_DISPLAY_INTERVAL_MS 250

/* Zero-initialise it. */
struct transfer_display {
    unsigned reserved; /* the rows that we have taken */
    unsigned rows;     /* the terminal's size when we took them */
    unsigned columns;
    int64_t next_update;
};

/* Call it every TRANSFER_DISPLAY_INTERVAL_MS. */
void transfer_display_update(struct transfer_display *display);
/* Gives the rows back. Call it before the process stops or exits. */
void transfer_display_clear(struct transfer_display *display);
