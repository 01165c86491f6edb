#include "depmirror/base/log.h"

#include "depmirror/base/buffer.h"
#include "depmirror/base/fs.h"

#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static enum log_level enabled;

void log_enable(enum log_level level)
{
    enabled = level;
}

/* A write of up to PIPE_BUF is never mixed with another thread's. */
static _Thread_local struct {
    bool gathering;
    size_t length;
    char lines[PIPE_BUF];
} pending;

static void write_pending(void)
{
    fs_write_all(STDERR_FILENO, pending.lines, pending.length);
    pending.length = 0;
}

void log_gather(void)
{
    pending.gathering = true;
}

void log_flush(void)
{
    write_pending();
    pending.gathering = false;
}

static void emit(const struct buffer *line)
{
    if (pending.length + line->length > sizeof(pending.lines))
        write_pending();
    if (!pending.gathering || line->length > sizeof(pending.lines)) {
        fs_write_all(STDERR_FILENO, line->data, line->length);
        return;
    }
    memcpy(pending.lines + pending.length, line->data, line->length);
    pending.length += line->length;
}

static const char *time_stamp(void)
{
    static _Thread_local time_t stamped_at;
    static _Thread_local char stamp[32];
    time_t now = time(NULL);
    struct tm fields;
    if (now != stamped_at)
        strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &fields));
    stamped_at = now;
    return stamp;
}

static void write_line(const char *label, const char *format, va_list arguments)
{
    if (enabled < (*label ? LOG_WARNINGS : LOG_ALL))
        return;
    SCOPED_BUFFER struct buffer line = {0};
    buffer_reserve(&line, 256);
    buffer_join(&line, enabled == LOG_ALL ? time_stamp() : "depmirror:", " ", label, NULL);
    buffer_vformat(&line, format, arguments);
    text_defang(line.data);
    buffer_add_text(&line, "\n");
    emit(&line);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const struct error *error)
{
    SCOPED char *line = error_line(error);
    log_info("error: %s", line);
}
