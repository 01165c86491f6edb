#include "fsck.h"

#include "depmirror/base/fs.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/store/bare.h"
#include "depmirror/store/checksum.h"
#include "depmirror/store/indexes.h"

#include <errno.h>

void fsck_free(struct fsck *fsck)
{
    strings_free(&fsck->causes);
    view_free(&fsck->view);
    strings_free(&fsck->bad_packs);
    *fsck = (struct fsck){0};
}

static bool is_url_of(const struct repository *repository, const char *url)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    return url && repo_name_parse(&name, url, IGNORE_ERROR) &&
           text_equal(name.name, repository->name.name);
}

static bool has_valid_name(const struct view_ref *ref)
{
    return text_equal(ref->name, "HEAD") || ref_name_is_valid(ref->name);
}

/* Takes the complete refs from the bare repository, and the others from the damaged view. */
static void rebuild_view(struct view *view, const struct repository *repository,
                         const struct buffer *text)
{
    SCOPED_VIEW struct view remains = {0};
    view_parse_damaged(&remains, text);
    view_free(view);
    bool has_refs = bare_read(repository, view, IGNORE_ERROR);
    view->url = text_copy(is_url_of(repository, remains.url) ? remains.url : repository->display);
    view->checked = 1; /* listed, but long ago */
    if (!has_refs && remains.head && ref_name_is_valid(remains.head))
        text_replace(&view->head, remains.head);
    for (size_t i = 0; i < remains.refs.count; i++) {
        const struct view_ref *ref = &remains.refs.items[i];
        if (has_valid_name(ref) && (!has_refs || ref->held_depth != DEPTH_FULL))
            view_refs_add(&view->refs, ref);
    }
    for (size_t i = 0; i < remains.kept.count; i++)
        if (text_equal(remains.kept.items[i].name, oid_text(&remains.kept.items[i].oid).hex))
            view_refs_add(&view->kept, &remains.kept.items[i]);
    view_refs_sort(&view->refs);
    view_refs_sort(&view->kept);
    if (!view->refs.count)
        view->checked = 0; /* or it would be served as an empty repository */
}

static void check_view(struct fsck *fsck, const struct repository *repository)
{
    SCOPED char *path = repository_view_path(repository);
    SCOPED_BUFFER struct buffer text = {0};
    struct error error;
    bool read = fs_read(path, REPOSITORY_VIEW_LIMIT, &text, &error);
    bool absent = !read && errno == ENOENT;
    SCOPED char *refs = text_format("%s/packed-refs", repository->bare);
    if (absent && !fs_exists(refs))
        return; /* its first fill has not ended */
    fsck->view_absent = absent;
    if (read && record_checksum_is_valid(&text) && view_parse(&fsck->view, path, &text, &error) &&
        fsck->view.url)
        return;
    fsck->view_damaged = true;
    strings_add_owned(&fsck->causes,
                      read ? text_format("%s is damaged", path) : text_copy(error.cause));
    rebuild_view(&fsck->view, repository, &text);
}

static void check_packs(struct fsck *fsck, const char *directory)
{
    SCOPED_STRINGS struct strings packs = {0};
    struct error error;
    if (!objects_list_packs(directory, &packs, &error))
        strings_add(&fsck->causes, error.cause);
    for (size_t i = 0; i < packs.count; i++) {
        SCOPED char *index = text_format("%s.idx", packs.items[i]);
        if (checksum_check_pack(packs.items[i], &error) || !fs_exists(index))
            continue;
        strings_add(&fsck->bad_packs, packs.items[i]);
        strings_add(&fsck->causes, error.cause);
    }
}

static size_t count_missing(struct walk *walk, const struct view_refs *refs, bool complete)
{
    size_t missing = 0;
    for (size_t i = 0; i < refs->count; i++) {
        const struct view_ref *ref = &refs->items[i];
        if (ref->held_depth && (ref->held_depth == DEPTH_FULL) == complete)
            missing += !walk_holds(walk, &ref->oid, ref->held_depth, NULL);
    }
    return missing;
}

static void check_history(struct fsck *fsck, const struct repository *repository)
{
    const struct view *view = &fsck->view;
    struct error error;
    SCOPED_WALK struct walk bare = {.objects = objects_open_for_fsck(repository, &error)};
    SCOPED_WALK struct walk all = {0};
    size_t missing = 0;
    if (bare.objects)
        missing = count_missing(&bare, &view->refs, true) + count_missing(&bare, &view->kept, true);
    if (!bare.objects || !walk_begin(&all, repository, &error)) {
        strings_add(&fsck->causes, error.cause);
        return;
    }
    missing += count_missing(&all, &view->refs, false) + count_missing(&all, &view->kept, false);
    fsck->objects_lost = missing > 0;
    if (missing)
        strings_add_owned(&fsck->causes, text_format("objects of %s are missing",
                                                     text_count(missing, "ref", "refs").text));
}

char *fsck_lost_tips_path(const struct repository *repository)
{
    return text_format("%s/owed", repository->staging);
}

void fsck_list_lost_tips(const struct repository *repository, struct view_refs *lost)
{
    SCOPED char *path = fsck_lost_tips_path(repository);
    SCOPED_BUFFER struct buffer text = {0};
    SCOPED_VIEW struct view before = {0};
    SCOPED_WALK struct walk walk = {0};
    if (!fs_read(path, REPOSITORY_VIEW_LIMIT, &text, IGNORE_ERROR))
        return;
    view_parse_damaged(&before, &text);
    bool readable = walk_begin(&walk, repository, IGNORE_ERROR);
    for (size_t i = 0; i < before.kept.count; i++) {
        const struct view_ref *tip = &before.kept.items[i];
        if (!readable || !walk_holds(&walk, &tip->oid, tip->held_depth, NULL))
            view_refs_add(lost, tip);
    }
}

static void check_lost_tips(struct fsck *fsck, const struct repository *repository)
{
    CLEANUP(view_refs_free) struct view_refs lost = {0};
    fsck_list_lost_tips(repository, &lost);
    if (lost.count)
        strings_add_owned(
            &fsck->causes,
            text_format("objects of %s were damaged, and have not been fetched again yet",
                        text_count(lost.count, "tip", "tips").text));
}

/* Reads refs before objects, because a writer publishes objects before refs. */
void fsck_run(struct fsck *fsck, const struct repository *repository)
{
    struct error error;
    fsck_free(fsck);
    check_view(fsck, repository);
    if (!fsck->view_damaged && !bare_check(repository, &fsck->view, &error))
        strings_add(&fsck->causes, error.cause);
    fsck->indexes_damaged = !indexes_check(repository, &error);
    if (fsck->indexes_damaged)
        strings_add(&fsck->causes, error.cause);
    check_packs(fsck, repository->staging);
    check_packs(fsck, repository->objects);
    if (fsck->bad_packs.count)
        return;
    check_history(fsck, repository);
    check_lost_tips(fsck, repository);
}
