#include "depmirror/store/workdir.h"

#include "depmirror/base/digest.h"
#include "depmirror/base/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NAME_DIGITS 32
#define OUTSIDE_PREFIX "depmirror-"
#define MEMORY_DIRECTORY "/dev/shm"
#define EXTERNAL_LINK "annex"
#define RESUMABLE_SECONDS ((time_t)14 * 86400)

static const char *const prefixes[] = {
    [WORKDIR_SCRATCH] = "scratch-",   [WORKDIR_PUBLISH] = "publish-", [WORKDIR_FILL] = "fill-",
    [WORKDIR_DOWNLOAD] = "download-", [WORKDIR_SERVER] = "server-",   [WORKDIR_MARKS] = "marks-",
};

static char *path_of(const struct store *store, enum workdir_kind kind, const char *key)
{
    return store_path(store, "tmp/%s%.*s", prefixes[kind], NAME_DIGITS, digest_of_text(key).hex);
}

/* Fails with ENOENT if the previous owner removed the directory while we waited for the lock. */
static int lock_directory(const char *path, int how)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    struct stat locked;
    struct stat named;
    if (fd < 0 || flock(fd, how) != 0 || fstat(fd, &locked) != 0 || stat(path, &named) != 0) {
        fs_close(&fd);
    } else if (locked.st_ino != named.st_ino) {
        fs_close(&fd);
        errno = ENOENT;
    }
    return fd;
}

static bool create_and_lock(struct workdir *workdir, const char *path,
                            bool (*create)(const char *path, struct error *error),
                            struct error *error)
{
    *workdir = (struct workdir){0};
    while (create(path, error)) {
        int fd = lock_directory(path, LOCK_EX);
        if (fd >= 0) {
            *workdir = (struct workdir){text_copy(path), fd};
            return true;
        }
        if (errno != ENOENT && errno != EINTR)
            return error_errno(error, "cannot lock %s", path);
    }
    return false;
}

static bool is_own_private_directory(const struct stat *status)
{
    return S_ISDIR(status->st_mode) && status->st_uid == geteuid() && !(status->st_mode & 077);
}

/* Other users may write to the parent, so a directory that exists must prove to be ours. */
static bool make_private_directory(const char *path, struct error *error)
{
    struct stat status;
    if (mkdir(path, 0700) == 0)
        return true;
    if (errno != EEXIST)
        return error_errno(error, "cannot create %s", path);
    if (lstat(path, &status) != 0)
        return errno == ENOENT || error_errno(error, "cannot examine %s", path);
    return is_own_private_directory(&status) ||
           error_set(error, ERROR_LOCAL, "%s is not a private directory of this user", path);
}

static bool lock_outside(struct workdir *workdir, const char *parent, const char *key,
                         struct error *error)
{
    SCOPED char *path =
        text_format("%s/" OUTSIDE_PREFIX "%.*s", parent, NAME_DIGITS, digest_of_text(key).hex);
    return create_and_lock(workdir, path, make_private_directory, error);
}

/* A container whose root is read-only too may have only /dev/shm. */
static const char *temporary_directory(void)
{
    const char *named = getenv("TMPDIR");
    if (named && *named == '/')
        return named;
    return access("/tmp", W_OK) == 0 ? "/tmp" : MEMORY_DIRECTORY;
}

bool workdir_lock(struct workdir *workdir, const struct store *store, enum workdir_kind kind,
                  const char *key, struct error *error)
{
    *workdir = (struct workdir){0};
    if (store->read_only && kind == WORKDIR_SCRATCH)
        return lock_outside(workdir, temporary_directory(), key, error) ||
               error_hint(
                   error,
                   "the mirror is read-only, so set TMPDIR to a directory that you may write to");
    if (store->read_only) {
        error_set(error, ERROR_LOCAL, "the mirror in %s is read-only", store->root);
        return error_hint(
            error, "fetch on a machine where it is writable, or choose another mirror with --data");
    }
    SCOPED char *path = path_of(store, kind, key);
    return create_and_lock(workdir, path, fs_make_directory, error);
}

