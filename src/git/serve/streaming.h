/* The client's side of a streamed first fetch. git/fill/stream.h has the fill's side. */
#pragma once

#include "depmirror/git/fill/stream.h"
#include "depmirror/git/protocol/request.h"
#include "depmirror/git/serve/client.h"

/* Returns a new stream, or NULL if upstream's answer may differ from the one that we would give. */
struct pack_stream *streaming_offer(const struct git_client *client,
                                    const struct git_request *request);
/* Whether a client that made the stream `offer` may follow `stream`, which may be another's. */
bool streaming_may_follow(const struct pack_stream *offer, const struct pack_stream *stream);

/*
 * Appends what comes before the pack in the response to `request`. A shallow fetch in protocol v0
 * first sends a request without `done`, whose whole response this is. Its second request then joins
 * the fill that the first has started.
 */
void streaming_format_preface(const struct git_request *request, const struct pack_stream *stream,
                              struct buffer *preface);

/*
 * For a STREAM_WHOLE pack. Starts the work that waits until it is indexed: the pins of `run`, the
 * response cache, and the backfill. `body` is the client's request as it came.
 */
void streaming_follow_up(const struct git_client *client, const struct buffer *body, bool v2,
                         struct pack_stream *stream);
