#include "depmirror/upstream/turns.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/memory.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/table.h"
#include "depmirror/base/task.h"
#include "depmirror/base/text.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

/* A download holds 8 descriptors. Fetches and refreshes may each use a quarter of all. */
#define DESCRIPTORS_PER_TURN 32
#define FEWEST_TURNS 2

/* It exists while it has a turn or a claim in its lane. */
struct host {
    struct lane *lane;
    const char *name;
    size_t taken;
    size_t queued;
    size_t expected; /* Flights that were cancelled for its claims since the last tick. */
};

/* The claims of one client on one host, oldest first. It exists while it has any. */
struct line {
    struct host *host;
    const char *key;
    size_t length;
    TAILQ_HEAD(claims, claim) claims;
    TAILQ_ENTRY(line) link;
};

struct turn {
    struct host *host;
    size_t weight;
    bool has_request;
    unsigned references; /* The request, and each flight. */
    ARRAY(struct flight *) flights;
    TAILQ_ENTRY(turn) link;
};

struct lane {
    enum lane_kind kind;
    size_t taken;
    struct table hosts;
    struct table lines_by_key;
    TAILQ_HEAD(, line) lines; /* The next to be served comes first. */
    TAILQ_HEAD(, turn) turns; /* Oldest first. */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct turn_limits limits;
static struct lane lanes[2 * LANE_KINDS];
static size_t queued;
/* Requests that have a turn, other than for a refresh. Each of them has a connection. */
static size_t cold_requests;
static _Thread_local struct turn *flight_turn;

/* Limits */

struct capacity {
    size_t total;
    size_t per_host;
};

static size_t transfer_limit(void)
{
    struct rlimit files;
    size_t room = getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur : SIZE_MAX;
    room /= (size_t)DESCRIPTORS_PER_TURN * (limits.has_fleet ? 2 : 1);
    return MIN(limits.transfers, MAX(room, FEWEST_TURNS));
}

static struct capacity capacity_of(const struct lane *lane)
{
    /* A follower and a stream each cost one thread and few descriptors. */
    size_t factor = lane->kind == LANE_FOLLOW || lane->kind == LANE_STREAM ? 4 : 1;
    size_t total = transfer_limit() * factor;
    return (struct capacity){total, MIN(limits.host_transfers * factor, total - total / 4)};
}

static size_t queue_limit(void)
{
    size_t most = limits.connections * 3 / 4;
    return limits.queue ? MIN(limits.queue, most) : most;
}

/* An eighth of the connections is kept for warm requests. */
static bool has_connection_to_spare(void)
{
    return cold_requests + queued < limits.connections - limits.connections / 8;
}

static size_t weight_of(const struct claim *claim, struct capacity capacity)
{
    return MIN(claim->weight, capacity.per_host);
}

/* The last quarter of the turns is for hosts that have few, so silent hosts cannot take all. */
static bool fits(const struct host *host, const struct claim *claim, struct capacity capacity)
{
    size_t weight = weight_of(claim, capacity);
    bool has_few = host->taken < MAX(capacity.per_host / 16, 1);
    return host->taken + weight <= capacity.per_host &&
           host->lane->taken + weight <= capacity.total - (has_few ? 0 : capacity.total / 4);
}

/* Hosts, lines and turns. The mutex must be held. */

static struct host *find_host(const struct claim *claim)
{
    struct lane *lane = &lanes[claim->kind + (claim->from_peer ? LANE_KINDS : 0)];
    struct host *host = table_get(&lane->hosts, claim->host);
    if (!host) {
        host = NEW(struct host);
        *host = (struct host){lane, .name = table_set(&lane->hosts, claim->host, host)};
    }
    return host;
}

static void forget_if_unused(struct host *host)
{
    if (host->taken || host->queued)
        return;
    table_remove(&host->lane->hosts, host->name);
    free(host);
}

static struct turn *new_turn(struct host *host, size_t weight)
{
    struct turn *turn = NEW(struct turn);
    *turn = (struct turn){host, weight, .has_request = true, .references = 1};
    host->taken += weight;
    host->lane->taken += weight;
    cold_requests += host->lane->kind != LANE_REFRESH;
    TAILQ_INSERT_TAIL(&host->lane->turns, turn, link);
    return turn;
}

static struct line *add_claim(struct claim *claim)
{
    struct host *host = find_host(claim);
    SCOPED char *key = text_format("%s %s", claim->host, claim->client);
    struct line *line = table_get(&host->lane->lines_by_key, key);
    if (!line) {
        line = NEW(struct line);
        *line = (struct line){host, .key = table_set(&host->lane->lines_by_key, key, line)};
        TAILQ_INIT(&line->claims);
        TAILQ_INSERT_TAIL(&host->lane->lines, line, link);
    }
    TAILQ_INSERT_TAIL(&line->claims, claim, link);
    line->length++;
    host->queued++;
    queued++;
    return line;
}

/* Frees the line if that was its last claim. */
static void end_claim(struct line *line, struct claim *claim, enum claim_result result,
                      struct turn *turn)
{
    struct host *host = line->host;
    TAILQ_REMOVE(&line->claims, claim, link);
    host->queued--;
    queued--;
    if (--line->length == 0) {
        TAILQ_REMOVE(&host->lane->lines, line, link);
        table_remove(&host->lane->lines_by_key, line->key);
        free(line);
    }
    forget_if_unused(host);
    claim->on_result(claim, result, turn);
}

static bool grant_one(struct lane *lane, struct capacity capacity)
{
    for (struct line *line = TAILQ_FIRST(&lane->lines); line; line = TAILQ_NEXT(line, link)) {
        struct claim *claim = TAILQ_FIRST(&line->claims);
        if (!fits(line->host, claim, capacity))
            continue;
        TAILQ_REMOVE(&lane->lines, line, link);
        TAILQ_INSERT_TAIL(&lane->lines, line, link);
        line->host->expected -= line->host->expected > 0;
        end_claim(line, claim, CLAIM_GRANTED, new_turn(line->host, weight_of(claim, capacity)));
        return true;
    }
    return false;
}

static void grant_free_turns(struct lane *lane)
{
    while (!TAILQ_EMPTY(&lane->lines) && grant_one(lane, capacity_of(lane)))
        continue;
}

static void unreference(struct turn *turn)
{
    if (--turn->references > 0)
        return;
    struct lane *lane = turn->host->lane;
    lane->taken -= turn->weight;
    turn->host->taken -= turn->weight;
    TAILQ_REMOVE(&lane->turns, turn, link);
    forget_if_unused(turn->host);
    free(turn->flights.items);
    free(turn);
    grant_free_turns(lane);
}

/* Setting deserted work aside */

/* Returns a host with a claim that would gain from the end of `turn`, or NULL. */
static struct host *who_needs(const struct turn *turn, struct capacity capacity)
{
    if (turn->host->queued > turn->host->expected)
        return turn->host;
    const struct lane *lane = turn->host->lane;
    for (struct line *line = TAILQ_FIRST(&lane->lines); line; line = TAILQ_NEXT(line, link)) {
        struct host *host = line->host;
        size_t wanted = host->expected + weight_of(TAILQ_FIRST(&line->claims), capacity);
        if (host->queued > host->expected && host->taken + wanted <= capacity.per_host)
            return host;
    }
    return NULL;
}

static void set_deserted_work_aside(struct lane *lane)
{
    if (TAILQ_EMPTY(&lane->lines))
        return;
    struct capacity capacity = capacity_of(lane);
    for (struct turn *turn = TAILQ_FIRST(&lane->turns); turn; turn = TAILQ_NEXT(turn, link)) {
        struct host *needy = turn->has_request ? NULL : who_needs(turn, capacity);
        bool cancelled = false;
        for (size_t i = 0; needy && i < turn->flights.count; i++)
            cancelled |= flight_cancel_if_abandoned(turn->flights.items[i]);
        if (cancelled) {
            needy->expected++;
            metric_add(METRIC_SET_ASIDE, 1);
        }
    }
}

/* The interface */

void turns_set_limits(const struct turn_limits *new_limits)
{
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; !limits.transfers && i < COUNT_OF(lanes); i++) {
        lanes[i].kind = (enum lane_kind)(i % LANE_KINDS);
        TAILQ_INIT(&lanes[i].lines);
        TAILQ_INIT(&lanes[i].turns);
    }
    limits = *new_limits;
    pthread_mutex_unlock(&mutex);
}

