#include "depmirror/bucket/content.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/base/memo.h"
#include "depmirror/base/metrics.h"
#include "depmirror/store/hash_check.h"
#include "depmirror/store/outbox.h"
#include "depmirror/store/reserve.h"
#include "depmirror/store/workdir.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>

#define PART_SIZE ((uint64_t)64 << 20)
/* Damaged content is not downloaded again for this long. Another node may repair it meanwhile. */
#define DAMAGED_RETRY_MS 60000

static struct memo recently_damaged = MEMO_INITIALIZER(4096);
static atomic_uint damage_count;

bool bucket_is_in_use(const struct mirror *mirror)
{
    return mirror->config->bucket.url && !mirror->store.is_private &&
           store_is_writable(&mirror->store);
}

void bucket_note_damage(const char *name)
{
    damage_count++;
    metric_add(METRIC_BUCKET_FAILURES, 1);
    log_warning(
        "%s is missing from the bucket or damaged; it will be saved again after the next fetch",
        name);
}

unsigned bucket_damage_count(void)
{
    return damage_count;
}

static char *part_name(const char *kind, const struct content *content, uint64_t offset)
{
    return text_format(offset ? "%s/%s.%" PRIu64 : "%s/%s", kind, content->hash.hex,
                       offset / PART_SIZE);
}

static struct s3_span part_at(const struct content *content, int fd, uint64_t offset)
{
    return (struct s3_span){fd, offset, MIN(PART_SIZE, content->size - offset)};
}

static void clear_suspect(const struct mirror *mirror, const struct content *content)
{
    outbox_set_suspect(&mirror->store, content->hash.hex, false);
    memo_set(&recently_damaged, content->hash.hex, "", 0);
}

bool content_save(const struct mirror *mirror, const char *kind, const struct content *content,
                  int fd, struct error *error)
{
    const struct config *config = mirror->config;
    bool suspect = outbox_is_suspect(&mirror->store, content->hash.hex);
    for (uint64_t offset = 0; offset < content->size; offset += PART_SIZE) {
        SCOPED char *name = part_name(kind, content, offset);
        struct s3_span part = part_at(content, fd, offset);
        enum s3_result result = suspect ? S3_ABSENT : s3_probe(config, name, part.length, error);
        if ((result == S3_ABSENT ? s3_upload(config, name, part, error) : result) != S3_DONE)
            return false;
    }
    if (suspect)
        clear_suspect(mirror, content);
    return true;
}

/* Damaged content counts as absent. */
static enum s3_result download(const struct config *config, const char *kind,
                               const struct content *content, const char *path, struct error *error)
{
    SCOPED_FD int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) {
        error_errno(error, "cannot create %s", path);
        return S3_FAILED;
    }
    enum s3_result result = S3_DONE;
    for (uint64_t offset = 0; result == S3_DONE && offset < content->size; offset += PART_SIZE) {
        SCOPED char *name = part_name(kind, content, offset);
        result = s3_download(config, name, part_at(content, fd, offset), error);
    }
    return result == S3_DONE && !hash_check_file(fd, content->size, &content->hash) ? S3_ABSENT
                                                                                    : result;
}

bool content_restore(const struct mirror *mirror, const char *kind, const struct content *content,
                     const char *path, struct error *error)
{
    if (!reserve_check(&mirror->store, NULL, content->size, error))
        return false;
    SCOPED char *name = part_name(kind, content, 0);
    SCOPED char *known_damaged = memo_get(&recently_damaged, content->hash.hex);
    enum s3_result result =
        known_damaged ? S3_ABSENT : download(mirror->config, kind, content, path, error);
    if (result != S3_ABSENT)
        return result == S3_DONE;
    if (!known_damaged) {
        outbox_set_suspect(&mirror->store, content->hash.hex, true);
        memo_set(&recently_damaged, content->hash.hex, "", DAMAGED_RETRY_MS);
        bucket_note_damage(name);
    }
    return error_set(error, ERROR_UPSTREAM, "%s is missing from the bucket or damaged", name);
}

bool content_recheck_suspect(const struct mirror *mirror, const char *kind,
                             const struct content *content, bool *lost, struct error *error)
{
    SCOPED_WORKDIR struct workdir scratch = {0};
    if (!outbox_is_suspect(&mirror->store, content->hash.hex))
        return true;
    if (!workdir_scratch(&scratch, &mirror->store, error))
        return false;
    SCOPED char *path = workdir_path(&scratch, "content");
    enum s3_result result = download(mirror->config, kind, content, path, error);
    *lost = result == S3_ABSENT;
    if (result == S3_DONE)
        clear_suspect(mirror, content);
    return result != S3_FAILED;
}
