/* A growing run of bytes, kept NUL-terminated. Zero-initialise it. Callers cap what input adds. */
#pragma once

#include "depmirror/base/memory.h"

#include <stdarg.h>

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

#define SCOPED_BUFFER CLEANUP(buffer_free)

/* Makes room for that many more bytes, to spare a buffer of known size its growing. */
void buffer_reserve(struct buffer *buffer, size_t length);
void buffer_add(struct buffer *buffer, const void *data, size_t length);
void buffer_add_text(struct buffer *buffer, const char *text);
/* Adds each text, up to a NULL. */
__attribute__((sentinel)) void buffer_join(struct buffer *buffer, ...);
PRINTF_LIKE(2) void buffer_format(struct buffer *buffer, const char *format, ...);
void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments);
/* Removes bytes from the front. */
void buffer_drop(struct buffer *buffer, size_t length);
void buffer_clear(struct buffer *buffer);
/* The content, never NULL. */
const char *buffer_text(const struct buffer *buffer);
/* Hands the content to the caller and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
