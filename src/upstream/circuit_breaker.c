#include "depmirror/upstream/circuit_breaker.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/memo.h"
#include "depmirror/base/task.h"
#include "depmirror/http/hop.h"
#include "depmirror/upstream/health.h"
#include "depmirror/upstream/transfer.h"

#include <stdlib.h>
#include <string.h>

#define ASK_INTERVAL_MS 250
#define PROBE_FIRST_MS 500
#define PROBE_SLOWEST_MS 30000
/* After this long the probe stops, and the next client tries the host again. */
#define PROBE_LIFETIME_MS 86400000

/* Each probe has a thread. */
#define PROBE_LIMIT 64

/* A URL that is known to hang gets this fraction of `refresh.wait`, in case it has recovered. */
#define HANGING_URL_SHARE 10

static atomic_uint probe_count;
/* For each endpoint whose host was checked a moment ago, whether it has answered. */
static struct memo host_checks = MEMO_INITIALIZER(1024);

struct probe {
    const struct mirror *mirror;
    struct url url;
    char *endpoint;
};

static struct probe *probe_new(const struct mirror *mirror, const struct url *url,
                               const char *endpoint)
{
    struct probe *probe = NEW(struct probe);
    probe->mirror = mirror;
    url_copy(&probe->url, url);
    probe->endpoint = text_copy(endpoint);
    return probe;
}

static void probe_free(struct probe *probe)
{
    url_free(&probe->url);
    free(probe->endpoint);
    free(probe);
    probe_count--;
}

/* Takes the probe. */
static bool probe_start(task_function *function, struct probe *probe)
{
    bool started = probe_count++ < PROBE_LIMIT && task_start(function, probe, IGNORE_ERROR);
    if (!started)
        probe_free(probe);
    return started;
}

static bool probe_once(const struct probe *probe, struct progress *progress)
{
    const struct policy policy = policy_default(probe->mirror);
    struct transfer_request request = {"GET", &probe->url, .follow = transfer_follow_secure,
                                       .options = {policy.stall, .no_fallback = true}};
    SCOPED_TRANSFER struct transfer transfer = {0};
    struct error error;
    const char *data;
    return transfer_open(&transfer, &policy, &request, progress, &error) &&
           !transfer_status_is_transient(transfer.status) &&
           transfer_read(&transfer, &data, &error) >= 0;
}

static void run_probe(void *argument)
{
    struct probe *probe = argument;
    const char *endpoint = probe->endpoint;
    SCOPED_PROGRESS struct progress progress = progress_new();
    int64_t deadline = clock_now() + PROBE_LIFETIME_MS;
    for (int64_t pause = PROBE_FIRST_MS; progress_pause(&progress, pause, IGNORE_ERROR);
         pause = MIN(pause * 2, PROBE_SLOWEST_MS)) {
        struct endpoint_state state = health_get(endpoint);
        if ((!state.wasted && !state.down) || clock_now() > deadline || probe->mirror->successor)
            break;
        if (state.not_before <= clock_now() && probe_once(probe, &progress)) {
            health_note_answer(&probe->url);
            break;
        }
    }
    health_lock(endpoint);
    health_unlock(endpoint, (struct endpoint_state){0});
    probe_free(probe);
}

/* Called with the table locked. If no probe can start, the host counts as healthy. */
static void start_probe(const struct mirror *mirror, const struct url *url,
                        struct endpoint_state *state)
{
    if (state->probed)
        return;
    SCOPED char *endpoint = health_endpoint(url, "");
    state->probed = health_has_room() && probe_start(run_probe, probe_new(mirror, url, endpoint));
    if (!state->probed)
        *state = (struct endpoint_state){0};
}

static void run_host_check(void *argument)
{
    struct probe *probe = argument;
    const struct policy policy = policy_default(probe->mirror);
    int64_t wait = probe->mirror->config->refresh.wait;
    struct transfer_request request = {
        "HEAD", &probe->url,
        .options = {MIN(policy.stall, wait), .no_heartbeat = true, .no_fallback = true}};
    SCOPED_PROGRESS struct progress progress = progress_new();
    struct transfer transfer = {0};
    if (transfer_open(&transfer, &policy, &request, &progress, IGNORE_ERROR) &&
        !transfer_status_is_transient(transfer.status) && !hop_is_stale(&transfer.headers)) {
        memo_set_value(&host_checks, probe->endpoint, &(bool){true}, sizeof(bool), wait);
        health_note_alive(probe->endpoint);
    }
    transfer_close(&transfer);
    probe_free(probe);
}

