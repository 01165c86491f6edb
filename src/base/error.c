#include "depmirror/base/error.h"

#include "depmirror/base/buffer.h"
#include "depmirror/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_INTO(field, format)                                                                 \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(field, sizeof(field), format, arguments);                                        \
        va_end(arguments);                                                                         \
        text_sanitize(field);                                                                      \
    } while (0)

bool error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
    /* Built in a copy, because an argument may point into the old error. */
    struct error fresh = {.kind = kind};
    FORMAT_INTO(fresh.cause, format);
    *error = fresh;
    return false;
}

bool error_errno(struct error *error, const char *format, ...)
{
    int number = errno;
    bool full = number == ENOSPC || number == EDQUOT || number == EFBIG;
    char action[512];
    FORMAT_INTO(action, format);
    error_set(error, full ? ERROR_DISK_FULL : ERROR_LOCAL, "%s: %s", action, strerror(number));
    if (full)
        error_hint(error, "free some space on the mirror's disk, then try again");
    if (number == EMFILE || number == ENFILE || number == ENOMEM || number == EAGAIN) {
        error->reply_status = 503;
        error_hint(
            error,
            "try again; if this happens often, raise the limit on %s, or lower serve.connections",
            number == EMFILE || number == ENFILE ? "open files" : "memory or processes");
    }
    errno = number;
    return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
    char context[512];
    FORMAT_INTO(context, format);
    SCOPED char *cause = text_format("%s: %s", context, error->cause);
    snprintf(error->cause, sizeof(error->cause), "%s", cause);
    return false;
}

bool error_what(struct error *error, const char *format, ...)
{
    if (!error->what[0])
        FORMAT_INTO(error->what, format);
    return false;
}

bool error_hint(struct error *error, const char *format, ...)
{
    if (!error->hint[0])
        FORMAT_INTO(error->hint, format);
    return false;
}

bool error_is_refusal(const struct error *error)
{
    return error->kind == ERROR_UPSTREAM &&
           (error->upstream_status == 401 || error->upstream_status == 403 ||
            error->upstream_status == 404 || error->upstream_status == 410);
}

bool error_is_rate_limit(const struct error *error)
{
    return error->upstream_status == 429;
}

bool error_is_rejection(const struct error *error)
{
    return error->kind == ERROR_UPSTREAM || error_is_rate_limit(error);
}

bool error_wants_login(const struct error *error)
{
    return error->upstream_status == 401 ||
           (error->challenge[0] && (!error->upstream_status || error_is_rate_limit(error)));
}

bool error_is_outage(const struct error *error)
{
    return error->kind == ERROR_OFFLINE || error->kind == ERROR_TRANSIENT;
}

static void describe(struct buffer *text, const struct error *error, const char *before_cause)
{
    if (error->what[0])
        buffer_format(text, "%s%s", error->what, before_cause);
    buffer_add_text(text, error->cause);
}

char *error_block(const struct error *error)
{
    struct buffer text = {0};
    buffer_add_text(&text, "error: ");
    describe(&text, error, "\n  cause: ");
    if (error->upstream_text[0])
        buffer_format(&text, "\n  upstream says: %s", error->upstream_text);
    if (error->hint[0])
        buffer_format(&text, "\n  hint: %s", error->hint);
    buffer_add_text(&text, "\n");
    return buffer_take(&text);
}

char *error_line(const struct error *error)
{
    struct buffer text = {0};
    describe(&text, error, ": ");
    if (error->hint[0])
        buffer_format(&text, "; %s", error->hint);
    return buffer_take(&text);
}
