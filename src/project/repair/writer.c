#include "writer.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void writer_note(struct writer *writer, const char *format, ...)
{
    SCOPED_BUFFER struct buffer note = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&note, format, arguments);
    va_end(arguments);
    text_sanitize(note.data);
    strings_add(writer->notes, note.data);
}

static bool fail_with_hint(const char *verb, const char *path, struct error *error)
{
    int reason = errno;
    error_errno(error, "cannot %s %s", verb, path);
    if (reason == EACCES || reason == EPERM || reason == EROFS)
        return error_hint(error, "run it as the tree's owner: with sudo, or in the container that "
                                 "made the tree");
    if (reason == EXDEV || reason == EBUSY)
        return error_hint(error, "repair each mounted file system of the tree by itself");
    return error_hint(error, "fix that, and run it again");
}

bool writer_may_write(const struct writer *writer, const char *path, struct error *error)
{
    SCOPED char *real = path_resolve(path);
    if (!path_within(real, writer->top)) {
        error_set(error, ERROR_FORBIDDEN, "%s is outside %s", real, writer->top);
        return error_hint(error, "name a directory that holds both");
    }
    SCOPED char *existing = text_copy(path);
    while (!path_entry_exists(existing)) {
        SCOPED char *parent = fs_parent(existing);
        text_replace(&existing, parent);
    }
    if (!text_equal(real, path) || !fs_exists(existing)) {
        error_set(error, ERROR_FORBIDDEN, "%s is reached through a symbolic link", path);
        return error_hint(error, "remove the link");
    }
    return !path_is_directory(existing) || access(existing, W_OK | X_OK) == 0 ||
           fail_with_hint("write to", existing, error);
}

static bool make_parent(const struct writer *writer, const char *path, struct error *error)
{
    SCOPED char *parent = fs_parent(path);
    if (!writer_may_write(writer, parent, error))
        return false;
    if (path_is_directory(parent))
        return true;
    if (!make_parent(writer, parent, error))
        return false;
    if (mkdir(parent, 0777) != 0)
        return fail_with_hint("create", parent, error);
    writer_restore_owner(parent);
    return true;
}

bool writer_begin(struct writer *writer, const char *name, struct error *error)
{
    /* Neither git nor CMake's globs should treat the backups as part of the project. */
    SCOPED char *ignore = text_format("%s/" BACKUP_DIRECTORY "/.gitignore", writer->top);
    if (!writer_write(writer, ignore, "*\n", error))
        return false;
    for (unsigned number = 1;; number++) {
        SCOPED char *path = text_format("%s/" BACKUP_DIRECTORY "/%s.%u", writer->top, name, number);
        if (mkdir(path, 0777) == 0) {
            writer->backup = text_copy(path);
            return true;
        }
        if (errno != EEXIST)
            return fail_with_hint("create", path, error);
    }
}

char *writer_temporary_path(const struct writer *writer)
{
    return text_format("%s/draft", writer->backup);
}

bool writer_move(const struct writer *writer, const char *from, const char *to, struct error *error)
{
    SCOPED char *origin = fs_parent(from);
    if (!writer_may_write(writer, origin, error) || !make_parent(writer, to, error))
        return false;
    errno = EEXIST;
    return (!path_entry_exists(to) && rename(from, to) == 0) || fail_with_hint("move", from, error);
}

bool writer_back_up(struct writer *writer, const char *path, const char *name, struct error *error)
{
    if (!path_entry_exists(path) || rmdir(path) == 0)
        return true;
    SCOPED char *target = text_format("%s/%s", writer->backup, name);
    return writer_move(writer, path, target, error);
}

bool writer_write(const struct writer *writer, const char *path, const char *text,
                  struct error *error)
{
    if (!make_parent(writer, path, error))
        return false;
    /* Create a new file. The old one may be a hard or symbolic link to a file outside the tree. */
    unlink(path);
    SCOPED_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 || dprintf(fd, "%s", text) < 0)
        return fail_with_hint("write", path, error);
    writer_restore_owner(path);
    return true;
}

static bool change_owner(void *context, const char *path, bool is_directory)
{
    const struct stat *owner = context;
    struct stat status;
    return lstat(path, &status) == 0 &&
           (status.st_uid != 0 || (!S_ISDIR(status.st_mode) && status.st_nlink > 1) ||
            lchown(path, owner->st_uid, owner->st_gid) == 0);
}

void writer_restore_owner(const char *path)
{
    SCOPED char *parent = fs_parent(path);
    SCOPED char *real = path_resolve(path);
    struct stat owner;
    if (geteuid() == 0 && text_equal(real, path) && stat(parent, &owner) == 0 &&
        owner.st_uid != 0 && change_owner(&owner, path, true))
        path_walk(path, change_owner, &owner);
}

void writer_finish(struct writer *writer)
{
    if (!writer->backup)
        return;
    SCOPED char *temporary = writer_temporary_path(writer);
    SCOPED char *all = fs_parent(writer->backup);
    SCOPED_STRINGS struct strings left = {0};
    fs_remove_tree(temporary);
    if (rmdir(writer->backup) != 0) {
        writer_restore_owner(writer->backup);
        writer_note(writer, "what it replaced is in %s", path_within(writer->backup, writer->top));
    }
    fs_list(all, &left);
    if (left.count == 1 && text_equal(left.items[0], ".gitignore"))
        fs_remove_tree(all);
    free(writer->backup);
    writer->backup = NULL;
}
