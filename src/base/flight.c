#include "depmirror/base/flight.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/table.h"
#include "depmirror/base/task.h"
#include "depmirror/base/text.h"

#include <stdlib.h>

#define OBSERVE_MS 250

/* Guards the table and every flight's reference count and label. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table running;

static void finish(struct flight *flight)
{
    pthread_mutex_lock(&mutex);
    if (table_get(&running, flight->key) == flight)
        table_remove(&running, flight->key);
    pthread_mutex_unlock(&mutex);
    progress_enter(&flight->progress, PHASE_DONE);
}

static bool has_callers(void *context)
{
    const struct flight *flight = context;
    pthread_mutex_lock(&mutex);
    bool joined = flight->references > 1;
    pthread_mutex_unlock(&mutex);
    return joined;
}

void flight_run_job(struct flight *flight)
{
    flight->succeeded = flight->type->run(flight->job, &flight->progress, &flight->error);
}

static void run(void *argument)
{
    SCOPED_FLIGHT struct flight *flight = argument;
    task_set_waiter(has_callers, flight);
    if (flight->wrapper.run)
        flight->wrapper.run(flight, flight->wrapper.context);
    else
        flight_run_job(flight);
    finish(flight);
}

struct flight *flight_join(const char *key, const struct flight_type *type, void *job)
{
    return flight_join_wrapped(key, type, job, (struct flight_wrapper){0}, &(bool){false});
}

struct flight *flight_join_wrapped(const char *key, const struct flight_type *type, void *job,
                                   struct flight_wrapper wrapper, bool *started)
{
    *started = false;
    pthread_mutex_lock(&mutex);
    struct flight *flight = table_get(&running, key);
    if (flight) {
        INVARIANT(flight->type == type);
        flight->references++;
        pthread_mutex_unlock(&mutex);
        type->release(job);
        return flight;
    }
    flight = NEW(struct flight);
    *flight = (struct flight){.job = job, .type = type, .key = text_copy(key), .references = 2};
    flight->progress = progress_new();
    flight->wrapper = wrapper;
    table_set(&running, key, flight);
    pthread_mutex_unlock(&mutex);

    *started = task_start(run, flight, &flight->error);
    if (!*started) {
        SCOPED_FLIGHT struct flight *never_started = flight;
        finish(never_started);
    }
    return flight;
}

struct flight *flight_new_failed(const struct flight_type *type, void *job,
                                 const struct error *failure)
{
    struct flight *flight = NEW(struct flight);
    *flight = (struct flight){.job = job, .error = *failure, .type = type, .references = 1};
    flight->progress = progress_new();
    progress_enter(&flight->progress, PHASE_DONE);
    return flight;
}

bool flight_is_running(const char *key)
{
    pthread_mutex_lock(&mutex);
    bool is_running = table_get(&running, key) != NULL;
    pthread_mutex_unlock(&mutex);
    return is_running;
}

void flight_set_label(struct flight *flight, const char *label)
{
    pthread_mutex_lock(&mutex);
    text_replace(&flight->label, label);
    pthread_mutex_unlock(&mutex);
}

bool flight_has_label(const struct flight *flight)
{
    pthread_mutex_lock(&mutex);
    bool has_label = flight->label != NULL;
    pthread_mutex_unlock(&mutex);
    return has_label;
}

struct label_count {
    const char *label;
    size_t count;
};

static void count_label(void *context, const char *key, void *flight)
{
    struct label_count *found = context;
    found->count += text_equal(((const struct flight *)flight)->label, found->label);
}

size_t flight_count_labelled(const char *label)
{
    struct label_count found = {label, 0};
    pthread_mutex_lock(&mutex);
    table_each(&running, count_label, &found);
    pthread_mutex_unlock(&mutex);
    return found.count;
}

static bool close_if_abandoned(const struct flight *flight)
{
    pthread_mutex_lock(&mutex);
    bool deserted = flight->references == 1;
    if (deserted && table_get(&running, flight->key) == flight)
        table_remove(&running, flight->key);
    pthread_mutex_unlock(&mutex);
    return deserted;
}

bool flight_close_if_abandoned(struct progress *progress)
{
    return close_if_abandoned((void *)((char *)progress - offsetof(struct flight, progress)));
}

bool flight_cancel_if_abandoned(struct flight *flight)
{
    if (flight->progress.cancelled || !close_if_abandoned(flight))
        return false;
    progress_cancel(&flight->progress);
    return true;
}

bool flight_result(const struct flight *flight, struct error *error)
{
    if (!flight->succeeded)
        *error = flight->error;
    return flight->succeeded;
}

bool flight_wait(struct flight *flight, struct flight_wait wait, struct error *error)
{
    int64_t deadline = wait.deadline ? wait.deadline : INT64_MAX;
    for (struct progress_report report = {0}; report.phase != PHASE_DONE;) {
        int64_t left = deadline - clock_now();
        if (left <= 0)
            return error_set(error, ERROR_TRANSIENT, "it did not finish in time");
        progress_watch(&flight->progress, &report, MIN(left, OBSERVE_MS));
        struct progress_report shown = report;
        shown.phase = report.phase == PHASE_DONE ? PHASE_WORKING : report.phase;
        if (wait.copy_to)
            progress_copy(wait.copy_to, &shown);
        if (wait.copy_to && wait.copy_to->cancelled)
            return progress_may_continue(wait.copy_to, error);
        if (wait.observe && !wait.observe(wait.context, &report, error))
            return false;
    }
    return flight_result(flight, error);
}

void flight_leave(struct flight **flight)
{
    struct flight *left = *flight;
    *flight = NULL;
    if (!left)
        return;
    pthread_mutex_lock(&mutex);
    bool last = --left->references == 0;
    pthread_mutex_unlock(&mutex);
    if (!last)
        return;
    left->type->release(left->job);
    progress_destroy(&left->progress);
    free(left->key);
    free(left->label);
    free(left);
}
