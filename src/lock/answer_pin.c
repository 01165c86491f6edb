#include "depmirror/lock/answer_pin.h"

#include "depmirror/base/buffer.h"

#include <stdlib.h>
#include <string.h>

static bool read_header(struct answer_pin *pin, const char *word, struct error *error)
{
    const char *equals = strchr(word, '=');
    SCOPED char *name = equals ? text_slice(word, (size_t)(equals - word)) : NULL;
    SCOPED char *value = equals ? url_decode(equals + 1) : NULL;
    if (!value || !header_is_valid(name, value))
        return error_set(error, ERROR_INPUT, "'%s' is not a header as NAME=VALUE", word);
    text_lower(name);
    headers_add(&pin->headers, name, value);
    return true;
}

bool status_is_absence(int status)
{
    return status == 403 || status == 404 || status == 410;
}

/* A reader of format 2 rejects a 403, and asks for proof of access before a private absence. */
int answer_pin_lock_format(const struct answer_pin *pin)
{
    return pin->status == 403 || (status_is_absence(pin->status) && pin->is_private) ? 3 : 2;
}

static bool check_status(const struct answer_pin *pin, struct error *error)
{
    if (status_is_redirect(pin->status))
        return headers_get(&pin->headers, "Location") ||
               error_set(error, ERROR_INPUT, "the redirect has no location=URL");
    return status_is_absence(pin->status) || (pin->status == 200 && pin->is_head) ||
           error_set(error, ERROR_INPUT,
                     "the status is not a redirect, 403, 404, 410, or a 200 to HEAD");
}

bool answer_pin_parse(struct answer_pin *pin, const struct strings *words, struct error *error)
{
    static const char *const methods[] = {"GET", "HEAD", NULL};
    SCOPED_URL struct url url = {0};
    uint64_t status;
    *pin = (struct answer_pin){0};
    if (words->count < 4 || !text_is_one_of(words->items[2], methods) ||
        !text_to_number(words->items[3], &status) || status > 599)
        return error_set(error, ERROR_INPUT,
                         "expected: answer URL GET|HEAD STATUS [NAME=VALUE...]");
    if (!url_parse(&url, words->items[1], error))
        return false;
    pin->url = url_unsigned(&url);
    pin->is_head = strcasecmp(words->items[2], "HEAD") == 0;
    pin->status = (int)status;
    for (size_t i = 4; i < words->count; i++) {
        if (text_equal(words->items[i], "private"))
            pin->is_private = true;
        else if (text_equal(words->items[i], "signed"))
            pin->is_signed = true;
        else if (!read_header(pin, words->items[i], error))
            return false;
    }
    return check_status(pin, error);
}

char *answer_pin_format(const struct answer_pin *pin)
{
    struct buffer line = {0};
    buffer_format(&line, "answer %s %s %d%s%s", pin->url, pin->is_head ? "HEAD" : "GET",
                  pin->status, pin->is_private ? " private" : "", pin->is_signed ? " signed" : "");
    for (size_t i = 0; i < pin->headers.count; i++) {
        const struct header *field = &pin->headers.items[i];
        buffer_format(&line, " %s=", field->name);
        for (const unsigned char *at = (const unsigned char *)field->value; *at; at++)
            buffer_format(&line, *at <= ' ' || *at > '~' || *at == '%' ? "%%%02X" : "%c", *at);
    }
    return buffer_take(&line);
}

bool answer_pin_target(const struct answer_pin *pin, struct url *target)
{
    const char *location = headers_get(&pin->headers, "Location");
    SCOPED_URL struct url base = {0};
    return status_is_redirect(pin->status) && url_parse(&base, pin->url, IGNORE_ERROR) &&
           url_resolve(target, &base, location, IGNORE_ERROR);
}

struct answer_pin *answer_pin_copy(const struct answer_pin *pin)
{
    struct answer_pin *copy = NEW(struct answer_pin);
    *copy = *pin;
    copy->url = text_copy(pin->url);
    copy->headers = (struct headers){0};
    headers_add_all(&copy->headers, &pin->headers);
    return copy;
}

void answer_pin_free(struct answer_pin *pin)
{
    free(pin->url);
    headers_free(&pin->headers);
    *pin = (struct answer_pin){0};
}
