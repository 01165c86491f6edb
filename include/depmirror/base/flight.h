/*
 * Request coalescing ("single flight"): one run of a job, shared by all callers who need its result
 * at the same time. The job runs on its own thread, so it continues when a client disconnects.
 *
 *     SCOPED_FLIGHT struct flight *flight = flight_join(key, &type, job);
 *     return flight_wait(flight, (struct flight_wait){0}, error);
 */
#pragma once

#include "depmirror/base/progress.h"

struct flight_type {
    bool (*run)(void *job, struct progress *progress, struct error *error);
    void (*release)(void *job);
};

struct flight;

/* Runs on the flight's thread, around its job. It must call flight_run_job(). */
struct flight_wrapper {
    void (*run)(struct flight *flight, void *context);
    void *context;
};

struct flight {
    void *job;
    struct progress progress;
    /* These two may be read once the phase is PHASE_DONE. */
    bool succeeded;
    struct error error;

    const struct flight_type *type;
    struct flight_wrapper wrapper;
    char *key;
    char *label;
    unsigned references;
};

#define SCOPED_FLIGHT CLEANUP(flight_leave)

/* Joins the flight that is running for `key`, or starts one. Takes `job` in either case. */
struct flight *flight_join(const char *key, const struct flight_type *type, void *job);
/* Like flight_join(). The wrapper runs only if this call has `started` the flight. */
struct flight *flight_join_wrapped(const char *key, const struct flight_type *type, void *job,
                                   struct flight_wrapper wrapper, bool *started);
void flight_run_job(struct flight *flight);
/* Returns a flight that has already failed, and whose job never runs. Takes `job`. */
struct flight *flight_new_failed(const struct flight_type *type, void *job,
                                 const struct error *failure);
bool flight_is_running(const char *key);
/* A label lets the callers of a flight share what they have found out about it. */
void flight_set_label(struct flight *flight, const char *label);
bool flight_has_label(const struct flight *flight);
/* How many running flights have this label. */
size_t flight_count_labelled(const char *label);
/* Accepts a pointer to NULL. */
void flight_leave(struct flight **flight);

/* How to wait. Every member is optional. */
struct flight_wait {
    int64_t deadline;         /* By clock_now(). The wait fails then, but the flight continues. */
    struct progress *copy_to; /* Shows the flight's progress, except that it never becomes done. */
    /* Called at each change, and a few times a second. Returns false to fail the wait. */
    bool (*observe)(void *context, const struct progress_report *report, struct error *error);
    void *context;
};

/* Blocks until the flight is done, and returns its result. */
bool flight_wait(struct flight *flight, struct flight_wait wait, struct error *error);
/* The result of a flight that is done. */
bool flight_result(const struct flight *flight, struct error *error);

/*
 * Called by a job, with its own `progress`. Returns true if every caller has left. The flight then
 * takes no new callers, so the job can stop.
 */
bool flight_close_if_abandoned(struct progress *progress);

/* Closes a running flight in that way, and cancels its progress. Returns whether it did so now. */
bool flight_cancel_if_abandoned(struct flight *flight);
