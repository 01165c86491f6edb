#include "depmirror/cli/catch_up.h"

#include "depmirror/git/fill/fill.h"
#include "depmirror/git/update/indexing.h"

#include <sys/stat.h>
#include <unistd.h>

/* After `sudo depmirror status`, the server must still own all its files. */
static bool belongs_to_another_user(const char *directory)
{
    struct stat status;
    return geteuid() == 0 && stat(directory, &status) == 0 && status.st_uid != 0;
}

void catch_up(const struct config *config)
{
    CLEANUP(store_close) struct store store = {0};
    SCOPED_STRINGS struct strings urls = {0};
    if (store_open_to_read(&store, config->store.data, IGNORE_ERROR))
        fill_list_deferred(&store, &urls);
    if (!urls.count || belongs_to_another_user(config->store.data))
        return;
    struct config unlocked = *config;
    unlocked.lock.file = NULL;
    unlocked.lock.frozen = false;
    CLEANUP(mirror_close) struct mirror mirror = {0};
    if (mirror_open(&mirror, &unlocked, 0, IGNORE_ERROR))
        indexing_catch_up(&mirror.store, true);
}
