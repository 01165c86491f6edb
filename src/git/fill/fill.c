#include "depmirror/git/fill/fill.h"

#include "depmirror/store/packs.h"

static bool stage_leftovers(struct fill *fill, struct error *error)
{
    if (fill_has_deferred(fill->repository))
        return fill_finish_deferred(fill, error);
    SCOPED char *path = workdir_path(&fill->workdir, FILL_INCOMING);
    return packs_stage(fill->repository, path, &(bool){false}, error) &&
           packs_consolidate(fill->repository, error);
}

bool fill_lock(struct fill *fill, struct error *error)
{
    if (fill->workdir.path)
        return true;
    /* Do this first: it cancels a backfill, which may have the lock. */
    fill->foreground = priority_enter_foreground(fill->progress);
    progress_enter(fill->progress, PHASE_QUEUED);
    bool locked = workdir_lock(&fill->workdir, fill->repository->store, WORKDIR_FILL,
                               fill->repository->key, error);
    progress_enter(fill->progress, PHASE_WORKING);
    walk_free(&fill->walk); /* A repair may have removed objects while we waited. */
    return locked && stage_leftovers(fill, error);
}

bool fill_start_retry(const struct fill *fill, struct retry *retry, enum fallback_use use,
                      struct error *error)
{
    /* Use the URL that worked before, however this client spelled it. */
    const char *known = fill->view->checked ? fill->view->url : NULL;
    SCOPED_URL struct url url = {0};
    if (!policy_allows_upstream(fill->policy, error) ||
        !url_parse(&url, known ? known : fill->repository->name.url, error))
        return false;
    retry_init(retry, fill->policy, &url, use, fill->progress);
    retry->single_attempt = fill->single_attempt;
    retry->waits_out_rate_limit = true;
    retry->options.forward_refusal = fill->policy->forward_refusal;
    retry->known_public = known || use == FALLBACK_ANY;
    return true;
}

bool fill_connect(struct fill *fill, struct retry *retry, struct error *error)
{
    if (remote_connect(&fill->remote, retry, error))
        return true;
    /* A lock file names a repository without ".git", but some servers require it. */
    struct url *url = &retry->sources.items[0].url;
    if (error->upstream_status != 404 || !retry_is_at_origin(retry) ||
        text_ends_with(url->path, ".git") ||
        !lock_find_repo(&fill->policy->mirror->lock, &fill->repository->name))
        return false;
    SCOPED char *path = text_format("%s.git", url->path);
    text_replace(&url->path, path);
    return remote_connect(&fill->remote, retry, error);
}

void fill_add_fetched(struct fill *fill, const struct oids *tips, uint32_t depth)
{
    for (size_t i = 0; i < tips->count; i++) {
        struct oid_text name = oid_text(&tips->items[i]);
        view_refs_add(&fill->fetched,
                      &(struct view_ref){name.hex, tips->items[i], .held_depth = depth});
    }
    view_refs_sort(&fill->fetched);
}

bool fill_need(struct fill *fill, const struct need *need, struct error *error)
{
    if (!fill_lock(fill, error))
        return false;
    if (fill_missing(fill, need, NULL, error))
        return true;
    if (error_is_rejection(error) && fill_may_use_token(fill->policy, &fill->repository->name) &&
        fill_with_token(fill, need, error))
        return true;
    error->after_info_refs = true;
    return false;
}

void fill_free(struct fill *fill)
{
    remote_free(&fill->remote);
    walk_free(&fill->walk);
    view_refs_free(&fill->fetched);
    oids_free(&fill->fallback_tips);
    workdir_unlock(&fill->workdir);
    priority_leave_foreground(&fill->foreground);
}