/* Whether the endpoint's host has just answered "HEAD /". Asks it, unless that was just done. */
static bool host_answers(const struct mirror *mirror, const struct url *url, const char *endpoint)
{
    bool answered = false;
    if (memo_get_value(&host_checks, endpoint, &answered, sizeof(answered)))
        return answered;
    memo_set_value(&host_checks, endpoint, &answered, sizeof(answered),
                   mirror->config->refresh.wait);
    SCOPED_URL struct url root = {0};
    health_endpoint_root(&root, endpoint);
    if (root.port == url->port)
        root.tls = url->tls;
    probe_start(run_host_check, probe_new(mirror, &root, endpoint));
    return false;
}

void circuit_breaker_mark_down(const struct mirror *mirror, const struct url *url,
                               const struct error *failure)
{
    SCOPED char *endpoint = health_endpoint(url, "");
    if (failure->host_reached && health_note_hang(endpoint, url))
        return;
    struct endpoint_state state = health_lock(endpoint);
    state.down = true;
    start_probe(mirror, url, &state);
    health_unlock(endpoint, state);
}

static bool is_open(const struct mirror *mirror, const struct endpoint_state *state)
{
    return state->wasted && state->wasted >= mirror->config->refresh.wait;
}

static bool silence_error(const char *endpoint, int64_t waited, struct error *error)
{
    int length = (int)strcspn(endpoint, " ");
    if (waited)
        return error_set(error, ERROR_TRANSIENT, "%.*s sent nothing for %s", length, endpoint,
                         text_duration(waited).text);
    return error_set(error, ERROR_TRANSIENT,
                     "%.*s has not answered, and is asked in the background", length, endpoint);
}

bool circuit_breaker_allows(const struct mirror *mirror, const struct url *url, struct error *error)
{
    SCOPED char *endpoint = health_endpoint(url, "");
    int64_t now = clock_now();
    struct endpoint_state state = health_lock(endpoint);
    bool allowed = !is_open(mirror, &state) || now - state.last_asked >= ASK_INTERVAL_MS;
    if (allowed)
        state.last_asked = now;
    health_unlock(endpoint, state);
    if (now < state.not_before)
        return error_set(error, ERROR_TRANSIENT, "%s has asked for a pause of %s more", url->host,
                         text_duration(state.not_before - now).text);
    return allowed || silence_error(endpoint, 0, error);
}

/* Only the URL's own host is probed. Other endpoints recover when a later request succeeds. */
static enum wait_result add_wasted_time(const struct mirror *mirror, const struct url *url,
                                        const char *endpoint, int64_t wasted)
{
    SCOPED char *own = health_endpoint(url, "");
    struct endpoint_state state = health_lock(endpoint);
    bool was_open = is_open(mirror, &state);
    state.wasted += wasted;
    if (is_open(mirror, &state) && !was_open) {
        health_note_timeout();
        if (text_equal(endpoint, own))
            start_probe(mirror, url, &state);
    }
    health_unlock(endpoint, state);
    return WAIT_FAILED;
}

/* A request for `url` went silent, which has cost a client `wasted` milliseconds. */
static void blame_silence(const struct mirror *mirror, const struct url *url, const char *endpoint,
                          int64_t wasted)
{
    if (!health_url_hangs(endpoint, url) &&
        !(health_note_hang(endpoint, url) && host_answers(mirror, url, endpoint)))
        add_wasted_time(mirror, url, endpoint, wasted);
}

/* Measures the rate of a refresh, over one period of `refresh.limit` after another. */
struct period {
    int64_t length; /* So far. Local work, such as indexing, does not count. */
    uint64_t bytes;
    int64_t updated_at;
    struct progress_report previous;
};

static void period_update(struct period *period, const struct progress_report *report, int64_t now)
{
    if (period->previous.version && period->previous.phase != PHASE_WORKING)
        period->length += now - period->updated_at;
    /* The count starts again at 0 if the flight waits for one download after another. */
    if (period->previous.version)
        period->bytes +=
            report->bytes - (report->bytes < period->previous.bytes ? 0 : period->previous.bytes);
    period->updated_at = now;
    period->previous = *report;
}

static int64_t full_limit(const struct config *config, struct wait_options options)
{
    return MAX(config->refresh.limit / (options.for_mirror ? 2 : 1), config->refresh.wait);
}

/* Each refresh that already crawls on the host halves the limit, so many cost little more than two.
 */
static int64_t crawl_limit(const struct config *config, struct wait_options options,
                           const char *host)
{
    size_t crawling = flight_count_labelled(host);
    return MAX(MAX(full_limit(config, options) >> MIN(crawling, 32), config->refresh.wait / 3), 1);
}

static enum wait_result crawl_error(const struct url *url, struct error *error)
{
    error_set(error, ERROR_TRANSIENT,
              "%s is sending the update slowly (refresh.limit), so it continues in the background",
              url->host);
    error->transient = TRANSIENT_TOO_SLOW;
    return WAIT_CRAWLING;
}

