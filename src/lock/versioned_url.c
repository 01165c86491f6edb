#include "depmirror/lock/versioned_url.h"

#include "depmirror/base/buffer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define SHORTEST_ID 7

/* Measures a commit's id, or a version such as "v2", "1.3", "1_82_0", "1.1.1w" or "2.0-rc1". */
static size_t version_length(const char *text)
{
    size_t hex = strspn(text, DIGITS "abcdef");
    if (hex >= SHORTEST_ID && !isalnum((unsigned char)text[hex]) && strcspn(text, DIGITS) < hex &&
        strspn(text, DIGITS) < hex)
        return hex;
    const char *at = text + (*text == 'v');
    if (!isdigit((unsigned char)*at))
        return 0;
    at += strspn(at, DIGITS);
    const char *first_end = at;
    while (*at && strchr("._-", *at) && isdigit((unsigned char)at[1]) && !text_after(at, ".7z"))
        at += 1 + strspn(at + 1, DIGITS);
    const char *candidate = text_after(at + (*at == '-'), "rc");
    if (candidate && isdigit((unsigned char)*candidate))
        at = candidate + strspn(candidate, DIGITS);
    else if (at > first_end && islower((unsigned char)*at))
        at++;
    return isalnum((unsigned char)*at) ? 0 : (size_t)(at - text);
}

/* A forge's archive is named by its version alone, so the name is that of the repository. */
static char *find_name(const char *pattern)
{
    SCOPED char *path = text_slice(pattern, strcspn(pattern, "?"));
    char *forge = strstr(path, "/archive/");
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        size_t length = strcspn(slash + 1, " .");
        while (length && strchr("-_", slash[length]))
            length--;
        if (length)
            return text_slice(slash + 1, length);
        if (forge && forge < slash)
            slash = forge;
    }
    return text_copy(path);
}

void versioned_url_parse(struct versioned_url *parsed, const char *url)
{
    const char *host = strstr(url, "://");
    const char *at = strchrnul(host ? host + strlen("://") : url, '/');
    SCOPED_BUFFER struct buffer pattern = {0};
    *parsed = (struct versioned_url){0};
    buffer_add(&pattern, url, (size_t)(at - url));
    while (*at) {
        size_t length = *at != '/' && strchr("/-_", at[-1]) ? version_length(at) : 0;
        if (length)
            strings_add_owned(&parsed->versions, text_slice(at, length));
        buffer_add(&pattern, length ? " " : at, 1);
        at += MAX(length, 1);
    }
    if (parsed->versions.count) {
        parsed->pattern = buffer_take(&pattern);
        parsed->name = find_name(parsed->pattern);
    }
}

void versioned_url_free(struct versioned_url *parsed)
{
    free(parsed->pattern);
    free(parsed->name);
    strings_free(&parsed->versions);
}

const char *versioned_url_difference(const struct versioned_url *a, const struct versioned_url *b)
{
    if (!text_equal(a->pattern, b->pattern) || a->versions.count != b->versions.count)
        return NULL;
    for (size_t i = a->versions.count; i-- > 0;)
        if (!text_equal(a->versions.items[i], b->versions.items[i]))
            return a->versions.items[i];
    return NULL;
}
