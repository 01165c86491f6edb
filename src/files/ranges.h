/*
 * Several connections for one large download, where upstream throttles each connection and the link
 * has room for more.
 *
 * The partial download still grows only at its end, so clients and the hash get the bytes in order.
 * Later parts arrive as pieces (piece.h). A connection stops when it reaches the bytes of the next
 * one. Once the main connection has stopped, the download takes its bytes from the pieces.
 *
 *     partial download   piece      piece        piece
 *     ############>......#####>.....######>......###>..........
 *
 * pace.h chooses the number of connections. Each extra connection takes a turn (upstream/turns.h),
 * and gives it back when a request is waiting for one. A 429 stops all new connections to that
 * host.
 *
 * Call these functions only on the download's thread.
 */
#pragma once

#include "attempt_state.h"

/*
 * Call it when the attempt's response has begun to extend the partial. Sets `attempts->ranges` if
 * that is NULL and the download can be split. Pieces that an earlier download left are used again.
 */
void ranges_open(const struct attempt *attempt, const struct headers *request_headers);
/* Stops all connections. The pieces stay on the disk until the partial is discarded. */
void ranges_close(struct attempts *attempts);

/* The main connection has appended `length` bytes. Returns false if it should stop now. */
bool ranges_note_bytes(struct ranges *ranges, size_t length);
/* Whether a piece has, or is fetching, the partial's next byte. */
bool ranges_have_next(struct ranges *ranges);
/*
 * Waits for the partial's next bytes, and copies up to `size` of them. Returns 0 if no piece will
 * bring them, and -1 on failure.
 */
ssize_t ranges_read(struct ranges *ranges, char *data, size_t size, struct error *error);
/* Whether they fetch from the source with this hash. */
bool ranges_are_from(const struct ranges *ranges, const struct sha256 *source);
/* Adds to a failure any pause that upstream has asked of a piece. */
void ranges_add_pause(const struct ranges *ranges, struct error *error);

/* `host` has answered 429, so no download opens an extra connection to it for some minutes. */
void ranges_back_off(const char *host);
