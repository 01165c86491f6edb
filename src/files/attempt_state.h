/* The state of a download's attempts, which attempt.c shares with verdict.c, resume.c and ranges.c.
 */
#pragma once

#include "depmirror/files/stored.h"
#include "depmirror/upstream/retry.h"
#include "partial.h"

enum body_state {
    BODY_RECEIVING,
    /* A body without framing has ended, which may be a cut. We ask again, to see if more comes. */
    BODY_CONFIRMING_END,
};

/* How the next request continues a partial download. */
enum resume_method {
    RESUME_WITH_RANGE,
    RESUME_FROM_START, /* A Range request failed. Get the whole body, and compare what we have. */
};

/* How the next request checks the stored copy. */
enum revalidation {
    REVALIDATE_CONDITIONALLY,
    REVALIDATE_BY_DOWNLOAD, /* The redirects lead to another file, so the copy's date is no use. */
};

/* What resume.c knows about the servers that have the partial's version. */
struct resume_state {
    struct url target;    /* Where a redirect led for the latest bytes; or zeroed. */
    struct sha256 source; /* A hash of the URL that redirected there. */
    unsigned failures;    /* Of requests to `target`, since it last sent a byte. */
    bool target_was_reused;
    bool targets_work_once;

    bool has_received; /* This download has added bytes, so clients may have seen them. */
    unsigned misses;   /* Responses in a row that had another validator. */
    struct sha256 other_validator; /* A hash of the latest of those. */
    bool servers_differ;
};

/* What all the attempts at one download share. */
struct attempts {
    const struct file_request *request;
    const struct stored_file *stored; /* The copy to revalidate, or NULL. */
    bool has_copy; /* The caller has an old answer to serve, which may be to another method. */
    struct partial partial;
    struct retry retry;
    /* Called when the partial has grown, or has `started_over`. Returns false to stop. */
    bool (*on_change)(void *context, bool started_over, struct error *error);
    void *context;

    enum body_state body;
    enum resume_method resume;
    enum revalidation revalidation;
    bool without_gzip; /* Upstream's encoding was of doubtful meaning. */
    unsigned restarts;
    bool splice_failed; /* Bytes that were joined under the pin did not have its hash. */
    struct resume_state servers;
    struct ranges *ranges; /* NULL unless the download can use several connections. */
    struct {
        bool decoded;        /* They came compressed. */
        bool spliced;        /* They came in more than one response. */
        bool from_origin;    /* All came straight from the origin, and are of one version. */
    } bytes;                 /* What is known about the partial's bytes. */
    int64_t stale_since;     /* The copy's date, if another mirror served it stale; else 0. */
    struct headers cookies;  /* The Set-Cookie fields of the latest response. */
    bool redirected;         /* The stored copy was confirmed behind a redirect. */
    bool target_is_optional; /* The latest attempt was redirected, and the client may want only
                                that. */
    bool target_is_lost;     /* That target is out of reach, so the redirect is the answer. */
    struct refusal refusal;  /* The origin's latest error. */
};

enum request_kind {
    REQUEST_PLAIN,
    REQUEST_CONDITIONAL,
    REQUEST_RANGE,
};

/* One request and its response. */
struct attempt {
    struct attempts *all;
    struct partial *partial;
    struct sha256 source; /* A hash of the URL that is asked. A validator is good only there. */
    enum request_kind kind;
    bool at_target; /* It skipped the redirect; see resume.h. */
    struct transfer transfer;
    struct file_record head; /* Of a response that starts at byte 0, until the partial takes it. */
    uint64_t offset;         /* Of the response's next byte. */
    bool restarted;          /* It dropped bytes of earlier attempts. */
    bool is_adopted;         /* Its response has added bytes to the partial. */
    bool asked_for_gzip;
    bool is_page;        /* The response is a web page in the place of an archive. */
    struct buffer start; /* The body's first bytes, if they were read to find that out. */
};
