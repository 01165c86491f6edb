/* Edits a lock file. The file is written sorted, and each comment stays with the pin below it. */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/text.h"
#include "depmirror/lock/lock.h"

/* A zeroed draft is empty. */
struct draft {
    struct table pins; /* The key of a pin is its line without the value. */
    struct strings keys;
    struct table directories;     /* Each parent directory of a pinned ref, as a key. */
    struct buffer first_comments; /* The comments above the marks. They stay at the top. */
    struct buffer last_comments;  /* The comments after the last pin. */
    bool reading;
};

#define SCOPED_DRAFT CLEANUP(draft_free)

/* A file that does not exist is an empty lock. Free the draft whether or not this succeeds. */
bool draft_load(struct draft *draft, const char *path, struct error *error);
void draft_free(struct draft *draft);

/* These never replace a pin. They return false if an existing pin conflicts with the new one. */
bool draft_pin_ref(struct draft *draft, const struct repo_name *repo, const char *name,
                   const struct oid *commit, const struct oid *tag);
bool draft_pin_head(struct draft *draft, const struct repo_name *repo, const char *target);
bool draft_pin_commit(struct draft *draft, const struct repo_name *repo, const struct oid *commit);
bool draft_pin_file(struct draft *draft, const char *unsigned_url, const struct sha256 *hash,
                    uint64_t size);
bool draft_pin_answer(struct draft *draft, const struct answer_pin *pin);

/* Replaces the repository's marks (lock/used.h). Marks are merged and removed as pins are. */
void draft_set_marks(struct draft *draft, const struct repo_name *repo,
                     const struct strings *versions);

/* Adds or removes the mark of an archive that another version has replaced. */
void draft_set_replaced(struct draft *draft, const char *unsigned_url, bool is_replaced);

/* Adds another draft's pins. On a conflict, the other draft wins only if `replace` is set. */
void draft_merge(struct draft *draft, const struct draft *other, bool replace);
/* Removes each pin for which `choose` returns true. Its `subject` is "git URL" or "file URL". */
void draft_remove(struct draft *draft, bool (*choose)(void *context, const char *subject),
                  void *context);

/* These return the subject of a repository's or a file's pins. */
char *draft_repo_subject(const struct repo_name *repo);
char *draft_file_subject(const struct url *url);

bool draft_has_ref(const struct draft *draft, const char *subject, const char *name);
/* Counts the pins, without the marks. */
size_t draft_count(const struct draft *draft);
void draft_format(const struct draft *draft, struct buffer *text);
/* Converts the draft to a lock that can be served. Free the lock even on failure. */
bool draft_to_lock(const struct draft *draft, struct lock *lock, const char *name,
                   struct error *error);

/*
 * Reads the lock at `path`, calls `edit`, and atomically replaces the file if it changed. A flock
 * makes other processes that edit the lock wait. Fails if it cannot take that flock. A missing lock
 * that gets no pin is written only with `create_empty`.
 */
bool draft_edit_file(const char *path, void (*edit)(void *context, struct draft *draft),
                     void *context, bool create_empty, bool *changed, struct error *error);
