#include "depmirror/store/blob.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/base/table.h"
#include "depmirror/store/publish.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#define VERIFIED_LIMIT 200000

/* For each hash that was verified, the file's change time then. Any write changes that. */
static struct table verified;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

char *blob_path(const struct store *store, const struct sha256 *hash)
{
    return store_path(store, "files/sha256/%.2s/%s", hash->hex, hash->hex);
}

static void note_verified(const struct sha256 *hash, const struct stat *status)
{
    pthread_mutex_lock(&mutex);
    if (verified.count >= VERIFIED_LIMIT)
        table_free(&verified, free);
    struct timespec *changed = table_get(&verified, hash->hex);
    if (!changed) {
        changed = NEW(struct timespec);
        table_set(&verified, hash->hex, changed);
    }
    *changed = status->st_ctim;
    pthread_mutex_unlock(&mutex);
}

static bool was_verified(const struct sha256 *hash, const struct stat *status)
{
    pthread_mutex_lock(&mutex);
    const struct timespec *changed = table_get(&verified, hash->hex);
    bool same = changed && changed->tv_sec == status->st_ctim.tv_sec &&
                changed->tv_nsec == status->st_ctim.tv_nsec;
    pthread_mutex_unlock(&mutex);
    return same;
}

bool blob_publish(const struct store *store, const char *path, const struct sha256 *hash,
                  struct error *error)
{
    SCOPED char *destination = blob_path(store, hash);
    struct stat status;
    if (!publish_move(path, destination, error))
        return false;
    if (stat(destination, &status) == 0)
        note_verified(hash, &status);
    return true;
}

bool blob_digest_file(struct digest *digest, int fd, uint64_t length)
{
    char block[65536];
    for (uint64_t at = 0; at < length; at += sizeof(block)) {
        size_t size = MIN(length - at, sizeof(block));
        if (!fs_read_at(fd, block, size, at))
            return false;
        digest_add(digest, block, size);
    }
    return true;
}

static bool is_intact(int fd, const struct sha256 *hash, uint64_t size)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || (uint64_t)status.st_size != size)
        return false;
    if (was_verified(hash, &status))
        return true;
    struct digest *digest = digest_new();
    bool intact =
        blob_digest_file(digest, fd, size) && text_equal(digest_result(digest).hex, hash->hex);
    digest_free(digest);
    if (intact)
        note_verified(hash, &status);
    return intact;
}

int blob_open(const struct store *store, const struct sha256 *hash, uint64_t size)
{
    SCOPED char *path = blob_path(store, hash);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && !is_intact(fd, hash, size)) {
        log_warning("%s is damaged, so it counts as missing", path);
        fs_close(&fd);
    }
    return fd;
}
