#include "depmirror/store/pack_scan.h"

#include "depmirror/base/oid.h"

#include <endian.h>
#include <limits.h>
#include <string.h>

#define MORE_BYTES 0x80
#define SIZE_BYTES_LIMIT 8

uint32_t pack_header_count(const unsigned char header[PACK_HEADER_SIZE])
{
    uint32_t words[PACK_HEADER_SIZE / sizeof(uint32_t)];
    memcpy(words, header, sizeof(words));
    bool known = be32toh(words[1]) == 2 || be32toh(words[1]) == 3;
    return memcmp(header, "PACK", 4) == 0 && known ? be32toh(words[2]) : 0;
}

static enum pack_scan_state next_object(struct pack_scan *scan)
{
    scan->end = scan->position;
    return scan->count < scan->declared ? PACK_SCAN_TYPE : PACK_SCAN_ENDED;
}

static enum pack_scan_state begin_data(struct pack_scan *scan)
{
    INVARIANT((scan->zlib.state ? inflateReset(&scan->zlib) : inflateInit(&scan->zlib)) == Z_OK);
    return PACK_SCAN_DATA;
}

static enum pack_scan_state after_size_byte(struct pack_scan *scan, unsigned char byte)
{
    if (byte & MORE_BYTES)
        return scan->step < SIZE_BYTES_LIMIT ? PACK_SCAN_SIZE : PACK_SCAN_ENDED;
    scan->step = 0;
    return scan->type >= PACK_OFFSET_DELTA ? PACK_SCAN_BASE : begin_data(scan);
}

static enum pack_scan_state read_byte(struct pack_scan *scan, unsigned char byte)
{
    scan->position++;
    switch (scan->state) {
    case PACK_SCAN_HEADER:
        scan->header[scan->position - 1] = byte;
        if (scan->position < PACK_HEADER_SIZE)
            return PACK_SCAN_HEADER;
        scan->declared = pack_header_count(scan->header);
        return next_object(scan);
    case PACK_SCAN_TYPE:
        scan->type = byte >> 4 & 7;
        scan->size = byte & 15;
        scan->step = 0;
        return scan->type == 0 || scan->type == 5 ? PACK_SCAN_ENDED : after_size_byte(scan, byte);
    case PACK_SCAN_SIZE:
        scan->size |= (uint64_t)(byte & 0x7f) << (4 + 7 * scan->step++);
        return after_size_byte(scan, byte);
    default:
        scan->step++;
        if (scan->type == PACK_OFFSET_DELTA ? !(byte & MORE_BYTES) : scan->step == OID_SIZE)
            return begin_data(scan);
        return scan->step < OID_SIZE ? PACK_SCAN_BASE : PACK_SCAN_ENDED;
    }
}

/* Returns how many bytes it used. */
static size_t read_data(struct pack_scan *scan, const unsigned char *data, size_t length)
{
    unsigned char discarded[65536];
    z_stream *zlib = &scan->zlib;
    zlib->next_in = (Bytef *)data;
    zlib->avail_in = (uInt)MIN(length, UINT_MAX);
    int status = Z_OK;
    while (status == Z_OK && zlib->avail_in && zlib->total_out <= scan->size) {
        zlib->next_out = discarded;
        zlib->avail_out = sizeof(discarded);
        status = inflate(zlib, Z_NO_FLUSH);
    }
    zlib->next_out = NULL;
    size_t used = (size_t)(zlib->next_in - data);
    scan->position += used;
    if (status == Z_STREAM_END && zlib->total_out == scan->size) {
        scan->count++;
        scan->state = next_object(scan);
    } else if (status != Z_OK || zlib->total_out > scan->size) {
        scan->state = PACK_SCAN_ENDED;
    }
    return used;
}

void pack_scan_feed(struct pack_scan *scan, const void *data, size_t length)
{
    const unsigned char *bytes = data;
    for (size_t at = 0; at < length && scan->state != PACK_SCAN_ENDED;) {
        if (scan->state == PACK_SCAN_DATA)
            at += read_data(scan, bytes + at, length - at);
        else
            scan->state = read_byte(scan, bytes[at++]);
    }
}

void pack_scan_free(struct pack_scan *scan)
{
    if (scan->zlib.state)
        inflateEnd(&scan->zlib);
    *scan = (struct pack_scan){0};
}
