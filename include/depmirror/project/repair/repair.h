/* Repairs what check_tree() finds, from the mirror. Replaced files are backed up, not deleted. */
#pragma once

#include "depmirror/mirror/mirror.h"
#include "depmirror/project/check/check.h"

struct repair_outcome {
    const struct check *check;
    const struct finding *finding;
    const struct error *error; /* NULL if it was repaired, or would be in a dry run */
    struct strings notes;      /* what happened to the user's work and the stamps; safe to print */
};

typedef void repair_observer(void *context, const struct repair_outcome *outcome);

/*
 * Calls `observe` for each broken dependency, including those that appear only after their parent
 * is repaired. A NULL `mirror` means a dry run. Fails only if the tree cannot be checked. `last`
 * gets the last check; free it in any case.
 */
bool repair_tree(const struct mirror *mirror, const struct lock *lock, const char *directory,
                 repair_observer *observe, void *context, struct check *last, struct error *error);
