#include "depmirror/store/pack_cache.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/store/hash_check.h"
#include "depmirror/store/in_use.h"
#include "depmirror/store/publish.h"
#include "depmirror/store/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRAILER_SIZE (sizeof(struct sha256) - 1)
#define DRAFT_NAME "answer"
/*
 * The atime records the last use. It is set rarely, because that changes the ctime, which makes
 * other processes hash the file again.
 */
#define USE_PRECISION_SECONDS 600
#define SPARE_SPACE (16 << 20)
/* A disk quota does not show in the free space, so caching pauses after a failed write. */
#define PAUSE_AFTER_FAILURE_MS 60000

static _Atomic int64_t paused_until;

char *pack_cache_directory(const struct repository *repository)
{
    return store_path(repository_scratch_store(repository), "packs/%s", repository->key);
}

static char *path_of(const struct repository *repository, const struct sha256 *key)
{
    SCOPED char *directory = pack_cache_directory(repository);
    return text_format("%s/%s", directory, key->hex);
}

static bool check(int fd, struct stat *status, struct sha256 *hash)
{
    if (fstat(fd, status) != 0 || (size_t)status->st_size < TRAILER_SIZE)
        return false;
    uint64_t length = (uint64_t)status->st_size - TRAILER_SIZE;
    return fs_read_at(fd, hash->hex, TRAILER_SIZE, length) && hash_check_file(fd, length, hash);
}

bool pack_cache_is_damaged(const char *path)
{
    /* This check must not count as a use. Only the file's owner may pass O_NOATIME. */
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOATIME);
    if (fd < 0 && errno == EPERM)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? errno != ENOENT : !check(fd, &(struct stat){0}, &(struct sha256){0});
}

