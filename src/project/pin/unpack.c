/* Writes the build files of a commit or an archive to a directory, so that they can be scanned. */
#include "entry.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/archive_names.h"
#include "depmirror/project/paths.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUILD_FILE_LIMIT (4 << 20)
#define DATA_FILE_LIMIT (64 << 10)
#define WRITTEN_LIMIT ((uint64_t)512 << 20)
#define INFLATED_LIMIT ((int64_t)32 << 30)
#define BATCH_SIZE (4 << 20)
#define DISK_BLOCK 4096

struct unpacker {
    const char *directory;
    uint64_t written;
};

/* Selects build files, and small files that a build may read versions from. */
static bool is_wanted(const char *path, uint64_t size)
{
    const char *name = path_basename(path);
    if (text_after(name, "CMakeLists") || strstr(name, ".cmake") || text_ends_with(name, ".wrap"))
        return size <= BUILD_FILE_LIMIT;
    return size <= DATA_FILE_LIMIT &&
           (strcasestr(name, "version") || text_after_nocase(name, "dep") ||
            text_ends_with(name, ".in"));
}

/* This file creates no links, so a path without ".." cannot leave the directory. */
static bool write_file(struct unpacker *unpacker, const char *path, const char *data, size_t size,
                       struct error *error)
{
    SCOPED_STRINGS struct strings parts = {0};
    strings_split(&parts, path, "/");
    if (*path == '/' || strings_contain(&parts, "..") || strings_contain(&parts, ".git"))
        return true;
    unpacker->written += size + DISK_BLOCK * parts.count;
    if (unpacker->written > WRITTEN_LIMIT)
        return error_set(error, ERROR_UNSUPPORTED, "its build files take more than %s",
                         text_size(WRITTEN_LIMIT).text);
    SCOPED char *place = text_format("%s/%s", unpacker->directory, path);
    SCOPED char *parent = fs_parent(place);
    if (!fs_make_directory(parent, error))
        return false;
    SCOPED_FD int fd = open(place, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return (fd >= 0 && fs_write_all(fd, data, size)) ||
           error_errno(error, "cannot write %s", place);
}

static bool write_batch(struct unpacker *unpacker, const struct strings *environment,
                        struct buffer *ids, struct strings *paths, struct error *error)
{
    const char *arguments[] = {"git", "cat-file", "--batch=%(objectsize)", NULL};
    SCOPED_BUFFER struct buffer output = {0};
    struct command command = {arguments, environment->items, .input = ids};
    if (paths->count && child_run(&command, &output, NULL, error) != 0)
        return false;
    for (size_t i = 0, at = 0; i < paths->count; i++) {
        char *end;
        const char *text = buffer_text(&output);
        size_t size = strtoul(text + at, &end, 10);
        at = (size_t)(end - text) + 1;
        if (*end != '\n' || size >= output.length - at)
            return error_set(error, ERROR_LOCAL, "the mirror lacks its %s", paths->items[i]);
        if (!write_file(unpacker, paths->items[i], text + at, size, error))
            return false;
        at += size + 1;
    }
    buffer_clear(ids);
    strings_free(paths);
    return true;
}

/* Does not use `git archive`, which leaves out files with the export-ignore attribute. */
bool pin_unpack_commit(const struct repository *repository, const struct oid *commit,
                       const char *directory, struct error *error)
{
    SCOPED_WORKDIR struct workdir workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    SCOPED_BUFFER struct buffer listing = {0};
    struct oid_text id = oid_text(commit);
    const char *arguments[] = {"git", "ls-tree", "-r", "-l", "-z", id.hex, NULL};
    if (!repository_workspace(repository, NULL, &workspace, &environment, error) ||
        child_run(&(struct command){arguments, .environment = environment.items}, &listing, NULL,
                  error))
        return false;

    struct unpacker unpacker = {.directory = directory};
    SCOPED_BUFFER struct buffer ids = {0};
    SCOPED_STRINGS struct strings paths = {0};
    uint64_t pending = 0;
    for (size_t at = 0; at < listing.length; at += strlen(listing.data + at) + 1) {
        const char *line = listing.data + at;
        const char *blob = text_after(line, "100") ? strstr(line, " blob ") : NULL;
        const char *path = strchr(line, '\t');
        struct oid oid;
        const char *rest = blob && path ? oid_read(&oid, blob + strlen(" blob ")) : NULL;
        uint64_t size = rest ? strtoull(rest, NULL, 10) : 0;
        if (!rest || !is_wanted(path + 1, size))
            continue;
        buffer_format(&ids, "%s\n", oid_text(&oid).hex);
        strings_add(&paths, path + 1);
        pending += size + OID_HEX_SIZE;
        if (pending < BATCH_SIZE)
            continue;
        if (!write_batch(&unpacker, &environment, &ids, &paths, error))
            return false;
        pending = 0;
    }
    return write_batch(&unpacker, &environment, &ids, &paths, error);
}

static void release_archive(struct archive **archive)
{
    archive_read_free(*archive);
}

static bool archive_failed(struct archive *archive, struct error *error)
{
    const char *why = archive_error_string(archive);
    return error_set(error, ERROR_UPSTREAM, "the archive is damaged: %s",
                     why ? why : "it ends early");
}

static bool unpack_entry(struct unpacker *unpacker, struct archive *archive, const char *path,
                         struct error *error)
{
    SCOPED_BUFFER struct buffer content = {0};
    char block[16384];
    la_ssize_t length = 0;
    while (is_wanted(path, content.length) &&
           (length = archive_read_data(archive, block, sizeof(block))) > 0)
        buffer_add(&content, block, (size_t)length);
    if (length < 0)
        return archive_failed(archive, error);
    return !is_wanted(path, content.length) ||
           write_file(unpacker, path, buffer_text(&content), content.length, error);
}

bool pin_unpack_archive(int fd, const char *directory, char **top, struct error *error)
{
    CLEANUP(release_archive) struct archive *archive = archive_open(fd, false);
    struct unpacker unpacker = {.directory = directory};
    struct archive_entry *entry;
    if (!archive)
        return true;
    int64_t inflated = 0;
    for (int status; (status = archive_next_entry(archive, &entry)) != ARCHIVE_EOF;) {
        if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY)
            return archive_failed(archive, error);
        int64_t size = MAX(archive_entry_size(entry), 0);
        inflated += MIN(size, INFLATED_LIMIT) + DISK_BLOCK;
        if (inflated > INFLATED_LIMIT)
            return error_set(error, ERROR_UNSUPPORTED, "it unpacks to more than %s",
                             text_size(INFLATED_LIMIT).text);
        const char *path = archive_entry_pathname(entry);
        if (path && archive_entry_filetype(entry) == AE_IFREG && is_wanted(path, (uint64_t)size) &&
            !unpack_entry(&unpacker, archive, path, error))
            return false;
    }
    /* As in CMake, a single top-level directory is the root of the project. */
    SCOPED_STRINGS struct strings names = {0};
    fs_list(directory, &names);
    SCOPED char *inner = names.count == 1 ? text_format("%s/%s/.", directory, *names.items) : NULL;
    *top = text_copy(inner && fs_exists(inner) ? inner : directory);
    return true;
}
