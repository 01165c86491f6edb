/*
 * Fills a repository from its adopted copy, so that upstream sends only the difference.
 *
 * The adopted objects may be private, or may never have been upstream's. So upstream must first
 * accept a request for each want, with the same credentials as any fill of this store, or none. The
 * difference goes to a separate directory, because its deltas refer to adopted objects. Only what
 * the wants reach is then copied to the repository.
 */
#include "depmirror/git/fill/adopted.h"

#include "depmirror/base/fs.h"
#include "depmirror/git/graph/extract.h"
#include "depmirror/mirror/adopted.h"
#include "depmirror/store/packs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Some servers limit the size of a request. */
#define WANTS_PER_REQUEST 2000

static bool open_overlay(struct repository *overlay, struct view *view, const struct fill *fill)
{
    const struct store *store = fill->policy->offline ? NULL : mirror_overlay(fill->policy->mirror);
    if (!store)
        return false;
    repository_init(overlay, store, &fill->repository->name);
    if (!repository_is_adopted(overlay))
        return false;
    repository_mark_in_use(overlay);
    return repository_load_view(overlay, view, IGNORE_ERROR);
}

/* The wants are the haves too, so the pack is empty, or has only annotated tags. */
static bool request_nothing(struct fill *fill, const struct retry *retry, const struct oids *wants,
                            const struct oids *haves, struct error *error)
{
    SCOPED_FD int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct fetch_request request = {*wants, .haves = *haves};
    return (nowhere >= 0 || error_errno(error, "cannot open /dev/null")) &&
           remote_fetch(&fill->remote, retry, &request, nowhere, &(uint64_t){0}, error);
}

/* A dumb server has no requests for packs, and protects all its files alike. */
static bool are_listed(const struct view *listing, const struct oids *wants, struct error *error)
{
    SCOPED_OIDS struct oids tips = {0};
    for (size_t i = 0; i < listing->refs.count; i++)
        oids_add(&tips, &listing->refs.items[i].oid);
    for (size_t i = 0; i < wants->count; i++)
        if (!oids_contain(&tips, &wants->items[i]))
            return error_set(error, ERROR_UPSTREAM, "upstream does not list it");
    return true;
}

static bool confirm_batch(struct fill *fill, struct retry *retry, const struct oids *wants,
                          const struct oids *haves, struct error *error)
{
    do {
        if (fill_connect(fill, retry, error) &&
            (!wants->count || (fill->remote.capabilities.protocol == PROTOCOL_DUMB
                                   ? are_listed(&fill->remote.advertised, wants, error)
                                   : request_nothing(fill, retry, wants, haves, error)))) {
            retry_succeeded(retry);
            return true;
        }
    } while (retry_again(retry, false, error));
    return false;
}

/* A want that we lack needs no request of its own: upstream confirms it by sending it. */
static bool confirm_wants(struct fill *fill, const struct repository *all, const struct need *need,
                          struct url *origin, struct error *error)
{
    SCOPED_RETRY struct retry retry = {0};
    if (!fill_start_retry(fill, &retry, FALLBACK_NONE, error))
        return false;
    for (size_t at = 0; at < need->wants.count;) {
        SCOPED_OIDS struct oids wants = {0};
        SCOPED_OIDS struct oids haves = {0};
        struct objects *objects = objects_open(all, error);
        if (!objects)
            return false;
        for (; at < need->wants.count && wants.count < WANTS_PER_REQUEST; at++) {
            const struct oid *want = &need->wants.items[at];
            struct oid peeled;
            enum object_type type;
            if (objects_find(objects, want) == OBJECT_ABSENT)
                continue;
            oids_add(&wants, want);
            if (objects_peel(objects, want, &peeled, &type) && type == OBJECT_COMMIT)
                oids_add(&haves, &peeled);
        }
        objects_close(&objects);
        if (!confirm_batch(fill, &retry, &wants, &haves, error))
            return false;
    }
    url_copy(origin, retry_source(&retry));
    return true;
}

/* Lists the wants for `git pack-objects --revs`, without the history that the repository has. */
static bool list_revisions(const struct fill *fill, const struct repository *all,
                           const struct need *need, struct buffer *revisions, struct error *error)
{
    SCOPED_WALK struct walk walk = {0};
    SCOPED_GAP struct gap gap = {0};
    struct need whole = {need->wants, .depth = DEPTH_FULL};
    if (!walk_begin(&walk, all, error) || !walk_gap(&walk, &whole, &gap, error))
        return false;
    for (size_t i = 0; i < gap.shallows.count; i++)
        buffer_format(revisions, "--shallow %s\n", oid_text(&gap.shallows.items[i]).hex);
    oids_format(&need->wants, revisions);

    CLEANUP(view_refs_free) struct view_refs tips = {0};
    view_list_tips(fill->view, &tips);
    for (size_t i = 0; i < fill->fetched.count; i++)
        view_refs_add(&tips, &fill->fetched.items[i]);
    for (size_t i = 0; i < tips.count; i++)
        if (tips.items[i].held_depth == DEPTH_FULL &&
            objects_find(walk.objects, &tips.items[i].oid) != OBJECT_ABSENT)
            buffer_format(revisions, "^%s\n", tips.items[i].name);
    return true;
}

