#include "transfer_display.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/progress.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SLOW_MS 1500 /* A transfer is shown once it has taken this long. */
#define SILENT_MS 3000
#define REDRAW_MS 500
#define PLAIN_LINE_MS 10000
#define MOST_ROWS 4
#define SMALLEST_HEIGHT 6
#define SMALLEST_WIDTH 30

/* VT100 control sequences. Setting the region also moves the cursor, so it is saved first. */
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define DOWN_OR_SCROLL "\033D" /* Unlike a newline, it keeps the column. */
#define UP "\033[%uA"
#define GO_TO_ROW "\033[%u;1H"
#define ERASE_ROW "\033[2K"
#define PLAIN_STYLE "\033[m"
#define SCROLL_DOWN_TO_ROW "\033[1;%ur"
#define SCROLL_ALL_ROWS "\033[r"

/* The newest transfer comes first. */
struct slow_transfers {
    struct strings titles;
    struct strings states;
};

static void slow_transfers_free(struct slow_transfers *transfers)
{
    strings_free(&transfers->titles);
    strings_free(&transfers->states);
}

static void add_if_slow(void *context, const char *title, int64_t age,
                        const struct progress_report *report)
{
    struct slow_transfers *transfers = context;
    if (age < SLOW_MS)
        return;
    struct buffer state = {0};
    int64_t silence = clock_now() - report->since;
    if (report->bytes)
        buffer_format(&state, "%s in ", text_size(report->bytes).text);
    buffer_add_text(&state, text_duration(age / 1000 * 1000).text);
    if (report->retries)
        buffer_format(&state, ", %s", text_count(report->retries, "retry", "retries").text);
    if (report->phase == PHASE_BACKOFF)
        buffer_add_text(&state, ", waiting to retry");
    else if (report->phase == PHASE_QUEUED)
        buffer_add_text(&state, ", in the queue");
    else if (report->phase == PHASE_UPSTREAM && (!report->bytes || silence >= SILENT_MS))
        buffer_add_text(&state, ", waiting for upstream");
    else if (report->phase == PHASE_UPSTREAM)
        buffer_format(&state, ", %s/s", text_size(report->bytes * 1000 / (uint64_t)age).text);
    char *shown = text_copy(title);
    /* With ASCII only, each byte takes one column. */
    for (char *at = shown; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    strings_add_owned(&transfers->titles, shown);
    strings_add_owned(&transfers->states, buffer_take(&state));
}

/* Adds the line of the `index`th oldest transfer. A long title loses its middle. */
static void add_line(struct buffer *output, const struct slow_transfers *transfers, size_t index,
                     bool is_last, size_t width)
{
    size_t newer = transfers->titles.count - 1 - index;
    const char *title = transfers->titles.items[newer];
    SCOPED char *more = is_last && newer ? text_format(" (and %zu more)", newer) : text_copy("");
    SCOPED char *state = text_format(": %s%s", transfers->states.items[newer], more);
    size_t room = MAX(width, strlen("depmirror: ") + strlen(state) + 16) - strlen("depmirror: ") -
                  strlen(state);
    size_t start = room / 3;
    SCOPED char *line = strlen(title) <= room
                            ? text_format("depmirror: %s%s", title, state)
                            : text_format("depmirror: %.*s...%s%s", (int)start, title,
                                          title + strlen(title) - (room - start - 3), state);
    buffer_add(output, line, strnlen(line, width));
}

static struct winsize terminal_size(void)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return size;
}

static void release_rows(struct transfer_display *display, struct buffer *output)
{
    if (!display->reserved)
        return;
    buffer_add_text(output, SAVE_CURSOR SCROLL_ALL_ROWS PLAIN_STYLE);
    /* After a change of size, the build's output may be in those rows. */
    bool same_height = terminal_size().ws_row == display->rows;
    for (unsigned i = 0; same_height && i < display->reserved; i++)
        buffer_format(output, GO_TO_ROW ERASE_ROW, display->rows - i);
    buffer_add_text(output, RESTORE_CURSOR);
    display->reserved = 0;
}

static void draw(struct transfer_display *display, const struct slow_transfers *transfers,
                 struct winsize size, struct buffer *output)
{
    unsigned wanted = (unsigned)MIN(transfers->titles.count, MOST_ROWS);
    wanted = MIN(wanted, (unsigned)size.ws_row / SMALLEST_HEIGHT);
    if (wanted != display->reserved || size.ws_row != display->rows ||
        size.ws_col != display->columns) {
        release_rows(display, output);
        /* Scrolls the screen if the cursor is in the rows that we take. */
        for (unsigned i = 0; i < wanted; i++)
            buffer_add_text(output, DOWN_OR_SCROLL);
        buffer_format(output, UP, wanted);
        *display = (struct transfer_display){wanted, size.ws_row, .columns = size.ws_col};
    }
    unsigned above = size.ws_row - wanted;
    buffer_format(output, SAVE_CURSOR SCROLL_DOWN_TO_ROW PLAIN_STYLE, above);
    for (unsigned i = 0; i < wanted; i++) {
        buffer_format(output, GO_TO_ROW ERASE_ROW, above + 1 + i);
        add_line(output, transfers, i, i + 1 == wanted, size.ws_col - 1U);
    }
    buffer_add_text(output, RESTORE_CURSOR);
}

static bool can_reserve_rows(struct winsize size)
{
    const char *type = getenv("TERM");
    return type && *type && !text_equal(type, "dumb") && size.ws_row >= SMALLEST_HEIGHT &&
           size.ws_col >= SMALLEST_WIDTH;
}

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void transfer_display_update(struct transfer_display *display)
{
    if (clock_now() < display->next_update || !isatty(STDERR_FILENO))
        return;
    CLEANUP(slow_transfers_free) struct slow_transfers transfers = {0};
    SCOPED_BUFFER struct buffer output = {0};
    struct winsize size = terminal_size();
    if (!is_in_background())
        progress_each(add_if_slow, &transfers);
    if (!transfers.titles.count) {
        release_rows(display, &output);
    } else if (can_reserve_rows(size)) {
        draw(display, &transfers, size, &output);
        display->next_update = clock_now() + REDRAW_MS;
    } else {
        release_rows(display, &output);
        add_line(&output, &transfers, 0, true, SIZE_MAX);
        buffer_add_text(&output, "\n");
        display->next_update = clock_now() + PLAIN_LINE_MS;
    }
    /* One write, so that the build's output cannot arrive while the cursor is in our rows. */
    fs_write_all(STDERR_FILENO, output.data, output.length);
}

void transfer_display_clear(struct transfer_display *display)
{
    SCOPED_BUFFER struct buffer output = {0};
    release_rows(display, &output);
    fs_write_all(STDERR_FILENO, output.data, output.length);
}
