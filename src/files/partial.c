#include "partial.h"

#include "depmirror/base/fs.h"
#include "depmirror/http/conditional.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/in_use.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SYNC_INTERVAL (32 << 20)

/* The directory holds `body`, `head` (a file record) and `state` ("SOURCE BOOT SYNCED"), and may
 * hold `target` (a URL) and pieces. After a crash of the process, the whole body and the pieces are
 * good. After a crash of the machine, only the synced part of the body is. */

static struct sha256 boot_id(void)
{
    SCOPED_BUFFER struct buffer id = {0};
    fs_read("/proc/sys/kernel/random/boot_id", 128, &id, IGNORE_ERROR);
    return digest_of_text(buffer_text(&id));
}

static bool replace_file(const struct partial *partial, const char *name, const char *text,
                         struct error *error)
{
    SCOPED char *draft = workdir_path(&partial->workdir, "draft");
    SCOPED char *path = workdir_path(&partial->workdir, name);
    return fs_write(draft, text, error) &&
           (rename(draft, path) == 0 || error_errno(error, "cannot write %s", path));
}

static void remove_file(const struct partial *partial, const char *name)
{
    SCOPED char *path = workdir_path(&partial->workdir, name);
    unlink(path);
}

static bool save_state(const struct partial *partial, struct error *error)
{
    SCOPED char *state =
        text_format("%s %s %" PRIu64 "\n", partial->source.hex, boot_id().hex, partial->synced);
    return replace_file(partial, "state", state, error);
}

static bool load_earlier(struct partial *partial)
{
    SCOPED char *state_path = workdir_path(&partial->workdir, "state");
    SCOPED char *head_path = workdir_path(&partial->workdir, "head");
    SCOPED char *body_path = workdir_path(&partial->workdir, "body");
    SCOPED_BUFFER struct buffer state = {0};
    SCOPED_STRINGS struct strings words = {0};
    fs_read(state_path, 4096, &state, IGNORE_ERROR);
    strings_split(&words, buffer_text(&state), " \n");
    if (words.count != 3 || !sha256_parse(&partial->source, words.items[0]) ||
        !text_to_number(words.items[2], &partial->synced) ||
        !file_record_read(&partial->record, head_path))
        return false;

    partial->fd = open(body_path, O_RDWR | O_APPEND | O_CLOEXEC);
    partial->length = fs_tree_size(body_path);
    if (!text_equal(words.items[1], boot_id().hex))
        partial->length = MIN(partial->length, partial->synced);
    return partial->fd >= 0 && ftruncate(partial->fd, (off_t)partial->length) == 0 &&
           digest_add_file(partial->digest, partial->fd, partial->length);
}

static void discard(struct partial *partial)
{
    remove_file(partial, "state");
    remove_file(partial, "body");
    SCOPED_STRINGS struct strings names = {0};
    fs_list(partial->workdir.path, &names);
    for (size_t i = 0; i < names.count; i++)
        if (text_equal(names.items[i], "target") ||
            text_after(names.items[i], PARTIAL_PIECE_PREFIX))
            remove_file(partial, names.items[i]);
    file_record_free(&partial->record);
    fs_close(&partial->fd);
    digest_free(partial->digest);
    partial->digest = digest_new();
    partial->length = partial->synced = 0;
}

bool partial_open(struct partial *partial, const struct store *store, const char *key,
                  struct error *error)
{
    *partial = (struct partial){.fd = -1};
    if (!workdir_lock(&partial->workdir, store, WORKDIR_DOWNLOAD, key, error))
        return false;
    partial->digest = digest_new();
    if (!load_earlier(partial))
        discard(partial);
    return true;
}

void partial_close(struct partial *partial, bool keep)
{
    if (!partial->workdir.path)
        return;
    if (keep && fdatasync(partial->fd) == 0) {
        partial->synced = partial->length;
        save_state(partial, IGNORE_ERROR);
        workdir_unlock(&partial->workdir);
    }
    workdir_remove(&partial->workdir);
    file_record_free(&partial->record);
    fs_close(&partial->fd);
    digest_free(partial->digest);
    *partial = (struct partial){0};
}

bool partial_restart(struct partial *partial, uint64_t kept, struct error *error)
{
    SCOPED_FD int old = partial->fd;
    partial->fd = -1;
    discard(partial);
    SCOPED char *path = workdir_path(&partial->workdir, "body");
    partial->fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (partial->fd < 0)
        return error_errno(error, "cannot create %s", path);

    char block[65536];
    while (partial->length < kept) {
        size_t size = MIN(kept - partial->length, sizeof(block));
        if (!fs_read_at(old, block, size, partial->length))
            return error_errno(error, "cannot read the download back");
        if (!partial_append(partial, block, size, error))
            return false;
    }
    return true;
}

bool partial_describe(struct partial *partial, const struct file_record *record,
                      const struct sha256 *source, struct error *error)
{
    file_record_free(&partial->record);
    file_record_copy(&partial->record, record);
    partial->source = *source;
    SCOPED_BUFFER struct buffer head = {0};
    file_record_format(record, &head);
    return replace_file(partial, "head", head.data, error) && save_state(partial, error);
}

bool partial_append(struct partial *partial, const char *data, size_t length, struct error *error)
{
    if (!fs_write_all(partial->fd, data, length))
        return error_errno(error, "cannot store the download");
    digest_add(partial->digest, data, length);
    partial->length += length;
    if (partial->length - partial->synced < SYNC_INTERVAL || !partial->record.status)
        return true;
    if (fdatasync(partial->fd) != 0)
        return error_errno(error, "cannot store the download");
    partial->synced = partial->length;
    return save_state(partial, error);
}

bool partial_has(const struct partial *partial, uint64_t offset, const char *data, size_t length)
{
    SCOPED char *present = memory_alloc(length);
    return fs_read_at(partial->fd, present, length, offset) && memcmp(present, data, length) == 0;
}

void partial_save_target(const struct partial *partial, const struct url *target)
{
    SCOPED char *text = url_as_spelled(target);
    replace_file(partial, "target", text, IGNORE_ERROR);
}

bool partial_load_target(const struct partial *partial, struct url *target)
{
    SCOPED char *path = workdir_path(&partial->workdir, "target");
    SCOPED_BUFFER struct buffer text = {0};
    return fs_read(path, URL_LIMIT, &text, IGNORE_ERROR) &&
           url_parse(target, buffer_text(&text), IGNORE_ERROR);
}

/* Pieces are never synced, so their name includes the boot. */
char *partial_piece_prefix(const struct partial *partial)
{
    const char *validator = conditional_validator(&partial->record.headers);
    const char *tag = headers_get(&partial->record.headers, "ETag");
    SCOPED char *version =
        text_format("%s %s %" PRId64 " %s %s", boot_id().hex, partial->source.hex,
                    partial->record.size, validator ? validator : "", tag ? tag : "");
    SCOPED char *name = text_format(PARTIAL_PIECE_PREFIX "%.32s-", digest_of_text(version).hex);
    return workdir_path(&partial->workdir, name);
}

bool partial_publish(const struct partial *partial, const struct store *store, struct error *error)
{
    SCOPED char *path = workdir_path(&partial->workdir, "body");
    in_use_mark_file(partial->fd); /* for those who follow the download */
    return blob_publish(store, path, &partial->record.hash, error);
}
