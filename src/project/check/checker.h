/* The state of one check, which the files of this folder share. */
#pragma once

#include "depmirror/base/table.h"
#include "depmirror/lock/lock.h"
#include "depmirror/project/check/findings.h"

struct checker {
    struct check *check;
    const struct lock *lock;
    struct table seen; /* the paths that were checked */
};

bool checker_first_visit(struct checker *checker, const char *path);
/* Counts a dependency as checked. Takes ownership of the finding, and keeps it if it has a fault.
 */
void checker_record(struct checker *checker, struct finding *finding);
/* Only the first reason for a path is kept. */
PRINTF_LIKE(4)
void checker_cannot_judge(struct checker *checker, const char *path, bool suspect,
                          const char *format, ...);
bool checker_is_inside_broken(const struct checker *checker, const char *path);

void finding_free(struct finding *finding);
