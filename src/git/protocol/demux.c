#include "depmirror/git/protocol/demux.h"

#include "depmirror/base/digest.h"
#include "depmirror/base/text.h"
#include "depmirror/git/protocol/pktline.h"

#define SHALLOW_LIMIT (1 << 20)

static bool take_packet(struct demux *demux, const struct pkt *pkt, struct buffer *pack,
                        struct error *error)
{
    int band = pkt->length ? pkt->data[0] : 0;
    demux->accepted |= band == BAND_DATA || band == BAND_PROGRESS;
    if (band == BAND_DATA) {
        buffer_add(pack, pkt->data + 1, pkt->length - 1);
        demux->pack_bytes += pkt->length - 1;
        return true;
    }
    /* Skip other lines before the pack: a walk of the objects gives the same facts. */
    SCOPED char *line = pkt_text(pkt);
    const char *message = band == BAND_ERROR ? line + 1 : text_after(line, "ERR ");
    if (message && !demux->pack_bytes)
        return pkt_error(message, error);
    if (message)
        return error_set(error, ERROR_TRANSIENT, "upstream says: %.300s", message);
    const char *id = text_after(line, "shallow ");
    struct oid shallow;
    if (id && (!oid_parse(&shallow, id) || demux->shallows.count == SHALLOW_LIMIT))
        return error_set(error, ERROR_TRANSIENT, "upstream's answer is garbled");
    if (id)
        oids_add(&demux->shallows, &shallow);
    return band == BAND_PROGRESS || !demux->pack_bytes ||
           error_set(error, ERROR_TRANSIENT, "upstream's pack is garbled");
}

bool demux_feed(struct demux *demux, const char *data, size_t length, struct buffer *pack,
                struct error *error)
{
    buffer_add(&demux->pending, data, length);
    size_t offset = 0;
    struct pkt pkt;
    for (enum pkt_kind kind; (kind = pkt_next(&demux->pending, &offset, &pkt)) != PKT_INCOMPLETE;) {
        if (kind == PKT_MALFORMED)
            return error_set(error, ERROR_TRANSIENT, "upstream's answer is garbled");
        if (kind == PKT_DATA && !take_packet(demux, &pkt, pack, error))
            return false;
        demux->ended |= kind == PKT_FLUSH && demux->pack_bytes;
    }
    buffer_drop(&demux->pending, offset);
    return true;
}

void demux_flush(struct demux *demux, struct buffer *pack)
{
    const struct buffer *rest = &demux->pending;
    unsigned char length[2];
    if (rest->length > 5 && hex_decode(length, rest->data, 2) && rest->data[4] == BAND_DATA) {
        buffer_add(pack, rest->data + 5, rest->length - 5);
        demux->pack_bytes += rest->length - 5;
    }
    buffer_clear(&demux->pending);
}

void demux_free(struct demux *demux)
{
    buffer_free(&demux->pending);
    oids_free(&demux->shallows);
}
