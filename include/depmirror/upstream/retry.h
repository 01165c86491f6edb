/*
 * The retry loop of one fetch: when to try again, at which source, and when to give up. A source is
 * the origin, or a `fallback.source` that has the same content.
 *
 *     do
 *         done = attempt(retry_source(&retry), &progressed, error);
 *     while (!done && retry_again(&retry, progressed, error));
 */
#pragma once

#include "depmirror/upstream/transfer.h"

/* Which fallback sources may be asked. Private content never uses any. */
enum fallback_use {
    FALLBACK_NONE,    /* The URL may be private. */
    FALLBACK_TRUSTED, /* Only those marked "trusted", because nothing can verify the answer. */
    FALLBACK_ANY,     /* The answer is checked against a hash. */
};

struct source {
    struct url url;
    int64_t failures;    /* In a row, without progress. */
    int64_t rate_limits; /* Answers of 429 in a row that were waited out, and are no `failures`. */
    bool is_trusted;     /* It is the origin, or a fallback that is marked "trusted". */
    bool given_up;
    bool was_too_slow;
    bool is_parked; /* Its request is still open, with no answer yet. */
    bool has_progressed;
    bool has_answered; /* Even if only with an error. */
    struct error error;
};

struct retry {
    const struct policy *policy; /* Borrowed. */
    struct progress *progress;
    ARRAY(struct source) sources; /* The origin, then its fallbacks. */
    size_t current;
    struct standby *standby; /* Holds the parked requests. NULL if there is only one source. */
    bool skipped_untrusted;  /* A fallback matched the URL, but is not marked "trusted". */

    /* The caller may set the rest after retry_init(). */
    struct transfer_options options; /* Read it through retry_options(). */
    bool single_attempt; /* One attempt at each source, because an old copy can be served. */
    bool is_resuming;    /* It asks for the rest of an earlier answer, so it is not patient. */
    bool asks_in_v0;     /* For git: do not offer protocol v2 to the origin. */
    bool waits_out_rate_limit; /* While a client waits, even before anything has arrived. */
    bool known_public;         /* Try the fallbacks even if the origin refuses the request. */
};

#define SCOPED_RETRY CLEANUP(retry_free)

void retry_init(struct retry *retry, const struct policy *policy, const struct url *url,
                enum fallback_use use, struct progress *progress);
void retry_free(struct retry *retry);

/* The URL and the options for the next attempt. */
const struct url *retry_source(const struct retry *retry);
struct transfer_options retry_options(const struct retry *retry);
bool retry_is_at_origin(const struct retry *retry);
bool retry_is_at_trusted_source(const struct retry *retry);

void retry_succeeded(struct retry *retry);
/*
 * Takes the error of a failed attempt, and backs off if need be. Returns false, with the error to
 * report, if another attempt is pointless. An attempt that `progressed` is retried at once.
 */
bool retry_again(struct retry *retry, bool progressed, struct error *error);

/*
 * After retry_again() has given up, allows one more attempt at the origin, for a different request.
 * Returns false if upstream has asked for too long a pause.
 */
bool retry_once_more(struct retry *retry, struct error *error);