/* One client's wait for one refresh. */
struct waiter {
    const struct mirror *mirror;
    const struct url *url;
    struct wait_options options;
    const char *own; /* The endpoint of `url`. A redirect or a POST has another. */
    int64_t own_wait;
    int64_t began;
};

static enum wait_result judge_end(const struct waiter *waiter, const struct progress_report *report,
                                  const char *endpoint, const struct error *error)
{
    int64_t waited = clock_now() - waiter->began;
    if (error->kind != ERROR_TRANSIENT || error->reply_status || report->bytes)
        return WAIT_FAILED;
    return error->host_reached && health_note_hang(endpoint, waiter->url)
               ? WAIT_FAILED
               : add_wasted_time(waiter->mirror, waiter->url, endpoint, waited);
}

/* Returns in how many milliseconds to look again, or 0 with the error if the wait is over. */
static int64_t check_silence(const struct waiter *waiter, const struct progress_report *report,
                             const char *endpoint, struct error *error)
{
    const struct mirror *mirror = waiter->mirror;
    int64_t full_wait = mirror->config->refresh.wait;
    int64_t now = clock_now();
    int64_t wait = text_equal(endpoint, waiter->own) ? waiter->own_wait
                                                     : health_wait_left(full_wait, endpoint);
    bool nothing_received = report->retries && !report->bytes;
    bool retrying = nothing_received || report->phase == PHASE_BACKOFF;
    int64_t silent = now - (retrying ? waiter->began : report->since);
    /* Most reports come with new bytes, and need no closer look. */
    bool is_suspect = report->phase == PHASE_UPSTREAM && silent >= full_wait / HANGING_URL_SHARE;
    if (is_suspect && health_url_hangs(endpoint, waiter->url))
        wait = MIN(wait, full_wait / HANGING_URL_SHARE);
    else if (is_suspect && silent >= wait / 2)
        host_answers(mirror, waiter->url, endpoint);

    if (report->phase == PHASE_UPSTREAM && silent >= wait && !retrying) {
        silence_error(endpoint, wait, error);
        blame_silence(mirror, waiter->url, endpoint, full_wait);
    } else if ((retrying && silent >= wait) ||
               (report->phase == PHASE_BACKOFF && !waiter->options.through_retries)) {
        error_set(error, ERROR_TRANSIENT, "%s", report->last_failure);
        add_wasted_time(mirror, waiter->url, endpoint, nothing_received ? now - waiter->began : 0);
    } else if (report->phase == PHASE_QUEUED && silent >= wait) {
        error_set(error, ERROR_TRANSIENT, "another fetch of it is under way");
    } else {
        int64_t step = MAX(full_wait / HANGING_URL_SHARE, 1);
        return silent < wait ? MIN(wait - silent, step) : step;
    }
    return 0;
}

enum wait_result circuit_breaker_wait(const struct mirror *mirror, const struct url *url,
                                      struct flight *flight, struct wait_options options,
                                      struct error *error)
{
    const struct config *config = mirror->config;
    SCOPED char *own = health_endpoint(url, "");
    struct waiter waiter = {
        mirror, url, options, own, health_wait_left(config->refresh.wait, own), clock_now()};
    if (waiter.own_wait == 0) {
        silence_error(own, 0, error);
        return WAIT_FAILED;
    }
    int64_t limit = crawl_limit(config, options, url->host);
    struct period period = {0};
    struct progress_report report = {0};
    for (int64_t timeout = 0;;) {
        progress_watch(&flight->progress, &report, timeout);
        if (options.exchange)
            exchange_note_progress(options.exchange, &report);
        const char *endpoint = report.endpoint[0] ? report.endpoint : own;
        if (report.phase == PHASE_DONE)
            return flight_result(flight, error) ? WAIT_SUCCEEDED
                                                : judge_end(&waiter, &report, endpoint, error);
        period_update(&period, &report, clock_now());
        if (!(timeout = check_silence(&waiter, &report, endpoint, error)))
            return WAIT_FAILED;
        if (flight_has_label(flight))
            return crawl_error(url, error);
        if (period.length < limit) {
            timeout = MIN(timeout, limit - period.length);
            continue;
        }
        /* A request that was silent all the time is left to check_silence(). */
        if (report.phase == PHASE_UPSTREAM && !report.retries &&
            clock_now() - report.since >= period.length * 9 / 10)
            continue;
        if (period.bytes * 1000 / (uint64_t)period.length < (uint64_t)config->refresh.crawl) {
            flight_set_label(flight, url->host);
            return crawl_error(url, error);
        }
        if (options.ends_when_busy && clock_now() - waiter.began >= full_limit(config, options)) {
            error_set(error, ERROR_TRANSIENT, "the update is still arriving");
            return WAIT_BUSY;
        }
        period.length = 0;
        period.bytes = 0;
    }
}
