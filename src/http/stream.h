/*
 * A buffered socket, plain or TLS. All activity on it activates one `wake` event. So the owner does
 * all its work in one place, with no library callback on the stack.
 *
 * libevent's bufferevent is not used, because each write there costs a loop iteration and two
 * epoll_ctl calls.
 */
#pragma once

#include <openssl/ossl_typ.h>
#include <stdbool.h>
#include <stdint.h>

struct event;

/* A zeroed stream is closed. */
struct stream {
    int fd;
    SSL *session; /* NULL while plain */
    SSL *outer;   /* The enclosing session, after a CONNECT inside TLS. */
    struct evbuffer *input;
    int64_t received_at; /* By clock_now_ns(). All of `input` had arrived by this time. */
    struct evbuffer *output;
    struct {
        int fd; /* borrowed */
        uint64_t at;
        uint64_t end;
    } file; /* Sent after `output`. Add to neither until this range is sent. */

    struct event *wake;
    struct event *readable;
    struct event *writable;
    struct event *watch; /* NULL until stream_watch_for_reset(). */
    bool reading;
    bool writing;
    bool corked;
    bool read_wants_write; /* TLS must write before it can read. */

    bool ended;  /* the peer will send no more */
    bool failed; /* nothing more can be sent or received */
    bool shut;   /* we will send no more */
    unsigned long tls_error;
};

/* Takes ownership of `fd`. */
void stream_open(struct stream *stream, int fd, struct event *wake);
/* Takes ownership of `session`. The input so far must be the start of the client's handshake. */
void stream_start_tls(struct stream *stream, SSL *session);
/* Applies backpressure: stops reading while the input buffer is full, and resumes after. */
void stream_update_reading(struct stream *stream);

uint64_t stream_unsent(const struct stream *stream);
/* Sends a bounded amount. If some is left, the owner is woken when it is time to call again. */
void stream_flush(struct stream *stream);

/* Sends close_notify and FIN. All output must have been sent. */
void stream_shutdown(struct stream *stream);
/* For a stream that has ended: wakes its owner a few times a second, and fails it after a reset. */
void stream_watch_for_reset(struct stream *stream);
/* Makes stream_close() reset the connection. */
void stream_reset_on_close(struct stream *stream);
void stream_close(struct stream *stream);

/* Forwards input, and then the end of input. Returns whether this direction is finished. */
bool stream_relay(struct stream *from, struct stream *to);
