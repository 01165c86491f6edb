/*
 * A socket with buffers, plain or TLS. Whatever happens on it activates one event, so its owner
 * does all its work in one place, with no library callback on the stack.
 */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

struct event;

struct stream {
    int fd;
    SSL *session; /* NULL while plain */
    struct bufferevent *events;
    struct evbuffer *input;
    struct evbuffer *output;
    struct event *wake;
    bool ended;  /* the peer will send no more */
    bool failed; /* nothing more can be sent or received */
    bool shut;   /* we will send no more */
    unsigned long tls_error;
};

/* Takes `fd`, also on failure. */
bool stream_open(struct stream *stream, int fd, struct event *wake);
/* Takes `session`. The input so far is the start of the client's handshake. */
void stream_start_tls(struct stream *stream, SSL *session);
/* Stops reading while much input is unused, and resumes once it is not. */
void stream_pace(struct stream *stream);
/* Sends close_notify and FIN. The output must be empty. */
void stream_shut(struct stream *stream);
/* Makes stream_close() reset the connection. */
void stream_reset_on_close(struct stream *stream);
void stream_close(struct stream *stream);

/* Passes input on, and then its end. Returns whether that direction is finished. */
bool stream_relay(struct stream *from, struct stream *to);
