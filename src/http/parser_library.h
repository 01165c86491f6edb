/*
 * One interface to llhttp and to http-parser, its unmaintained predecessor, which is all that
 * older distributions have. The Makefile chooses between them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef WITH_LLHTTP
#include <llhttp.h>
typedef llhttp_t library_state;
typedef llhttp_settings_t library_callbacks;
#else
#include <http_parser.h>
typedef http_parser library_state;
typedef http_parser_settings library_callbacks;
#endif

struct library {
    library_state state; /* Callbacks get a pointer to it. */
    const library_callbacks *callbacks;

    /* For llhttp: */
    bool head_done;
    bool after_cr;
    size_t read_ahead; /* The library has parsed this many of the bytes that are reported unused. */
};

/* Starts a request. `context` becomes `state.data`. */
void library_start(struct library *library, const library_callbacks *callbacks, void *context);

/*
 * Parses until a callback pauses or fails. Returns the number of bytes used, and sets `fault` to a
 * description, or to NULL. At the end of a head, the head's last byte is left unused. So there is
 * always input for the call that ends a request without a body.
 */
size_t library_parse(struct library *library, const char *data, size_t length, const char **fault);

/* A callback returns the result of this, to make library_parse() return. */
int library_pause(struct library *library);
/* The callback for the end of the head must call this. Returns whether the connection persists. */
bool library_end_head(struct library *library);
