/*
 * A copy of each lock that has been used with the store, under records/locks/, so that its pins are
 * protected whether or not its file can be reached. A copy ends when another version is used from
 * the same path, or when the user says so; but not while a process has it in use.
 */
#pragma once

#include "depmirror/base/text.h"
#include "depmirror/lock/lock.h"
#include "depmirror/store/store.h"

#define LOCK_RECORDS "records/locks"

/* It stays in use until the store is closed. A failure is only worth a warning. */
void lock_record_save(const struct store *store, const char *path, const struct lock *lock);
/* The same for a lock that has just been written to `path`. */
void lock_record_save_file(const struct store *store, const char *path);

/* Adds the copies' names. They change whenever the pins do. */
bool lock_record_list(const struct store *store, struct strings *names, struct error *error);
/* Gives a NULL `path` if the copy has gone meanwhile. Free both whether or not this succeeds. */
bool lock_record_load(const struct store *store, const char *name, char **path, struct lock *lock,
                      struct error *error);
/* The spelling of a path that its copies have. */
char *lock_record_identify(const char *path);
/* Whether that copy is of a lock at `path`. */
bool lock_record_is_of(const char *name, const char *path);

/* Removes the copies that have been superseded. */
void lock_record_prune(const struct store *store);
/* Fails if there is no copy of the lock at `path`, or it is in use. */
bool lock_record_forget(const struct store *store, const char *path, struct error *error);
