/* The latest errors, for the status page. A repeated one is counted, not listed again. */
#pragma once

#include "depmirror/base/error.h"

#define INCIDENT_LIMIT 20

struct incident {
    struct error error;
    int64_t at; /* by clock_now() */
    unsigned count;
};

/* While set, the calling thread's errors are listed without their words, which may name a secret.
 */
void incidents_withhold(bool withheld);
/* A demand for credentials is left out: it is no failure, and names what may be private. */
void incidents_note(const struct error *error);
/* Copies them, the latest first, and gives their number. */
size_t incidents_list(struct incident list[INCIDENT_LIMIT]);
