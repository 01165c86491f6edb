#include "depmirror/store/pack_recover.h"

#include "depmirror/base/fs.h"
#include "depmirror/store/checksum.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

/* The formats are in git's gitformat-pack(5). */
enum {
    PACK_COUNT_OFFSET = 8,
    INDEX_HEADER_SIZE = 8 + 256 * 4,
    INDEX_ENTRY_SIZE = OID_SIZE + 4 + 4,

    MORE_BYTES = 0x80,
    LONGEST_SIZE = 10,
};
#define LARGE_OFFSET 0x80000000U
#define INDEX_LIMIT ((size_t)2 << 30)
#define BLOCK_SIZE 65536

struct entry {
    uint64_t start;
    uint64_t end;
    struct oid id;
    uint32_t crc;

    bool intact;
    /* The header to write. It names a delta base by id. */
    unsigned char head[LONGEST_SIZE + OID_SIZE];
    uint8_t head_size;
    uint8_t old_head_size;
    bool is_delta;
    struct oid base;
};

struct entries {
    struct entry *items; /* by offset */
    size_t count;
};

static uint32_t read_word(const char *data)
{
    uint32_t word;
    memcpy(&word, data, sizeof(word));
    return be32toh(word);
}

static int by_offset(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static bool read_index(const char *path, struct entries *entries)
{
    SCOPED_BUFFER struct buffer index = {0};
    if (!checksum_check(path, IGNORE_ERROR) || !fs_read(path, INDEX_LIMIT, &index, IGNORE_ERROR) ||
        index.length < INDEX_HEADER_SIZE || memcmp(index.data, "\377tOc\0\0\0\2", 8) != 0)
        return false;
    size_t count = read_word(index.data + INDEX_HEADER_SIZE - 4);
    if (!count || count > (index.length - INDEX_HEADER_SIZE) / INDEX_ENTRY_SIZE)
        return false;
    const char *ids = index.data + INDEX_HEADER_SIZE;
    const char *crcs = ids + count * OID_SIZE;
    const char *offsets = crcs + count * 4;
    *entries = (struct entries){memory_alloc(count * sizeof(struct entry)), count};
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = &entries->items[i];
        memcpy(entry->id.bytes, ids + i * OID_SIZE, OID_SIZE);
        entry->crc = read_word(crcs + i * 4);
        entry->start = read_word(offsets + i * 4);
        size_t large =
            INDEX_HEADER_SIZE + count * INDEX_ENTRY_SIZE + (entry->start ^ LARGE_OFFSET) * 8;
        if ((entry->start & LARGE_OFFSET) && large + 8 <= index.length)
            entry->start =
                (uint64_t)read_word(index.data + large) << 32 | read_word(index.data + large + 4);
    }
    qsort(entries->items, count, sizeof(struct entry), by_offset);
    return true;
}

static bool crc_matches(int fd, const struct entry *entry)
{
    unsigned char block[BLOCK_SIZE];
    uLong crc = 0;
    for (uint64_t at = entry->start; at < entry->end; at += sizeof(block)) {
        size_t size = MIN(entry->end - at, sizeof(block));
        if (!fs_read_at(fd, block, size, at))
            return false;
        crc = crc32(crc, block, (uInt)size);
    }
    return entry->start < entry->end && crc == entry->crc;
}

static bool read_head(int fd, const struct entries *entries, struct entry *entry)
{
    unsigned char *head = entry->head;
    if (!fs_read_at(fd, head, MIN(entry->end - entry->start, sizeof(entry->head)), entry->start))
        return false;
    uint8_t size = 1;
    while (size < LONGEST_SIZE && (head[size - 1] & MORE_BYTES))
        size++;
    int type = head[0] >> 4 & 7;
    entry->is_delta = type >= PACK_OFFSET_DELTA;
    entry->head_size = entry->old_head_size = (uint8_t)(entry->is_delta ? size + OID_SIZE : size);
    if (type == PACK_OFFSET_DELTA) {
        uint8_t at = size;
        uint64_t distance = head[at] & 0x7f;
        while ((head[at++] & MORE_BYTES) && at < size + LONGEST_SIZE)
            distance = (distance + 1) << 7 | (head[at] & 0x7f);
        const struct entry *base =
            bsearch(&(struct entry){.start = entry->start - distance}, entries->items,
                    entries->count, sizeof(*base), by_offset);
        if (!base)
            return false;
        entry->old_head_size = at;
        head[0] |= PACK_REFERENCE_DELTA << 4;
        memcpy(head + size, base->id.bytes, OID_SIZE);
    }
    memcpy(entry->base.bytes, head + size, OID_SIZE);
    return true;
}

