#include "depmirror/git/bucket/restore.h"

#include "combine.h"
#include "depmirror/base/log.h"
#include "depmirror/bucket/manifest.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/store/packs.h"

#include <stdlib.h>

/* Removes the tips that we now have from `lacking`, and adds staged ones to `fill->fetched`. */
static bool recheck_tips(struct fill *fill, struct view_refs *lacking, struct error *error)
{
    if (!walk_begin(&fill->walk, fill->repository, error))
        return false;
    CLEANUP(view_refs_free) struct view_refs before = *lacking;
    *lacking = (struct view_refs){0};
    for (size_t i = 0; i < before.count; i++) {
        const struct view_ref *tip = &before.items[i];
        if (!walk_holds(&fill->walk, &tip->oid, tip->held_depth, NULL))
            view_refs_add(lacking, tip);
        else if (objects_find(fill->walk.objects, &tip->oid) == OBJECT_STAGED)
            view_refs_add(&fill->fetched, tip);
    }
    walk_end(&fill->walk);
    view_refs_sort(&fill->fetched);
    return true;
}

/* Starts with the newest pack, because a mirror that is a little behind needs no other. */
static bool fetch_packs(struct fill *fill, const struct manifest *manifest,
                        struct view_refs *lacking, struct error *error)
{
    SCOPED_WORKDIR struct workdir scratch = {0};
    if (!workdir_scratch(&scratch, fill->repository->store, error))
        return false;
    SCOPED char *path = workdir_path(&scratch, "pack");
    for (size_t i = manifest->packs.count; lacking->count && i-- > 0;) {
        const struct content *pack = &manifest->packs.items[i];
        if (!content_restore(fill->policy->mirror, CONTENT_PACKS, pack, path, error)) {
            if (error->kind == ERROR_UPSTREAM) /* The other packs may still have some tips. */
                continue;
            return false;
        }
        progress_add_bytes(fill->progress, pack->size);
        if (!packs_stage(fill->repository, path, &(bool){true}, error) ||
            !recheck_tips(fill, lacking, error))
            return false;
    }
    return packs_consolidate(fill->repository, error);
}

/* Refreshes will use the listing's URL, so drop it unless it names this repository. */
static void check_url(struct view *listing, const struct repository *repository)
{
    SCOPED_REPO_NAME struct repo_name named = {0};
    if (!repo_name_parse(&named, listing->url, IGNORE_ERROR) ||
        !text_equal(named.name, repository->name.name) || named.tls != repository->name.tls)
        text_replace(&listing->url, NULL);
}

static bool changes_view(const struct view *listing, const struct view *view)
{
    bool same = view_date(listing) <= view_date(view) && listing->refs.count == view->refs.count;
    for (size_t i = 0; same && i < view->refs.count; i++)
        same = text_equal(listing->refs.items[i].name, view->refs.items[i].name) &&
               oid_equal(&listing->refs.items[i].oid, &view->refs.items[i].oid);
    return !same;
}

static bool restore(const struct mirror *mirror, const struct repository *repository,
                    const struct manifest *manifest, struct progress *progress, bool *changed,
                    struct error *error)
{
    SCOPED_VIEW struct view view = {0};
    CLEANUP(view_refs_free) struct view_refs lacking = {0};
    const struct policy policy = policy_default(mirror);
    CLEANUP(fill_free) struct fill fill = {&policy, repository, &view, progress, .restoring = true};
    if (!repository_load_view(repository, &view, error))
        return false;
    SCOPED_REPLICA struct replica saved = replica_of(&manifest->view);
    combine_missing_tips(&lacking, &saved.tips, &view);
    if (!recheck_tips(&fill, &lacking, error))
        return false;
    if (lacking.count || fill.fetched.count) {
        progress_announce(progress, "restoring", repository->display);
        if (!fill_lock(&fill, error) || !recheck_tips(&fill, &lacking, error) ||
            !fetch_packs(&fill, manifest, &lacking, error))
            return false;
    }

    SCOPED_VIEW struct view listing = {0};
    view_free(&view);
    if (!repository_load_view(repository, &view, error))
        return false;
    SCOPED_REPLICA struct replica ours = replica_of(&view);
    combine_views(&listing, &ours, &saved);
    /* Once the refs are upstream's, they must not count as adopted, or `adopt` could move them. */
    if (view.source != VIEW_ADOPTED)
        listing.source = MAX(listing.source, view.source);
    check_url(&listing, repository);
    SCOPED_STRINGS struct strings prefixes = {0};
    strings_add(&prefixes, "refs/");
    /* If no missing tip was restored, do not publish refs that could not be served. */
    bool has_refs = changes_view(&listing, &view) && (!lacking.count || fill.fetched.count);
    *changed = has_refs || fill.fetched.count;
    return !*changed || fill_finish(&fill, has_refs ? &listing : NULL,
                                    &(struct scope){.prefixes = prefixes}, error);
}

/* Returns whether the bucket has a manifest for this name. */
static bool restore_as(const struct mirror *mirror, const struct repo_name *name,
                       struct progress *progress, bool *changed)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_MANIFEST struct manifest manifest = {0};
    struct error error;
    repository_init(&repository, &mirror->store, name);
    repository_mark_in_use(&repository);
    if (manifest_load(&manifest, mirror->config, &repository, &error) != S3_DONE)
        return false;
    if (!restore(mirror, &repository, &manifest, progress, changed, &error)) {
        *changed = false;
        log_warning("cannot restore %s from the bucket: %s", repository.display, error.cause);
    } else if (*changed) {
        log_info("restored %s from the bucket", repository.display);
    }
    return true;
}

bool restore_run(const struct mirror *mirror, const struct repo_name *name,
                 struct progress *progress)
{
    bool changed = false;
    if (!bucket_is_in_use(mirror) || restore_as(mirror, name, progress, &changed) || name->tls)
        return changed;
    /* The https:// repository also serves an http:// name that has no repository of its own. */
    SCOPED_REPOSITORY struct repository plain = {0};
    SCOPED char *url = text_format("https://%s", text_after(name->url, "http://"));
    repository_init(&plain, &mirror->store, name);
    if (!repository_exists(&plain))
        restore_as(mirror, &(struct repo_name){name->name, url, .tls = true}, progress, &changed);
    return changed;
}

struct job {
    const struct mirror *mirror;
    struct repo_name name;
};

static bool run_job(void *argument, struct progress *progress, struct error *error)
{
    const struct job *job = argument;
    restore_run(job->mirror, &job->name, progress);
    return true;
}

static void release_job(void *argument)
{
    struct job *job = argument;
    repo_name_free(&job->name);
    free(job);
}

struct flight *restore_join(const struct mirror *mirror, const struct repository *repository)
{
    static const struct flight_type type = {run_job, release_job};
    SCOPED char *key = text_format("restore %s", repository->bare);
    struct job *job = NEW(struct job);
    job->mirror = mirror;
    repo_name_copy(&job->name, &repository->name);
    return flight_join(key, &type, job);
}
