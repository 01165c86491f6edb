/* Checks everything in the store, and can repair it. docs/internals.md has the rules. */
#pragma once

#include "depmirror/base/progress.h"
#include "depmirror/jobs/known_locks.h"
#include "depmirror/mirror/policy.h"

enum problem_state {
    PROBLEM_OPEN,
    PROBLEM_REPAIRED,
    PROBLEM_LOST, /* quarantined, and it cannot be fetched again */
    PROBLEM_NOTE, /* worth knowing, but no fault of the store */
};

struct problem {
    const char *kind; /* git, index, file, record, answer, lock or pin */
    const char *subject;
    enum problem_state state;
    const char *cause;
    const char *remedy; /* what was done, or what the user should do */
};

/* Set the first five members, and zero the rest. */
struct verification {
    struct policy policy; /* Without `repair`, only the mirror's store is used, and only to read. */
    bool repair;
    void (*observe)(void *context, const struct problem *problem);
    void (*announce)(const char *subject); /* what is being checked; may be NULL */
    void *context;

    /* Has one lock after another. A health probe may use it until the tasks are stopped. */
    struct mirror for_pins;
    struct progress progress;
    size_t repositories;
    size_t files;
    size_t cached_packs;
    size_t pins;
    size_t problems[PROBLEM_NOTE + 1];
};

/* Fails only if it could not check everything. Damage is reported through `observe`. */
bool verify_run(struct verification *verification, const struct known_locks *named,
                struct error *error);

/* The rest is for the files of jobs/verify/. */
void verify_report(struct verification *verification, const struct problem *problem);
/* Reports a repair. `failure` is NULL if it succeeded. */
void verify_report_repair(struct verification *verification, struct problem problem,
                          const struct error *failure);
/* Whether the content is gone upstream, so that a retry cannot help. */
bool verify_is_final(const struct error *failure);

bool verify_repositories(struct verification *verification, struct error *error);
bool verify_files(struct verification *verification, struct error *error);
bool verify_pins(struct verification *verification, const struct known_locks *named,
                 struct error *error);
