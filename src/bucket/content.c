#include "depmirror/bucket/content.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/base/memo.h"
#include "depmirror/base/metrics.h"
#include "depmirror/store/intact.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>

#define PART_SIZE ((uint64_t)64 << 20)
#define LOST_MS 86400000
/* Another node may mend it, but it is not worth fetching again for each request until then. */
#define SHUNNED_MS 60000

static struct memo lost = MEMO_INITIALIZER(4096);
static struct memo shunned = MEMO_INITIALIZER(4096);
static atomic_uint damage_count;

bool bucket_is_in_use(const struct mirror *mirror)
{
    return mirror->config->bucket.url && !mirror->store.is_private && mirror->store.holds > 0;
}

void bucket_note_damage(const char *name)
{
    damage_count++;
    metric_add(METRIC_BUCKET_FAILURES, 1);
    log_warning("%s is missing from the bucket or damaged; it is saved anew once it is fetched",
                name);
}

unsigned bucket_damage_count(void)
{
    return damage_count;
}

static bool is_noted(struct memo *memo, const struct content *content)
{
    SCOPED char *note = memo_get(memo, content->hash.hex);
    return note != NULL;
}

bool content_is_lost(const struct content *content)
{
    return is_noted(&lost, content);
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

bool content_save(const struct config *config, const char *kind, const struct content *content,
                  int fd, struct error *error)
{
    bool anew = content_is_lost(content);
    for (uint64_t offset = 0; offset < content->size; offset += PART_SIZE) {
        SCOPED char *name = part_name(kind, content, offset);
        struct s3_span part = part_at(content, fd, offset);
        enum s3_result result = anew ? S3_ABSENT : s3_probe(config, name, part.length, error);
        if ((result == S3_ABSENT ? s3_upload(config, name, part, error) : result) != S3_DONE)
            return false;
    }
    if (anew) {
        memo_set(&lost, content->hash.hex, "", 0);
        memo_set(&shunned, content->hash.hex, "", 0);
    }
    return true;
}

bool content_restore(const struct config *config, const char *kind, const struct content *content,
                     const char *path, struct error *error)
{
    SCOPED char *first = part_name(kind, content, 0);
    SCOPED_FD int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_errno(error, "cannot create %s", path);
    bool is_shunned = is_noted(&shunned, content);
    enum s3_result result = is_shunned ? S3_ABSENT : S3_DONE;
    for (uint64_t offset = 0; result == S3_DONE && offset < content->size; offset += PART_SIZE) {
        SCOPED char *name = part_name(kind, content, offset);
        result = s3_download(config, name, part_at(content, fd, offset), error);
    }
    if (result == S3_FAILED)
        return false;
    if (result == S3_DONE && intact_check(fd, content->size, &content->hash))
        return true;
    if (!is_shunned) {
        memo_set(&lost, content->hash.hex, "", LOST_MS);
        memo_set(&shunned, content->hash.hex, "", SHUNNED_MS);
        bucket_note_damage(first);
    }
    return error_set(error, ERROR_UPSTREAM, "%s is missing from the bucket or damaged", first);
}
