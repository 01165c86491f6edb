#include "depmirror/git/protocol/pktline.h"

#include "depmirror/base/digest.h"
#include "depmirror/base/text.h"

#include <string.h>

#define LENGTH_SIZE 4

enum pkt_kind pkt_next(const struct buffer *input, size_t *offset, struct pkt *pkt)
{
    size_t left = input->length - *offset;
    unsigned char bytes[2];
    if (left < LENGTH_SIZE)
        return PKT_INCOMPLETE;
    if (!hex_decode(bytes, input->data + *offset, sizeof(bytes)))
        return PKT_MALFORMED;
    size_t length = (size_t)bytes[0] << 8 | bytes[1];
    if (length <= 1) {
        *offset += LENGTH_SIZE;
        return length ? PKT_DELIMITER : PKT_FLUSH;
    }
    if (length < LENGTH_SIZE || length > PKT_LIMIT)
        return PKT_MALFORMED;
    if (length > left)
        return PKT_INCOMPLETE;
    *pkt = (struct pkt){input->data + *offset + LENGTH_SIZE, length - LENGTH_SIZE};
    *offset += length;
    return PKT_DATA;
}

char *pkt_text(const struct pkt *pkt)
{
    bool newline = pkt->length && pkt->data[pkt->length - 1] == '\n';
    return text_slice(pkt->data, pkt->length - newline);
}

static bool mentions(const char *message, const char *const *words)
{
    while (*words && !strcasestr(message, *words))
        words++;
    return *words != NULL;
}

bool pkt_error(const char *message, struct error *error)
{
    static const char *const temporary[] = {
        "retry",    "try again", "later",   "temporar", "rate limit", "rate-limit", "too many",
        "overload", "busy",      "throttl", "timeout",  "timed out",  NULL};
    static const char *const login[] = {"authenticat", "unauthorized", "anonymous",
                                        "log in",      "login",        "sign in",
                                        "credentials", "token",        NULL};
    bool is_temporary = mentions(message, temporary);
    error_set(error, is_temporary ? ERROR_TRANSIENT : ERROR_UPSTREAM, "upstream says: %.500s",
              message);
    if (is_temporary)
        error->upstream_status = 503;
    if (!mentions(message, login))
        return false;
    error->upstream_status = is_temporary ? 429 : 0;
    strcpy(error->challenge, "Basic realm=\"depmirror\"");
    return error_hint(error,
                      "give git credentials for this host, such as a token in a credential helper");
}

void pkt_add_bytes(struct buffer *output, const void *data, size_t length)
{
    length = MIN(length, PKT_LIMIT - LENGTH_SIZE);
    buffer_format(output, "%04zx", length + LENGTH_SIZE);
    buffer_add(output, data, length);
}

void pkt_add(struct buffer *output, const char *format, ...)
{
    SCOPED_BUFFER struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&line, format, arguments);
    va_end(arguments);
    buffer_add_text(&line, "\n");
    pkt_add_bytes(output, line.data, line.length);
}

void pkt_add_band(struct buffer *output, enum pkt_band band, const char *text)
{
    SCOPED_BUFFER struct buffer line = {0};
    buffer_format(&line, "%c%s", band, text);
    pkt_add_bytes(output, line.data, line.length);
}

void pkt_add_flush(struct buffer *output)
{
    buffer_add_text(output, "0000");
}

void pkt_add_delimiter(struct buffer *output)
{
    buffer_add_text(output, "0001");
}

bool pkt_copy_without(struct buffer *output, const struct buffer *input, const char *line)
{
    bool found = false;
    size_t offset = 0;
    struct pkt pkt;
    for (enum pkt_kind kind = PKT_DATA; kind != PKT_INCOMPLETE && kind != PKT_MALFORMED;) {
        size_t start = offset;
        kind = pkt_next(input, &offset, &pkt);
        SCOPED char *text = kind == PKT_DATA ? pkt_text(&pkt) : NULL;
        if (text_equal(text, line))
            found = true;
        else
            buffer_add(output, buffer_text(input) + start, offset - start);
    }
    buffer_add(output, buffer_text(input) + offset, input->length - offset);
    return found;
}
