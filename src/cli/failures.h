/* Collects the failures of many entries, and prints a cause that they share only once. */
#pragma once

#include "depmirror/base/error.h"
#include "depmirror/base/table.h"

/* Zero-initialise it. */
struct failures {
    ARRAY(struct failure_group *) groups;
    struct table groups_by_cause;
    bool has_json; /* The command's --json names every entry, so a long list may be cut. */
};

#define SCOPED_FAILURES CLEANUP(failures_free)

/* Copies the error. `source` says where the entry is declared, and may be NULL. */
void failures_add(struct failures *failures, const struct error *error, const char *source);
void failures_print(const struct failures *failures);
void failures_free(struct failures *failures);
