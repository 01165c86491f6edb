/* The latest errors, for the status page. A repeated one is counted, not listed again. */
#pragma once

#include "depmirror/base/error.h"

#define INCIDENT_LIMIT 20

struct incident {
    struct error error;
    int64_t at; /* By clock_now(). */
    unsigned count;
};

/* While set, this thread's errors are listed without their text, which may be private. */
void incidents_withhold(bool withheld);
/* A 401 is left out: it is no failure, and its URL may be private. */
void incidents_note(const struct error *error);
/* Copies the incidents, the latest first, and returns their number. */
size_t incidents_list(struct incident list[INCIDENT_LIMIT]);
/* How many errors were noted in all, including those that are no longer listed. */
uint64_t incidents_total(void);