struct turn *turn_take(const struct claim *claim, bool force)
{
    pthread_mutex_lock(&mutex);
    struct host *host = find_host(claim);
    struct capacity capacity = capacity_of(host->lane);
    bool is_free = !host->queued && fits(host, claim, capacity) &&
                   (claim->kind == LANE_REFRESH || has_connection_to_spare());
    struct turn *turn = is_free || force ? new_turn(host, weight_of(claim, capacity)) : NULL;
    if (!turn)
        forget_if_unused(host);
    pthread_mutex_unlock(&mutex);
    return turn;
}

struct turn *turn_take_extra(const struct turn *turn)
{
    pthread_mutex_lock(&mutex);
    struct host *host = turn->host;
    struct capacity capacity = capacity_of(host->lane);
    /* The followers' lane is wider than the limit on transfers. */
    bool is_free = host->lane->kind != LANE_FOLLOW && !who_needs(turn, capacity) && !host->queued &&
                   fits(host, &(struct claim){.weight = 1}, capacity);
    struct turn *extra = is_free ? new_turn(host, 1) : NULL;
    pthread_mutex_unlock(&mutex);
    return extra;
}

bool turn_is_wanted(const struct turn *turn)
{
    pthread_mutex_lock(&mutex);
    bool is_wanted = who_needs(turn, capacity_of(turn->host->lane)) != NULL;
    pthread_mutex_unlock(&mutex);
    return is_wanted;
}

