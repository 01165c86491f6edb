#include "tar.h"

#include "depmirror/base/fs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define BLOCK 512
#define OCTAL_SIZE_LIMIT ((uint64_t)1 << 33)
#define BINARY_NUMBER 0x80
#define COPY_SIZE 65536
/* A small compressed file can hold any number of zeros. */
#define SKIP_LIMIT (64 << 20)

struct header {
    char name[100];
    char mode[8];
    char user[8];
    char group[8];
    unsigned char size[12];
    char time[12];
    char checksum[8];
    char type;
    char link[100];
    char magic[8];
    char unused[80];
    char prefix[155];
    char padding[12];
};

_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

static const char zeros[TAR_END_SIZE];

static size_t padding_after(uint64_t size)
{
    return (size_t)((BLOCK - size % BLOCK) % BLOCK);
}

static unsigned checksum_of(struct header header)
{
    memset(header.checksum, ' ', sizeof(header.checksum));
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const unsigned char *)&header)[i];
    return sum;
}

uint64_t tar_member_size(uint64_t size)
{
    return BLOCK + size + padding_after(size);
}

bool tar_add(struct compressor *output, const char *name, int content_fd, uint64_t size,
             struct error *error)
{
    struct header header = {.mode = "0000644",
                            .user = "0000000",
                            .group = "0000000",
                            .time = "00000000001",
                            .type = '0',
                            .magic = {'u', 's', 't', 'a', 'r', 0, '0', '0'}};
    INVARIANT(strlen(name) < sizeof(header.name));
    memcpy(header.name, name, strlen(name));
    if (size < OCTAL_SIZE_LIMIT) {
        snprintf((char *)header.size, sizeof(header.size), "%011" PRIo64, size);
    } else {
        header.size[0] = BINARY_NUMBER;
        for (size_t i = 0; i < sizeof(size); i++)
            header.size[sizeof(header.size) - 1 - i] = (unsigned char)(size >> 8 * i);
    }
    snprintf(header.checksum, sizeof(header.checksum), "%07o", checksum_of(header) & 07777777);
    if (!compressor_write(output, &header, BLOCK, error))
        return false;
    char block[COPY_SIZE];
    for (uint64_t at = 0; at < size; at += sizeof(block)) {
        size_t length = MIN(size - at, sizeof(block));
        if (!fs_read_at(content_fd, block, length, at))
            return error_errno(error, "cannot read a member");
        if (!compressor_write(output, block, length, error))
            return false;
    }
    return compressor_write(output, zeros, padding_after(size), error);
}

bool tar_end(struct compressor *output, struct error *error)
{
    return compressor_write(output, zeros, sizeof(zeros), error) &&
           compressor_finish(output, error);
}

static bool fail_damaged(uint64_t offset, struct error *error)
{
    return error_set(error, ERROR_UPSTREAM,
                     "it is altered at byte %" PRIu64 ", or is not a tar archive", offset);
}

static bool fail_truncated(struct error *error)
{
    return error_set(error, ERROR_UPSTREAM, "it is truncated");
}

static bool read_exactly(struct tar_reader *reader, void *data, size_t length, struct error *error)
{
    ssize_t got = decompressor_read(reader->input, data, length, error);
    reader->offset += length;
    return got >= 0 && ((size_t)got == length || fail_truncated(error));
}

static bool read_number(const void *field, size_t width, uint64_t *number)
{
    const unsigned char *bytes = field;
    *number = 0;
    if (bytes[0] == BINARY_NUMBER) {
        for (size_t i = 1; i < width; i++) {
            if (*number >> 48)
                return false;
            *number = *number << 8 | bytes[i];
        }
        return true;
    }
    size_t at = 0;
    for (; at < width && bytes[at] >= '0' && bytes[at] <= '7'; at++)
        *number = *number << 3 | (uint64_t)(bytes[at] - '0');
    for (size_t i = at; i < width; i++)
        if (bytes[i] != ' ' && bytes[i] != '\0')
            return false;
    return at > 0;
}

/* An archive ends with two blocks of zeros, and the first has been read. Some tools add more. */
static bool read_end(struct tar_reader *reader, struct error *error)
{
    char block[BLOCK];
    for (uint64_t extra = 0;; extra += BLOCK) {
        ssize_t got = decompressor_read(reader->input, block, BLOCK, error);
        reader->ended = got == 0 && extra;
        if (got != BLOCK)
            return reader->ended || (got >= 0 && fail_truncated(error));
        if (memcmp(block, zeros, BLOCK) != 0 || extra > SKIP_LIMIT)
            return fail_damaged(reader->offset + extra, error);
    }
}

/* Reads the current member and its padding. */
static bool read_content(struct tar_reader *reader, int to_fd, struct digest *digest,
                         struct error *error)
{
    char block[COPY_SIZE];
    for (uint64_t at = 0; at < reader->size; at += sizeof(block)) {
        size_t length = MIN(reader->size - at, sizeof(block));
        if (!read_exactly(reader, block, length, error))
            return false;
        if (to_fd >= 0 && !fs_write_all(to_fd, block, length))
            return error_errno(error, "cannot write a member");
        if (digest)
            digest_add(digest, block, length);
    }
    size_t padding = padding_after(reader->size);
    return read_exactly(reader, block, padding, error) &&
           (memcmp(block, zeros, padding) == 0 || fail_damaged(reader->offset - padding, error));
}

static bool read_name(struct tar_reader *reader, const struct header *header, struct error *error)
{
    bool prefixed = header->prefix[0] && memcmp(header->magic, "ustar", sizeof("ustar")) == 0;
    SCOPED char *name =
        text_format("%.*s%s%.*s", prefixed ? (int)sizeof(header->prefix) : 0, header->prefix,
                    prefixed ? "/" : "", (int)sizeof(header->name), header->name);
    SCOPED_STRINGS struct strings components = {0};
    strings_split(&components, name, "/");
    if (name[0] == '/' || strings_contain(&components, ".."))
        return error_set(error, ERROR_UPSTREAM, "the path '%s' would escape from it", name);
    snprintf(reader->name, sizeof(reader->name), "%s", text_after(name, "./") ? name + 2 : name);
    return true;
}

bool tar_next(struct tar_reader *reader, struct error *error)
{
    for (;;) {
        struct header header;
        uint64_t checksum;
        if (!read_exactly(reader, &header, BLOCK, error))
            return false;
        if (memcmp(&header, zeros, BLOCK) == 0)
            return read_end(reader, error);
        if (!read_number(header.checksum, sizeof(header.checksum), &checksum) ||
            checksum != checksum_of(header) ||
            !read_number(header.size, sizeof(header.size), &reader->size))
            return fail_damaged(reader->offset - BLOCK, error);
        if (!read_name(reader, &header, error))
            return false;
        if (header.type == '0' || header.type == '\0')
            return true;
        /* Other tools add directories and pax headers when they repack an archive. */
        if (header.type != '5' && header.type != 'x' && header.type != 'g')
            return error_set(error, ERROR_UPSTREAM, "'%s' is a link or a device", reader->name);
        if (reader->size > SKIP_LIMIT)
            return fail_damaged(reader->offset - BLOCK, error);
        if (!read_content(reader, -1, NULL, error))
            return false;
    }
}

bool tar_copy(struct tar_reader *reader, int to_fd, struct sha256 *hash, struct error *error)
{
    struct digest *digest = digest_new();
    bool copied = read_content(reader, to_fd, digest, error);
    *hash = digest_result(digest);
    digest_free(digest);
    return copied;
}
