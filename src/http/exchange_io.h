/* The functions of an exchange that only connection.c calls, always on the connection's loop. */
#pragma once

#include "depmirror/base/buffer.h"

#include <openssl/ossl_typ.h>
#include <stdint.h>

struct event;
struct exchange;
struct request;
struct stream;

/* Takes ownership of `request`. `wake` is activated whenever the handler changes something. */
struct exchange *exchange_new(struct request *request, struct event *wake);
/* Computes the request's fingerprint. Call it just before the handler. */
void exchange_set_fingerprint(struct exchange *exchange);
/* Logs the request, tells the handler that the client is gone, and drops the reference. */
void exchange_detach(struct exchange *exchange, uint64_t unsent);

/* Puts off "100 Continue" until the handler reads the body. */
void exchange_defer_continue(struct exchange *exchange);
/* Whether the response is a 101. */
bool exchange_is_upgraded(struct exchange *exchange);
bool exchange_has_room(struct exchange *exchange);
/* Passes body bytes to the handler, or drops them if it has finished. After a 101, more follow the
 * last. */
void exchange_feed(struct exchange *exchange, const struct buffer *body, bool last);

/*
 * A client that has stopped sending may still be reading, or may be gone. Only a write shows which.
 * So if nothing has been sent, this sends the first byte, which is the same in every response.
 */
void exchange_probe_client(struct exchange *exchange, struct stream *stream);

enum exchange_state {
    EXCHANGE_BUSY,     /* The handler has not written more yet. */
    EXCHANGE_MORE,     /* More is queued; call again. */
    EXCHANGE_COMPLETE, /* The whole response is in the stream, or sent. */
    EXCHANGE_BROKEN,   /* The handler has ended without completing the response. */
};

/*
 * Moves the next part of the response to the stream, which must have nothing unsent. That part may
 * be a range of the exchange's file. So do not detach the exchange until the part is sent or the
 * stream is closed.
 */
enum exchange_state exchange_drain(struct exchange *exchange, struct stream *stream);

/* What the connection does after a whole response. The caller owns `session` and `relay_fd`. */
struct after_response {
    bool close;
    SSL *session;
    int relay_fd;
};
struct after_response exchange_take_after_response(struct exchange *exchange);
