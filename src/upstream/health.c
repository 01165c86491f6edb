#include "depmirror/upstream/health.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/base/task.h"
#include "depmirror/upstream/transfer.h"

#include <stdlib.h>

#define ASK_INTERVAL_MS 250
#define PROBE_FIRST_MS 500
#define PROBE_SLOWEST_MS 30000
/* After this long a host is forgotten, and the next client finds out afresh. */
#define PROBE_LIFETIME_MS 86400000
#define HOST_LIMIT 256

/* A host has an entry only while it is in trouble. */
struct host {
    int64_t wasted; /* what clients have waited on it in vain */
    bool down;
    bool probed;
    int64_t last_asked;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table hosts;
/* Some host has used up its wait, and none has answered since: perhaps the cable is out. */
static bool link_suspect;

struct probe {
    const struct mirror *mirror;
    struct url url;
};

static char *key_of(const struct url *url)
{
    return text_format("%s %d", url->host, url->port);
}

/* Locks the table, and gives a copy of the entry. */
static struct host begin(const struct url *url)
{
    SCOPED char *key = key_of(url);
    pthread_mutex_lock(&mutex);
    const struct host *host = table_get(&hosts, key);
    return host ? *host : (struct host){0};
}

/* Stores the entry, and unlocks the table. */
static void end(const struct url *url, struct host changed)
{
    SCOPED char *key = key_of(url);
    free(table_get(&hosts, key));
    table_remove(&hosts, key);
    if (changed.wasted || changed.down || changed.probed) {
        struct host *host = NEW(struct host);
        *host = changed;
        table_set(&hosts, key, host);
    }
    pthread_mutex_unlock(&mutex);
}

static struct host look_up(const struct url *url)
{
    struct host host = begin(url);
    pthread_mutex_unlock(&mutex);
    return host;
}

void health_note_answer(const struct url *url)
{
    struct host host = begin(url);
    link_suspect = false;
    end(url, (struct host){.probed = host.probed});
    if (host.probed && (host.wasted || host.down))
        log_info("%s answers again", url->host);
}

static bool answers(const struct probe *probe, struct progress *progress)
{
    struct transfer_request request = {"GET", &probe->url, .follow = transfer_follow_secure,
                                       .limits.stall = probe->mirror->config->upstream.stall};
    SCOPED_TRANSFER struct transfer transfer = {0};
    struct error error;
    const char *data;
    return transfer_open(&transfer, probe->mirror, &request, progress, &error) &&
           !transfer_status_is_transient(transfer.status) &&
           transfer_read(&transfer, &data, &error) >= 0;
}

static void run_probe(void *argument)
{
    SCOPED struct probe *probe = argument;
    struct progress progress;
    struct error error;
    progress_init(&progress);
    int64_t deadline = clock_now() + PROBE_LIFETIME_MS;
    for (int64_t pause = PROBE_FIRST_MS; progress_pause(&progress, pause, &error);
         pause = MIN(pause * 2, PROBE_SLOWEST_MS)) {
        struct host host = look_up(&probe->url);
        if ((!host.wasted && !host.down) || clock_now() > deadline)
            break;
        if (answers(probe, &progress)) {
            health_note_answer(&probe->url);
            break;
        }
    }
    begin(&probe->url);
    end(&probe->url, (struct host){0});
    progress_destroy(&progress);
    url_free(&probe->url);
}

/* Called with the table locked. A host that cannot be probed is not written off. */
static void write_off(const struct mirror *mirror, const struct url *url, struct host *host)
{
    if (host->probed)
        return;
    struct probe *probe = NEW(struct probe);
    struct error error;
    probe->mirror = mirror;
    url_copy(&probe->url, url);
    host->probed = hosts.count < HOST_LIMIT && task_start(run_probe, probe, &error);
    if (!host->probed) {
        *host = (struct host){0};
        url_free(&probe->url);
        free(probe);
    }
}

void health_note_down(const struct mirror *mirror, const struct url *url)
{
    struct host host = begin(url);
    host.down = true;
    write_off(mirror, url, &host);
    end(url, host);
}

bool health_is_down(const struct url *url)
{
    return look_up(url).down;
}

static bool is_spent(const struct mirror *mirror, const struct host *host)
{
    return host->wasted && host->wasted >= mirror->config->refresh.wait;
}

static bool not_answering(const struct url *url, struct error *error)
{
    return error_set(error, ERROR_TRANSIENT, "%s has not been answering, and is being probed",
                     url->host);
}

bool health_may_ask(const struct mirror *mirror, const struct url *url, struct error *error)
{
    struct host host = begin(url);
    bool allowed = !is_spent(mirror, &host) || clock_now() - host.last_asked >= ASK_INTERVAL_MS;
    if (allowed)
        host.last_asked = clock_now();
    end(url, host);
    return allowed || not_answering(url, error);
}

static int64_t patience_for(const struct mirror *mirror, const struct url *url)
{
    int64_t wait = mirror->config->refresh.wait;
    struct host host = begin(url);
    int64_t left = MIN(wait - host.wasted, link_suspect ? wait / 10 : wait);
    pthread_mutex_unlock(&mutex);
    return MAX(left, 0);
}

static void note_wasted(const struct mirror *mirror, const struct url *url, int64_t wasted)
{
    struct host host = begin(url);
    host.wasted += wasted;
    if (is_spent(mirror, &host)) {
        link_suspect = true;
        write_off(mirror, url, &host);
    }
    end(url, host);
}

enum wait_result health_await(const struct mirror *mirror, const struct url *url,
                              struct flight *flight, int64_t limit, struct error *error)
{
    int64_t began = clock_now();
    int64_t patience = patience_for(mirror, url);
    if (patience == 0) {
        if (mirror->config->refresh.wait)
            not_answering(url, error);
        else
            error_set(error, ERROR_TRANSIENT, "refresh.wait is 0");
        return WAIT_FAILED;
    }
    for (struct progress_report report = {0};;) {
        int64_t left = patience - (clock_now() - report.since);
        progress_watch(&flight->progress, &report, left > 0 ? left : patience);
        int64_t now = clock_now();
        if (report.phase == PHASE_DONE && flight_result(flight, error))
            return WAIT_SUCCEEDED;
        if (report.phase == PHASE_BACKOFF)
            error_set(error, ERROR_TRANSIENT, "%s", report.trouble);
        if (report.phase == PHASE_DONE || report.phase == PHASE_BACKOFF) {
            if (error->kind == ERROR_TRANSIENT && !report.bytes)
                note_wasted(mirror, url, now - began);
            return WAIT_FAILED;
        }
        if (report.phase == PHASE_QUEUED && now - report.since >= patience) {
            error_set(error, ERROR_TRANSIENT, "another fetch of it is under way");
            return WAIT_FAILED;
        }
        if (report.phase == PHASE_UPSTREAM && now - report.since >= patience) {
            error_set(error, ERROR_TRANSIENT, "%s sent nothing for %s", url->host,
                      text_duration(patience).text);
            note_wasted(mirror, url, mirror->config->refresh.wait);
            return WAIT_FAILED;
        }
        if (limit && now - began >= limit && now - report.since < 10)
            return WAIT_BUSY;
    }
}
