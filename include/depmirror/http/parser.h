/* Parses HTTP/1 requests with llhttp or http-parser, and rejects what they wrongly accept. */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/error.h"
#include "depmirror/http/headers.h"

#define REQUEST_METHOD_LIMIT 31
#define REQUEST_TARGET_LIMIT 32768
#define REQUEST_HEAD_LIMIT 65536
#define REQUEST_FIELD_LIMIT 100

struct request_head {
    char method[REQUEST_METHOD_LIMIT + 1];
    char *target;
    struct headers headers;
    bool http_1_0;
    bool keep_alive;
    int64_t body_length; /* -1 if chunked */
};

void request_head_free(struct request_head *head);

enum parser_event {
    PARSER_MORE,  /* call again with the input that was not used, or with more */
    PARSER_HEAD,  /* call parser_take_head() */
    PARSER_END,   /* the request is whole; the next call starts another */
    PARSER_ERROR, /* `error->status` is the status to answer with; do not call again */
};

struct parser *parser_new(void);
void parser_free(struct parser *parser);

/* Parses up to the next event, and adds any body bytes to `body`. `length` is not 0. */
enum parser_event parser_feed(struct parser *parser, const char *data, size_t length, size_t *used,
                              struct buffer *body, struct error *error);
void parser_take_head(struct parser *parser, struct request_head *head);
