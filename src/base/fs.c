#include "depmirror/base/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void fs_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool fs_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool fs_read(const char *path, size_t limit, struct buffer *content, struct error *error)
{
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    for (size_t total = 0;;) {
        char block[16384];
        ssize_t length = read(fd, block, sizeof(block));
        if (length == 0)
            return true;
        if (length < 0 && errno == EINTR)
            continue;
        if (length < 0)
            return error_errno(error, "cannot read %s", path);
        total += (size_t)length;
        if (total > limit) {
            errno = EFBIG;
            return error_set(error, ERROR_INPUT, "%s is larger than the limit of %s", path,
                             text_size(limit).text);
        }
        buffer_add(content, block, (size_t)length);
    }
}

bool fs_write(const char *path, const char *text, struct error *error)
{
    SCOPED_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0 || !fs_write_all(fd, text, strlen(text)))
        return error_errno(error, "cannot write %s", path);
    return true;
}

bool fs_replace(const char *path, const struct buffer *content, struct error *error)
{
    SCOPED char *real = realpath(path, NULL);
    const char *target = real ? real : path;
    SCOPED char *draft = text_format("%s.%d.tmp", target, getpid());
    SCOPED_FD int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
    struct stat old;
    if (fd >= 0 && stat(target, &old) == 0)
        fchmod(fd, old.st_mode & 0777);
    if (fd >= 0 && fs_write_all(fd, content->data, content->length) && fsync(fd) == 0 &&
        rename(draft, target) == 0)
        return true;
    error_errno(error, "cannot write %s", path);
    unlink(draft);
    return false;
}

bool fs_write_all(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = write(fd, (const char *)data + done, length - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return true;
}

bool fs_read_at(int fd, void *data, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = pread(fd, (char *)data + done, length - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(got, 0);
    }
    return true;
}

bool fs_make_directory(const char *path, struct error *error)
{
    if (mkdir(path, 0777) == 0 || errno == EEXIST)
        return true;
    if (errno == ENOENT && strchr(path, '/')) {
        SCOPED char *parent = fs_parent(path);
        if (!fs_make_directory(parent, error))
            return false;
        if (mkdir(path, 0777) == 0 || errno == EEXIST)
            return true;
    }
    return error_errno(error, "cannot create %s", path);
}

char *fs_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? text_slice(path, (size_t)MAX(slash - path, 1)) : text_copy(".");
}

char *fs_absolute(const char *path, const char *base)
{
    const char *home = getenv("HOME");
    if (path[0] == '/')
        return text_copy(path);
    if (home && text_after(path, "~/"))
        return text_format("%s%s", home, path + 1);
    SCOPED char *start = base ? text_copy(base) : getcwd(NULL, 0);
    return text_format("%s/%s", start ? start : ".", path);
}

void fs_list(const char *path, struct strings *names)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            strings_add(names, entry->d_name);
    closedir(directory);
    strings_sort(names);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    remove(path);
    return 0;
}

void fs_remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

uint64_t fs_tree_size(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return 0;
    if (!S_ISDIR(status.st_mode))
        return (uint64_t)status.st_size;

    SCOPED_STRINGS struct strings names = {0};
    fs_list(path, &names);
    uint64_t total = 0;
    for (size_t i = 0; i < names.count; i++) {
        SCOPED char *inner = text_format("%s/%s", path, names.items[i]);
        total += fs_tree_size(inner);
    }
    return total;
}
