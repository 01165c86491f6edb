/*
 * One attempt at one HTTP request upstream, whose response is read like a file. It blocks, so call
 * it from a task. Connections are reused. A transfer may take any time, but may not stay silent.
 *
 *     SCOPED_TRANSFER struct transfer transfer = {0};
 *     if (transfer_open(&transfer, policy, &request, progress, error))
 *         while ((length = transfer_read(&transfer, &data, error)) > 0)
 *             ...
 */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/progress.h"
#include "depmirror/upstream/next_hop.h"

#include <sys/types.h>

#define REDIRECT_LIMIT 10

/* Requests that are still open while other sources are tried. Zero-initialise it on the heap. */
struct standby {
    ARRAY(struct transfer *) parked;
};

/* Closes the requests. Accepts NULL. */
void standby_free(struct standby *standby);

struct transfer_options {
    int64_t stall;         /* It fails after this many milliseconds of silence. */
    int64_t stall_in_body; /* Replaces `stall` after the response's head, unless it is 0. */
    int64_t min_rate;      /* It fails below this many bytes a second; 0 for no limit. */

    /*
     * Once upstream has the request, wait for the first byte as long as task_is_awaited(). If there
     * is an alternative, the request is parked after `stall`, and the transfer fails with
     * TRANSIENT_PARKED. Opening the same request again continues it.
     */
    bool patient;
    bool has_alternative; /* Another source could be tried meanwhile. */
    size_t source;        /* Which of the sources in `standby` this request goes to. */
    struct standby *standby;

    /* These apply if the next hop is another depmirror. */
    bool no_heartbeat;    /* Its wait for upstream counts as silence. */
    bool no_fallback;     /* It must not use its fallback sources. */
    bool forward_refusal; /* It must report upstream's refusal, even if it has an old copy. */
};

/* A request body that is read while it is sent. */
struct transfer_upload {
    /* Must not block. Returns 0 at the end, -1 on failure, or TRANSFER_READ_LATER. */
    ssize_t (*read)(void *context, void *data, size_t size);
    int ready_fd;   /* It becomes readable when `read` has more to give. -1 if there is none. */
    int64_t length; /* -1 if unknown. */
    /*
     * The request asks for another protocol, and has its own Content-Length if it has a body. After
     * a 101, `read` gives the bytes to send in that protocol, and the response's body is what
     * comes.
     */
    bool is_upgrade;
};

#define TRANSFER_READ_LATER (-2)

struct transfer_request {
    const char *method;
    const struct url *url;
    const struct headers *headers;
    struct transfer_options options;
    /* Whether to follow a redirect. If not, the redirect is the response. NULL follows none. */
    bool (*follow)(const struct url *from, const struct url *to);
    /* Where an earlier request for `url` was redirected to, to start there; or NULL. Credentials go
     * there only as they would after the redirect. */
    const struct url *target;
    bool wants_other_server; /* Use a new connection, to a random one of the host's addresses. */
    const char *kind; /* The kind of endpoint, for upstream/health.h. A static text, or NULL. */
    bool decompress;  /* Accept gzip, and decompress it. */
    /* The repository or file, by which the fleet picks a node. NULL keeps it from the fleet. */
    const char *subject;
    /* The body is `body`, or else `upload` if that has a `read`. */
    const struct buffer *body;
    struct transfer_upload upload;
    bool verbatim; /* Add no header field of libcurl's own, and accept any status. */
    bool tunnel;   /* Send CONNECT to a parent proxy, also for http://. */
    uint64_t
        connection_owner; /* Unless 0, connections are shared only by requests of this owner. */
    bool (*is_abandoned)(void *context); /* Whether the client has left. May be NULL. */
    void *context;
};

/* A redirect that a transfer has followed. */
struct redirect {
    int status; /* 0 if there was none. */
    struct headers headers;
    struct buffer body; /* Empty, unless all of it came with the head. */
};

struct transfer {
    int status;
    char *reason; /* The reason phrase, in printable ASCII. */
    struct headers headers;
    int64_t length;       /* -1 if unknown. */
    bool close_delimited; /* The body has no framing, so a cut looks like its end. */
    struct url url;       /* After redirects. */
    bool left_tls;        /* A redirect led from https to http. */
    struct strings vary;  /* Of the response, and of each redirect before it. */
    struct redirect first_redirect;
    enum next_hop_kind next_hop;
    struct transfer_state *state;
};

#define SCOPED_TRANSFER CLEANUP(transfer_close)

/* Returns once the response's head is in, whatever its status. Close it even after a failure. */
bool transfer_open(struct transfer *transfer, const struct policy *policy,
                   const struct transfer_request *request, struct progress *progress,
                   struct error *error);
/* Opens a page under /-/ of the tier above or of the fleet. `request->url` is not used. */
bool transfer_open_page(struct transfer *transfer, const struct policy *policy,
                        enum next_hop_kind next_hop, const char *path,
                        const struct transfer_request *request, struct progress *progress,
                        struct error *error);
/* Lends the next bytes of the body until the next call. Returns 0 at the end, and -1 on failure. */
ssize_t transfer_read(struct transfer *transfer, const char **data, struct error *error);
/* Appends the rest of the body. Fails past `limit` bytes. */
bool transfer_read_all(struct transfer *transfer, size_t limit, struct buffer *body,
                       struct error *error);
void transfer_close(struct transfer *transfer);

/* Resolves the response's Location. Returns false if there is none that we could fetch. */
bool transfer_location(const struct transfer *transfer, struct url *target);
/* Makes an error of the status, with upstream's text and challenges. Returns false. */
bool transfer_status_error(const struct transfer *transfer, struct error *error);
bool transfer_status_is_transient(int status);
/* For `follow`: follows every redirect except one from https to http. */
bool transfer_follow_secure(const struct url *from, const struct url *to);

/*
 * Fails unless `upstream.mirror` is a depmirror, and the tiers form no loop. A success is cached
 * for a minute. Fetches are coalesced, so in a loop a fetch would wait for itself. This check is
 * never coalesced, and each tier adds its name to it.
 */
bool transfer_check_tier(const struct policy *policy, struct progress *progress,
                         struct error *error);
/* Asks the tier above for its HOP_TIERS_PAGE. `chain` names the mirrors below us, or is NULL. */
bool transfer_list_tiers(const struct policy *policy, const char *chain, struct progress *progress,
                         struct buffer *answer, struct error *error);
