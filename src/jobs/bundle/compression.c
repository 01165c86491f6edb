#include "compression.h"

#include "depmirror/base/fs.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE 65536

/* `filter` and `format` are libarchive's names. A zip or 7z archive holds the tar archive. */
static const struct method {
    const char *extension;
    const char *filter;
    const char *format;
} methods[] = {
    {".gz", "gzip", "raw"},   {".tgz", "gzip", "raw"},   {".xz", "xz", "raw"},
    {".txz", "xz", "raw"},    {".zst", "zstd", "raw"},   {".zstd", "zstd", "raw"},
    {".tzst", "zstd", "raw"}, {".bz2", "bzip2", "raw"},  {".tbz2", "bzip2", "raw"},
    {".tbz", "bzip2", "raw"}, {".lz4", "lz4", "raw"},    {".lz", "lzip", "raw"},
    {".lzma", "lzma", "raw"}, {".Z", "compress", "raw"}, {".zip", NULL, "zip"},
    {".7z", NULL, "7zip"},
};

struct compressor {
    struct archive *archive;
};

struct decompressor {
    struct archive *container; /* a zip or 7z archive that `stream` reads from, or NULL */
    struct archive *stream;
    char block[BLOCK_SIZE];
};

static const char *extension_of(const char *name)
{
    const char *extension = strrchr(basename(name), '.');
    return extension ? extension : "";
}

static struct method method_for(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcasecmp(extension_of(name), methods[i].extension) == 0)
            return methods[i];
    return (struct method){"", NULL, "raw"};
}

bool compression_check_name(const char *name, struct error *error)
{
    static const char *const unsupported[] = {".rar", ".br", ".lzo", ".lrz", ".bz3", NULL};
    if (!text_is_one_of(extension_of(name), unsupported))
        return true;
    error_set(error, ERROR_INPUT, "depmirror cannot write %s files", extension_of(name));
    return error_hint(error, "end the name with .tar, .tar.gz, .tar.xz, .tar.zst or .zip");
}

static const char *reason(struct archive *archive)
{
    const char *text = archive_error_string(archive);
    return text ? text : "no reason is given";
}

static bool fail_writing(struct archive *archive, struct error *error)
{
    errno = archive_errno(archive);
    return errno > 0
               ? error_errno(error, "cannot write the archive")
               : error_set(error, ERROR_LOCAL, "cannot write the archive: %s", reason(archive));
}

static bool start_entry(struct archive *archive, uint64_t size)
{
    struct archive_entry *entry = archive_entry_new();
    INVARIANT(entry);
    archive_entry_set_pathname(entry, "depmirror-export.tar");
    archive_entry_set_mode(entry, AE_IFREG | 0600);
    archive_entry_set_size(entry, (la_int64_t)size);
    bool started = archive_write_header(archive, entry) == ARCHIVE_OK;
    archive_entry_free(entry);
    return started;
}

struct compressor *compressor_open(int fd, const char *name, uint64_t size, struct error *error)
{
    struct method method = method_for(name);
    struct compressor *compressor = NEW(struct compressor);
    struct archive *archive = compressor->archive = archive_write_new();
    INVARIANT(archive);
    /* With a time stamp, two exports of one lock would differ. */
    const char *options = text_equal(method.filter, "gzip") ? "gzip:!timestamp" : "";
    if (archive_write_set_format_by_name(archive, method.format) == ARCHIVE_OK &&
        (!method.filter ||
         archive_write_add_filter_by_name(archive, method.filter) >= ARCHIVE_WARN) &&
        archive_write_set_options(archive, options) == ARCHIVE_OK &&
        archive_write_set_bytes_per_block(archive, BLOCK_SIZE) == ARCHIVE_OK &&
        archive_write_set_bytes_in_last_block(archive, 1) == ARCHIVE_OK &&
        archive_write_open_fd(archive, fd) == ARCHIVE_OK && start_entry(archive, size))
        return compressor;
    fail_writing(archive, error);
    compressor_free(&compressor);
    return NULL;
}

bool compressor_write(struct compressor *compressor, const void *data, size_t length,
                      struct error *error)
{
    return !length || archive_write_data(compressor->archive, data, length) == (ssize_t)length ||
           fail_writing(compressor->archive, error);
}

