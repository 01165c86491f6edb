#include "depmirror/git/deposit.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/bucket/manifest.h"
#include "depmirror/git/extract.h"
#include "depmirror/store/intact.h"

#include <fcntl.h>

#define WRITE_ATTEMPTS 3
/* Past this many, the packs of a repository give way to one. */
#define PACK_LIMIT 32

/* One copy of the repository: the mirror's, or the bucket's. */
struct copy {
    const struct view *view;
    struct view_refs tips;
};

static void copy_free(struct copy *copy)
{
    view_refs_free(&copy->tips);
}

static bool has_history(const struct copy *copy)
{
    for (size_t i = 0; i < copy->tips.count; i++)
        if (copy->tips.items[i].held == DEPTH_FULL)
            return true;
    return false;
}

static bool has_lost_packs(const struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->packs.count; i++)
        if (content_is_lost(&manifest->packs.items[i]))
            return true;
    return false;
}

static void merge_refs(struct view *merged, const struct copy *newer, const struct copy *older)
{
    for (size_t i = 0; i < newer->view->refs.count; i++) {
        struct view_ref ref = newer->view->refs.items[i];
        ref.held =
            MAX(view_tip_depth(&newer->tips, &ref.oid), view_tip_depth(&older->tips, &ref.oid));
        const struct view_ref *before = view_refs_find(&older->view->refs, ref.name);
        /* A tip that can be served beats a newer one. */
        view_refs_add(&merged->refs, !ref.held && before && before->held ? before : &ref);
    }
    /* Refs such as those of pull requests are listed only on request. */
    for (size_t i = 0; i < older->view->refs.count; i++) {
        const struct view_ref *ref = &older->view->refs.items[i];
        if (ref->held && !view_name_is_standard(ref->name) &&
            !view_refs_find(&newer->view->refs, ref->name))
            view_refs_add(&merged->refs, ref);
    }
    view_refs_sort(&merged->refs);
}

static void keep_unnamed(struct view *merged, const struct view_refs *tips)
{
    CLEANUP(view_refs_free) struct view_refs named = {0};
    view_list_tips(merged, &named);
    for (size_t i = 0; i < tips->count; i++)
        if (view_tip_depth(&named, &tips->items[i].oid) < tips->items[i].held)
            view_refs_add(&merged->kept, &tips->items[i]);
    view_refs_sort(&merged->kept);
}

/* Finds the bucket's tips that are not ours, nor within the history of ours. */
static bool find_foreign(struct view_refs *foreign, const struct repository *repository,
                         const struct copy *ours, const struct copy *theirs, struct error *error)
{
    SCOPED_OBJECTS struct objects *objects = objects_open(repository, error);
    for (size_t i = 0; objects && i < theirs->tips.count; i++) {
        const struct view_ref *tip = &theirs->tips.items[i];
        if (view_tip_depth(&ours->tips, &tip->oid) < tip->held &&
            objects_find(objects, &tip->oid) != OBJECT_COMPLETE)
            view_refs_add(foreign, tip);
    }
    return objects != NULL;
}

static void merge(struct view *merged, const struct copy *ours, const struct copy *theirs,
                  const struct view_refs *foreign)
{
    const struct copy *newer = theirs->view->checked > ours->view->checked ? theirs : ours;
    *merged = (struct view){text_copy(newer->view->url), text_copy(newer->view->head),
                            .checked = newer->view->checked};
    merge_refs(merged, newer, newer == ours ? theirs : ours);
    keep_unnamed(merged, &ours->tips);
    keep_unnamed(merged, foreign);
    if (newer == theirs) /* or two nodes would take turns at dropping and adding these */
        keep_unnamed(merged, &theirs->tips);
}

