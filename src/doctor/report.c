#include "depmirror/doctor/report.h"

#include "depmirror/base/buffer.h"
#include "depmirror/server/request_target.h"

#include <stdlib.h>
#include <string.h>

#define PLACEHOLDER "TOKEN"

/* If a secret starts at `at`, adds its replacement and returns the end of the secret. Else NULL. */
static const char *redact_secret(const struct report *report, const char *at, struct buffer *shown)
{
    const char *authority = text_after(at, "://");
    const char *user_end = authority ? memrchr(authority, '@', strcspn(authority, " \"")) : NULL;
    if (user_end) {
        buffer_add_text(shown, text_after(authority, "git@") == user_end + 1 ? "://git@" : "://");
        return user_end + 1;
    }
    const char *token = text_after(at, GATEWAY_TOKEN_PREFIX);
    if (token) {
        buffer_add_text(shown, GATEWAY_TOKEN_PREFIX PLACEHOLDER);
        return token + strcspn(token, "/ '\"");
    }
    for (size_t i = 0; i < report->secrets.count; i++) {
        const char *rest = text_after(at, report->secrets.items[i]);
        if (rest && rest != at) {
            buffer_add_text(shown, PLACEHOLDER);
            return rest;
        }
    }
    return NULL;
}

static char *render(const struct report *report, const char *format, va_list arguments)
{
    SCOPED_BUFFER struct buffer raw = {0};
    struct buffer shown = {0};
    buffer_vformat(&raw, format, arguments);
    for (const char *at = buffer_text(&raw); *at;) {
        const char *rest = redact_secret(report, at, &shown);
        if (!rest)
            buffer_add(&shown, at, 1);
        at = rest ? rest : at + 1;
    }
    char *text = buffer_take(&shown);
    text_sanitize(text);
    return text;
}

void report_add(struct report *report, const char *check, enum verdict verdict, const char *format,
                ...)
{
    va_list arguments;
    va_start(arguments, format);
    ARRAY_PUSH(report,
               (struct report_entry){check, verdict, .text = render(report, format, arguments)});
    va_end(arguments);
}

void report_fix(struct report *report, const char *format, ...)
{
    INVARIANT(report->count && !report->items[report->count - 1].fix);
    va_list arguments;
    va_start(arguments, format);
    report->items[report->count - 1].fix = render(report, format, arguments);
    va_end(arguments);
}

void report_set_setup_command(struct report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report->setup_command = render(report, format, arguments);
    va_end(arguments);
}

size_t report_count(const struct report *report, enum verdict verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < report->count; i++)
        count += report->items[i].verdict == verdict;
    return count;
}

void report_free(struct report *report)
{
    for (size_t i = 0; i < report->count; i++) {
        free(report->items[i].text);
        free(report->items[i].fix);
    }
    free(report->items);
    free(report->setup_command);
    strings_free(&report->secrets);
    *report = (struct report){0};
}
