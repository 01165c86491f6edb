/*
 * One run of a job, shared by all who want its result at the time.
 *
 * The job runs on its own thread, so it goes on when a client gives up.
 */
#pragma once

#include "depmirror/base/progress.h"

struct flight_type {
    bool (*run)(void *job, struct progress *progress, struct error *error);
    void (*release)(void *job);
};

struct flight {
    void *job;
    struct progress progress;
    /* These two may be read once the phase is PHASE_DONE. */
    bool succeeded;
    struct error error;

    const struct flight_type *type;
    char *key;
    unsigned references;
};

#define SCOPED_FLIGHT CLEANUP(flight_leave)

/* Joins the flight that is under way for `key`, or starts one. Takes `job` in either case. */
struct flight *flight_join(const char *key, const struct flight_type *type, void *job);
/* For a job that is not worth starting for nobody: true if all have left, and none may now join. */
bool flight_disband_if_deserted(struct progress *progress);
/* The result of a flight that is done. */
bool flight_result(const struct flight *flight, struct error *error);
/* Accepts a pointer to NULL. */
void flight_leave(struct flight **flight);
