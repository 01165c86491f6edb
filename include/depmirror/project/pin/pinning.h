/* The work of `depmirror lock`: mirrors and pins what a scan lists, and their own dependencies. */
#pragma once

#include "depmirror/jobs/sync/sync.h"
#include "depmirror/lock/used.h"
#include "depmirror/project/scan/exclusions.h"
#include "depmirror/project/scan/scan.h"

struct pin_problem {
    struct error *error;
    char *source;
    bool fatal;         /* if false, the build probably works without the dependency */
    const char *excuse; /* why it probably does; or NULL */
};

/*
 * The caller sets the first six fields. `pins` starts with the pins to keep, as in `mirror`'s
 * lock.
 */
struct pinning {
    const struct mirror *mirror;
    struct scan_options options;
    struct exclusions *exclusions;
    sync_observer *observe;
    struct draft pins;
    struct lock before; /* the lock before --update; its branches are pinned again */

    struct table subjects; /* what was pinned, as "git URL" or "file URL" */
    struct uses uses;      /* the version that each declaration names */
    ARRAY(struct pin_problem) problems;
};

/* Adds each dependency that fails to `problems`. Returns false only if the whole run fails. */
bool pin_scan(struct pinning *pinning, const struct scan *scan, struct error *error);
void pinning_free(struct pinning *pinning);
