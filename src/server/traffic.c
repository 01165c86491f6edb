#include "depmirror/server/traffic.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/memory.h"
#include "depmirror/http/request_stats.h"

#define MINUTE_MS 60000
#define MINUTES_KEPT 1440

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* The totals at the start of each minute, in a ring. */
static struct traffic totals[MINUTES_KEPT];
static size_t minute_count;
static int64_t began;

struct traffic traffic_total(void)
{
    return (struct traffic){
        request_stats_of(OUTCOME_HIT).bytes + request_stats_of(OUTCOME_REFRESHED).bytes +
            request_stats_of(OUTCOME_STALE).bytes,
        request_stats_of(OUTCOME_MISS).bytes + request_stats_of(OUTCOME_PASS).bytes,
    };
}

void traffic_sample(void)
{
    pthread_mutex_lock(&mutex);
    if (!minute_count)
        began = clock_now();
    while ((int64_t)minute_count <= (clock_now() - began) / MINUTE_MS)
        totals[minute_count++ % MINUTES_KEPT] = traffic_total();
    pthread_mutex_unlock(&mutex);
}

size_t traffic_history(struct traffic bars[TRAFFIC_BARS])
{
    pthread_mutex_lock(&mutex);
    size_t span = MAX((MIN(minute_count, MINUTES_KEPT) + TRAFFIC_BARS - 1) / TRAFFIC_BARS, 1);
    struct traffic end = traffic_total();
    for (size_t back = 1; back <= TRAFFIC_BARS; back++) {
        struct traffic start = {0};
        if (back * span <= minute_count)
            start = totals[(minute_count - back * span) % MINUTES_KEPT];
        bars[TRAFFIC_BARS - back] =
            (struct traffic){end.stored - start.stored, end.fetched - start.fetched};
        end = start;
    }
    pthread_mutex_unlock(&mutex);
    return span;
}
