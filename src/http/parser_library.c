#include "parser_library.h"

#ifdef WITH_LLHTTP

void library_start(struct library *library, const library_callbacks *callbacks, void *context)
{
    *library = (struct library){.callbacks = callbacks};
    llhttp_init(&library->state, HTTP_REQUEST, callbacks);
    library->state.data = context;
}

/*
 * RFC 9112 allows a bare LF in the head, and hand-written requests have it. llhttp's own option
 * for that misreads the request line in 9.2. So we stop before such an LF, and then supply the CR.
 * Returns how many bytes to parse now.
 */
static size_t mend_line_ends(struct library *library, const char *data, size_t length)
{
    if (data[0] == '\n' && !library->after_cr)
        llhttp_execute(&library->state, "\r", 1);
    size_t count = 1;
    while (count < length && (data[count] != '\n' || data[count - 1] == '\r'))
        count++;
    library->after_cr = data[count - 1] == '\r';
    return count;
}

size_t library_parse(struct library *library, const char *data, size_t length, const char **fault)
{
    llhttp_t *state = &library->state;
    size_t skipped = library->read_ahead;
    bool in_head = !library->head_done;
    if (in_head)
        length = mend_line_ends(library, data, length);
    llhttp_errno_t status = llhttp_execute(state, data + skipped, length - skipped);
    size_t used = status == HPE_OK ? length : (size_t)(llhttp_get_error_pos(state) - data);
    *fault = status == HPE_OK || status == HPE_PAUSED ? NULL : llhttp_get_error_reason(state);
    if (status == HPE_PAUSED)
        llhttp_resume(state);
    library->read_ahead = in_head && library->head_done;
    return *fault ? 0 : used - library->read_ahead;
}

int library_pause(struct library *library)
{
    return HPE_PAUSED;
}

bool library_end_head(struct library *library)
{
    library->head_done = true;
    return llhttp_should_keep_alive(&library->state);
}

#else

void library_start(struct library *library, const library_callbacks *callbacks, void *context)
{
    *library = (struct library){.callbacks = callbacks};
    http_parser_init(&library->state, HTTP_REQUEST);
    library->state.data = context;
}

size_t library_parse(struct library *library, const char *data, size_t length, const char **fault)
{
    size_t used = http_parser_execute(&library->state, library->callbacks, data, length);
    enum http_errno status = HTTP_PARSER_ERRNO(&library->state);
    *fault = status == HPE_OK || status == HPE_PAUSED ? NULL : http_errno_description(status);
    if (status == HPE_PAUSED)
        http_parser_pause(&library->state, 0);
    return used;
}

int library_pause(struct library *library)
{
    http_parser_pause(&library->state, 1);
    return 0;
}

bool library_end_head(struct library *library)
{
    return http_should_keep_alive(&library->state);
}

#endif
