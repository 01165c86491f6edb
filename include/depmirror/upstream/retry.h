/*
 * The attempts at one fetch: when to try again, at which source, and when to give up.
 *
 *     do
 *         done = attempt(retry_source(&retry), &progressed, error);
 *     while (!done && retry_again(&retry, progressed, error));
 */
#pragma once

#include "depmirror/upstream/transfer.h"

enum fallback_use {
    FALLBACK_NONE,    /* the name may be private */
    FALLBACK_TRUSTED, /* the answer is taken on the source's word */
    FALLBACK_ANY,     /* the answer is checked against a hash */
};

struct source {
    struct url url;
    int64_t failures; /* in a row, without progress */
    bool dead;        /* it will not do better */
    bool crawled;
    bool has_progressed;
    bool heard; /* it has answered, if only with an error */
    struct error error;
};

struct retry {
    const struct mirror *mirror;
    struct progress *progress;
    struct {
        struct source *items; /* the origin, then its fallbacks */
        size_t count;
        size_t capacity;
    } sources;
    size_t current;
    /* Set by a caller who has an old copy to fall back on: one try at each source, no pauses. */
    bool impatient;
    /* See struct transfer_limits. */
    bool hasty;
    bool discreet;
    bool may_log_in;
    /* Set by a caller who knows the name to be public, whatever the origin says now. */
    bool known_public;
    const struct strings *credentials; /* for the origin, set by the caller; or NULL */
    bool has_untrusted;                /* some fallback was left out for want of `trusted` */
};

#define SCOPED_RETRY CLEANUP(retry_free)

void retry_init(struct retry *retry, const struct mirror *mirror, const struct url *url,
                enum fallback_use use, struct progress *progress);
void retry_free(struct retry *retry);

const struct url *retry_source(const struct retry *retry);
bool retry_is_at_origin(const struct retry *retry);
struct transfer_limits retry_limits(const struct retry *retry);

/* Notes that an attempt went well. */
void retry_succeeded(struct retry *retry);
/*
 * Takes the error of a failed attempt, and pauses if need be. False, with the error to report, if
 * there is no point in another. An attempt that `progressed` is always followed by one, at once.
 */
bool retry_again(struct retry *retry, bool progressed, struct error *error);
