/* The latest errors, for the status page. A repeated one is counted, not listed again. */
#pragma once

#include "depmirror/base/error.h"

#define INCIDENT_LIMIT 20

struct incident {
    struct error error;
    int64_t at; /* by clock_now() */
    unsigned count;
};

void incidents_note(const struct error *error);
/* Copies them, the latest first, and gives their number. */
size_t incidents_list(struct incident list[INCIDENT_LIMIT]);
