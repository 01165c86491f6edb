#include "depmirror/base/progress.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/task.h"
#include "depmirror/base/text.h"

#include <stdio.h>

/* How soon a pause notices that the process is stopping. */
#define STOP_CHECK_MS 100

static pthread_mutex_t announced_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, progress) announced = LIST_HEAD_INITIALIZER(announced);

struct progress progress_new(void)
{
    return (struct progress){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .report = {.version = 1, .phase = PHASE_WORKING, .since = clock_now()},
    };
}

void progress_destroy(struct progress *progress)
{
    progress_withdraw(progress);
    pthread_cond_destroy(&progress->changed);
    pthread_mutex_destroy(&progress->mutex);
}

void progress_announce(struct progress *progress, const char *doing, const char *url)
{
    int64_t began = progress->title ? progress->announced_at : clock_now();
    progress_withdraw(progress);
    pthread_mutex_lock(&announced_mutex);
    progress->title = text_format("%s %s", doing, url);
    progress->announced_at = began;
    LIST_INSERT_HEAD(&announced, progress, link);
    pthread_mutex_unlock(&announced_mutex);
}

void progress_withdraw(struct progress *progress)
{
    if (!progress->title)
        return;
    pthread_mutex_lock(&announced_mutex);
    LIST_REMOVE(progress, link);
    pthread_mutex_unlock(&announced_mutex);
    text_replace(&progress->title, NULL);
}

void progress_each(void (*visit)(void *context, const char *title, int64_t age,
                                 const struct progress_report *report),
                   void *context)
{
    pthread_mutex_lock(&announced_mutex);
    for (struct progress *each = LIST_FIRST(&announced); each; each = LIST_NEXT(each, link)) {
        struct progress_report report = {0};
        progress_watch(each, &report, 0);
        if (report.phase != PHASE_DONE)
            visit(context, each->title, clock_now() - each->announced_at, &report);
    }
    pthread_mutex_unlock(&announced_mutex);
}

static struct progress_report *begin_change(struct progress *progress)
{
    pthread_mutex_lock(&progress->mutex);
    return &progress->report;
}

static void end_change(struct progress *progress)
{
    progress->report.version++;
    pthread_cond_broadcast(&progress->changed);
    pthread_mutex_unlock(&progress->mutex);
}

void progress_enter(struct progress *progress, enum phase phase)
{
    struct progress_report *report = begin_change(progress);
    report->phase = phase;
    report->since = clock_now();
    end_change(progress);
}

void progress_enter_upstream(struct progress *progress, const char *endpoint)
{
    struct progress_report *report = begin_change(progress);
    report->phase = PHASE_UPSTREAM;
    report->since = clock_now();
    snprintf(report->endpoint, sizeof(report->endpoint), "%s", endpoint);
    end_change(progress);
}

void progress_add_bytes(struct progress *progress, size_t bytes)
{
    struct progress_report *report = begin_change(progress);
    report->bytes += bytes;
    report->since = clock_now();
    end_change(progress);
}

void progress_set_verdict(struct progress *progress, enum pack_verdict verdict)
{
    begin_change(progress)->verdict = verdict;
    end_change(progress);
}

void progress_add_retry(struct progress *progress, const char *last_failure)
{
    struct progress_report *report = begin_change(progress);
    metric_add(METRIC_UPSTREAM_RETRIES, 1);
    report->retries++;
    snprintf(report->last_failure, sizeof(report->last_failure), "%s", last_failure);
    end_change(progress);
}

void progress_copy(struct progress *progress, const struct progress_report *from)
{
    struct progress_report *report = begin_change(progress);
    uint64_t version = report->version;
    *report = *from;
    report->version = version;
    end_change(progress);
}

void progress_touch(struct progress *progress)
{
    begin_change(progress);
    end_change(progress);
}

void progress_watch(struct progress *progress, struct progress_report *report, int64_t timeout)
{
    int64_t deadline = clock_now() + timeout;
    if (timeout > 0)
        task_note_wait();
    pthread_mutex_lock(&progress->mutex);
    while (progress->report.version == report->version && clock_now() < deadline)
        clock_wait(&progress->changed, &progress->mutex, deadline);
    *report = progress->report;
    pthread_mutex_unlock(&progress->mutex);
}

void progress_cancel(struct progress *progress)
{
    progress->cancelled = true;
    progress_touch(progress);
}

bool progress_may_continue(struct progress *progress, struct error *error)
{
    if (task_stopping())
        return error_set(error, ERROR_CANCELLED, "depmirror is shutting down");
    return !progress->cancelled || error_set(error, ERROR_CANCELLED, "the fetch was cancelled");
}

bool progress_pause(struct progress *progress, int64_t milliseconds, struct error *error)
{
    int64_t deadline = clock_now() + milliseconds;
    struct progress_report report = {0};
    progress_enter(progress, PHASE_BACKOFF);
    while (progress_may_continue(progress, error)) {
        int64_t left = deadline - clock_now();
        if (left <= 0)
            return true;
        progress_watch(progress, &report, MIN(left, STOP_CHECK_MS));
    }
    return false;
}
