#include "piece.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/task.h"
#include "depmirror/store/reserve.h"
#include "head.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static char *path_of(const struct piece_source *source, uint64_t start)
{
    return text_format("%s%" PRIu64, source->path_prefix, start);
}

struct piece *piece_open(const struct piece_source *source, uint64_t start, bool keep)
{
    SCOPED char *path = path_of(source, start);
    int fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC | (keep ? 0 : O_CREAT | O_EXCL), 0666);
    if (fd < 0)
        return NULL;
    struct piece *piece = NEW(struct piece);
    *piece = (struct piece){source, start, fd, .progress = progress_new()};
    piece->end = MIN(start + (keep ? fs_tree_size(path) : 0), (uint64_t)source->version.size);
    return piece;
}

void piece_close(struct piece *piece, bool keep)
{
    SCOPED char *path = path_of(piece->source, piece->start);
    if (!keep)
        unlink(path);
    close(piece->fd);
    url_free(&piece->target);
    progress_destroy(&piece->progress);
    free(piece);
}

/* Returns PIECE_RECEIVED if the response's body is the piece. */
static enum piece_result send_request(struct piece *piece, struct transfer *transfer,
                                      const struct url *target)
{
    const struct piece_source *source = piece->source;
    SCOPED_HEADERS struct headers headers = {0};
    headers_add_all(&headers, &source->headers);
    version_ask_from(&source->version, piece->start, &headers);
    struct transfer_request request = {
        "GET",
        &source->url,
        &headers,
        source->options,
        .follow = head_choose_follow(source->request, NULL),
        .target = target,
        .wants_other_server = piece->wants_other_server,
    };
    struct error error;
    if (file_request_open(transfer, source->request, &request, &piece->progress, &error)) {
        if (version_continues(&source->version, transfer, piece->start))
            return PIECE_RECEIVED;
        if (version_differs(&source->version, transfer))
            return PIECE_OTHER_VERSION;
        transfer_status_error(transfer, &error);
    }
    piece->retry_after_ms = error.retry_after_ms;
    /* nginx answers 503 to a connection that is over its limit. */
    if (error.upstream_status == 429 || error.upstream_status == 503)
        return PIECE_RATE_LIMITED;
    if (error.kind == ERROR_CANCELLED)
        return PIECE_FAILED;
    return error.kind == ERROR_TRANSIENT ? PIECE_FAILED : PIECE_REFUSED;
}

static enum piece_result receive(struct piece *piece, struct transfer *transfer)
{
    const struct piece_source *source = piece->source;
    const struct store *store = file_request_store(source->request);
    uint64_t size = (uint64_t)source->version.size;
    uint64_t offset = piece->start;
    const char *data;
    ssize_t got;
    /* The read after the last byte lets the connection be used again. */
    while ((got = transfer_read(transfer, &data, IGNORE_ERROR)) > 0 &&
           (uint64_t)got <= size - offset) {
        size_t length = (size_t)got;
        if (!reserve_check_growth(store, source->path_prefix, offset, offset + length, 1,
                                  IGNORE_ERROR) ||
            !fs_write_all(piece->fd, data, length))
            return PIECE_REFUSED; /* If the disk stays full, the main connection reports it. */
        offset += length;
        if (!source->on_bytes(source->context, piece, length))
            break;
    }
    return offset > piece->start ? PIECE_RECEIVED : PIECE_FAILED;
}

static void run(void *argument)
{
    struct piece *piece = argument;
    const struct url *target = piece->target.host ? &piece->target : NULL;
    struct transfer transfer = {0};
    enum piece_result result = send_request(piece, &transfer, target);
    /* A signed target may have expired, or may work only once. */
    piece->target_refused = target && result == PIECE_REFUSED && transfer.status / 100 != 2;
    if (piece->target_refused) {
        transfer_close(&transfer);
        result = send_request(piece, &transfer, NULL);
    }
    if (result == PIECE_RECEIVED)
        result = receive(piece, &transfer);
    transfer_close(&transfer);
    piece->result = result == PIECE_FAILED && piece->progress.cancelled ? PIECE_RECEIVED : result;
    piece->source->on_end(piece->source->context, piece);
}

bool piece_start(struct piece *piece, const struct url *target)
{
    if (target)
        url_copy(&piece->target, target);
    return task_start(run, piece, IGNORE_ERROR);
}
