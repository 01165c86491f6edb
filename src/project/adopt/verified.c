#include "verified.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"
#include "depmirror/store/checksum.h"
#include "depmirror/store/objects.h"
#include "depmirror/store/pack_recover.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/reserve.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>
#include <zlib.h>

#define INCOMING "incoming.pack"
#define BLOCK_SIZE 65536
/* "commit 18446744073709551615" and a NUL fit. */
#define LOOSE_HEADER_LIMIT 32

static int create_incoming(const struct verified *verified, struct error *error)
{
    SCOPED char *path = workdir_path(&verified->workdir, INCOMING);
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        error_errno(error, "cannot create %s", path);
    return fd;
}

static bool stage_incoming(const struct verified *verified, bool *intact, struct oids *staged,
                           struct error *error)
{
    SCOPED char *path = workdir_path(&verified->workdir, INCOMING);
    return packs_stage_and_list(&verified->repository, path, intact, staged, error);
}

static bool stage_copy(const struct verified *verified, const char *path, uint64_t offset,
                       bool *intact, struct oids *staged, struct error *error)
{
    errno = EINVAL; /* If it is no regular file. */
    SCOPED_FD int from = path_open_file(path);
    if (from < 0)
        return error_errno(error, "cannot open %s", path);
    /* git copies the pack once more as it indexes it. */
    if (!reserve_check(verified->repository.store, NULL, 2 * fs_tree_size(path), error))
        return false;
    SCOPED_FD int to = create_incoming(verified, error);
    ssize_t length = -1;
    for (off_t at = (off_t)offset; to >= 0 && (length = sendfile(to, from, &at, 1 << 30)) > 0;)
        continue;
    if (length < 0)
        return to >= 0 && error_errno(error, "cannot copy %s", path);
    uint32_t count = 0;
    *intact = pack_read_object_count(to, &count, error) && count;
    return stage_incoming(verified, intact, staged, error);
}

/* The index helps to find the objects that follow the damage. Their ids are computed anew. */
static bool stage_finished_pack(struct verified *verified, const char *path, struct error *error)
{
    bool intact = false;
    if (!stage_copy(verified, path, 0, &intact, NULL, error))
        return false;
    SCOPED char *stem = text_slice(path, strlen(path) - strlen(".pack"));
    SCOPED char *index = text_format("%s.idx", stem);
    SCOPED char *incoming = workdir_path(&verified->workdir, INCOMING);
    bool is_empty = fs_tree_size(path) == PACK_HEADER_SIZE + OID_SIZE;
    verified->damaged += !intact && !is_empty;
    return intact || !path_is_regular(index) ||
           (pack_recover(stem, incoming, error) && stage_incoming(verified, &intact, NULL, error));
}

/* An interrupted fetch leaves tmp_pack_*. It may be thin, so it is staged after all the rest. */
static bool stage_packs(struct verified *verified, const char *directory, bool interrupted,
                        struct error *error)
{
    SCOPED char *packs = text_format("%s/pack", directory);
    SCOPED_STRINGS struct strings names = {0};
    bool staged = !path_is_forbidden(packs) || error_errno(error, "cannot read %s", packs);
    fs_list(packs, &names);
    for (size_t i = 0; staged && i < names.count; i++) {
        const char *name = names.items[i];
        SCOPED char *path = text_format("%s/%s", packs, name);
        if (!path_is_regular(path))
            continue;
        if (interrupted && text_after(name, "tmp_pack_"))
            staged = stage_copy(verified, path, 0, &(bool){false}, &verified->interrupted, error);
        else if (!interrupted && *name != '.' && text_ends_with(name, ".pack"))
            staged = stage_finished_pack(verified, path, error);
    }
    return staged;
}

/* A loose object on its way into a pack. It is one zlib stream of "TYPE SIZE\0CONTENT". */
struct loose {
    int from;
    int to;
    z_stream in;
    z_stream out;
    bool has_ended;
    bool cannot_write;
    unsigned char input[BLOCK_SIZE];
};