/* Returns the longest line, which is `preferred` unless another is longer. */
static struct line *longest_line(struct line *preferred)
{
    struct line *longest = preferred;
    for (size_t i = 0; i < COUNT_OF(lanes); i++)
        for (struct line *line = TAILQ_FIRST(&lanes[i].lines); line; line = TAILQ_NEXT(line, link))
            if (line->length > longest->length)
                longest = line;
    return longest;
}

void turns_enqueue(struct claim *claim)
{
    pthread_mutex_lock(&mutex);
    bool is_full = queued >= queue_limit() || !has_connection_to_spare();
    struct line *line = add_claim(claim);
    struct lane *lane = line->host->lane;
    /* Those who have filled the queue lose a place, so that they cannot keep others out. */
    if (is_full) {
        struct line *longest = longest_line(line);
        end_claim(longest, TAILQ_LAST(&longest->claims, claims), CLAIM_QUEUE_FULL, NULL);
    }
    grant_free_turns(lane);
    set_deserted_work_aside(lane);
    pthread_mutex_unlock(&mutex);
}

void turn_release(struct turn *turn)
{
    pthread_mutex_lock(&mutex);
    turn->has_request = false;
    cold_requests -= turn->host->lane->kind != LANE_REFRESH;
    unreference(turn);
    pthread_mutex_unlock(&mutex);
}

enum lane_kind turn_kind(const struct turn *turn)
{
    return turn->host->lane->kind;
}

static void run_flight(struct flight *flight, void *context)
{
    struct turn *turn = flight_turn = context;
    pthread_mutex_lock(&mutex);
    ARRAY_PUSH(&turn->flights, flight);
    pthread_mutex_unlock(&mutex);

    flight_run_job(flight);

    flight_turn = NULL;
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < turn->flights.count; i++)
        if (turn->flights.items[i] == flight)
            turn->flights.items[i] = turn->flights.items[--turn->flights.count];
    unreference(turn);
    pthread_mutex_unlock(&mutex);
}

struct flight *turn_join_flight(struct turn *turn, const char *key, const struct flight_type *type,
                                void *job)
{
    pthread_mutex_lock(&mutex);
    turn->references++;
    pthread_mutex_unlock(&mutex);
    bool started;
    struct flight *flight =
        flight_join_wrapped(key, type, job, (struct flight_wrapper){run_flight, turn}, &started);
    pthread_mutex_lock(&mutex);
    turn->references -= !started; /* The caller still has its own reference. */
    pthread_mutex_unlock(&mutex);
    return flight;
}

struct turn *turn_of_this_flight(void)
{
    return flight_turn;
}

static void end_stale_claims(struct line *line, int64_t now)
{
    line->host->expected = 0;
    for (struct claim *claim = TAILQ_FIRST(&line->claims), *next; claim; claim = next) {
        next = TAILQ_NEXT(claim, link);
        if (task_stopping() || claim->is_abandoned(claim))
            end_claim(line, claim, CLAIM_WITHDRAWN, NULL);
        else if (claim->deadline && now >= claim->deadline)
            end_claim(line, claim, CLAIM_EXPIRED, NULL);
    }
}

void turns_tick(void)
{
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < COUNT_OF(lanes); i++) {
        for (struct line *line = TAILQ_FIRST(&lanes[i].lines), *next; line; line = next) {
            next = TAILQ_NEXT(line, link);
            end_stale_claims(line, clock_now());
        }
        grant_free_turns(&lanes[i]);
        set_deserted_work_aside(&lanes[i]);
    }
    pthread_mutex_unlock(&mutex);
}

struct turn_counts turns_count(void)
{
    pthread_mutex_lock(&mutex);
    struct turn_counts counts = {0, queued, transfer_limit(), queue_limit()};
    for (size_t i = 0; i < COUNT_OF(lanes); i++)
        counts.taken += lanes[i].taken;
    pthread_mutex_unlock(&mutex);
    return counts;
}
