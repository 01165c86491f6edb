#include "place.h"

#include "depmirror/base/buffer.h"
#include "depmirror/project/paths.h"

#include <stdlib.h>
#include <string.h>

bool place_allows(const struct place *place, const char *path)
{
    SCOPED char *real = place->is_archive ? path_resolve(path) : NULL;
    return !real || path_within(real, place->root);
}

static char *display(const struct place *place, const char *path)
{
    const char *rest = path_within(path, place->root);
    const char *separator = place->is_archive                     ? ":"
                            : text_ends_with(place->operand, "/") ? ""
                                                                  : "/";
    char *shown = !rest    ? text_copy(path)
                  : !*rest ? text_copy(place->operand)
                  : text_equal(place->operand, ".")
                      ? text_copy(rest)
                      : text_format("%s%s%s", place->operand, separator, rest);
    text_sanitize(shown);
    return shown;
}

void place_report(const struct place *place, struct adopt_outcome outcome)
{
    SCOPED char *path = display(place, outcome.path);
    SCOPED char *url = outcome.url ? url_redact(outcome.url) : NULL;
    SCOPED char *cause = text_copy(outcome.cause);
    if (url)
        text_sanitize(url);
    if (cause)
        text_sanitize(cause);
    outcome.path = path;
    outcome.url = url;
    outcome.cause = cause;
    place->adoption->observe(place->adoption->context, &outcome);
}

void place_announce(const struct place *place, const char *path)
{
    SCOPED char *shown = display(place, path);
    if (place->adoption->announce)
        place->adoption->announce(shown);
}

void place_skip(const struct place *place, const char *path, const char *url, const char *hint,
                const char *format, ...)
{
    SCOPED_BUFFER struct buffer cause = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&cause, format, arguments);
    va_end(arguments);
    place_report(place, (struct adopt_outcome){ADOPT_SKIPPED, path, url, cause.data, .hint = hint});
}

void place_fail(const struct place *place, const char *path, const char *url,
                const struct error *error)
{
    place_report(place, (struct adopt_outcome){ADOPT_FAILED, path, url, error->cause,
                                               .hint = error->hint[0] ? error->hint : NULL});
}
