/*
 * Inspects a git checkout in the user's tree, and runs git in it. The checkout may be broken,
 * hostile or another user's. So git runs with hooks, fsmonitor and network transports off, and
 * callers use only read-only plumbing in a repository that came with the tree.
 */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/error.h"
#include "depmirror/base/text.h"

enum fault {
    FAULT_NONE,
    FAULT_MISSING,
    FAULT_EMPTY,
    FAULT_DANGLING, /* a .git file that points nowhere */
    FAULT_HALF_CLONED,
    FAULT_WRONG_COMMIT,
    FAULT_CORRUPT,
    FAULT_TRUNCATED,
    FAULT_LOCKED,     /* intact, but a dead git left its index.lock */
    FAULT_UNREADABLE, /* this user may not read it, so its state is unknown */
    FAULT_INCOMPLETE, /* it lacks a few of its files */
};

struct diagnosis {
    enum fault fault;
    char detail[400];
};

/* Records the fault. Returns false, for `return diagnose(...)`. */
PRINTF_LIKE(3)
bool diagnose(struct diagnosis *diagnosis, enum fault fault, const char *format, ...);

struct checkout {
    char *path;
    char *git_directory; /* NULL if there is none */
    char *head;          /* a commit's id; NULL if unborn */
    char *alternate;     /* another object directory for git to read; or NULL */
};

#define SCOPED_CHECKOUT CLEANUP(checkout_free)

/* Finds the repository and its HEAD. Free the checkout whether or not this succeeds. */
bool checkout_open(struct checkout *checkout, const char *path, struct diagnosis *diagnosis);
/* Whether the objects, the index and the files are undamaged. Local edits are not damage. */
bool checkout_is_intact(const struct checkout *checkout, struct diagnosis *diagnosis);
/* The part of checkout_is_intact() that needs only the objects and `head`. */
bool checkout_objects_are_intact(const struct checkout *checkout, struct diagnosis *diagnosis);
/* Whether it is a partial clone, which lacks objects on purpose. */
bool checkout_is_partial(const struct checkout *checkout);
/* Adds the files that the index has and the work tree lacks. Leaves out submodules. */
bool checkout_lost_files(const struct checkout *checkout, struct strings *lost);
/* Adds the files that should have content, but are empty. Returns how many files it looked at. */
size_t checkout_emptied_files(const struct checkout *checkout, struct strings *emptied);
/* The path of index.lock, if the lock is too old to belong to a running git. Else NULL. */
char *checkout_stale_lock(const struct checkout *checkout);
void checkout_free(struct checkout *checkout);

#define GIT_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Runs git with the arguments `words`. `input`, `output` and `error` may be NULL. */
bool checkout_git(const struct checkout *checkout, const char *const *words,
                  const struct buffer *input, struct buffer *output, struct error *error);
/* Adds the NUL-terminated records that git prints. */
bool checkout_git_records(const struct checkout *checkout, const char *const *words,
                          struct strings *records, struct error *error);
/* The first line that git prints; NULL if it prints none, or fails. */
char *checkout_git_line(const struct checkout *checkout, const char *const *words);
/* Resolves `name` to a commit id. NULL if the checkout has no such commit. */
char *checkout_commit(const struct checkout *checkout, const char *name);
