/* Writes the mirror's lock, and all that it needs, into one archive. */
#pragma once

#include "depmirror/jobs/sync.h"

struct export_report {
    struct sync_results fetched; /* of completing the pins beforehand */
    struct strings shallow;      /* repositories with a pin whose history could not be had */
};

/* `since` is an earlier export, whose content is left out; or NULL. Free the report in either case.
 */
bool export_run(const struct mirror *mirror, const char *path, const char *since,
                sync_observer *observe, struct export_report *report, struct error *error);
void export_report_free(struct export_report *report);
