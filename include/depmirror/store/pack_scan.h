/*
 * Finds where the objects of a git pack end, while its bytes arrive. It inflates each object and
 * keeps nothing. The format is in git's gitformat-pack(5).
 *
 *     SCOPED_PACK_SCAN struct pack_scan scan = {0};
 *     for (each block)
 *         pack_scan_feed(&scan, block, length);
 *     ... the first `scan.end` bytes are the header and `scan.count` whole objects ...
 */
#pragma once

#include "depmirror/base/memory.h"

#include <stdint.h>
#include <zlib.h>

#define PACK_HEADER_SIZE 12
#define PACK_OFFSET_DELTA 6
#define PACK_REFERENCE_DELTA 7

enum pack_scan_state {
    PACK_SCAN_HEADER,
    PACK_SCAN_TYPE,
    PACK_SCAN_SIZE,
    PACK_SCAN_BASE,
    PACK_SCAN_DATA,
    PACK_SCAN_ENDED, /* All objects were found, or the next one is damaged. */
};

/* Zero-initialise it. */
struct pack_scan {
    uint32_t declared; /* The header's object count. */
    uint32_t count;    /* The whole objects so far. */
    uint64_t end;      /* The offset after the last of them. */
    enum pack_scan_state state;

    uint64_t position;
    unsigned char header[PACK_HEADER_SIZE];
    int type;
    uint64_t size;
    unsigned step; /* The bytes read of the current size or base. */
    z_stream zlib;
};

#define SCOPED_PACK_SCAN CLEANUP(pack_scan_free)

void pack_scan_feed(struct pack_scan *scan, const void *data, size_t length);
void pack_scan_free(struct pack_scan *scan);

/* The object count in a pack's header, or 0 if the header is not valid. */
uint32_t pack_header_count(const unsigned char header[PACK_HEADER_SIZE]);