bool compressor_finish(struct compressor *compressor, struct error *error)
{
    return archive_write_close(compressor->archive) == ARCHIVE_OK ||
           fail_writing(compressor->archive, error);
}

void compressor_free(struct compressor **compressor)
{
    if (*compressor)
        archive_write_free((*compressor)->archive);
    free(*compressor);
    *compressor = NULL;
}

static bool fail_reading(struct archive *archive, struct error *error)
{
    errno = archive_errno(archive);
    return errno == EIO || errno == EISDIR
               ? error_errno(error, "cannot read it")
               : error_set(error, ERROR_UPSTREAM, "it is truncated or damaged (%s)",
                           reason(archive));
}

static struct archive *new_reader(void)
{
    struct archive *reader = archive_read_new();
    INVARIANT(reader);
    /* For the other filters, libarchive would run external programs. */
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_filter_lz4(reader);
    archive_read_support_filter_lzip(reader);
    archive_read_support_filter_lzma(reader);
    archive_read_support_filter_compress(reader);
    return reader;
}

/* libarchive's own test would also take a tar archive for a zip, if it ends with a zip member. */
static bool is_container(int fd)
{
    char magic[4];
    return fs_read_at(fd, magic, sizeof(magic), 0) &&
           (memcmp(magic, "PK\x03\x04", 4) == 0 || memcmp(magic, "7z\xbc\xaf", 4) == 0);
}

static bool find_first_file(struct archive *reader, struct error *error)
{
    struct archive_entry *entry;
    int state;
    while ((state = archive_read_next_header(reader, &entry)) == ARCHIVE_OK ||
           state == ARCHIVE_WARN)
        if (archive_entry_filetype(entry) == AE_IFREG)
            return true;
    return state == ARCHIVE_EOF ? error_set(error, ERROR_UPSTREAM, "it is empty")
                                : fail_reading(reader, error);
}

static la_ssize_t read_container(struct archive *stream, void *context, const void **data)
{
    struct decompressor *decompressor = context;
    *data = decompressor->block;
    la_ssize_t length = archive_read_data(decompressor->container, decompressor->block, BLOCK_SIZE);
    if (length < 0)
        archive_copy_error(stream, decompressor->container);
    return length;
}

static bool open_stream(struct decompressor *decompressor, int fd, struct error *error)
{
    struct archive *stream = decompressor->stream = new_reader();
    archive_read_support_format_raw(stream);
    archive_read_support_format_empty(stream);
    if (!is_container(fd))
        return archive_read_open_fd(stream, fd, BLOCK_SIZE) == ARCHIVE_OK ||
               fail_reading(stream, error);

    struct archive *container = decompressor->container = new_reader();
    archive_read_support_format_zip(container);
    archive_read_support_format_7zip(container);
    if (archive_read_open_fd(container, fd, BLOCK_SIZE) != ARCHIVE_OK)
        return fail_reading(container, error);
    return find_first_file(container, error) &&
           (archive_read_open(stream, decompressor, NULL, read_container, NULL) == ARCHIVE_OK ||
            fail_reading(stream, error));
}

struct decompressor *decompressor_open(int fd, struct error *error)
{
    struct decompressor *decompressor = NEW(struct decompressor);
    if (!open_stream(decompressor, fd, error) || !find_first_file(decompressor->stream, error))
        decompressor_free(&decompressor);
    return decompressor;
}

ssize_t decompressor_read(struct decompressor *decompressor, void *data, size_t length,
                          struct error *error)
{
    size_t done = 0;
    for (la_ssize_t more = 1; more && done < length; done += (size_t)more) {
        more = archive_read_data(decompressor->stream, (char *)data + done, length - done);
        if (more < 0) {
            fail_reading(decompressor->stream, error);
            return -1;
        }
    }
    return (ssize_t)done;
}

void decompressor_free(struct decompressor **decompressor)
{
    if (*decompressor) {
        archive_read_free((*decompressor)->stream);
        archive_read_free((*decompressor)->container);
    }
    free(*decompressor);
    *decompressor = NULL;
}
