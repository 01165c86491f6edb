/*
 * A piece is a later part of a download, which arrives on a connection and a thread of its own. It
 * waits in a file beside the partial download until the bytes before it are there. files/ranges.h
 * decides where pieces start and stop.
 *
 * A piece makes one request, for everything from its start to the end of the file. So if upstream
 * refuses further requests, the open connections can still finish the download.
 */
#pragma once

#include "depmirror/files/request.h"
#include "version.h"

enum piece_result {
    PIECE_RECEIVED,      /* Some bytes arrived, or it was stopped. */
    PIECE_FAILED,        /* No byte arrived. That may pass. */
    PIECE_OTHER_VERSION, /* The server has another validator. */
    PIECE_REFUSED,       /* Upstream does not give this range. */
    PIECE_RATE_LIMITED,
};

struct piece;

/* What the pieces of one download share. It does not change while they run. */
struct piece_source {
    const struct file_request *request;
    struct url url;
    struct headers headers;
    struct transfer_options options;
    struct version version;
    char *path_prefix; /* A piece's file is this and its start. */

    /* These are called on the piece's thread. `on_bytes` follows each write, and returns false to
     * stop. */
    bool (*on_bytes)(void *context, struct piece *piece, size_t length);
    void (*on_end)(void *context, struct piece *piece);
    void *context;
};

struct piece {
    const struct piece_source *source;
    uint64_t start;
    int fd;
    struct url target; /* Where a redirect from the source has led; or zeroed. */
    bool wants_other_server;
    struct progress progress;

    /* The owner changes these in its callbacks, under its own lock. */
    uint64_t end; /* The offset after its last byte. */
    bool is_running;
    bool has_result; /* It has ended, and the owner has not looked at the result yet. */

    /* These may be read once it has ended. */
    enum piece_result result;
    int64_t retry_after_ms;
    bool target_refused;
};

/* Opens the piece's file. With `keep`, bytes that are in it count as received. NULL on failure. */
struct piece *piece_open(const struct piece_source *source, uint64_t start, bool keep);
/* Starts the request. `target` may be NULL. If this succeeds, `on_end` is called exactly once. */
bool piece_start(struct piece *piece, const struct url *target);
/* It must not be running. With `keep`, its file stays for a later download. */
void piece_close(struct piece *piece, bool keep);