/* Returns the number of bytes, which is less than `size` only at the end or at damage. */
static size_t read_inflated(struct loose *loose, void *data, size_t size)
{
    z_stream *in = &loose->in;
    in->next_out = data;
    in->avail_out = (unsigned)size;
    for (int state = Z_OK; in->avail_out && state == Z_OK && !loose->has_ended;) {
        if (!in->avail_in) {
            ssize_t length = read(loose->from, loose->input, sizeof(loose->input));
            in->next_in = loose->input;
            in->avail_in = (unsigned)MAX(length, 0);
        }
        state = inflate(in, Z_NO_FLUSH);
        loose->has_ended = state == Z_STREAM_END;
    }
    return size - in->avail_out;
}

static void write_deflated(struct loose *loose, unsigned char *data, size_t size, bool is_last)
{
    unsigned char block[BLOCK_SIZE];
    loose->out.next_in = data;
    loose->out.avail_in = (unsigned)size;
    do {
        loose->out.next_out = block;
        loose->out.avail_out = sizeof(block);
        deflate(&loose->out, is_last ? Z_FINISH : Z_NO_FLUSH);
        loose->cannot_write |=
            !fs_write_all(loose->to, block, sizeof(block) - loose->out.avail_out);
    } while (!loose->out.avail_out);
}

static bool convert_header(struct loose *loose, uint64_t *size)
{
    static const char *const types[] = {[OBJECT_COMMIT] = "commit ",
                                        [OBJECT_TREE] = "tree ",
                                        [OBJECT_BLOB] = "blob ",
                                        [OBJECT_TAG] = "tag "};
    char text[LOOSE_HEADER_LIMIT] = {0};
    for (size_t at = 0; at + 1 < sizeof(text) && read_inflated(loose, text + at, 1) && text[at];)
        at++;
    unsigned type = OBJECT_COMMIT;
    while (type <= OBJECT_TAG && !text_after(text, types[type]))
        type++;
    if (type > OBJECT_TAG || !text_to_number(text + strlen(types[type]), size))
        return false;

    unsigned char header[LOOSE_HEADER_LIMIT] = {(unsigned char)(type << 4 | (*size & 15))};
    size_t length = 1;
    for (uint64_t rest = *size >> 4; rest; rest >>= 7) {
        header[length - 1] |= 0x80;
        header[length++] = rest & 0x7f;
    }
    loose->cannot_write |= !fs_write_all(loose->to, header, length);
    return true;
}

/* Returns false if the object is damaged. A part of it may then have been written. */
static bool convert(struct loose *loose)
{
    unsigned char block[BLOCK_SIZE];
    uint64_t size;
    uint64_t total = 0;
    if (!convert_header(loose, &size))
        return false;
    for (size_t length = sizeof(block); length == sizeof(block) && total <= size; total += length) {
        length = read_inflated(loose, block, sizeof(block));
        write_deflated(loose, block, length, length < sizeof(block));
    }
    return loose->has_ended && total == size;
}

static bool append_loose(int pack, const char *path, uint32_t *count, struct error *error)
{
    SCOPED_FD int from = path_open_file(path);
    struct loose loose = {from, .to = pack};
    off_t start = lseek(pack, 0, SEEK_END);
    INVARIANT(inflateInit(&loose.in) == Z_OK &&
              deflateInit(&loose.out, Z_DEFAULT_COMPRESSION) == Z_OK);
    bool whole = from >= 0 && convert(&loose);
    inflateEnd(&loose.in);
    deflateEnd(&loose.out);
    *count += whole;
    return (!loose.cannot_write && (whole || ftruncate(pack, start) == 0)) ||
           error_errno(error, "cannot copy %s", path);
}

static void list_loose(const char *directory, struct strings *paths, struct oids *ids)
{
    for (unsigned shard = 0; shard < 256; shard++) {
        SCOPED char *parent = text_format("%s/%02x", directory, shard);
        SCOPED_STRINGS struct strings names = {0};
        fs_list(parent, &names);
        for (size_t i = 0; i < names.count; i++) {
            SCOPED char *hex = text_format("%02x%s", shard, names.items[i]);
            struct oid id;
            if (oid_parse(&id, hex) && oids_add(ids, &id))
                strings_add_owned(paths, text_format("%s/%s", parent, names.items[i]));
        }
    }
}

