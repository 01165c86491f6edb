#include "depmirror/base/log.h"

#include "depmirror/base/buffer.h"
#include "depmirror/base/fs.h"

#include <time.h>
#include <unistd.h>

static enum log_level enabled;

void log_enable(enum log_level level)
{
    enabled = level;
}

static void write_line(const char *label, const char *format, va_list arguments)
{
    if (enabled < (*label ? LOG_WARNINGS : LOG_ALL))
        return;
    time_t now = time(NULL);
    struct tm fields;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &fields));

    SCOPED_BUFFER struct buffer line = {0};
    buffer_format(&line, "%s %s", enabled == LOG_ALL ? stamp : "depmirror:", label);
    buffer_vformat(&line, format, arguments);
    text_defang(line.data);
    buffer_add_text(&line, "\n");
    /* One write, so that lines from different threads do not mix. */
    fs_write_all(STDERR_FILENO, line.data, line.length);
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
