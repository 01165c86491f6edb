#include "depmirror/base/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *reserve(struct buffer *buffer, size_t length)
{
    buffer->data = memory_grow(buffer->data, &buffer->capacity, buffer->length + length + 1, 1);
    return buffer->data + buffer->length;
}

void buffer_reserve(struct buffer *buffer, size_t length)
{
    *reserve(buffer, length) = '\0';
}

void buffer_add(struct buffer *buffer, const void *data, size_t length)
{
    char *end = reserve(buffer, length);
    if (length)
        memcpy(end, data, length);
    end[length] = '\0';
    buffer->length += length;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_join(struct buffer *buffer, ...)
{
    va_list texts;
    va_start(texts, buffer);
    for (const char *text; (text = va_arg(texts, const char *));)
        buffer_add_text(buffer, text);
    va_end(texts);
}

void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char *end = reserve(buffer, 64);
    size_t room = buffer->capacity - buffer->length;
    int length = vsnprintf(end, room, format, arguments);
    INVARIANT(length >= 0);
    if ((size_t)length >= room)
        vsnprintf(reserve(buffer, (size_t)length), (size_t)length + 1, format, again);
    va_end(again);
    buffer->length += (size_t)length;
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(buffer, format, arguments);
    va_end(arguments);
}

void buffer_drop(struct buffer *buffer, size_t length)
{
    INVARIANT(length <= buffer->length);
    if (!length)
        return;
    buffer->length -= length;
    memmove(buffer->data, buffer->data + length, buffer->length + 1);
}

void buffer_clear(struct buffer *buffer)
{
    buffer_drop(buffer, buffer->length);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer)
{
    buffer_add(buffer, "", 0);
    char *data = buffer->data;
    *buffer = (struct buffer){0};
    return data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