static bool add_pack(struct manifest *manifest, const struct config *config, const char *path,
                     struct error *error)
{
    if (!fs_exists(path))
        return true;
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct content pack = {.size = fs_tree_size(path)};
    struct digest *digest = digest_new();
    bool read = (fd >= 0 && intact_digest_file(digest, fd, pack.size)) ||
                error_errno(error, "cannot read %s", path);
    pack.hash = digest_result(digest);
    digest_free(digest);
    ARRAY_PUSH(&manifest->packs, pack);
    return read && content_save(config, CONTENT_PACKS, &pack, fd, error) && fs_remove(path, error);
}

static bool add_packs(struct manifest *manifest, const struct config *config,
                      const struct extract *extract, struct error *error)
{
    SCOPED_CLAIM struct claim scratch = {0};
    if (!claim_scratch(&scratch, extract->repository->store, error))
        return false;
    SCOPED char *path = claim_path(&scratch, "pack");
    return extract_history(extract, path, error) && add_pack(manifest, config, path, error) &&
           extract_shallow(extract, path, error) && add_pack(manifest, config, path, error);
}

static bool says_the_same(const struct manifest *ours, const struct manifest *theirs)
{
    struct manifest undated = *ours;
    undated.view.checked = theirs->view.checked;
    undated.view.url = theirs->view.url;
    SCOPED_BUFFER struct buffer left = {0};
    SCOPED_BUFFER struct buffer right = {0};
    if (!theirs->view.url || !ours->view.checked != !theirs->view.checked)
        return false;
    manifest_format(&undated, "", &left);
    manifest_format(theirs, "", &right);
    return text_equal(left.data, right.data);
}

static enum s3_result deposit_once(const struct mirror *mirror, const struct repository *repository,
                                   const struct copy *ours, struct error *error)
{
    SCOPED_MANIFEST struct manifest old = {0};
    if (manifest_load(&old, mirror->config, repository, error) == S3_FAILED)
        return S3_FAILED;
    SCOPED_MANIFEST struct manifest new = {.version = old.version};
    if (has_lost_packs(&old))
        manifest_free(&old);
    CLEANUP(copy_free) struct copy theirs = {.view = &old.view};
    CLEANUP(view_refs_free) struct view_refs foreign = {0};
    view_list_tips(&old.view, &theirs.tips);
    if (!find_foreign(&foreign, repository, ours, &theirs, error))
        return S3_FAILED;
    merge(&new.view, ours, &theirs, &foreign);

    /* Starting over spares those who restore it many packs, or a snapshot that the history has. */
    bool afresh = !foreign.count &&
                  (old.packs.count >= PACK_LIMIT || (has_history(ours) && !has_history(&theirs)));
    for (size_t i = 0; !afresh && i < old.packs.count; i++)
        ARRAY_PUSH(&new.packs, old.packs.items[i]);
    const struct view_refs nothing = {0};
    CLEANUP(view_refs_free) struct view_refs all = {0};
    view_list_tips(&new.view, &all);
    struct extract extract = {repository, afresh ? &all : &ours->tips,
                              afresh ? &nothing : &theirs.tips};
    if (!add_packs(&new, mirror->config, &extract, error))
        return S3_FAILED;
    if (says_the_same(&new, &old))
        return S3_DONE;
    enum s3_result result = manifest_save(&new, mirror->config, repository, error);
    if (result == S3_DONE)
        log_info("saved %s to the bucket", repository->display);
    return result;
}

bool deposit(const struct mirror *mirror, const struct repository *repository, struct error *error)
{
    SCOPED_VIEW struct view view = {0};
    if (!repository_load_view(repository, &view, error))
        return false;
    if (!view_has_content(&view))
        return true;
    CLEANUP(copy_free) struct copy ours = {.view = &view};
    view_list_tips(&view, &ours.tips);
    enum s3_result result = S3_CONFLICT;
    for (int attempt = 0; result == S3_CONFLICT && attempt < WRITE_ATTEMPTS; attempt++)
        result = deposit_once(mirror, repository, &ours, error);
    return result == S3_DONE;
}
