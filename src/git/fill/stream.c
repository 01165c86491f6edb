#include "depmirror/git/fill/stream.h"

#include "depmirror/base/fs.h"
#include "depmirror/git/protocol/pktline.h"
#include "depmirror/store/reserve.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PACKET_DATA (PKT_LIMIT - 5)
/*
 * Objects are spooled in runs of at least this many bytes. So a small pack is not streamed, and
 * neither is a transfer that fails at once. Both leave every other way of answering open.
 */
#define RUN_SIZE (64 << 10)
#define WRITE_OUT_STEP (4 << 20)
/*
 * A pack that outgrows the disk passes through, but only if the client has seen none of it. Its
 * size is not known in advance, so nothing is streamed with less room than this.
 */
#define LEAST_ROOM ((uint64_t)1 << 30)

struct pack_stream *pack_stream_new(bool include_tag, bool may_defer)
{
    struct pack_stream *stream = NEW(struct pack_stream);
    *stream = (struct pack_stream){include_tag, may_defer, .spool = -1, .references = 1,
                                   .checksum = EVP_MD_CTX_new()};
    INVARIANT(stream->checksum && EVP_DigestInit_ex(stream->checksum, EVP_sha1(), NULL));
    return stream;
}

struct pack_stream *pack_stream_share(struct pack_stream *stream)
{
    if (stream)
        stream->references++;
    return stream;
}

void pack_stream_release(struct pack_stream **stream)
{
    struct pack_stream *left = *stream;
    *stream = NULL;
    if (!left || --left->references)
        return;
    fs_close(&left->spool);
    oids_free(&left->shallows);
    oids_free(&left->sent);
    pack_scan_free(&left->scan);
    EVP_MD_CTX_free(left->checksum);
    free(left);
}

void pack_stream_fail(struct pack_stream *stream, const struct error *error)
{
    stream->state = STREAM_FAILED;
    stream->error = *error;
}

static bool fail_with_errno(struct pack_stream *stream)
{
    struct error error;
    error_errno(&error, "cannot write the arriving pack to disk");
    pack_stream_fail(stream, &error);
    return false;
}

static void add_packets(struct buffer *packets, const char *data, size_t length)
{
    for (size_t at = 0; at < length; at += PACKET_DATA) {
        size_t size = MIN(length - at, PACKET_DATA);
        buffer_format(packets, "%04zx%c", size + 5, BAND_DATA);
        buffer_add(packets, data + at, size);
    }
}

bool pack_stream_append(struct pack_stream *stream, const char *data, size_t length)
{
    SCOPED_BUFFER struct buffer packets = {0};
    add_packets(&packets, data, length);
    if (!fs_write_all(stream->spool, packets.data, packets.length))
        return fail_with_errno(stream);
    INVARIANT(EVP_DigestUpdate(stream->checksum, data, length));
    stream->state = STREAM_OPEN;
    stream->copied += length;
    stream->length += packets.length;
    progress_touch(stream->progress);
    return true;
}

static struct oid checksum_so_far(const struct pack_stream *stream)
{
    struct oid sum;
    EVP_MD_CTX *copy = EVP_MD_CTX_new();
    INVARIANT(copy && EVP_MD_CTX_copy_ex(copy, stream->checksum) &&
              EVP_DigestFinal_ex(copy, sum.bytes, NULL));
    EVP_MD_CTX_free(copy);
    return sum;
}

bool pack_stream_add_trailer(struct pack_stream *stream)
{
    SCOPED_BUFFER struct buffer packets = {0};
    struct oid sum = checksum_so_far(stream);
    add_packets(&packets, (const char *)sum.bytes, OID_SIZE);
    pkt_add_flush(&packets);
    /* It goes after `length`, so a splice can still write over it. */
    if (pwrite(stream->spool, packets.data, packets.length, (off_t)stream->length) !=
        (ssize_t)packets.length)
        return fail_with_errno(stream);
    stream->whole_length = stream->length + packets.length;
    return true;
}

bool pack_stream_has_upstreams_answer(const struct pack_stream *stream)
{
    return stream->whole_length && (stream->state == STREAM_WHOLE || stream->state == STREAM_OPEN);
}

static bool spool_whole_objects(struct pack_stream *stream, int pack)
{
    char block[2 * PACKET_DATA];
    while (stream->copied < stream->scan.end) {
        size_t size = MIN(stream->scan.end - stream->copied, sizeof(block));
        if (!fs_read_at(pack, block, size, stream->copied))
            return fail_with_errno(stream);
        if (!pack_stream_append(stream, block, size))
            return false;
    }
    return true;
}

static void on_bytes(void *context, int pack, const struct buffer *bytes,
                     const struct oids *shallows)
{
    struct pack_stream *stream = context;
    if (stream->state == STREAM_FAILED)
        return;
    pack_scan_feed(&stream->scan, bytes->data, bytes->length);
    if (stream->scan.end - stream->copied < RUN_SIZE)
        return;
    if (stream->state == STREAM_IDLE)
        oids_add_all(&stream->shallows, shallows);
    uint64_t before = stream->copied;
    spool_whole_objects(stream, pack);
    /* Start to write the pack out, so that the fsync before the trailer is short. */
    if (before / WRITE_OUT_STEP != stream->copied / WRITE_OUT_STEP)
        sync_file_range(pack, 0, (off_t)(stream->copied - stream->copied % WRITE_OUT_STEP),
                        SYNC_FILE_RANGE_WRITE);
}

static bool asks_for_all_of(const struct fetch_request *request, const struct need *need)
{
    for (size_t i = 0; i < need->wants.count; i++)
        if (!oids_contain(&request->wants, &need->wants.items[i]))
            return false;
    return request->wants.count == need->wants.count && !request->haves.count &&
           !request->shallows.count && !request->filter &&
           request->depth == (need->depth == DEPTH_FULL ? 0 : need->depth);
}

bool pack_stream_attach(struct pack_stream *stream, const struct need *need,
                        struct fetch_request *request, const struct workdir *workdir,
                        struct progress *progress)
{
    if (!stream || stream->state != STREAM_IDLE || !asks_for_all_of(request, need) ||
        reserve_room(request->destination->store) < LEAST_ROOM)
        return false;
    if (stream->spool < 0) {
        SCOPED char *path = workdir_path(workdir, "spool");
        stream->spool = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        unlink(path);
    }
    if (stream->spool < 0)
        return false;
    pack_scan_free(&stream->scan);
    stream->progress = progress;
    request->on_bytes = on_bytes;
    request->context = stream;
    request->no_tags = !stream->include_tag;
    return true;
}

void pack_stream_detach(struct pack_stream *stream, int pack, uint64_t received)
{
    if (stream->state != STREAM_OPEN || !spool_whole_objects(stream, pack))
        return;
    struct oid ours = checksum_so_far(stream);
    struct oid theirs;
    if (stream->scan.count == stream->scan.declared && received == stream->copied + OID_SIZE &&
        fs_read_at(pack, theirs.bytes, OID_SIZE, stream->copied) && oid_equal(&ours, &theirs) &&
        pack_stream_add_trailer(stream))
        stream->state = STREAM_WHOLE;
}
