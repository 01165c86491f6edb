/* What the `check` and `repair` commands share: finding the lock, and printing a finding. */
#pragma once

#include "depmirror/cli/output.h"
#include "depmirror/project/check/check.h"

/* Returns --lock, else the lock in `directory`, else the lock in the working directory, or NULL. */
char *check_find_lock(const struct invocation *invocation, const char *directory);

json_t *check_finding_json(const struct check *check, const struct finding *finding);
/* Prints "`verdict`: PATH", and the lines that describe it. */
void check_finding_print(const struct check *check, const struct finding *finding,
                         const char *verdict);

/*
 * Reports what was not judged, and a tree in which nothing was found. Adds that to `report`, or
 * prints it if `report` is NULL. Returns whether any of it is probably broken.
 */
bool check_report_gaps(const struct check *check, json_t *report);
