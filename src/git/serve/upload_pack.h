/* Answers one fetch command. serve.c calls the steps of a fetch in this order: look up, check
 * --frozen, fill, send. */
#pragma once

#include "build.h"
#include "depmirror/git/serve/client.h"
#include "sideband.h"

/* Set the first three members, and zero the rest. */
struct upload_pack {
    struct git_client *client;
    struct sideband *sideband; /* It has the parsed request, and the outcome so far. */
    const struct buffer *body; /* The request as it came. */

    struct need need;
    struct pack_request pack_request;
    struct cached_pack cached;    /* The ready-made response, if there is one. */
    bool has_all;                 /* The mirror has every object that is needed. */
    struct pack_stream *stream;   /* The streamed pack, if that is the response. */
    struct pack_stream *unstored; /* A streamed pack that is whole, but cannot be mirrored. */
};

#define SCOPED_UPLOAD_PACK CLEANUP(upload_pack_free)

/* Works out which objects are needed, and whether the mirror has them, or has the response. */
bool upload_pack_look_up(struct upload_pack *fetch, struct error *error);
/* Fails unless a pin reaches every want. It may fill the pins' history to find out. */
bool upload_pack_check_frozen(struct upload_pack *fetch, struct error *error);
/*
 * Fetches what is missing from upstream, with progress lines. That makes the outcome a miss. It may
 * send upstream's pack as it arrives, except for the trailer.
 */
bool upload_pack_fill(struct upload_pack *fetch, struct error *error);
/* After upload_pack_fill() has failed with `why`, ends the response if there is an `unstored`. */
bool upload_pack_pass_through(const struct upload_pack *fetch, const struct error *why);
/* Whether the pack is not indexed yet. The client's view is then the one from before the fill. */
bool upload_pack_is_deferred(const struct upload_pack *fetch);
/* Ends a streamed pack, sends the cached response, or builds one and sends it as it grows. */
bool upload_pack_send(const struct upload_pack *fetch, struct error *error);
void upload_pack_free(struct upload_pack *fetch);