bool workdir_try_lock(struct workdir *workdir, const struct store *store, enum workdir_kind kind,
                      const char *key)
{
    SCOPED char *path = path_of(store, kind, key);
    int fd = lock_directory(path, LOCK_EX | LOCK_NB);
    *workdir = fd < 0 ? (struct workdir){0} : (struct workdir){text_copy(path), fd};
    return fd >= 0;
}

static struct sha256 random_name(void)
{
    unsigned char bytes[NAME_DIGITS / 2];
    INVARIANT(RAND_bytes(bytes, sizeof(bytes)) == 1);
    struct sha256 name;
    hex_encode(name.hex, bytes, sizeof(bytes));
    return name;
}

bool workdir_scratch(struct workdir *workdir, const struct store *store, struct error *error)
{
    return workdir_lock(workdir, store, WORKDIR_SCRATCH, random_name().hex, error);
}

bool workdir_scratch_in_memory(struct workdir *workdir, struct error *error)
{
    return lock_outside(workdir, MEMORY_DIRECTORY, random_name().hex, error);
}

bool workdir_for_marks(struct workdir *workdir, const struct store *store, struct error *error)
{
    return workdir_lock(workdir, store, WORKDIR_MARKS, random_name().hex, error);
}

bool workdir_may_have_mark(const struct store *store, const char *name)
{
    SCOPED char *directory = store_path(store, "tmp");
    SCOPED_STRINGS struct strings names = {0};
    bool marked = !fs_list_checked(directory, &names, IGNORE_ERROR);
    for (size_t i = 0; !marked && i < names.count; i++) {
        if (!text_after(names.items[i], prefixes[WORKDIR_MARKS]))
            continue;
        SCOPED char *path = text_format("%s/%s", directory, names.items[i]);
        SCOPED char *mark = text_format("%s/%s", path, name);
        if (access(mark, F_OK) != 0 && errno == ENOENT)
            continue;
        SCOPED_FD int abandoned = lock_directory(path, LOCK_SH | LOCK_NB);
        marked = abandoned < 0 && errno != ENOENT;
    }
    return marked;
}

bool workdir_is_locked(const struct store *store, enum workdir_kind kind, const char *key)
{
    SCOPED char *path = path_of(store, kind, key);
    SCOPED_FD int fd = lock_directory(path, LOCK_SH | LOCK_NB);
    return fd < 0 && errno == EWOULDBLOCK;
}

bool workdir_has_file(const struct store *store, enum workdir_kind kind, const char *key,
                      const char *name)
{
    SCOPED char *directory = path_of(store, kind, key);
    SCOPED char *path = text_format("%s/%s", directory, name);
    return access(path, F_OK) == 0;
}

void workdir_find_files(const struct store *store, enum workdir_kind kind, const char *name,
                        struct strings *paths)
{
    SCOPED char *directory = store_path(store, "tmp");
    SCOPED_STRINGS struct strings names = {0};
    fs_list(directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        SCOPED char *path = text_format("%s/%s/%s", directory, names.items[i], name);
        if (text_after(names.items[i], prefixes[kind]) && access(path, F_OK) == 0)
            strings_add(paths, path);
    }
}

char *workdir_path(const struct workdir *workdir, const char *name)
{
    return text_format("%s/%s", workdir->path, name);
}

static char *external_name(const char *workdir_directory)
{
    return text_format("/.depmirror-%s", basename(workdir_directory));
}

/* The symlink is made first, so that a sweep after a crash always finds the directory. */
char *workdir_add_external(const struct workdir *workdir, const char *parent)
{
    SCOPED char *link = workdir_path(workdir, EXTERNAL_LINK);
    SCOPED char *name = external_name(workdir->path);
    SCOPED char *external = text_format("%s%s", parent, name);
    if (symlink(external, link) != 0)
        return NULL;
    if (mkdir(external, 0700) == 0)
        return text_copy(external);
    unlink(link);
    return NULL;
}

