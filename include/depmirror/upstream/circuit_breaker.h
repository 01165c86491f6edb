/* Limits how long clients wait for a failing host when the mirror has a copy that it could serve.
 * Clients for which the mirror has no copy do not use this module, and keep waiting.
 *
 * If a host does not answer, such clients wait at most `refresh.wait` in total. After that the
 * breaker is open: they get the mirrored copy at once, and a background task probes the host until
 * it answers.
 *
 * While one URL is silent, we ask the host for "HEAD /". If it answers, only that URL counts as
 * failing. The breaker then opens only if a second URL is silent too.
 *
 * If a refresh crawls, clients wait at most `refresh.limit` for it in total. The refresh goes
 * on. */
#pragma once

#include "depmirror/base/flight.h"
#include "depmirror/http/exchange.h"
#include "depmirror/mirror/mirror.h"

/* Whether to start a refresh. With the breaker open, only a few a second are started. */
bool circuit_breaker_allows(const struct mirror *mirror, const struct url *url,
                            struct error *error);
/*
 * A fetch got no answer at all. Marks the host as down, and starts probing it. If the host was
 * reached, and no other URL hangs there, it marks only `url`.
 */
void circuit_breaker_mark_down(const struct mirror *mirror, const struct url *url,
                               const struct error *failure);

/* After any result but the first, `error` says why the wait ended. The refresh may still run. */
enum wait_result {
    WAIT_SUCCEEDED,
    WAIT_FAILED,   /* The refresh failed or went silent. */
    WAIT_CRAWLING, /* It was slower than `refresh.crawl`. The error is TRANSIENT_TOO_SLOW. */
    WAIT_BUSY,     /* It is fast enough, but not done after `refresh.limit`. */
};

struct wait_options {
    bool ends_when_busy; /* Return WAIT_BUSY. Without this, a fast refresh is waited for. */
    bool for_mirror; /* The client is a depmirror with the same limit, so it needs an answer sooner.
                      */
    bool through_retries;      /* Keep waiting after a failed attempt. */
    struct exchange *exchange; /* The waiting client, which is told the progress; or NULL. */
};

/* Waits for `flight`, a refresh from `url`, and counts any silence against the host. */
enum wait_result circuit_breaker_wait(const struct mirror *mirror, const struct url *url,
                                      struct flight *flight, struct wait_options options,
                                      struct error *error);
