/* File system calls, with their loops and their errors. Durable writes are the store's business. */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/error.h"
#include "depmirror/base/text.h"

#include <sys/stat.h>

#define SCOPED_FD CLEANUP(fs_close)
/* Closes `*fd` unless it is negative, and sets it to -1. */
void fs_close(int *fd);

/* What a failing disk may have counts as there, so that using it fails too. */
bool fs_exists(const char *path);
/* For when neither guess is safe. */
bool fs_probe(const char *path, bool *exists, struct error *error);
/* Fails for a file of more than `limit` bytes. Leaves errno set, for those who expect ENOENT. */
bool fs_read(const char *path, size_t limit, struct buffer *content, struct error *error);
bool fs_write(const char *path, const char *text, struct error *error);
/* All of `from`, wherever its offset stands. On failure, errno says why. */
bool fs_copy_content(int from, int to);
/* Replaces a file of the user's in one step, keeping its mode, and a link to it. */
bool fs_replace(const char *path, const struct buffer *content, struct error *error);
/* These two set errno on failure. Reading fails if the file ends too soon. */
bool fs_write_all(int fd, const void *data, size_t length);
bool fs_read_at(int fd, void *data, size_t length, uint64_t offset);

/* Like mkdir -p. */
bool fs_make_directory(const char *path, struct error *error);
char *fs_parent(const char *path);
/* `path` as seen from `base`, or from the working directory if that is NULL. Expands "~/". */
char *fs_absolute(const char *path, const char *base);
/* Adds the sorted names in a directory. One that cannot be read has none. */
void fs_list(const char *path, struct strings *names);
/* The same, but fails unless it was read to its end or does not exist. */
bool fs_list_checked(const char *path, struct strings *names, struct error *error);
/* Visits all but the directories under `path`, and fails rather than leave one out. */
typedef bool fs_visitor(void *context, const char *path, const struct stat *status,
                        struct error *error);
bool fs_each_file(const char *path, fs_visitor *visit, void *context, struct error *error);
/* Removes a file, unless it is gone already. */
bool fs_remove(const char *path, struct error *error);
/* Best effort, like rm -rf. */
void fs_remove_tree(const char *path);
uint64_t fs_tree_size(const char *path);

/* The room that a file, or the files of a tree, take on the disk. */
uint64_t fs_room(const struct stat *status);
uint64_t fs_tree_room(const char *path);
/* Gives `unknown` if the file system does not say. */
uint64_t fs_free_space(const char *path, uint64_t unknown);

int64_t fs_milliseconds(const struct timespec *time);
/* By clock_wall(); 0 if there is no such file. */
int64_t fs_modified(const char *path);
