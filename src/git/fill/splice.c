/*
 * Finishes a streamed pack after a break, with objects from the mirror.
 *
 * The clients have the pack's header, so the number of objects is fixed. We append the objects of a
 * second pack, which `git pack-objects` makes of what is left. Its deltas name their bases by a
 * relative offset, so they stay valid.
 */
#include "depmirror/git/fill/stream.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TAG_CHAIN_LIMIT 64
/* A few objects more than we need are normal. A header that announces many more is damaged. */
#define FILLER_LIMIT (1 << 20)

struct splice {
    struct pack_stream *stream;
    struct workdir workspace;
    struct strings environment;
    struct oids needed; /* The objects of the pack, sent or not. */
    struct buffer rest; /* The input of pack-objects: a line for each object that was not sent. */
    size_t rest_count;
};

static void splice_free(struct splice *splice)
{
    workdir_remove(&splice->workspace);
    strings_free(&splice->environment);
    oids_free(&splice->needed);
    buffer_free(&splice->rest);
}

/* `line` is an id, and perhaps a path, which helps git to find deltas. */
static void add_needed(struct splice *splice, const char *line)
{
    struct oid oid;
    if (!oid_read(&oid, line) || !oids_add(&splice->needed, &oid) ||
        oids_contain(&splice->stream->sent, &oid))
        return;
    buffer_format(&splice->rest, "%.*s\n", (int)MIN(strcspn(line, "\n"), 1024), line);
    splice->rest_count++;
}

static bool list_needed(struct splice *splice, const struct need *need, struct error *error)
{
    static const char *const arguments[] = {"git", "rev-list", "--objects", "--stdin", NULL};
    SCOPED char *shallow_path = workdir_path(&splice->workspace, "shallow");
    SCOPED char *list_path = workdir_path(&splice->workspace, "needed");
    SCOPED_BUFFER struct buffer shallows = {0};
    SCOPED_BUFFER struct buffer wants = {0};
    oids_format(&splice->stream->shallows, &shallows);
    oids_format(&need->wants, &wants);
    if ((shallows.length && !fs_write(shallow_path, shallows.data, error)) ||
        !child_run_to_file(&(struct command){arguments, splice->environment.items, .input = &wants},
                           list_path, error))
        return false;
    FILE *list = fopen(list_path, "re");
    if (!list)
        return error_errno(error, "cannot open %s", list_path);
    SCOPED char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, list) > 0;)
        add_needed(splice, line);
    bool read_all = !ferror(list) || error_errno(error, "cannot read %s", list_path);
    fclose(list);
    return read_all;
}

/* The number of objects that the header announced, and that are neither sent nor in `rest`. */
static int64_t room_left(const struct splice *splice)
{
    const struct pack_scan *scan = &splice->stream->scan;
    return (int64_t)scan->declared - scan->count - (int64_t)splice->rest_count;
}

/* Upstream need not include tags, so they are added only where the header leaves room. */
static bool add_tags(struct splice *splice, const struct repository *repository,
                     const struct view_refs *refs, struct error *error)
{
    SCOPED_OBJECTS struct objects *objects = objects_open(repository, error);
    for (size_t i = 0; objects && i < refs->count; i++) {
        const struct view_ref *ref = &refs->items[i];
        if (!text_after(ref->name, "refs/tags/") || !oids_contain(&splice->needed, &ref->peeled))
            continue;
        struct oid chain[TAG_CHAIN_LIMIT + 1] = {ref->oid};
        size_t length = 0;
        for (bool linked = true; linked && length < TAG_CHAIN_LIMIT &&
                                 !oids_contain(&splice->needed, &chain[length]);) {
            SCOPED_OBJECT struct object tag = {0};
            linked = objects_find(objects, &chain[length]) != OBJECT_ABSENT &&
                     objects_read(objects, &chain[length], &tag, IGNORE_ERROR) &&
                     tag.type == OBJECT_TAG && object_target(&tag, &chain[length + 1]);
            length += linked;
        }
        if (oids_contain(&splice->needed, &chain[length]))
            while (length-- > 0 && room_left(splice) > 0)
                add_needed(splice, oid_text(&chain[length]).hex);
    }
    return objects != NULL;
}

