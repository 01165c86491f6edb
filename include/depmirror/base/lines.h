/* Reads the files that people edit, so that CRLF, a BOM and stray spaces make no difference. */
#pragma once

#include "depmirror/base/error.h"

/* Gets a trimmed line, which it may change, and its number. */
typedef bool line_handler(void *context, char *line, unsigned number, struct error *error);

#define LINE_LIMIT 16384

/*
 * Calls `handler` for each line that is neither blank nor a `#` comment; with `comments`, for those
 * too. A failure's cause is prefixed with "name:number".
 */
bool lines_each(const char *name, const char *data, size_t length, bool comments,
                line_handler *handler, void *context, struct error *error);
