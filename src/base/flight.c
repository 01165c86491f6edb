#include "depmirror/base/flight.h"

#include "depmirror/base/table.h"
#include "depmirror/base/task.h"
#include "depmirror/base/text.h"

#include <stdlib.h>

/* Guards the table and every flight's reference count. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table under_way;

static void land(struct flight *flight)
{
    pthread_mutex_lock(&mutex);
    if (table_get(&under_way, flight->key) == flight)
        table_remove(&under_way, flight->key);
    pthread_mutex_unlock(&mutex);
    progress_enter(&flight->progress, PHASE_DONE);
}

static void fly(void *argument)
{
    SCOPED_FLIGHT struct flight *flight = argument;
    flight->succeeded = flight->type->run(flight->job, &flight->progress, &flight->error);
    land(flight);
}

struct flight *flight_join(const char *key, const struct flight_type *type, void *job)
{
    pthread_mutex_lock(&mutex);
    struct flight *flight = table_get(&under_way, key);
    if (flight) {
        INVARIANT(flight->type == type);
        flight->references++;
        pthread_mutex_unlock(&mutex);
        type->release(job);
        return flight;
    }
    flight = NEW(struct flight);
    *flight = (struct flight){.job = job, .type = type, .key = text_copy(key), .references = 2};
    progress_init(&flight->progress);
    table_set(&under_way, key, flight);
    pthread_mutex_unlock(&mutex);

    if (!task_start(fly, flight, &flight->error)) {
        SCOPED_FLIGHT struct flight *never_flown = flight;
        land(never_flown);
    }
    return flight;
}

bool flight_disband_if_deserted(struct progress *progress)
{
    const struct flight *flight = (void *)((char *)progress - offsetof(struct flight, progress));
    pthread_mutex_lock(&mutex);
    bool deserted = flight->references == 1;
    if (deserted)
        table_remove(&under_way, flight->key);
    pthread_mutex_unlock(&mutex);
    return deserted;
}

bool flight_result(const struct flight *flight, struct error *error)
{
    if (!flight->succeeded)
        *error = flight->error;
    return flight->succeeded;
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
    free(left);
}
