#include "depmirror/project/archive.h"

#include "depmirror/project/archive_names.h"
#include "depmirror/project/paths.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <unistd.h>

#define BLOCK_SIZE 65536

struct archive *archive_open(int fd, bool strict)
{
    struct archive *reader = archive_read_new();
    INVARIANT(reader);
    /* For some other filters, libarchive would run external programs. */
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_tar(reader);
    archive_read_support_format_7zip(reader);
    (strict ? archive_read_support_format_zip_seekable : archive_read_support_format_zip)(reader);
    if (lseek(fd, 0, SEEK_SET) == 0 && archive_read_open_fd(reader, fd, BLOCK_SIZE) == ARCHIVE_OK)
        return reader;
    archive_read_free(reader);
    return NULL;
}

static bool unpacks_to_end(int fd)
{
    struct archive *reader = archive_open(fd, true);
    if (!reader)
        return false;
    char block[BLOCK_SIZE];
    struct archive_entry *entry;
    la_ssize_t length = 0;
    int state = ARCHIVE_OK;
    while (length == 0 &&
           ((state = archive_next_entry(reader, &entry)) == ARCHIVE_OK || state == ARCHIVE_WARN))
        while ((length = archive_read_data(reader, block, sizeof(block))) > 0)
            continue;
    archive_read_free(reader);
    return state == ARCHIVE_EOF;
}

static const EVP_MD *algorithm_of(const char *hash)
{
    if (!hash || !strchr(hash, '='))
        return NULL;
    SCOPED char *name = text_slice(hash, strcspn(hash, "="));
    char *underscore = strchr(name, '_');
    if (underscore)
        *underscore = '-';
    return EVP_get_digestbyname(name);
}

bool archive_has_extension(const char *name)
{
    static const char *const types[] = {".tar",    ".tar.gz", ".tgz",     ".tar.bz2", ".tbz2",
                                        ".tar.xz", ".txz",    ".tar.zst", ".zip",     ".7z"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_ends_with(name, types[i]))
            return true;
    return false;
}

bool archive_is_intact(int fd, const char *name, const char *hash, struct diagnosis *diagnosis)
{
    const EVP_MD *algorithm = algorithm_of(hash);
    char actual[PATH_HASH_SIZE];
    if (algorithm) {
        path_hash(fd, UINT64_MAX, algorithm, actual);
        if (strcasecmp(actual, strchr(hash, '=') + 1) == 0)
            return true;
    }
    off_t size = lseek(fd, 0, SEEK_END);
    if (size <= 0)
        return diagnose(diagnosis, FAULT_TRUNCATED, "%s is empty", name);
    if (archive_has_extension(name) && !unpacks_to_end(fd))
        return diagnose(diagnosis, FAULT_TRUNCATED, "%s (%s) cannot be unpacked to its end", name,
                        text_size((uint64_t)size).text);
    return !algorithm ||
           diagnose(diagnosis, FAULT_CORRUPT, "%s has the hash %s, where the build expects %s",
                    name, actual, hash);
}

char *archive_first_entry(int fd)
{
    struct archive *reader = archive_open(fd, true);
    struct archive_entry *entry;
    bool found = reader && archive_next_entry(reader, &entry) == ARCHIVE_OK;
    char *name = text_copy(found ? archive_entry_pathname(entry) : NULL);
    archive_read_free(reader);
    return name;
}

bool archive_list(int fd, struct strings *names, struct strings *filled)
{
    struct archive *reader = archive_open(fd, true);
    struct archive_entry *entry;
    int state = ARCHIVE_FATAL;
    while (reader &&
           ((state = archive_next_entry(reader, &entry)) == ARCHIVE_OK || state == ARCHIVE_WARN)) {
        const char *name = archive_entry_pathname(entry);
        while (name && text_after(name, "./"))
            name += strlen("./");
        bool lacks_slash =
            name && archive_entry_filetype(entry) == AE_IFDIR && !text_ends_with(name, "/");
        if (name && *name && !text_equal(name, "."))
            strings_add_owned(names, text_format("%s%s", name, lacks_slash ? "/" : ""));
        if (name && archive_entry_filetype(entry) == AE_IFREG && archive_entry_size(entry) > 0)
            strings_add(filled, name);
    }
    archive_read_free(reader);
    return state == ARCHIVE_EOF;
}
