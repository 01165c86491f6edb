#include "depmirror/http/parser.h"

#include "parser_library.h"

#include <stdlib.h>
#include <string.h>

/* The most that one call gives the library. http-parser's own limit of 80 KiB is then never met. */
#define FEED_LIMIT 16384

struct parser {
    struct library library;
    struct request_head head;
    struct buffer target;
    struct buffer name;
    struct buffer value;
    bool in_value;
    struct buffer raw_head;
    bool method_done;
    bool target_done;
    bool head_done;
    bool in_chunk;
    bool chunk_ended;
    char last_bytes[2];
    size_t framing; /* The bytes around the current chunk's data: size, extensions and trailers. */

    /* For the duration of one parser_feed(). */
    enum parser_event event;
    struct buffer *body;
    size_t body_added;
    struct error *error;
};

void request_head_free(struct request_head *head)
{
    free(head->target);
    headers_free(&head->headers);
    *head = (struct request_head){0};
}

static int reject(struct parser *parser, int status, const char *cause)
{
    error_set(parser->error, ERROR_INPUT, "%s", cause);
    parser->error->reply_status = status;
    parser->event = PARSER_ERROR;
    return -1;
}

static int pause_with(struct parser *parser, enum parser_event event)
{
    parser->event = event;
    return library_pause(&parser->library);
}

static int finish_field(struct parser *parser)
{
    if (!parser->in_value)
        return 0;
    const char *name = buffer_text(&parser->name);
    if (parser->head.headers.count == REQUEST_FIELD_LIMIT)
        return reject(parser, 431, "the request has more than 100 header fields");
    if (strlen(parser->value.data) != parser->value.length ||
        !header_is_valid(name, parser->value.data))
        return reject(parser, 400, "a header field contains a forbidden character");
    headers_add(&parser->head.headers, name, text_trim(parser->value.data));
    buffer_clear(&parser->name);
    buffer_clear(&parser->value);
    parser->in_value = false;
    return 0;
}

static int on_name(library_state *library, const char *data, size_t length)
{
    struct parser *parser = library->data;
    if (parser->head_done) /* a trailer */
        return 0;
    if (finish_field(parser) != 0)
        return -1;
    buffer_add(&parser->name, data, length);
    return 0;
}

static int on_value(library_state *library, const char *data, size_t length)
{
    struct parser *parser = library->data;
    if (parser->head_done)
        return 0;
    parser->in_value = true;
    buffer_add(&parser->value, data, length);
    return 0;
}

static int on_head(library_state *library)
{
    struct parser *parser = library->data;
    struct request_head *head = &parser->head;
    if (finish_field(parser) != 0)
        return -1;

    SCOPED_STRINGS struct strings codings = {0};
    headers_list(&head->headers, "Transfer-Encoding", &codings);
    bool chunked = library->flags & F_CHUNKED;
    bool has_length = headers_get(&head->headers, "Content-Length") != NULL;
    if (headers_get(&head->headers, "Transfer-Encoding") &&
        (!chunked || codings.count != 1 || has_length || library->http_minor == 0))
        return reject(parser, 400, "the length of the request's body is ambiguous");
    if (has_length && library->content_length > INT64_MAX)
        return reject(parser, 400, "the request's Content-Length is too large");

    head->target = buffer_take(&parser->target);
    head->http_1_0 = library->http_minor == 0;
    head->keep_alive = library_end_head(&parser->library);
    if (chunked || has_length)
        head->body_length = chunked ? -1 : (int64_t)library->content_length;
    parser->head_done = true;
    return pause_with(parser, PARSER_HEAD);
}

static int on_body(library_state *library, const char *data, size_t length)
{
    struct parser *parser = library->data;
    buffer_add(parser->body, data, length);
    parser->body_added += length;
    parser->in_chunk = library->flags & F_CHUNKED;
    return 0;
}

static int on_chunk_end(library_state *library)
{
    struct parser *parser = library->data;
    parser->chunk_ended = parser->in_chunk;
    parser->in_chunk = false;
    return parser->chunk_ended ? pause_with(parser, PARSER_MORE) : 0;
}

static int on_end(library_state *library)
{
    return pause_with(library->data, PARSER_END);
}

static void restart(struct parser *parser)
{
    static const library_callbacks callbacks = {
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_chunk_complete = on_chunk_end,
        .on_message_complete = on_end,
    };
    library_start(&parser->library, &callbacks, parser);
    buffer_clear(&parser->raw_head);
    parser->method_done = parser->target_done = parser->head_done = false;
    parser->framing = 0;
}

struct parser *parser_new(void)
{
    struct parser *parser = NEW(struct parser);
    restart(parser);
    return parser;
}

