/* Checks the free space, flock and hard links of the mirror's directory, or its nearest parent. */
#include "checks.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CHECK "disk"
#define TOO_LITTLE_SPACE (64 << 20)
#define LITTLE_SPACE ((uint64_t)2 << 30)
#define TOO_FEW_INODES 1000
#define USE_LOCAL_DISK "# name a directory on a local disk with --data DIR, or store.data"

static char *nearest_directory(const char *path)
{
    char *nearest = text_copy(path);
    while (!fs_exists(nearest) && !text_equal(nearest, "/")) {
        SCOPED char *parent = fs_parent(nearest);
        text_replace(&nearest, parent);
    }
    return nearest;
}

/* The store locks directories. A flock that succeeds twice is worse than one that fails. */
static bool try_locks(const char *directory, struct error *error)
{
    SCOPED_FD int first = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED_FD int second = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (first < 0 || second < 0 || flock(first, LOCK_EX | LOCK_NB) != 0)
        return error_errno(error, "flock fails");
    return flock(second, LOCK_EX | LOCK_NB) != 0 ||
           error_set(error, ERROR_LOCAL, "flock does not work");
}

static bool try_files(struct doctor *doctor, const char *directory, struct error *error)
{
    SCOPED char *file = text_format("%s/file", directory);
    SCOPED char *other = text_format("%s/link", directory);
    struct stat status;
    if (!fs_write(file, "trial\n", error))
        return false;
    if (stat(file, &status) == 0)
        doctor->disk_skew = clock_wall() - (int64_t)status.st_mtime * 1000;
    return link(file, other) == 0 || error_errno(error, "a hard link cannot be made");
}

static void advise_on_access(struct report *report, const char *directory, int reason)
{
    struct stat status;
    SCOPED char *word = text_shell_quote(directory);
    if (reason == EACCES && stat(directory, &status) == 0 && status.st_uid != geteuid() &&
        status.st_uid != 0)
        report_fix(report, "sudo -u '#%u' depmirror doctor --data %s  # as its owner",
                   status.st_uid, word);
    else
        report_fix(report,
                   "# name a directory that you may write to with --data DIR, or store.data");
}

static void check_file_operations(struct doctor *doctor, const char *directory)
{
    struct report *report = doctor->report;
    SCOPED char *scratch = text_format("%s/.depmirror-doctor-XXXXXX", directory);
    struct error error;
    if (!mkdtemp(scratch)) {
        int reason = errno;
        report_add(report, CHECK, VERDICT_PROBLEM, "cannot write in %s: %s", directory,
                   strerror(reason));
        advise_on_access(report, directory, reason);
        return;
    }
    if (!try_locks(scratch, &error) || !try_files(doctor, scratch, &error)) {
        report_add(report, CHECK, VERDICT_PROBLEM, "in %s, %s", directory, error.cause);
        report_fix(report, USE_LOCAL_DISK);
    }
    fs_remove_tree(scratch);
}

static void check_space(struct doctor *doctor, const char *directory, const struct statvfs *disk)
{
    uint64_t space = (uint64_t)disk->f_bavail * disk->f_frsize;
    bool lacks_inodes = disk->f_files && disk->f_favail < TOO_FEW_INODES;
    if (space >= LITTLE_SPACE && !lacks_inodes)
        return;
    SCOPED char *word = text_shell_quote(doctor->config->store.data);
    report_add(doctor->report, CHECK,
               space < TOO_LITTLE_SPACE || lacks_inodes ? VERDICT_PROBLEM : VERDICT_WARNING,
               "only %s free in %s",
               lacks_inodes ? text_count(disk->f_favail, "inode", "inodes").text
                            : text_size(space).text,
               directory);
    report_fix(doctor->report,
               "depmirror gc --data %s --set store.floor=2G --dry-run  # then without --dry-run",
               word);
}

void doctor_check_disk(struct doctor *doctor)
{
    struct report *report = doctor->report;
    const char *root = doctor->config->store.data;
    SCOPED char *directory = nearest_directory(root);
    CLEANUP(store_close) struct store store = {0};
    struct statvfs disk = {0};
    struct error error;
    bool usable = store_open_to_read(&store, root, &error);
    if (usable && statvfs(directory, &disk) != 0)
        usable = error_errno(&error, "cannot measure its disk");
    if (!usable) {
        error_hint(&error, "name another directory with --data DIR");
        report_add(report, CHECK, VERDICT_PROBLEM, "%s: %s", root, error.cause);
        report_fix(report, "# %s", error.hint);
        return;
    }
    size_t before = report->count;
    check_space(doctor, directory, &disk);
    check_file_operations(doctor, directory);
    if (report->count == before)
        report_add(report, CHECK, VERDICT_OK, "%s has %s free, flock and hard links", root,
                   text_size((uint64_t)disk.f_bavail * disk.f_frsize).text);
}