static bool write_loose_pack(int pack, const struct strings *paths, struct error *error)
{
    uint32_t header[] = {htonl(0x5041434b /* PACK */), htonl(2), 0};
    uint32_t count = 0;
    if (!fs_write_all(pack, header, sizeof(header)))
        return error_errno(error, "cannot write a pack");
    for (size_t i = 0; i < paths->count; i++)
        if (!append_loose(pack, paths->items[i], &count, error))
            return false;
    header[2] = htonl(count);
    struct oid sum;
    return (pwrite(pack, header, sizeof(header), 0) == sizeof(header) &&
            checksum_compute(pack, (uint64_t)lseek(pack, 0, SEEK_END), &sum) &&
            fs_write_all(pack, sum.bytes, OID_SIZE)) ||
           error_errno(error, "cannot write a pack");
}

static bool stage_loose(struct verified *verified, const char *directory, struct error *error)
{
    SCOPED_STRINGS struct strings paths = {0};
    SCOPED_OIDS struct oids ids = {0};
    list_loose(directory, &paths, &ids);
    if (!paths.count)
        return true;
    SCOPED_FD int pack = create_incoming(verified, error);
    if (pack < 0 || !write_loose_pack(pack, &paths, error) ||
        !stage_incoming(verified, &(bool){true}, NULL, error))
        return false;
    SCOPED_OBJECTS struct objects *objects = objects_open(&verified->repository, error);
    for (size_t i = 0; objects && i < ids.count; i++)
        verified->damaged += objects_find(objects, &ids.items[i]) == OBJECT_ABSENT;
    return objects != NULL;
}

static bool list_staged(const struct verified *verified, struct oids *ids, struct error *error)
{
    SCOPED_STRINGS struct strings packs = {0};
    bool listed = objects_list_packs(verified->repository.staging, &packs, error);
    for (size_t i = 0; listed && i < packs.count; i++)
        listed = objects_list_pack(packs.items[i], ids, error);
    return listed;
}

static bool stage_directories(struct verified *verified, const struct clone *clone,
                              struct error *error)
{
    const struct strings *directories = &clone->object_directories;
    if (!directories->count)
        return true;
    /* Without a ref or a log there is no local work, so its own packs came from upstream. */
    bool is_unfinished = !clone->refs.count && oid_is_zero(&clone->head) && !clone->has_reflog;
    const char *own = directories->items[0];
    if (!stage_packs(verified, own, false, error) ||
        (is_unfinished && !(stage_packs(verified, own, true, error) &&
                            list_staged(verified, &verified->unfinished, error))))
        return false;
    for (size_t i = 0; i < directories->count; i++)
        if ((i && !stage_packs(verified, directories->items[i], false, error)) ||
            !stage_loose(verified, directories->items[i], error))
            return false;
    return is_unfinished || stage_packs(verified, own, true, error);
}

bool verified_load(struct verified *verified, const struct place *place, const struct clone *clone,
                   const struct repository *base, struct error *error)
{
    if (!workdir_scratch(&verified->workdir, place->scratch, error))
        return false;
    verified->repository = (struct repository){
        place->scratch,
        .display = text_copy(clone->path),
        .objects = workdir_path(&verified->workdir, "none"),
        .staging = workdir_path(&verified->workdir, "staging"),
        .alternate = base,
    };
    if (clone->directory)
        return stage_directories(verified, clone, error);
    bool intact = false;
    if (!stage_copy(verified, clone->path, clone->pack_offset, &intact, NULL, error))
        return false;
    verified->damaged = !intact;
    return true;
}

void verified_free(struct verified *verified)
{
    repository_free(&verified->repository);
    oids_free(&verified->unfinished);
    oids_free(&verified->interrupted);
    workdir_remove(&verified->workdir);
}