void parser_free(struct parser *parser)
{
    request_head_free(&parser->head);
    buffer_free(&parser->raw_head);
    buffer_free(&parser->target);
    buffer_free(&parser->name);
    buffer_free(&parser->value);
    free(parser);
}

/* Distributions build http-parser in its lax mode, which does not check delimiters. */
static void check_delimiters(struct parser *parser, enum parser_event event)
{
    if (parser->chunk_ended && memcmp(parser->last_bytes, "\r\n", 2) != 0)
        reject(parser, 400, "a chunk is longer than its declared size");
    parser->chunk_ended = false;
    if (event != PARSER_HEAD)
        return;
    const char *head = parser->raw_head.data + strspn(parser->raw_head.data, "\r\n");
    if (!memmem(head, strcspn(head, "\r\n"), " HTTP/1.", strlen(" HTTP/1.")))
        reject(parser, 400, "the request is not HTTP/1.0 or HTTP/1.1");
    /* At this point the library has not consumed the head's last byte. */
    for (const char *at = head; (at = strchr(at, '\r')) && *++at;)
        if (*at != '\n')
            reject(parser, 400, "the request's head has a bare carriage return");
}

/* The libraries know only a fixed list of methods. Returns the number of bytes used. */
static size_t read_method(struct parser *parser, const char *data, size_t length)
{
    char *method = parser->head.method;
    for (size_t used = 0; used < length; used++) {
        char letter = data[used];
        size_t known = strlen(method);
        if (letter == ' ' && known) {
            parser->method_done = true;
            return used + 1;
        }
        if (known < REQUEST_METHOD_LIMIT && header_is_valid((char[]){letter, '\0'}, "")) {
            method[known] = letter;
        } else if (known || (letter != '\r' && letter != '\n')) {
            reject(parser, 400, "the request does not start with an HTTP method");
            return used;
        }
    }
    return length;
}

/*
 * llhttp refuses a URL with non-ASCII bytes, which curl sends. So we read the target too, and give
 * the library a method and a target that have the same syntax after them.
 */
static size_t read_target(struct parser *parser, const char *data, size_t length)
{
    size_t used = 0;
    while (used < length && (unsigned char)data[used] > ' ' && data[used] != 0x7f)
        used++;
    buffer_add(&parser->target, data, used);
    if (parser->target.length > REQUEST_TARGET_LIMIT)
        reject(parser, 414, "the request's URL is longer than 32 KiB");
    else if (used < length && data[used] != ' ')
        reject(parser, 400,
               "the request's URL has a control character, or no HTTP version follows");
    if (used == length || parser->event == PARSER_ERROR)
        return used;
    if (parser->target.length) {
        const char *start = text_equal(parser->head.method, "CONNECT") ? "CONNECT a:1 " : "GET / ";
        const char *fault;
        library_parse(&parser->library, start, strlen(start), &fault);
        parser->target_done = true;
    }
    return used + 1;
}

enum parser_event parser_feed(struct parser *parser, const char *data, size_t length, size_t *used,
                              struct buffer *body, struct error *error)
{
    parser->event = PARSER_MORE;
    parser->body = body;
    parser->body_added = 0;
    parser->error = error;
    bool in_head = !parser->head_done;
    const char *fault = NULL;
    length = MIN(length, FEED_LIMIT);
    *used = !parser->method_done   ? read_method(parser, data, length)
            : !parser->target_done ? read_target(parser, data, length)
                                   : library_parse(&parser->library, data, length, &fault);
    if (in_head)
        buffer_add(&parser->raw_head, data, *used);
    else if (!fault)
        parser->framing += *used - parser->body_added;
    for (size_t i = *used - MIN(*used, 2); i < *used; i++) {
        parser->last_bytes[0] = parser->last_bytes[1];
        parser->last_bytes[1] = data[i];
    }

    if (parser->raw_head.length > REQUEST_HEAD_LIMIT)
        reject(parser, 431, "the request's head is longer than 64 KiB");
    else if (parser->framing > REQUEST_HEAD_LIMIT)
        reject(parser, 431, "a chunk's extensions or the trailers are longer than 64 KiB");
    else if (fault && parser->event != PARSER_ERROR)
        reject(parser, 400, fault);

    if (parser->chunk_ended)
        parser->framing = 0;
    if (parser->event != PARSER_ERROR)
        check_delimiters(parser, in_head ? parser->event : PARSER_MORE);
    if (parser->event == PARSER_END)
        restart(parser);
    return parser->event;
}

void parser_take_head(struct parser *parser, struct request_head *head)
{
    *head = parser->head;
    parser->head = (struct request_head){0};
}