/* For safety, the external directory is removed only if it is named after the workdir. */
static void remove_with_external(const char *path)
{
    SCOPED char *link = text_format("%s/" EXTERNAL_LINK, path);
    char external[PATH_MAX];
    ssize_t length = readlink(link, external, sizeof(external) - 1);
    if (length > 0) {
        SCOPED char *name = external_name(path);
        external[length] = '\0';
        if (text_ends_with(external, name))
            fs_remove_tree(external);
    }
    fs_remove_tree(path);
}

void workdir_unlock(struct workdir *workdir)
{
    if (!workdir->path)
        return;
    rmdir(workdir->path); /* if there is nothing to keep */
    close(workdir->fd);
    free(workdir->path);
    *workdir = (struct workdir){0};
}

void workdir_remove(struct workdir *workdir)
{
    if (!workdir->path)
        return;
    remove_with_external(workdir->path);
    close(workdir->fd);
    free(workdir->path);
    *workdir = (struct workdir){0};
}

/* Recognises only names that we would make, in case another program also uses tmp/. */
static bool kind_of(const char *name, enum workdir_kind *kind)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const char *digits = text_after(name, prefixes[i]);
        *kind = (enum workdir_kind)i;
        if (digits && strlen(digits) == NAME_DIGITS)
            return true;
    }
    return false;
}

static bool is_resumable(enum workdir_kind kind)
{
    return kind == WORKDIR_FILL || kind == WORKDIR_DOWNLOAD;
}

static bool has_deferred_pack(int directory)
{
    return faccessat(directory, WORKDIR_DEFERRED, F_OK, 0) == 0;
}

static void sweep_outside(const char *directory)
{
    SCOPED_STRINGS struct strings names = {0};
    fs_list(directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *digits = text_after(names.items[i], OUTSIDE_PREFIX);
        if (!digits || strspn(digits, "0123456789abcdef") != NAME_DIGITS || digits[NAME_DIGITS])
            continue;
        SCOPED char *path = text_format("%s/%s", directory, names.items[i]);
        SCOPED_FD int fd = lock_directory(path, LOCK_EX | LOCK_NB);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && is_own_private_directory(&status))
            remove_with_external(path);
    }
}

void workdir_sweep(const struct store *store)
{
    if (store->read_only) {
        sweep_outside(temporary_directory());
        return;
    }
    SCOPED char *directory = store_path(store, "tmp");
    SCOPED_STRINGS struct strings names = {0};
    fs_list(directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        enum workdir_kind kind;
        if (!kind_of(names.items[i], &kind))
            continue;
        SCOPED char *path = store_path(store, "tmp/%s", names.items[i]);
        SCOPED_FD int fd = lock_directory(path, LOCK_EX | LOCK_NB);
        struct stat status;
        if (fd < 0 || fstat(fd, &status) != 0 || has_deferred_pack(fd))
            continue;
        if (is_resumable(kind) && time(NULL) - status.st_mtime < RESUMABLE_SECONDS)
            rmdir(path); /* if there is nothing to resume */
        else
            remove_with_external(path);
    }
}

void workdir_list_resumable(const struct store *store, struct strings *names)
{
    SCOPED char *directory = store_path(store, "tmp");
    SCOPED_STRINGS struct strings all = {0};
    fs_list(directory, &all);
    for (size_t i = 0; i < all.count; i++) {
        enum workdir_kind kind;
        if (!kind_of(all.items[i], &kind) || !is_resumable(kind))
            continue;
        SCOPED char *path = store_path(store, "tmp/%s", all.items[i]);
        SCOPED_FD int fd = lock_directory(path, LOCK_SH | LOCK_NB);
        if (fd >= 0 && !has_deferred_pack(fd))
            strings_add(names, all.items[i]);
    }
}

/* The directory becomes an unlocked scratch workdir, so a sweep deletes it after a crash. */
bool workdir_discard(const struct store *store, const char *path, struct error *error)
{
    SCOPED char *trash = path_of(store, WORKDIR_SCRATCH, random_name().hex);
    SCOPED char *directory = fs_parent(trash);
    if (!fs_make_directory(directory, error))
        return false;
    if (rename(path, trash) != 0)
        return errno == ENOENT || error_errno(error, "cannot remove %s", path);
    fs_remove_tree(trash);
    return true;
}
