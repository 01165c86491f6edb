/* The connection's side of an exchange. Called on the connection's loop only. */
#pragma once

#include "depmirror/http/exchange.h"

struct evbuffer;
struct event;

/* Takes `request`. `wake` is activated whenever the handler has done something. */
struct exchange *exchange_new(struct request *request, struct event *wake);
/* Logs the request, tells the handler that the client is gone, and drops the reference. */
void exchange_detach(struct exchange *exchange, size_t unsent);

bool exchange_has_room(struct exchange *exchange);
/* Passes body bytes to the handler, or drops them if it has finished. */
void exchange_feed(struct exchange *exchange, const struct buffer *body, bool last);

enum exchange_state {
    EXCHANGE_BUSY,
    EXCHANGE_WHOLE,  /* all of the response is in the output, or sent */
    EXCHANGE_BROKEN, /* there will be no more, and it is not whole */
};

/*
 * Moves a bounded amount of the response to `output`. With `zero_copy` that may be a reference to a
 * file, so the exchange must stay attached until the output is sent or freed.
 */
enum exchange_state exchange_drain(struct exchange *exchange, struct evbuffer *output,
                                   bool zero_copy);

/* What the connection does after a whole response. The caller owns `session` and `relay_fd`. */
struct sequel {
    bool close;
    SSL *session;
    int relay_fd;
};
struct sequel exchange_take_sequel(struct exchange *exchange);
