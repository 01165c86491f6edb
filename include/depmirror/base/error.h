/*
 * Errors say what failed, why, and what to do. A function that can fail returns false (or NULL, or
 * -1) and fills the cause; callers add the rest on the way up, and the edge prints it once.
 */
#pragma once

#include "depmirror/base/memory.h"

#include <stdbool.h>
#include <stdint.h>

enum error_kind {
    ERROR_NONE,
    ERROR_INPUT,       /* A malformed request, option or file. */
    ERROR_FORBIDDEN,   /* Against our own rules, such as --frozen or the address guard. */
    ERROR_OFFLINE,     /* It needs upstream, and --offline is set. */
    ERROR_TRANSIENT,   /* The link or upstream failed, and another attempt may succeed. */
    ERROR_UPSTREAM,    /* Upstream's answer is of no use, and will not change. */
    ERROR_UNSUPPORTED, /* Upstream works, but we cannot mirror it. */
    ERROR_LOCAL,       /* This machine failed: the disk, or a child process. */
    ERROR_DISK_FULL,
    ERROR_CANCELLED,
};

/* The kinds of ERROR_TRANSIENT that need more than another attempt. */
enum error_transient {
    TRANSIENT_OTHER,
    TRANSIENT_STALL,     /* Upstream went silent. */
    TRANSIENT_PARKED,    /* No answer yet. The request stays open while another source is tried. */
    TRANSIENT_TOO_SLOW,  /* It is slow enough to try another source. */
    TRANSIENT_TOO_LARGE, /* The link always breaks before one object has arrived. */
    TRANSIENT_EXHAUSTED, /* Another depmirror has already made all the attempts. */
};

struct error {
    enum error_kind kind;
    enum error_transient transient;
    /* The HTTP status that upstream gave, or is known to give to this request; else 0. */
    int upstream_status;
    /* The status that we send, if it does not follow from `kind` and `upstream_status`; else 0. */
    int reply_status;
    int64_t retry_after_ms; /* From upstream's Retry-After. */
    bool after_info_refs;   /* Upstream answered info/refs as a repository, and failed later. */
    bool redirected;        /* `upstream_status` came from another origin, after a redirect. */
    bool
        host_reached; /* The host accepted the connection, and then left this request unanswered. */
    char challenge[1024]; /* The challenges to send with a 401 or a 407, one on each line. */
    /* The text of upstream's error. It may repeat a secret, so error_line() leaves it out. */
    char upstream_text[1024];
    char what[640];
    char cause[640];
    char hint[896];
};

/* Pass this as the `error` of a call whose reason for failing is of no use. */
#define IGNORE_ERROR (&(struct error){0})

/* These three return false, for `return error_set(...)`. The first two start a new error. */
PRINTF_LIKE(3) bool error_set(struct error *error, enum error_kind kind, const char *format, ...);
PRINTF_LIKE(2) bool error_errno(struct error *error, const char *format, ...);
/* Puts "context: " before the cause. */
PRINTF_LIKE(2) bool error_prefix(struct error *error, const char *format, ...);

/* These two keep a text that a callee has set, because it knew more. They also return false. */
PRINTF_LIKE(2) bool error_what(struct error *error, const char *format, ...);
PRINTF_LIKE(2) bool error_hint(struct error *error, const char *format, ...);

/* Whether upstream answered that it does not have the thing, or will not give it to us. */
bool error_is_refusal(const struct error *error);
/* Whether upstream limits how much it gives to this client. With credentials it may give more. */
bool error_is_rate_limit(const struct error *error);
/* Whether upstream answered, but not with what we asked for. Asking in another way may help. */
bool error_is_rejection(const struct error *error);
/* Whether upstream has asked for credentials, with a 401 or in the text of an error. */
bool error_wants_login(const struct error *error);
/* Whether upstream could not be asked, or did not give a usable answer in time. */
bool error_is_outage(const struct error *error);

/* The "error: / cause: / hint:" block, with a final newline. */
char *error_block(const struct error *error);
/* The error on one line, without the "error: ". */
char *error_line(const struct error *error);
