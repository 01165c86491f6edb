#include "depmirror/store/quarantine.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/store/publish.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIFETIME_MS ((int64_t)14 * 86400 * 1000)

/* Returns an unused path of the form damaged/TIME-NAME. */
static char *unused_path(const struct store *store, const char *path)
{
    for (int64_t time = clock_wall();; time++) {
        char *destination =
            store_path(store, QUARANTINE_DIRECTORY "/%" PRId64 "-%.200s", time, basename(path));
        if (access(destination, F_OK) != 0)
            return destination;
        free(destination);
    }
}

/* publish_move() is not used, because it opens the file, which may be unreadable. */
bool quarantine_move(const struct store *store, const char *path, struct error *error)
{
    SCOPED char *directory = store_path(store, QUARANTINE_DIRECTORY);
    SCOPED char *destination = unused_path(store, path);
    return fs_make_directory(directory, error) &&
           (rename(path, destination) == 0 || errno == ENOENT ||
            error_errno(error, "cannot move %s to damaged/", path));
}

void quarantine_copy(const struct store *store, const char *path)
{
    SCOPED char *destination = unused_path(store, path);
    publish_link(path, destination, IGNORE_ERROR);
}

void quarantine_expire(const struct store *store)
{
    SCOPED char *directory = store_path(store, QUARANTINE_DIRECTORY);
    SCOPED_STRINGS struct strings names = {0};
    fs_list(directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        SCOPED char *path = text_format("%s/%s", directory, names.items[i]);
        int64_t time = strtoll(names.items[i], NULL, 10);
        if (time > 0 && clock_wall() - time > LIFETIME_MS)
            fs_remove_tree(path);
    }
}
