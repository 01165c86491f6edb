/*
 * A deferred pack has arrived whole and is safe on the disk, but is not indexed yet. A note beside
 * it in the fill's workdir says what was fetched: the URL, the depth, and then the wants. Whoever
 * takes the fill lock next indexes the pack, in this process or in another.
 */
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/publish.h"

#include <errno.h>
#include <inttypes.h>

#define NOTE_LIMIT (64 << 20)
#define POLL_MS 20

bool fill_defer(struct fill *fill, const char *pack, const struct need *need, struct error *error)
{
    SCOPED char *path = workdir_path(&fill->workdir, WORKDIR_DEFERRED);
    SCOPED char *parent = fs_parent(fill->workdir.path);
    SCOPED_BUFFER struct buffer note = {0};
    buffer_format(&note, "%s\n%" PRIu32 "\n", fill->repository->name.url, need->depth);
    oids_format(&need->wants, &note);
    return fs_sync(pack, error) && fs_sync(parent, error) &&
           publish_content(fill->repository->store, path, &note, 0666, error);
}

bool fill_has_deferred(const struct repository *repository)
{
    return workdir_has_file(repository->store, WORKDIR_FILL, repository->key, WORKDIR_DEFERRED);
}

static bool read_note(const char *path, struct strings *lines, struct error *error)
{
    SCOPED_BUFFER struct buffer note = {0};
    if (!fs_read(path, NOTE_LIMIT, &note, error))
        return false;
    strings_split(lines, buffer_text(&note), "\n");
    return true;
}

void fill_list_deferred(const struct store *store, struct strings *urls)
{
    SCOPED_STRINGS struct strings paths = {0};
    workdir_find_files(store, WORKDIR_FILL, WORKDIR_DEFERRED, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        SCOPED_STRINGS struct strings lines = {0};
        if (read_note(paths.items[i], &lines, IGNORE_ERROR) && lines.count)
            strings_add(urls, lines.items[0]);
    }
}

/* The walk decides what is held, so a damaged note or pack publishes nothing. */
bool fill_finish_deferred(struct fill *fill, struct error *error)
{
    SCOPED char *path = workdir_path(&fill->workdir, WORKDIR_DEFERRED);
    SCOPED_STRINGS struct strings lines = {0};
    SCOPED char *pack = workdir_path(&fill->workdir, FILL_INCOMING);
    SCOPED_OIDS struct oids held = {0};
    uint64_t depth = 0;
    if (!packs_stage_served(fill->repository, pack, error) ||
        !packs_consolidate(fill->repository, error) || !read_note(path, &lines, error) ||
        !walk_begin(&fill->walk, fill->repository, error))
        return false;
    bool valid =
        lines.count > 2 && text_to_number(lines.items[1], &depth) && depth && depth <= DEPTH_FULL;
    for (size_t i = 2; valid && i < lines.count; i++) {
        struct oid want;
        if (oid_parse(&want, lines.items[i]) &&
            walk_holds(&fill->walk, &want, (uint32_t)depth, NULL))
            oids_add(&held, &want);
    }
    walk_end(&fill->walk);
    if (!valid || held.count != lines.count - 2)
        log_warning("the last pack of %s lacks objects; the next fetch asks for them",
                    fill->repository->display);
    fill_add_fetched(fill, &held, (uint32_t)depth);
    return fill_finish(fill, NULL, &(struct scope){0}, error) && fs_remove(path, error);
}

/* The owner of the lock indexes the pack first, but may then fetch for hours. So do not queue. */
bool fill_await_deferred(struct fill *fill, struct error *error)
{
    const struct repository *repository = fill->repository;
    struct progress_report report = {0};
    while (fill_has_deferred(repository)) {
        if (workdir_try_lock(&fill->workdir, repository->store, WORKDIR_FILL, repository->key))
            return !fill_has_deferred(repository) || fill_finish_deferred(fill, error);
        if (errno != EWOULDBLOCK && errno != ENOENT)
            return error_errno(error, "cannot lock the repository");
        if (!progress_may_continue(fill->progress, error))
            return false;
        progress_watch(fill->progress, &report, POLL_MS);
    }
    return true;
}
