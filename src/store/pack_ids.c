#include "pack_ids.h"

#include "depmirror/base/fs.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

/* The format is in git's gitformat-pack(5). */
#define MAGIC "\377tOc\0\0\0\2"
#define FANOUT_OFFSET 8
#define IDS_OFFSET (FANOUT_OFFSET + 256 * 4)

void pack_ids_open(struct pack_ids *ids, const char *index_path)
{
    SCOPED_FD int fd = open(index_path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size < IDS_OFFSET)
        return;
    void *index = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (index == MAP_FAILED)
        return;
    *ids = (struct pack_ids){index, (size_t)status.st_size};
    if (memcmp(index, MAGIC, FANOUT_OFFSET) != 0)
        pack_ids_close(ids);
}

/* How many ids start with `byte` or a smaller one. */
static size_t count_up_to(const struct pack_ids *ids, size_t byte)
{
    uint32_t count;
    memcpy(&count, ids->index + FANOUT_OFFSET + 4 * byte, sizeof(count));
    return be32toh(count);
}

static uint64_t first_bytes(const unsigned char *id)
{
    uint64_t word;
    memcpy(&word, id, sizeof(word));
    return be64toh(word);
}

bool pack_ids_may_contain(const struct pack_ids *ids, const struct oid *oid)
{
    if (!ids->index)
        return true;
    size_t low = oid->bytes[0] ? count_up_to(ids, oid->bytes[0] - 1U) : 0;
    size_t high = count_up_to(ids, oid->bytes[0]);
    if (high > (ids->size - IDS_OFFSET) / OID_SIZE)
        return true;
    uint64_t wanted = first_bytes(oid->bytes);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint64_t found = first_bytes(ids->index + IDS_OFFSET + middle * OID_SIZE);
        if (found == wanted)
            return true;
        if (found < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

void pack_ids_close(struct pack_ids *ids)
{
    if (ids->index)
        munmap((void *)ids->index, ids->size);
    *ids = (struct pack_ids){0};
}
