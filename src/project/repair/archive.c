/*
 * Replaces a damaged archive from the mirror, and extracts it. Extracting is not left to CMake,
 * which would first download the archive again if it has no hash.
 */
#include "writer.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/paths.h"
#include "fetch.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <locale.h>
#include <unistd.h>

static bool copy_out(int from, const char *path, struct error *error)
{
    SCOPED_FD int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return (to >= 0 && fs_copy_content(from, to)) || error_errno(error, "cannot write %s", path);
}

/* Tries the mirror's present copy of each URL first. Only then asks upstream for each URL. */
static bool fetch_archive(const struct writer *writer, const struct external *external,
                          const char *path, struct error *error)
{
    error_set(error, ERROR_UNSUPPORTED, "its archive is a local file, and is missing or damaged");
    error_hint(error, "put a complete copy at %s", external->archive);
    size_t count = external->urls.count;
    for (size_t i = 0; i < 2 * count; i++) {
        bool fill = i >= count;
        SCOPED_STORED_FILE struct stored_file file = {0};
        struct diagnosis diagnosis;
        if (!fetch_file(&file, writer->mirror, external->urls.items[fill ? i - count : i], fill,
                        error))
            continue;
        if (archive_is_intact(file.fd, path_basename(external->archive), external->hash,
                              &diagnosis))
            return copy_out(file.fd, path, error);
        error_set(error, ERROR_UPSTREAM, "the mirror's copy is also bad: %s", diagnosis.detail);
        error_hint(error, "upstream has changed the file; pin the right one with --lock");
    }
    return false;
}

static bool prefix_entry_paths(const char *directory, struct archive_entry *entry,
                               struct error *error)
{
    const char *name = archive_entry_pathname(entry);
    const char *target = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);
    if (!name || (!target && type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK))
        return error_set(error, ERROR_UPSTREAM, "the archive holds something that is not a file");
    SCOPED char *path = text_format("%s/%s", directory, name);
    SCOPED char *link = target ? text_format("%s/%s", directory, target) : NULL;
    archive_entry_copy_pathname(entry, path);
    if (link)
        archive_entry_copy_hardlink(entry, link);
    return true;
}

/* The files get the current time, so that the build sees them as changed. */
static bool extract(int fd, const char *directory, struct error *error)
{
    /* libarchive converts file names to the locale's character set. */
    locale_t names = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(names);
    struct archive *reader = archive_open(fd, true);
    struct archive_entry *entry;
    int state = reader ? ARCHIVE_OK : ARCHIVE_FATAL;
    bool accepted = true;
    while (state >= ARCHIVE_WARN &&
           (state = archive_read_next_header(reader, &entry)) >= ARCHIVE_WARN &&
           state != ARCHIVE_EOF && (accepted = prefix_entry_paths(directory, entry, error)))
        if (archive_read_extract(reader, entry,
                                 ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                                     ARCHIVE_EXTRACT_SECURE_SYMLINKS) != ARCHIVE_OK)
            state = ARCHIVE_FAILED;
    if (accepted && state != ARCHIVE_EOF) {
        const char *reason = reader ? archive_error_string(reader) : NULL;
        error_set(error, ERROR_LOCAL, "cannot extract it: %s",
                  reason ? reason : "it is not an archive");
    }
    archive_read_free(reader);
    uselocale(before);
    if (names)
        freelocale(names);
    return (accepted && state == ARCHIVE_EOF) || error_hint(error, "look at the archive by hand");
}

/* As in CMake, a single top-level directory is the root of the source. */
static char *source_root(const char *directory)
{
    SCOPED_STRINGS struct strings names = {0};
    fs_list(directory, &names);
    size_t first = names.count == 2 && text_equal(names.items[0], ".DS_Store");
    SCOPED char *single =
        names.count == first + 1 ? text_format("%s/%s", directory, names.items[first]) : NULL;
    return text_copy(single && path_is_directory(single) ? single : directory);
}