static bool fetch_and_copy(struct fill *fill, struct fill *scratch, const struct need *need,
                           struct error *error)
{
    SCOPED_URL struct url origin = {0};
    SCOPED_BUFFER struct buffer revisions = {0};
    SCOPED char *pack = workdir_path(&scratch->workdir, "confirmed.pack");
    if (!confirm_wants(fill, scratch->repository, need, &origin, error))
        return false;
    scratch->remote = fill->remote;
    bool fetched = fill_missing(scratch, need, &origin, error);
    fill->remote = scratch->remote;
    scratch->remote = (struct remote){0};
    return fetched && list_revisions(fill, scratch->repository, need, &revisions, error) &&
           extract_pack(scratch->repository, &revisions, true, pack, error) &&
           packs_stage(fill->repository, pack, &(bool){true}, error);
}

/* The directory lies in the fill's workdir, so an interrupted fetch of the difference resumes. */
static bool fill_in_directory(struct fill *fill, const struct repository *overlay,
                              const struct view *view, const struct need *need, struct error *error)
{
    SCOPED char *directory = workdir_path(&fill->workdir, "adopted");
    if (mkdir(directory, 0700) != 0 && errno != EEXIST)
        return error_errno(error, "cannot create %s", directory);
    SCOPED char *staging = text_format("%s/staging", directory);
    SCOPED char *nowhere = text_format("%s/none", directory);
    struct repository all = *overlay;
    all.staging = staging;
    all.objects = nowhere;
    all.alternate = overlay;

    struct fill scratch = {fill->policy, &all, view, fill->progress, .workdir = {directory, -1}};
    bool copied = fetch_and_copy(fill, &scratch, need, error);
    scratch.workdir = (struct workdir){0};
    fill_free(&scratch);
    if (copied || error->kind == ERROR_UPSTREAM)
        fs_remove_tree(directory);
    return copied;
}

static bool holds_need(struct fill *fill, const struct need *need)
{
    bool holds = walk_begin(&fill->walk, fill->repository, IGNORE_ERROR);
    for (size_t i = 0; holds && i < need->wants.count; i++)
        holds = walk_holds(&fill->walk, &need->wants.items[i], need->depth, &need->boundary);
    walk_end(&fill->walk);
    return holds;
}

/* Fails only if a plain fetch would be of no use either. */
static bool fill_from_adopted(struct fill *fill, const struct need *need, struct error *error)
{
    SCOPED_REPOSITORY struct repository overlay = {0};
    SCOPED_VIEW struct view view = {0};
    if (!open_overlay(&overlay, &view, fill) || holds_need(fill, need) ||
        fill_in_directory(fill, &overlay, &view, need, error))
        return true;
    /* After these failures, a plain fetch would only repeat the attempts, and ask for more. */
    bool has_fallback = fill->policy->mirror->config->fallback.source.count > 0;
    error->after_info_refs = true;
    return error->kind != ERROR_CANCELLED && (error->kind != ERROR_TRANSIENT || has_fallback);
}

bool fill_need_using_adopted(struct fill *fill, const struct need *need, struct error *error)
{
    return fill_lock(fill, error) && fill_from_adopted(fill, need, error) &&
           fill_need(fill, need, error);
}

bool fill_adopted_tips(struct fill *fill, const struct view *listing, struct error *error)
{
    SCOPED_REPOSITORY struct repository overlay = {0};
    SCOPED_VIEW struct view view = {0};
    if (!listing->refs.count || !policy_uses_adopted(fill->policy) || fill->from_copy ||
        !open_overlay(&overlay, &view, fill))
        return true;
    /* The deepest first, because they may bring all that the others need. */
    for (uint64_t ceiling = UINT64_MAX;;) {
        CLEANUP(need_free) struct need need = {0};
        for (size_t i = 0; i < listing->refs.count; i++) {
            const struct view_ref *listed = &listing->refs.items[i];
            const struct view_ref *held = view_refs_find(&view.refs, listed->name);
            uint32_t depth = held ? held->held_depth : 0;
            if (!depth || depth >= ceiling || depth < need.depth)
                continue;
            if (depth > need.depth)
                oids_free(&need.wants);
            need.depth = depth;
            oids_add(&need.wants, &listed->oid);
        }
        if (!need.wants.count)
            return true;
        if (!holds_need(fill, &need) && !fill_need_using_adopted(fill, &need, error))
            return false;
        ceiling = need.depth;
    }
}