/* Finds the intact objects whose bases are too. Bases mostly come first, so few passes run. */
static void find_usable(int fd, uint64_t size, const struct entries *entries, struct oids *good)
{
    for (size_t i = 0; i < entries->count; i++) {
        struct entry *entry = &entries->items[i];
        entry->end = i + 1 < entries->count ? entry[1].start : size - MIN(size, OID_SIZE);
        entry->intact = crc_matches(fd, entry) && read_head(fd, entries, entry);
    }
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < entries->count; i++) {
            const struct entry *entry = &entries->items[i];
            if (entry->intact && (!entry->is_delta || oids_contain(good, &entry->base)))
                grew |= oids_add(good, &entry->id);
        }
    }
}

/* A read error ends the copy without failing. packs_stage() keeps the objects before that point. */
static bool copy_range(int from, uint64_t start, uint64_t end, int to)
{
    char block[BLOCK_SIZE];
    for (uint64_t at = start; at < end; at += sizeof(block)) {
        size_t size = MIN(end - at, sizeof(block));
        if (!fs_read_at(from, block, size, at))
            return true;
        if (!fs_write_all(to, block, size))
            return false;
    }
    return true;
}

/* Writes no checksum: packs_stage() treats the pack as truncated, and adds one. */
static bool write_good(int from, uint64_t size, const struct entries *entries, int to)
{
    SCOPED_OIDS struct oids good = {0};
    find_usable(from, size, entries, &good);
    uint32_t header[PACK_HEADER_SIZE / 4] = {0, htobe32(2), htobe32((uint32_t)good.count)};
    memcpy(header, "PACK", sizeof(header[0]));
    bool written = fs_write_all(to, header, sizeof(header));
    for (size_t i = 0; written && i < entries->count; i++) {
        const struct entry *entry = &entries->items[i];
        if (entry->intact && oids_contain(&good, &entry->id))
            written = fs_write_all(to, entry->head, entry->head_size) &&
                      copy_range(from, entry->start + entry->old_head_size, entry->end, to);
    }
    return written;
}

bool pack_recover(const char *pack, const char *path, struct error *error)
{
    SCOPED char *index_path = text_format("%s.idx", pack);
    SCOPED char *pack_path = text_format("%s.pack", pack);
    SCOPED_FD int from = open(pack_path, O_RDONLY | O_CLOEXEC);
    if (from < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return error_errno(error, "cannot open %s", pack_path);
    SCOPED_FD int to = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (to < 0)
        return error_errno(error, "cannot create %s", path);
    uint64_t size = fs_tree_size(pack_path);
    struct entries entries = {0};
    bool by_entry = !checksum_check(pack_path, IGNORE_ERROR) && read_index(index_path, &entries);
    bool written = by_entry ? write_good(from, size, &entries, to) : copy_range(from, 0, size, to);
    if (!written)
        error_errno(error, "cannot write %s", path);
    free(entries.items);
    return written;
}

bool pack_read_object_count(int fd, uint32_t *count, struct error *error)
{
    unsigned char header[PACK_HEADER_SIZE];
    *count = 0;
    if (!fs_read_at(fd, header, sizeof(header), 0))
        return errno == ENODATA || error_errno(error, "cannot read the pack that arrived");
    *count = pack_header_count(header);
    return true;
}

static bool append_checksum(int fd, uint64_t length)
{
    struct oid sum;
    return checksum_compute(fd, length, &sum) && lseek(fd, (off_t)length, SEEK_SET) >= 0 &&
           fs_write_all(fd, sum.bytes, OID_SIZE);
}

bool pack_truncate(int fd, uint32_t *count, struct error *error)
{
    SCOPED_PACK_SCAN struct pack_scan scan = {0};
    char block[BLOCK_SIZE];
    for (ssize_t length = 1; length && scan.state != PACK_SCAN_ENDED;) {
        length = pread(fd, block, sizeof(block), (off_t)scan.position);
        if (length < 0)
            return error_errno(error, "cannot read the pack that arrived");
        pack_scan_feed(&scan, block, (size_t)length);
    }
    *count = scan.count;
    uint64_t end = scan.end;

    uint32_t stored_count = htobe32(*count);
    if (*count && (pwrite(fd, &stored_count, sizeof(stored_count), PACK_COUNT_OFFSET) < 0 ||
                   ftruncate(fd, (off_t)end) != 0 || !append_checksum(fd, end)))
        return error_errno(error, "cannot keep the part of the pack that arrived");
    return true;
}
