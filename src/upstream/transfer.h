/* The inside of a transfer, which transfer.c shares with the files named below. */
#pragma once

#include "depmirror/upstream/dial.h"
#include "depmirror/upstream/transfer.h"

struct upload_state {
    bool paused;   /* The source had nothing to give. */
    bool closing;  /* The client has ended an upgraded stream, and upstream is to be told. */
    bool spooling; /* What is read goes to `spool_fd` too, so that it can be sent again. */
    int spool_fd;
    uint64_t position; /* Of the next byte to send. */
    uint64_t length;   /* How much has been read from the source. */
};

struct transfer_state {
    struct policy policy; /* Its credentials are not kept: the caller puts those in the headers. */
    struct transfer *owner;
    struct transfer_request request;
    struct sha256 identity; /* A hash of the request, if it may be parked. */
    bool resuming;          /* It was parked, so its request has been sent already. */
    bool woke_others;       /* While it was parked, its answer made another transfer give way. */
    struct progress *progress;
    struct next_hop next_hop;
    unsigned fleet_deaths;
    bool for_page;
    struct dial dial;
    CURLM *multi;
    struct curl_slist *fields;
    char *endpoint;
    struct upload_state upload;

    size_t head_length;
    bool redirected_away;
    bool head_done;
    bool body_began;
    bool ended;
    CURLcode result;
    struct buffer received;
    bool lent; /* The caller has seen `received`. */

    int64_t sent_at;
    int64_t last_activity;
    curl_off_t uploaded; /* How much of the request's body had left at the last check. */
    int64_t window_start;
    int64_t window_bytes;
};

/* transfer_error.c: whether the body is an error text that a person can read. */
bool transfer_has_error_text(const struct transfer *transfer);

/* transfer_head.c: libcurl's callback for each line of a response's head. */
size_t transfer_on_header(char *data, size_t size, size_t length, void *state);

/* upload.c */

/* Sets up libcurl to send `request.upload` from its start. Call it after the headers are set. */
void upload_prepare(struct transfer_state *state);
/* Lets a paused upload try its source again. */
void upload_resume(struct transfer_state *state);
/* Waits until upstream or the upload's source has something, or for `timeout` milliseconds. */
void upload_poll(struct transfer_state *state, int timeout);
void upload_free(struct upload_state *upload);

/* timeouts.c */

/* Fails if the transfer is silent or slow for too long, or if its client has left. */
bool timeouts_check(struct transfer *transfer, struct error *error);
/* Moves a transfer that failed with TRANSIENT_PARKED to its standby. `transfer` is left zeroed. */
void standby_park(struct transfer *transfer);
/* Moves a parked transfer of the same request into `transfer`, if there is one. */
bool standby_take(struct transfer *transfer, const struct transfer_request *request);