static bool check_and_use(struct cached_pack *pack)
{
    struct stat status;
    struct sha256 hash = {0};
    in_use_mark_file(pack->fd);
    if (!check(pack->fd, &status, &hash))
        return false;
    pack->length = (uint64_t)status.st_size - TRAILER_SIZE;
    const struct timespec used_now[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    if (time(NULL) - status.st_atime > USE_PRECISION_SECONDS && futimens(pack->fd, used_now) == 0)
        hash_check_remember(pack->fd, &hash);
    return true;
}

bool pack_cache_lookup(struct cached_pack *pack, const struct repository *repository,
                       const struct sha256 *key)
{
    *pack = (struct cached_pack){.path = path_of(repository, key)};
    cache_deps_add_file(&pack->deps, pack->path);
    pack->fd = open(pack->path, O_RDONLY | O_CLOEXEC);
    if (pack->fd >= 0 && check_and_use(pack))
        return true;
    if (pack->fd >= 0) {
        log_warning("%s is damaged, so it will be built again", pack->path);
        unlink(pack->path);
    }
    cached_pack_free(pack);
    return false;
}

void cached_pack_free(struct cached_pack *pack)
{
    if (pack->path)
        fs_close(&pack->fd);
    free(pack->path);
    cache_deps_free(&pack->deps);
    *pack = (struct cached_pack){0};
}

static uint64_t free_space(const struct store *store)
{
    return fs_free_space(store->root, 0);
}

bool pack_draft_open(struct pack_draft *draft, const struct repository *repository,
                     struct error *error)
{
    *draft = (struct pack_draft){0};
    if (repository_scratch_store(repository)->read_only)
        return error_set(error, ERROR_LOCAL, "the mirror is read-only");
    uint64_t size = fs_tree_size(repository->objects) + fs_tree_size(repository->staging);
    if (clock_now() < paused_until ||
        reserve_room(repository_scratch_store(repository)) < 2 * size + SPARE_SPACE)
        return error_set(error, ERROR_DISK_FULL, "the disk is too full to keep the answer");
    if (!workdir_scratch(&draft->workdir, repository_scratch_store(repository), error))
        return false;
    SCOPED char *path = workdir_path(&draft->workdir, DRAFT_NAME);
    draft->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    draft->digest = digest_new();
    if (draft->fd < 0)
        return error_errno(error, "cannot create %s", path);
    in_use_mark_file(draft->fd);
    return true;
}

bool pack_draft_append(struct pack_draft *draft, const void *data, size_t length,
                       struct error *error)
{
    if (!fs_write_all(draft->fd, data, length)) {
        error_errno(error, "cannot write to %s", draft->workdir.path);
        paused_until = clock_now() + PAUSE_AFTER_FAILURE_MS;
        return false;
    }
    digest_add(draft->digest, data, length);
    draft->length += length;
    return true;
}

void pack_draft_free(struct pack_draft *draft)
{
    if (draft->workdir.path)
        fs_close(&draft->fd);
    workdir_remove(&draft->workdir);
    digest_free(draft->digest);
    *draft = (struct pack_draft){0};
}

struct entry {
    char *path;
    uint64_t size;
    struct timespec used;
};

struct entries {
    ARRAY_MEMBERS(struct entry);
    uint64_t size;
};

static bool add_entry(void *context, const char *path, const struct stat *status,
                      struct error *error)
{
    struct entries *entries = context;
    ARRAY_PUSH(entries, (struct entry){text_copy(path), fs_disk_usage(status), status->st_atim});
    entries->size += fs_disk_usage(status);
    return true;
}

static int oldest_first(const void *a, const void *b)
{
    const struct timespec *left = &((const struct entry *)a)->used;
    const struct timespec *right = &((const struct entry *)b)->used;
    if (left->tv_sec != right->tv_sec)
        return left->tv_sec < right->tv_sec ? -1 : 1;
    return (left->tv_nsec > right->tv_nsec) - (left->tv_nsec < right->tv_nsec);
}

uint64_t pack_cache_trim(const struct store *store, uint64_t limit)
{
    SCOPED char *directory = store_path(store, "packs");
    struct entries entries = {0};
    fs_each_file(directory, add_entry, &entries, IGNORE_ERROR);
    /* Responses can be rebuilt, so they may use only a quarter of the available space. */
    limit = MIN(limit, (entries.size + free_space(store)) / 4);
    if (entries.count)
        qsort(entries.items, entries.count, sizeof(struct entry), oldest_first);
    for (size_t i = 0; i < entries.count; i++) {
        if (entries.size > limit && (unlink(entries.items[i].path) == 0 || errno == ENOENT))
            entries.size -= entries.items[i].size;
        free(entries.items[i].path);
    }
    free(entries.items);
    return entries.size;
}

/* A trim scans the whole cache, so it frees extra space and runs again when that is used. */
static void make_room(const struct store *store, uint64_t added, uint64_t limit)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t slack;
    pthread_mutex_lock(&mutex);
    if (added < slack) {
        slack -= added;
    } else {
        slack = MIN(limit, free_space(store) / 4) / 16;
        pack_cache_trim(store, limit - slack);
    }
    pthread_mutex_unlock(&mutex);
}

bool pack_draft_publish(struct pack_draft *draft, const struct repository *repository,
                        const struct sha256 *key, uint64_t limit, struct error *error)
{
    if (draft->length > MIN(limit, free_space(repository_scratch_store(repository))) / 2)
        return true; /* It would evict all other responses. */
    struct sha256 hash = digest_result(draft->digest);
    SCOPED char *from = workdir_path(&draft->workdir, DRAFT_NAME);
    SCOPED char *to = path_of(repository, key);
    if (!fs_write_all(draft->fd, hash.hex, TRAILER_SIZE))
        return error_errno(error, "cannot write %s", from);
    if (!publish_move(from, to, error))
        return false;
    hash_check_remember(draft->fd, &hash);
    make_room(repository_scratch_store(repository), MAX(draft->length, 4096), limit);
    return true;
}
