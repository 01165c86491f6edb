#include "unpack.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/archive_names.h"
#include "depmirror/project/paths.h"
#include "depmirror/store/reserve.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Clones hardly compress. An archive may unpack to SIZE_FACTOR times its size, plus SIZE_BASE. */
#define SIZE_FACTOR 100
#define SIZE_BASE ((uint64_t)1 << 30)
#define ENTRY_LIMIT 2000000
#define DISK_BLOCK 4096
#define REPORT_LIMIT 10

struct unpacker {
    const struct place *place;
    struct archive *archive;
    uint64_t limit;
    uint64_t written;
    struct strings links; /* Symbolic links: path, target, path, target... */
    size_t refused;
};

static void unpacker_free(struct unpacker *unpacker)
{
    archive_read_free(unpacker->archive);
    strings_free(&unpacker->links);
}

bool unpack_is_archive(int fd)
{
    struct archive *archive = archive_open(fd, false);
    struct archive_entry *entry;
    bool is_archive = archive && archive_next_entry(archive, &entry) >= ARCHIVE_WARN;
    archive_read_free(archive);
    return is_archive;
}

bool unpack_has_repository(int fd)
{
    static const char *const patterns[] = {"*.git/HEAD", "*/.git/HEAD", "packed-refs",
                                           "*/packed-refs"};
    struct archive *archive = archive_open(fd, false);
    struct archive_entry *entry;
    bool found = false;
    for (int status; archive && !found &&
                     ((status = archive_next_entry(archive, &entry)) == ARCHIVE_OK ||
                      status == ARCHIVE_WARN);) {
        const char *name = archive_entry_pathname(entry);
        const char *rest = name ? text_after(name, "./") : NULL;
        for (size_t i = 0; name && i < COUNT_OF(patterns); i++)
            found |= fnmatch(patterns[i], rest ? rest : name, FNM_PATHNAME) == 0;
    }
    archive_read_free(archive);
    return found;
}

static void refuse(struct unpacker *unpacker, const char *name, const char *reason)
{
    const struct place *place = unpacker->place;
    if (unpacker->refused++ < REPORT_LIMIT)
        place_skip(place, place->root, NULL, NULL, "its entry %.200s %s", name, reason);
}

/* Returns NULL for a name that would leave the directory. */
static char *path_for(const struct unpacker *unpacker, const char *name)
{
    SCOPED_STRINGS struct strings parts = {0};
    strings_split(&parts, name, "/");
    if (strings_contain(&parts, ".."))
        return NULL;
    struct buffer path = {0};
    buffer_add_text(&path, unpacker->place->root);
    for (size_t i = 0; i < parts.count; i++)
        if (!text_equal(parts.items[i], "."))
            buffer_join(&path, "/", parts.items[i], NULL);
    return buffer_take(&path);
}

static bool fail_as_damaged(struct archive *archive, struct error *error)
{
    const char *why = archive_error_string(archive);
    error_set(error, ERROR_UPSTREAM, "the archive is damaged: %s", why ? why : "it ends early");
    return error_hint(error, "copy it again");
}

static bool fail_as_too_large(const struct unpacker *unpacker, struct error *error)
{
    error_set(error, ERROR_UNSUPPORTED, "it unpacks to more than %s, or to more than %d files",
              text_size(unpacker->limit).text, ENTRY_LIMIT);
    return error_hint(error, "if you trust it, unpack it yourself, and adopt the directory");
}

static bool grow(struct unpacker *unpacker, uint64_t size, struct error *error)
{
    uint64_t before = unpacker->written;
    unpacker->written += size;
    return unpacker->written > unpacker->limit
               ? fail_as_too_large(unpacker, error)
               : reserve_check_growth(unpacker->place->scratch, unpacker->place->root, before,
                                      unpacker->written, 1, error);
}

static bool write_content(struct unpacker *unpacker, int fd, const char *path, struct error *error)
{
    char block[65536];
    la_ssize_t length;
    while ((length = archive_read_data(unpacker->archive, block, sizeof(block))) > 0) {
        if (!grow(unpacker, (uint64_t)length, error))
            return false;
        if (!fs_write_all(fd, block, (size_t)length))
            return error_errno(error, "cannot write %s", path);
    }
    if (length == 0)
        return true;
    unlink(path);
    return fail_as_damaged(unpacker->archive, error);
}

/* These come from the entry's name, such as a file that is also used as a directory. */
static bool is_fault_of_name(int number)
{
    return number == ENOTDIR || number == EISDIR || number == EEXIST || number == ENAMETOOLONG ||
           number == ENOENT || number == EPERM;
}

