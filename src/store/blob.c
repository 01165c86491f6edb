#include "depmirror/store/blob.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/store/intact.h"
#include "depmirror/store/publish.h"

#include <fcntl.h>
#include <sys/stat.h>

char *blob_path(const struct store *store, const struct sha256 *hash)
{
    return store_path(store, "files/sha256/%.2s/%s", hash->hex, hash->hex);
}

bool blob_publish(const struct store *store, const char *path, const struct sha256 *hash,
                  struct error *error)
{
    SCOPED char *destination = blob_path(store, hash);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (!publish_move(path, destination, error))
        return false;
    intact_note(fd, hash);
    return true;
}

int blob_open(const struct store *store, const struct sha256 *hash, uint64_t size)
{
    SCOPED char *path = blob_path(store, hash);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) != 0 || (uint64_t)status.st_size != size ||
                    !intact_check(fd, size, hash))) {
        log_warning("%s is damaged, so it counts as missing", path);
        fs_close(&fd);
    }
    return fd;
}
