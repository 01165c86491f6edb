/*
 * Makes the file system changes for the repair of one dependency. It never writes outside the tree.
 * It moves the user's files to a backup directory instead of overwriting them.
 */
#pragma once

#include "depmirror/mirror/mirror.h"
#include "depmirror/project/check/check.h"

struct writer {
    const struct mirror *mirror; /* NULL in a dry run */
    const char *top;
    struct strings *notes;
    bool pristine;   /* a patch step will run again, so local edits must be moved away */
    bool files_kept; /* no source file changed, so CMake's stamps are still valid */
    char *backup;    /* this repair's backup directory, which writer_begin() creates */
};

PRINTF_LIKE(2) void writer_note(struct writer *writer, const char *format, ...);

/* Whether `path` is inside the tree, has no symbolic link in it, and is writable by this user. */
bool writer_may_write(const struct writer *writer, const char *path, struct error *error);
bool writer_begin(struct writer *writer, const char *name, struct error *error);
/* A path in the backup directory for work in progress. writer_finish() removes it. */
char *writer_temporary_path(const struct writer *writer);
/* Moves `path`, if it exists, to `name` in the backup directory. A link is moved, not followed. */
bool writer_back_up(struct writer *writer, const char *path, const char *name, struct error *error);
/* Fails if `to` exists. */
bool writer_move(const struct writer *writer, const char *from, const char *to,
                 struct error *error);
/* Replaces a small file that git or CMake owns, without a backup. */
bool writer_write(const struct writer *writer, const char *path, const char *text,
                  struct error *error);
/* When run as root, gives root's files under `path` to the owner of the parent directory. */
void writer_restore_owner(const char *path);
/* Removes the temporary files, and adds a note that says where the backup is, if there is one. */
void writer_finish(struct writer *writer);

/* checkout.c and archive.c. Each prepares the new content before it touches the old. */
bool repair_checkout(struct writer *writer, const struct finding *finding, struct error *error);
bool repair_archive(struct writer *writer, const struct finding *finding, struct error *error);
/* Replaces one file that file(DOWNLOAD) wrote. */
bool repair_download(struct writer *writer, const struct finding *finding, struct error *error);
/* The path at which the repaired checkout's git directory belongs. */
char *repair_git_directory(const struct writer *writer, const struct finding *finding);
