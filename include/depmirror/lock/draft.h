/* A lock that is being edited. It is written sorted, and each comment stays with the pin below it.
 */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/text.h"
#include "depmirror/lock/lock.h"

/* Zeroed, it is empty. */
struct draft {
    struct table pins; /* by key: the line up to its value */
    struct strings keys;
    struct table directories;    /* the keys that some ref's name continues */
    struct buffer last_comments; /* those that no pin follows */
    bool reading;
};

#define SCOPED_DRAFT CLEANUP(draft_free)

/* A file that does not exist is an empty lock. Free the draft whether or not this succeeds. */
bool draft_load(struct draft *draft, const char *path, struct error *error);
void draft_free(struct draft *draft);

/* These keep a pin that is there already, and return whether the draft now says the same. */
bool draft_pin_ref(struct draft *draft, const struct repo_name *repo, const char *name,
                   const struct oid *commit, const struct oid *tag);
bool draft_pin_head(struct draft *draft, const struct repo_name *repo, const char *target);
bool draft_pin_commit(struct draft *draft, const struct repo_name *repo, const struct oid *commit);
bool draft_pin_file(struct draft *draft, const char *unsigned_url, const struct sha256 *hash,
                    uint64_t size);

/* Adds another draft's pins. With `replace` they win over those that are there; else they lose. */
void draft_merge(struct draft *draft, const struct draft *other, bool replace);
/* Removes the pins for whose subject, "git URL" or "file URL", `choose` is true. */
void draft_remove(struct draft *draft, bool (*choose)(void *context, const char *subject),
                  void *context);

/* The subject of a repository's or a file's pins. */
char *draft_repo_subject(const struct repo_name *repo);
char *draft_file_subject(const struct url *url);

size_t draft_count(const struct draft *draft);
void draft_format(const struct draft *draft, struct buffer *text);
/* The draft as a lock, to serve by. Free that whether or not this succeeds. */
bool draft_to_lock(const struct draft *draft, struct lock *lock, const char *name,
                   struct error *error);

/*
 * Reads the lock at `path`, lets `edit` change it, and replaces the file in one step if it changed.
 * Other processes that do the same wait their turn.
 */
bool draft_edit_file(const char *path, void (*edit)(void *context, struct draft *draft),
                     void *context, bool *changed, struct error *error);
