#include "parser_library.h"

#ifdef WITH_LLHTTP

void library_start(struct library *library, const library_callbacks *callbacks, void *context)
{
    *library = (struct library){.callbacks = callbacks};
    llhttp_init(&library->state, HTTP_REQUEST, callbacks);
    library->state.data = context;
    /* RFC 9112 allows a bare LF in the head, but not in chunks. Hand-written requests have it. */
    llhttp_set_lenient_optional_cr_before_lf(&library->state, 1);
}

size_t library_parse(struct library *library, const char *data, size_t length, const char **fault)
{
    llhttp_t *state = &library->state;
    size_t skipped = library->read_ahead;
    library->head_just_ended = false;
    llhttp_errno_t status = llhttp_execute(state, data + skipped, length - skipped);
    size_t used = status == HPE_OK ? length : (size_t)(llhttp_get_error_pos(state) - data);
    *fault = status == HPE_OK || status == HPE_PAUSED ? NULL : llhttp_get_error_reason(state);
    if (status == HPE_PAUSED)
        llhttp_resume(state);
    library->read_ahead = library->head_just_ended;
    return *fault ? 0 : used - library->read_ahead;
}

int library_pause(struct library *library)
{
    return HPE_PAUSED;
}

bool library_end_head(struct library *library)
{
    library->head_just_ended = true;
    llhttp_set_lenient_optional_cr_before_lf(&library->state, 0);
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
