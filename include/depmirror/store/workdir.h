/*
 * A workdir is a directory under tmp/ that one thread locks with flock. It is both a lock between
 * processes and a place for unfinished work. A crash releases the flock, so no lock is ever stale.
 *
 * A read-only store has only scratch workdirs. They are in $TMPDIR, and only their owner can read
 * them.
 */
#pragma once

#include "depmirror/base/text.h"
#include "depmirror/store/store.h"

enum workdir_kind {
    WORKDIR_SCRATCH,
    WORKDIR_PUBLISH,  /* Locked briefly to write refs, grants or the CA. */
    WORKDIR_FILL,     /* A fetch into a repository. Its files survive a crash. */
    WORKDIR_DOWNLOAD, /* A download of a URL. Its files survive a crash. */
    WORKDIR_SERVER,   /* Tells other processes that a server for this store listens on a port. */
    WORKDIR_MARKS,    /* An empty file for each entry that a process has in use. See in_use.h. */
};

/* A WORKDIR_FILL with this file has the only copy of a fetch that succeeded. It is never swept. */
#define WORKDIR_DEFERRED "deferred"

/* A zeroed workdir has no lock. */
struct workdir {
    char *path;
    int fd;
};

#define SCOPED_WORKDIR CLEANUP(workdir_remove)

/* Creates the directory for `kind` and `key` if needed, and blocks until it is locked. */
bool workdir_lock(struct workdir *workdir, const struct store *store, enum workdir_kind kind,
                  const char *key, struct error *error);
/* Locks the directory if it exists and is free. Sets errno on failure. */
bool workdir_try_lock(struct workdir *workdir, const struct store *store, enum workdir_kind kind,
                      const char *key);
/* Creates and locks an empty workdir with a random name. */
bool workdir_scratch(struct workdir *workdir, const struct store *store, struct error *error);
/* Like workdir_scratch(), but in /dev/shm, for when the store's disk is full. */
bool workdir_scratch_in_memory(struct workdir *workdir, struct error *error);
bool workdir_is_locked(const struct store *store, enum workdir_kind kind, const char *key);
/* These two look for a file in one workdir, or in all of a kind, without taking a lock. */
bool workdir_has_file(const struct store *store, enum workdir_kind kind, const char *key,
                      const char *name);
void workdir_find_files(const struct store *store, enum workdir_kind kind, const char *name,
                        struct strings *paths);

/* Creates and locks a WORKDIR_MARKS with a random name. */
bool workdir_for_marks(struct workdir *workdir, const struct store *store, struct error *error);
/* Whether a locked WORKDIR_MARKS has a file of that name. It is true if that cannot be told. */
bool workdir_may_have_mark(const struct store *store, const char *name);

char *workdir_path(const struct workdir *workdir, const char *name);
/*
 * Adds a second directory to a scratch workdir, in `parent`, which may be on another file system.
 * It is removed together with the workdir. Returns its path, or NULL if it cannot be created.
 */
char *workdir_add_external(const struct workdir *workdir, const char *parent);

/* Removes the directory and releases the lock. */
void workdir_remove(struct workdir *workdir);
/* Releases the lock, and keeps the files for the next user. */
void workdir_unlock(struct workdir *workdir);

/* Removes all unlocked workdirs, except recent fetches and downloads, which can be resumed. */
void workdir_sweep(const struct store *store);
/* Adds the names, under tmp/, of the unfinished fetches and downloads that are not locked. */
void workdir_list_resumable(const struct store *store, struct strings *names);
/* Removes a directory from the store atomically. It need not exist. */
bool workdir_discard(const struct store *store, const char *path, struct error *error);
