/* The response to a fetch, and what we tell the person behind it, where the protocol lets us. */
#pragma once

#include "depmirror/base/flight.h"
#include "depmirror/git/request.h"
#include "depmirror/http/exchange.h"

/* Set the first two members, and zero the rest. */
struct talk {
    struct exchange *exchange;
    const struct git_request *request;
    enum outcome outcome;
    /* What we sent ahead, to open the side band, of what upload-pack will say. */
    const char *preface;
};

/* A line that git prints after "remote:". */
void talk_notice(struct talk *talk, const char *text);
/* Waits for a flight, with progress lines. Gives up if the client does. */
bool talk_await(struct talk *talk, struct flight *flight, const char *name, struct error *error);
/* Passes on upload-pack's output. False once the client is gone. */
bool talk_forward(struct talk *talk, const char *data, size_t length);
void talk_finish(struct talk *talk);
/* Logs the error, and ends the response with it. git hides the body of a failed POST. */
void talk_fail(struct talk *talk, const struct error *error);
