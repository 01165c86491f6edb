/* Git's pkt-line framing, as in gitprotocol-common(5). */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/error.h"

#define PKT_LIMIT 65520

enum pkt_kind {
    PKT_DATA,
    PKT_FLUSH,
    PKT_DELIMITER,
    PKT_INCOMPLETE, /* The input ends before the packet does. */
    PKT_MALFORMED,
};

enum pkt_band {
    BAND_DATA = 1,
    BAND_PROGRESS,
    BAND_ERROR,
};

struct pkt {
    const char *data; /* borrowed from the input */
    size_t length;
};

/* Reads the packet at `*offset`, and advances `*offset` past it. */
enum pkt_kind pkt_next(const struct buffer *input, size_t *offset, struct pkt *pkt);
/* The packet as a string, up to any NUL, without its final newline. */
char *pkt_text(const struct pkt *pkt);

/*
 * Makes an error of the text in upstream's ERR packet. Returns false. The protocol has no codes, so
 * the words decide whether it is temporary, and whether a login may help.
 */
bool pkt_error(const char *message, struct error *error);

/* Appends a packet, truncated to PKT_LIMIT. */
void pkt_add_bytes(struct buffer *output, const void *data, size_t length);
/* Appends a packet with a line of text and a newline. */
PRINTF_LIKE(2) void pkt_add(struct buffer *output, const char *format, ...);
void pkt_add_band(struct buffer *output, enum pkt_band band, const char *text);
void pkt_add_flush(struct buffer *output);
void pkt_add_delimiter(struct buffer *output);

/* Appends all of `input` but the packets that hold this line. Returns whether there was one. */
bool pkt_copy_without(struct buffer *output, const struct buffer *input, const char *line);
