/* Extracts the pack from the sideband of upstream's response to a fetch, in protocol v0 or v2. */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/error.h"
#include "depmirror/base/oid.h"

/* Zero-initialise it. */
struct demux {
    struct buffer pending;
    uint64_t pack_bytes;
    struct oids shallows; /* The commits whose parents upstream leaves out. */
    bool accepted;        /* The sideband has opened, so upstream is making the pack. */

    bool ended; /* The flush packet after the pack has arrived. */
};

/* Takes the next bytes of the response, and appends their pack data to `pack`. Fails as pkt_error()
 * does if upstream refuses the request, and with ERROR_TRANSIENT if the response is malformed or
 * reports an error after the pack has begun. */
bool demux_feed(struct demux *demux, const char *data, size_t length, struct buffer *pack,
                struct error *error);
/* Call it when the response ends. Appends the data of a truncated last packet, up to 64 KiB. */
void demux_flush(struct demux *demux, struct buffer *pack);
void demux_free(struct demux *demux);
