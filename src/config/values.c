#include "depmirror/config/values.h"

#include "depmirror/base/address.h"
#include "depmirror/base/repo_name.h"

#include <stdlib.h>
#include <string.h>

bool config_check_listen(const char *value, struct error *error)
{
    SCOPED char *host = NULL;
    int port = -1;
    if (url_parse_authority(value, &host, &port, error) && port >= 0)
        return true;
    error_set(error, ERROR_INPUT, "'%s' is not HOST:PORT", value);
    return error_hint(error, "write it as 127.0.0.1:8417 or [::1]:8417");
}

bool config_check_network(const char *value, struct error *error)
{
    return address_pattern_check(value, false, error);
}

bool config_check_host(const char *value, struct error *error)
{
    return address_pattern_check(value, true, error);
}

bool config_check_port(const char *value, struct error *error)
{
    uint64_t port;
    return (text_to_number(value, &port) && *value != '0' && port <= UINT16_MAX) ||
           error_set(error, ERROR_INPUT, "'%s' is not a port, from 1 to 65535", value);
}

/* A token must be usable in a URL without escaping. The error message never shows it. */
bool config_check_token(const char *value, struct error *error)
{
    if (strlen(value) >= 16 && !value[strspn(value, CONFIG_TOKEN_CHARACTERS)])
        return true;
    error_set(error, ERROR_INPUT, "a token is 16 or more letters, digits and ._-~");
    return error_hint(error,
                      "make one with `openssl rand -hex 16`, and put each token on its own line");
}

bool config_check_proxy(const char *value, struct error *error)
{
    static const char *const schemes[] = {"http", "socks5", "socks5h", NULL};
    const char *separator = strstr(value, "://");
    SCOPED char *scheme = separator ? text_slice(value, (size_t)(separator - value)) : NULL;
    SCOPED char *as_http = text_format("http://%s", separator ? separator + 3 : value);
    SCOPED_URL struct url url = {0};
    if ((!scheme || text_is_one_of(scheme, schemes)) && url_parse(&url, as_http, error))
        return true;
    SCOPED char *shown = url_redact(value);
    error_set(error, ERROR_INPUT, "'%s' is not the URL of an http or socks5 proxy", shown);
    return error_hint(error, "write it as http://localhost:7890, socks5://localhost:1080 or none");
}

bool config_check_fallback(const char *value, struct error *error)
{
    struct config_fallback fallback;
    bool valid = config_fallback_parse(&fallback, value, error);
    config_fallback_free(&fallback);
    return valid;
}

bool config_check_repository(const char *value, struct error *error)
{
    SCOPED_REPO_NAME struct repo_name repo = {0};
    if (strpbrk(value, " \t"))
        return error_set(error, ERROR_INPUT, "expected one URL, with no spaces");
    return repo_name_parse(&repo, value, error);
}

bool config_check_download(const char *value, struct error *error)
{
    SCOPED_URL struct url url = {0};
    if (strpbrk(value, " \t"))
        return error_set(error, ERROR_INPUT, "expected one URL, with no spaces");
    return url_parse(&url, value, error);
}

bool config_check_mirror(const char *value, struct error *error)
{
    SCOPED_URL struct url url = {0};
    if (url_parse(&url, value, error) && text_equal(url.path, "/") && !url.query)
        return true;
    SCOPED char *shown = url_redact(value);
    error_set(error, ERROR_INPUT, "'%s' is not an http:// or https:// URL without a path", shown);
    return error_hint(error, "write it as http://HOST:PORT, or with a lock's name and a token as "
                             "http://NAME:TOKEN@HOST:PORT");
}

/* libcurl 7.88 signs the path without encoding it, so it may have nothing that S3 would encode. */
bool config_check_bucket(const char *value, struct error *error)
{
    SCOPED_URL struct url url = {0};
    if (url_parse(&url, value, error) && !url.user_info && !url.query &&
        !url.path[strspn(url.path, CONFIG_TOKEN_CHARACTERS "/")] && !strstr(url.path, "//") &&
        !strstr(url.path, "/."))
        return true;
    SCOPED char *shown = url_redact(value);
    error_set(error, ERROR_INPUT,
              "'%s' is not an http:// or https:// URL whose path has only letters, digits and ._-~",
              shown);
    return error_hint(error, "write it as https://HOST/BUCKET or https://BUCKET.HOST, with an "
                             "optional /PREFIX; the keys go in bucket.key and bucket.secret");
}

bool config_check_region(const char *value, struct error *error)
{
    return (*value && strlen(value) <= 60 && !value[strspn(value, CONFIG_TOKEN_CHARACTERS)]) ||
           error_set(error, ERROR_INPUT, "'%s' is not a region, such as eu-west-1", value);
}

/* The value may be a secret, so the error message never shows it. */
bool config_check_header(const char *value, struct error *error)
{
    size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
    if (length && (!value[length] || text_equal(value + length, "*")))
        return true;
    error_set(error, ERROR_INPUT, "'%s' is not the name of a header", value);
    return error_hint(
        error, "write a name without a colon, such as X-Build-Id, or a prefix such as X-Ci-*");
}

bool config_check_word(const char *value, struct error *error)
{
    for (const char *at = value; *at; at++)
        if (*at <= ' ' || *at > '~')
            return error_set(error, ERROR_INPUT, "expected one word of printable ASCII");
    return true;
}

static char *without_trailing_slashes(char *text)
{
    while (text_ends_with(text, "/"))
        text[strlen(text) - 1] = '\0';
    return text;
}

static bool parse_fallback(struct config_fallback *fallback, const struct strings *words,
                           struct error *error)
{
    fallback->trusted = words->count == 3 && strcasecmp(words->items[2], "trusted") == 0;
    if (words->count != 2 && !fallback->trusted)
        return error_set(error, ERROR_INPUT, "expected PREFIX URL, and optionally 'trusted'");

    const char *given = words->items[0];
    SCOPED char *spelled = text_format("%s%s", strstr(given, "://") ? "" : "https://", given);
    SCOPED_URL struct url prefix = {0};
    SCOPED_URL struct url source = {0};
    if (!url_parse(&prefix, spelled, error) || !url_parse(&source, words->items[1], error))
        return false;
    if (source.user_info || source.query || prefix.query)
        return error_set(error, ERROR_INPUT, "a fallback's URL must not have user info or a query");
    if (fallback->trusted && !source.tls)
        return error_set(error, ERROR_INPUT, "a trusted fallback must be https://");

    SCOPED char *authority = url_authority(&prefix);
    fallback->prefix = without_trailing_slashes(text_format("%s%s", authority, prefix.path));
    fallback->url = without_trailing_slashes(url_text(&source));
    return true;
}

bool config_fallback_parse(struct config_fallback *fallback, const char *value, struct error *error)
{
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&words, value, " \t");
    *fallback = (struct config_fallback){0};
    return parse_fallback(fallback, &words, error) ||
           error_hint(error, "for example: github.com/madler/zlib https://gitee.com/mirrors/zlib");
}

void config_fallback_free(struct config_fallback *fallback)
{
    free(fallback->prefix);
    free(fallback->url);
}
