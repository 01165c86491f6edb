/* Conditional and range requests (RFC 9110, sections 13 and 14), against a 200 that we hold. */
#pragma once

#include "depmirror/http/headers.h"

struct selection {
    int status; /* 200, 206, 304, 412 or 416 */
    uint64_t start;
    uint64_t end; /* exclusive */
};

/* Several ranges in one request get the whole content, as the standard allows. */
struct selection conditional_select(const struct headers *request, const struct headers *response,
                                    uint64_t size);

/* The ETag or date that may stand in an If-Range, or NULL. */
const char *conditional_validator(const struct headers *response);

/* Parses "bytes START-END/TOTAL", or the form with a star for the range, which sets `start` to -1.
 */
bool conditional_parse_content_range(const char *value, int64_t *start, int64_t *total);
