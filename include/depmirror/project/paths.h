/* Paths and files in an untrusted tree, which may hold symbolic links, pipes and devices. */
#pragma once

#include "depmirror/base/text.h"

#include <openssl/evp.h>

/* What follows `directory` and its slash; "" for the directory itself; NULL if it is outside. */
const char *path_within(const char *path, const char *directory);
const char *path_basename(const char *path);
/* Whether the path is relative, and has no ".", ".." or ".git" component. */
bool path_is_safe_relative(const char *path);
/* An absolute path with its links resolved, as far as it exists. */
char *path_resolve(const char *path);
/* The relative path from `directory` to `path`. Both must be resolved already. */
char *path_relative(const char *path, const char *directory);

/* path_entry_exists() and path_is_directory() do not follow a symbolic link. */
bool path_entry_exists(const char *path);
bool path_has_entry(const char *directory, const char *name);
bool path_is_directory(const char *path);
bool path_is_empty(const char *path);
bool path_is_regular(const char *path);
/* Whether it is a regular file of zero bytes. A link is not. */
bool path_is_empty_file(const char *path);
/* Whether this user lacks the permission to read it. */
bool path_is_forbidden(const char *path);

/* Opens only a regular file, because a pipe or a device could block forever. Else returns -1. */
int path_open_file(const char *path);
/* The text of a regular file, or NULL if it cannot be read. */
char *path_read(const char *path);
/*
 * Hashes up to `length` bytes from the start of `fd`. Returns false if it got fewer. `hex` has room
 * for PATH_HASH_SIZE bytes.
 */
bool path_hash(int fd, uint64_t length, const EVP_MD *algorithm, char *hex);
#define PATH_HASH_SIZE (2 * EVP_MAX_MD_SIZE + 1)

/* Where `repair` keeps what it replaces. path_walk() skips it, so it is never checked. */
#define BACKUP_DIRECTORY ".depmirror-saved"

/* Returns whether to enter a directory. */
typedef bool path_visitor(void *context, const char *path, bool is_directory);
/* Visits everything under `directory`, sorted by name. Does not follow symbolic links. */
void path_walk(const char *directory, path_visitor *visit, void *context);