static bool create_entry(struct unpacker *unpacker, struct archive_entry *entry, const char *name,
                         const char *path, struct error *error)
{
    mode_t type = archive_entry_filetype(entry);
    const char *hard_link = archive_entry_hardlink(entry);
    SCOPED char *original = hard_link ? path_for(unpacker, hard_link) : NULL;
    SCOPED char *directory = type == AE_IFDIR ? text_copy(path) : fs_parent(path);
    SCOPED_FD int fd = -1;
    if (hard_link && !original) {
        refuse(unpacker, name, "is a link that leads out of the archive");
        return true;
    }
    bool created = fs_make_directory(directory, error);
    if (created && type != AE_IFDIR)
        unlink(path); /* A later entry replaces an earlier one. */
    if (created && original) {
        created = link(original, path) == 0;
    } else if (created && type == AE_IFLNK && archive_entry_symlink(entry)) {
        strings_add(&unpacker->links, path);
        strings_add(&unpacker->links, archive_entry_symlink(entry));
    } else if (created && type == AE_IFREG) {
        fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        created = fd >= 0;
    }
    if (created)
        return fd < 0 || write_content(unpacker, fd, path, error);
    if (!is_fault_of_name(errno))
        return error_errno(error, "cannot create %s", path);
    refuse(unpacker, name, "cannot be created");
    return true;
}

static bool unpack_entries(struct unpacker *unpacker, struct error *error)
{
    struct archive_entry *entry;
    for (size_t count = 0;; count++) {
        int status = archive_next_entry(unpacker->archive, &entry);
        if (status == ARCHIVE_EOF)
            return true;
        if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY)
            return fail_as_damaged(unpacker->archive, error);
        uint64_t size = (uint64_t)MAX(archive_entry_size(entry), 0);
        if (count == ENTRY_LIMIT || size > unpacker->limit - unpacker->written)
            return fail_as_too_large(unpacker, error);
        const char *name = archive_entry_pathname(entry);
        if (name && text_after(name, "__MACOSX/"))
            continue; /* Finder's notes on each file. */
        SCOPED char *path = name ? path_for(unpacker, name) : NULL;
        if (!name)
            refuse(unpacker, "?", "has a name that cannot be read");
        else if (!path)
            refuse(unpacker, name, "leads out of the archive");
        if (path && !text_equal(path, unpacker->place->root) &&
            !(grow(unpacker, DISK_BLOCK, error) &&
              create_entry(unpacker, entry, name, path, error)))
            return false;
    }
}

/*
 * Symbolic links come last, so no file is written through one. Where a link leads may depend on
 * other links, so all are made before any is checked.
 */
static bool make_links(struct unpacker *unpacker, struct error *error)
{
    const struct strings *links = &unpacker->links;
    const char *root = unpacker->place->root;
    SCOPED_STRINGS struct strings made = {0};
    SCOPED_STRINGS struct strings unwanted = {0};
    for (size_t i = 0; i < links->count; i += 2) {
        if (*links->items[i + 1] == '/')
            refuse(unpacker, path_within(links->items[i], root),
                   "is a link that leads out of the archive");
        else if (symlink(links->items[i + 1], links->items[i]) == 0)
            strings_add(&made, links->items[i]);
    }
    for (size_t i = 0; i < made.count; i++) {
        SCOPED char *real = realpath(made.items[i], NULL);
        if (real && !path_within(real, root))
            refuse(unpacker, path_within(made.items[i], root),
                   "is a link that leads out of the archive");
        if (!real || !path_within(real, root))
            strings_add(&unwanted, made.items[i]);
    }
    for (size_t i = 0; i < unwanted.count; i++)
        if (!fs_remove(unwanted.items[i], error))
            return false;
    return true;
}

bool unpack_archive(const struct place *place, int fd, struct error *error)
{
    uint64_t size = (uint64_t)MAX(lseek(fd, 0, SEEK_END), 0);
    CLEANUP(unpacker_free)
    struct unpacker unpacker = {place, archive_open(fd, false),
                                .limit = SIZE_BASE + SIZE_FACTOR * size};
    if (!unpacker.archive)
        return error_set(error, ERROR_LOCAL, "it cannot be read");
    bool whole = unpack_entries(&unpacker, error);
    if (!make_links(&unpacker, error))
        return false;
    if (unpacker.refused > REPORT_LIMIT)
        place_skip(place, place->root, NULL, NULL, "%zu more of its entries are refused too",
                   unpacker.refused - REPORT_LIMIT);
    return whole;
}