static bool stream_failed(const struct pack_stream *stream, struct error *error)
{
    *error = stream->error;
    return false;
}

/* Appends the new pack without its header and its trailer. */
static bool append_rest(struct splice *splice, struct error *error)
{
    static const char *const arguments[] = {"git",      "pack-objects",        "-q",
                                            "--stdout", "--delta-base-offset", NULL};
    struct child child;
    if (!child_start(
            &child, &(struct command){arguments, splice->environment.items, .input = &splice->rest},
            error))
        return false;
    SCOPED_BUFFER struct buffer pending = {0};
    char block[65536];
    size_t skip = PACK_HEADER_SIZE;
    bool appended = true;
    ssize_t length = 0;
    while (appended && (length = child_read(&child, block, sizeof(block), error)) > 0) {
        buffer_add(&pending, block, (size_t)length);
        if (pending.length <= skip + OID_SIZE)
            continue;
        if (skip && pack_header_count((unsigned char *)pending.data) != splice->rest_count)
            appended = error_set(error, ERROR_LOCAL, "git pack-objects left objects out");
        else if (!pack_stream_append(splice->stream, pending.data + skip,
                                     pending.length - skip - OID_SIZE))
            appended = stream_failed(splice->stream, error);
        buffer_drop(&pending, pending.length - OID_SIZE);
        skip = 0;
    }
    if (appended && length == 0)
        return child_finish(&child, NULL, error) == 0;
    child_kill(&child);
    return false;
}

/* git refuses a pack that has an object twice, so each filler is a blob of its own. */
static bool append_filler(struct splice *splice, const struct need *need, struct error *error)
{
    SCOPED_BUFFER struct buffer entries = {0};
    for (int64_t i = 0; i < room_left(splice); i++) {
        /* The want's id keeps this text out of its own history. */
        SCOPED char *text =
            text_format("depmirror filler %s %" PRId64 "\n", oid_text(need->wants.items).hex, i);
        size_t size = strlen(text);
        unsigned char entry[256] = {(unsigned char)(0x80 | OBJECT_BLOB << 4 | (size & 15)),
                                    (unsigned char)(size >> 4)};
        uLongf packed = sizeof(entry) - 2;
        INVARIANT(compress(entry + 2, &packed, (const Bytef *)text, size) == Z_OK);
        buffer_add(&entries, entry, 2 + packed);
    }
    return pack_stream_append(splice->stream, buffer_text(&entries), entries.length) ||
           stream_failed(splice->stream, error);
}

static bool run(struct splice *splice, const struct repository *repository, const struct need *need,
                const struct view_refs *refs, struct error *error)
{
    struct pack_stream *stream = splice->stream;
    if (stream->sent.count != stream->scan.count)
        return error_set(error, ERROR_TRANSIENT, "the part that was sent cannot be used alone");
    if (!repository_workspace(repository, NULL, &splice->workspace, &splice->environment, error) ||
        !list_needed(splice, need, error) ||
        (stream->include_tag && !add_tags(splice, repository, refs, error)))
        return false;
    if (room_left(splice) < 0 || room_left(splice) > FILLER_LIMIT)
        return error_set(error, ERROR_TRANSIENT,
                         "upstream announced %" PRIu32 " objects, but the pack needs %zu",
                         stream->scan.declared, stream->scan.count + splice->rest_count);
    return (!splice->rest_count || append_rest(splice, error)) &&
           append_filler(splice, need, error) &&
           (pack_stream_add_trailer(stream) || stream_failed(stream, error));
}

void pack_stream_splice(struct pack_stream *stream, const struct repository *repository,
                        const struct need *need, const struct view_refs *refs)
{
    if (!stream || stream->state != STREAM_OPEN)
        return;
    CLEANUP(splice_free) struct splice splice = {.stream = stream};
    struct error error;
    if (run(&splice, repository, need, refs, &error))
        stream->state = STREAM_SPLICED;
    else
        pack_stream_fail(stream, &error);
}
