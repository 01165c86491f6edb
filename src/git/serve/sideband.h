/* Sends the response to a fetch: our own progress and errors, and the output of upload-pack. */
#pragma once

#include "depmirror/base/flight.h"
#include "depmirror/git/fill/stream.h"
#include "depmirror/git/protocol/request.h"
#include "depmirror/http/exchange.h"
#include "depmirror/store/pack_cache.h"

#define SIDEBAND_TICK_MS 1000

/* Set the first three members, and zero the rest. */
struct sideband {
    struct exchange *exchange;
    const struct git_request *request;
    bool to_mirror; /* The client is a depmirror, which gets heartbeats instead of progress. */
    enum outcome outcome;
    /* The start of upload-pack's output, if we sent it early to open the sideband. */
    const char *preface;
    bool forwarding; /* Some of upload-pack's output, or of a streamed pack, has been sent. */
    bool streaming;  /* It is a streamed pack, so our own lines can go between its packets. */
};

/* Sends a line that git prints after "remote:". */
void sideband_notice(struct sideband *sideband, const char *text);
/*
 * Waits for a flight, and forwards `stream` as it grows, unless that is NULL. Sends progress lines
 * while there is nothing to forward. Fails if the client disconnects. For a request that gets no
 * pack, it returns as soon as `stream` has begun. */
bool sideband_await(struct sideband *sideband, struct flight *flight,
                    const struct pack_stream *stream, const char *name, struct error *error);
/* Sends `state` if the client wants progress, and padding to keep it from timing out. */
void sideband_tick(struct sideband *sideband, const char *state);
/* Whether we can still keep the client alive, with progress lines or with heartbeats. */
bool sideband_can_keep_alive(const struct sideband *sideband);

/* Sends upload-pack's output. No progress lines can follow. Fails if the client has left. */
bool sideband_forward(struct sideband *sideband, const char *data, size_t length);
/* Like sideband_forward(). Call it again as the file grows; `whole` says that it is complete. */
bool sideband_forward_file(struct sideband *sideband, int fd, uint64_t length, bool whole);
/* Sends the first `length` bytes of a streamed pack, after the lines that come before a pack. */
bool sideband_forward_stream(struct sideband *sideband, const struct pack_stream *stream,
                             uint64_t length);
/* Lets the event loops replay a cached response, while `pack->deps` and `view` are valid. */
void sideband_store_replay(const struct sideband *sideband, const struct cached_pack *pack,
                           const struct cache_deps *view);
void sideband_finish(struct sideband *sideband);
/* Logs the error, and sends it in a packet, because git hides the body of an HTTP error. If some of
 * upload-pack's output was sent, the response is left unfinished, so the connection is closed. */
void sideband_fail(struct sideband *sideband, const struct error *error);