static bool replace_file(struct writer *writer, const char *from, const char *to, const char *saved,
                         struct error *error)
{
    if (!writer_back_up(writer, to, saved, error) || !writer_move(writer, from, to, error))
        return false;
    writer_restore_owner(to);
    return true;
}

struct refill {
    struct writer *writer;
    const char *from;
    const char *to;
    struct error *error;
    bool failed;
};

static bool refill_file(void *context, const char *path, bool is_directory)
{
    struct refill *refill = context;
    const char *name = path_within(path, refill->from);
    SCOPED char *target = text_format("%s/%s", refill->to, name);
    SCOPED char *saved = text_format("files/%s", name);
    if (refill->failed)
        return false;
    if (path_entry_exists(target) && (!path_is_empty_file(target) || path_is_empty_file(path)))
        return path_is_directory(target);
    refill->failed = !replace_file(refill->writer, path, target, saved, refill->error);
    return false;
}

/* Moves only the lost and emptied files into place, so that the user's edits stay. */
static bool refill_source(struct writer *writer, const char *from, const char *to,
                          struct error *error)
{
    struct refill refill = {writer, from, to, error, false};
    path_walk(from, refill_file, &refill);
    return !refill.failed;
}

bool repair_archive(struct writer *writer, const struct finding *finding, struct error *error)
{
    const struct external *external = finding->external;
    SCOPED char *temporary = writer_temporary_path(writer);
    SCOPED char *copy = text_format("%s/archive", temporary);
    SCOPED char *second_copy = text_format("%s/copy", temporary);
    SCOPED char *unpacked = text_format("%s/files", temporary);
    SCOPED_FD int fd = path_open_file(external->archive);
    struct diagnosis ignored;
    bool intact = fd >= 0 &&
                  archive_is_intact(fd, path_basename(external->archive), external->hash, &ignored);
    if (!fs_make_directory(unpacked, error))
        return false;
    if (!intact) {
        if (!fetch_archive(writer, external, copy, error) ||
            !writer_may_write(writer, external->archive, error))
            return false;
        fs_close(&fd);
        fd = path_open_file(copy);
    }
    if (external->source && !extract(fd, unpacked, error))
        return false;

    /* Replace the source first, because the archive may be stored inside it. */
    SCOPED char *content = source_root(unpacked);
    SCOPED char *saved = text_format("archive/%s", path_basename(external->archive));
    enum fault fault = finding->diagnosis.fault;
    if (external->source && intact && !writer->pristine &&
        (fault == FAULT_INCOMPLETE || fault == FAULT_TRUNCATED))
        return refill_source(writer, content, external->source, error);
    if (external->source) {
        if (!writer_back_up(writer, external->source, "files", error) ||
            !writer_move(writer, content, external->source, error))
            return false;
        writer_restore_owner(external->source);
    }
    if (!intact && !replace_file(writer, copy, external->archive, saved, error))
        return false;
    return !external->copy ||
           (writer_may_write(writer, external->copy, error) && copy_out(fd, second_copy, error) &&
            replace_file(writer, second_copy, external->copy, "copy", error));
}

bool repair_download(struct writer *writer, const struct finding *finding, struct error *error)
{
    SCOPED char *copy = writer_temporary_path(writer);
    SCOPED char *saved = text_format("archive/%s", path_basename(finding->path));
    char *url = finding->url;
    const struct external wanted = {.urls = {&url, 1, 0}, .archive = finding->path, finding->hash};
    struct stat old;
    if (!fetch_archive(writer, &wanted, copy, error))
        return false;
    /* The build may have made it executable after the download. */
    if (stat(finding->path, &old) == 0 && chmod(copy, old.st_mode & ACCESSPERMS) != 0)
        return error_errno(error, "cannot write %s", copy);
    return replace_file(writer, copy, finding->path, saved, error);
}
