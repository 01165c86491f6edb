#include "depmirror/upstream/health.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/base/task.h"
#include "depmirror/upstream/transfer.h"

#include <stdlib.h>
#include <string.h>

#define ASK_INTERVAL_MS 250
#define PAUSE_LIMIT_MS 3600000
#define PROBE_FIRST_MS 500
#define PROBE_SLOWEST_MS 30000
/* After this long a host is forgotten, and the next client finds out afresh. */
#define PROBE_LIFETIME_MS 86400000
#define ACCOUNT_LIMIT 1024

/* A place has an account only while it is in trouble. */
struct account {
    int64_t wasted; /* what clients have waited on it in vain */
    bool down;
    bool probed;
    int64_t last_asked;
    int64_t not_before;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table accounts;
/* When each place last answered. */
static struct table answers_at;
/* How many places have used up their wait since any answered: perhaps the cable is out. */
static unsigned silent_places;

struct probe {
    const struct mirror *mirror;
    struct url url;
};

char *health_place(const struct url *url, const char *kind)
{
    return text_format("%s %d %s", url->host, url->port, kind);
}

/* Locks the table, and gives a copy of the account. */
static struct account begin(const char *place)
{
    pthread_mutex_lock(&mutex);
    const struct account *account = table_get(&accounts, place);
    return account ? *account : (struct account){0};
}

/* Stores the account, and unlocks the table. */
static void end(const char *place, struct account changed)
{
    free(table_get(&accounts, place));
    table_remove(&accounts, place);
    bool troubled = changed.wasted || changed.down || changed.not_before > clock_now();
    if (changed.probed || (troubled && accounts.count < ACCOUNT_LIMIT))
        table_set(&accounts, place, memcpy(NEW(struct account), &changed, sizeof(changed)));
    pthread_mutex_unlock(&mutex);
}

static struct account look_up(const struct url *url)
{
    SCOPED char *place = health_place(url, "");
    struct account account = begin(place);
    pthread_mutex_unlock(&mutex);
    return account;
}

void health_note_answer_at(const char *place)
{
    struct account account = begin(place);
    silent_places = 0;
    if (answers_at.count >= ACCOUNT_LIMIT)
        table_free(&answers_at, free);
    int64_t *when = table_get(&answers_at, place);
    table_set(&answers_at, place, when = when ? when : NEW(int64_t));
    *when = clock_now();
    end(place, (struct account){.probed = account.probed});
    if (account.probed && (account.wasted || account.down))
        log_info("%.*s answers again", (int)strcspn(place, " "), place);
}

void health_note_answer(const struct url *url)
{
    SCOPED char *place = health_place(url, "");
    health_note_answer_at(place);
}

void health_note_pause(const struct url *url, int64_t milliseconds)
{
    SCOPED char *place = health_place(url, "");
    struct account account = begin(place);
    account.not_before = clock_now() + MIN(milliseconds, PAUSE_LIMIT_MS);
    end(place, account);
}

static bool answers(const struct probe *probe, struct progress *progress)
{
    struct transfer_request request = {
        "GET", &probe->url, .follow = transfer_follow_secure,
        .limits = {probe->mirror->config->upstream.stall, .discreet = true}};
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
    SCOPED char *place = health_place(&probe->url, "");
    struct progress progress;
    struct error error;
    progress_init(&progress);
    int64_t deadline = clock_now() + PROBE_LIFETIME_MS;
    for (int64_t pause = PROBE_FIRST_MS; progress_pause(&progress, pause, &error);
         pause = MIN(pause * 2, PROBE_SLOWEST_MS)) {
        struct account account = look_up(&probe->url);
        if ((!account.wasted && !account.down) || clock_now() > deadline ||
            probe->mirror->successor)
            break;
        if (account.not_before <= clock_now() && answers(probe, &progress)) {
            health_note_answer_at(place);
            break;
        }
    }
    begin(place);
    end(place, (struct account){0});
    progress_destroy(&progress);
    url_free(&probe->url);
}

/* Called with the table locked. A host that cannot be probed is not written off. */
static void write_off(const struct mirror *mirror, const struct url *url, struct account *account)
{
    if (account->probed)
        return;
    struct probe *probe = NEW(struct probe);
    struct error error;
    probe->mirror = mirror;
    url_copy(&probe->url, url);
    account->probed = accounts.count < ACCOUNT_LIMIT && task_start(run_probe, probe, &error);
    if (!account->probed) {
        *account = (struct account){0};
        url_free(&probe->url);
        free(probe);
    }
}

void health_note_down(const struct mirror *mirror, const struct url *url)
{
    SCOPED char *place = health_place(url, "");
    struct account account = begin(place);
    account.down = true;
    write_off(mirror, url, &account);
    end(place, account);
}

bool health_is_down(const struct url *url)
{
    return look_up(url).down;
}

static struct host_health *entry_for(struct host_healths *hosts, const char *place)
{
    struct url url = {.port = (int)strtol(strchr(place, ' '), NULL, 10)};
    SCOPED char *host = url.host = text_slice(place, strcspn(place, " "));
    url.tls = url.port != 80;
    SCOPED char *name = url_authority(&url);
    for (size_t i = 0; i < hosts->count; i++)
        if (text_equal(hosts->items[i].host, name))
            return &hosts->items[i];
    ARRAY_PUSH(hosts, (struct host_health){.host = text_copy(name)});
    return &hosts->items[hosts->count - 1];
}

static void list_trouble(void *hosts, const char *place, void *value)
{
    const struct account *account = value;
    if (account->not_before > clock_now())
        entry_for(hosts, place)->trouble = "has asked for a pause";
    else if (account->down || account->wasted)
        entry_for(hosts, place)->trouble = account->down ? "is down" : "has failed to answer";
}

static void list_answer(void *hosts, const char *place, void *when)
{
    struct host_health *entry = entry_for(hosts, place);
    entry->answered_at = MAX(entry->answered_at, *(const int64_t *)when);
}

static int troubled_first(const void *a, const void *b)
{
    const struct host_health *left = a;
    const struct host_health *right = b;
    int order = !left->trouble - !right->trouble;
    return order ? order : strcmp(left->host, right->host);
}

void health_list(struct host_healths *hosts)
{
    pthread_mutex_lock(&mutex);
    table_each(&accounts, list_trouble, hosts);
    table_each(&answers_at, list_answer, hosts);
    pthread_mutex_unlock(&mutex);
    if (hosts->count)
        qsort(hosts->items, hosts->count, sizeof(*hosts->items), troubled_first);
}

void host_healths_free(struct host_healths *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        free(hosts->items[i].host);
    free(hosts->items);
}

static bool is_spent(const struct mirror *mirror, const struct account *account)
{
    return account->wasted && account->wasted >= mirror->config->refresh.wait;
}

static bool silent(const char *place, int64_t waited, struct error *error)
{
    int length = (int)strcspn(place, " ");
    if (waited)
        return error_set(error, ERROR_TRANSIENT, "%.*s sent nothing for %s", length, place,
                         text_duration(waited).text);
    return error_set(error, ERROR_TRANSIENT,
                     "%.*s has not answered, and is asked in the background", length, place);
}

bool health_may_ask(const struct mirror *mirror, const struct url *url, struct error *error)
{
    SCOPED char *place = health_place(url, "");
    int64_t now = clock_now();
    struct account account = begin(place);
    bool allowed = !is_spent(mirror, &account) || now - account.last_asked >= ASK_INTERVAL_MS;
    if (allowed)
        account.last_asked = now;
    end(place, account);
    if (now < account.not_before)
        return error_set(error, ERROR_TRANSIENT, "%s has asked for a pause of %s more", url->host,
                         text_duration(account.not_before - now).text);
    return allowed || silent(place, 0, error);
}

/* While nobody answers, each further place gets half of what the last one did. */
static int64_t patience_at(const struct mirror *mirror, const char *place)
{
    int64_t wait = mirror->config->refresh.wait;
    struct account account = begin(place);
    int64_t share = silent_places ? wait / 5 >> MIN(silent_places, 32) : wait;
    pthread_mutex_unlock(&mutex);
    return MAX(MIN(wait - account.wasted, share), 0);
}

/* Only the URL's own host can be probed. Other places recover as the flights that go on succeed. */
static enum wait_result charge(const struct mirror *mirror, const struct url *url,
                               const char *place, int64_t wasted)
{
    SCOPED char *own = health_place(url, "");
    struct account account = begin(place);
    bool was_spent = is_spent(mirror, &account);
    account.wasted += wasted;
    if (is_spent(mirror, &account) && !was_spent) {
        silent_places++;
        if (text_equal(place, own))
            write_off(mirror, url, &account);
    }
    end(place, account);
    return WAIT_FAILED;
}

enum wait_result health_await(const struct mirror *mirror, const struct url *url,
                              struct flight *flight, struct patience patience, struct error *error)
{
    SCOPED char *own = health_place(url, "");
    int64_t began = clock_now();
    int64_t own_wait = patience_at(mirror, own);
    if (own_wait == 0) {
        silent(own, 0, error);
        return WAIT_FAILED;
    }
    struct progress_report report = {0};
    for (int64_t timeout = 0;;) {
        progress_watch(&flight->progress, &report, timeout);
        if (patience.of)
            exchange_note_progress(patience.of, &report);
        const char *place = report.place[0] ? report.place : own;
        int64_t now = clock_now();
        int64_t wait = text_equal(place, own) ? own_wait : patience_at(mirror, place);
        bool fruitless = report.retries && !report.bytes;
        if (report.phase == PHASE_DONE && flight_result(flight, error))
            return WAIT_SUCCEEDED;
        if (report.phase == PHASE_DONE)
            return error->kind == ERROR_TRANSIENT && !report.bytes
                       ? charge(mirror, url, place, now - began)
                       : WAIT_FAILED;
        bool retrying = fruitless || report.phase == PHASE_BACKOFF;
        int64_t left = wait - (now - (retrying ? began : report.since));
        if ((retrying && left <= 0) ||
            (report.phase == PHASE_BACKOFF && !patience.through_pauses)) {
            error_set(error, ERROR_TRANSIENT, "%s", report.trouble);
            return charge(mirror, url, place, fruitless ? now - began : 0);
        }
        if (report.phase == PHASE_QUEUED && left <= 0) {
            error_set(error, ERROR_TRANSIENT, "another fetch of it is under way");
            return WAIT_FAILED;
        }
        if (report.phase == PHASE_UPSTREAM && left <= 0) {
            silent(place, wait, error);
            return charge(mirror, url, place, mirror->config->refresh.wait);
        }
        if (patience.limit && now - began >= patience.limit && report.phase == PHASE_UPSTREAM)
            return WAIT_BUSY;
        timeout = left > 0 ? left : own_wait;
    }
}
