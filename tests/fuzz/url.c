/* A URL, then perhaps a Location on a second line. Normal forms are stable, and hold no secret. */
#include "fuzz.h"

#include "depmirror/base/url.h"

static void check_stable(const struct url *url, char *(*format)(const struct url *))
{
    SCOPED char *text = format(url);
    SCOPED_URL struct url again = {0};
    struct error error = {0};
    if (strlen(text) > URL_LIMIT) /* escapes made it grow */
        return;
    INVARIANT(url_parse(&again, text, &error));
    INVARIANT(url_same_origin(url, &again) && text_equal(url->path, again.path));
    INVARIANT(!again.user_info);
    SCOPED char *text_again = format(&again);
    INVARIANT(text_equal(text, text_again));
    for (const char *at = text; *at; at++)
        INVARIANT(*at > ' ' && *at <= '~' && *at != '#');
}

static void check_url(const struct url *url)
{
    INVARIANT(url->host[0] && url->host[0] != '.' && !strpbrk(url->host, "/\\@"));
    INVARIANT(url->port > 0 && url->port <= 65535 && url->path[0] == '/');
    check_stable(url, url_text);
    check_stable(url, url_unsigned);
    check_stable(url, url_display);
    SCOPED char *decoded = url_decode(url->path);
    INVARIANT(!decoded || strlen(decoded) <= strlen(url->path));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER struct buffer input = fuzz_buffer(data, size);
    char *location = input.data;
    const char *text = strsep(&location, "\n");
    SCOPED char *redacted = url_redact(text);
    SCOPED_URL struct url url = {0};
    SCOPED_URL struct url next = {0};
    struct error error = {0};
    if (!url_parse(&url, text, &error)) {
        INVARIANT(error.kind == ERROR_INPUT && !url.host && !url.user_info && !url.path);
        return 0;
    }
    check_url(&url);
    INVARIANT(!url.query || text_ends_with(redacted, "?..."));

    if (location && url_resolve(&next, &url, location, &error)) {
        check_url(&next);
        INVARIANT(!next.user_info || url_same_origin(&url, &next) || strchr(location, '@'));
    }
    return 0;
}
