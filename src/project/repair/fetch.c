#include "fetch.h"

#include "depmirror/git/graph/walk.h"
#include "depmirror/git/protocol/advertise.h"
#include "depmirror/git/update/update.h"
#include "depmirror/jobs/sync/item.h"
#include "depmirror/project/check/check.h"
#include "depmirror/upstream/transfer.h"

#include "depmirror/git/update/adopted.h"
#include "depmirror/project/gateway_url.h"
#include <stdlib.h>
#include <string.h>

#define WANTED_REF "refs/wanted"
#define SHALLOW_REFS "refs/shallow/"
#define REACH_LIMIT 10000000
#define SHORTEST_ID 7

void fetched_free(struct fetched *fetched)
{
    free(fetched->commit);
    free(fetched->branch);
}

static bool fill_mirror(const struct mirror *mirror, enum sync_kind kind, const char *url,
                        const struct oid *commit, struct error *error)
{
    /* With a parent set, the sync skips the submodules of the repository's refs. */
    CLEANUP(sync_item_free) struct sync_item item = {kind, text_copy(url), .parent = text_copy("")};
    CLEANUP(sync_items_free) struct sync_items found = {0};
    SCOPED_PROGRESS struct progress progress = progress_new();
    if (commit)
        oids_add(&item.commits, commit);
    const struct policy policy = policy_default(mirror);
    return sync_item_run(&policy, &item, &progress, &found, error);
}

static bool add_hint(const char *url, struct error *error)
{
    SCOPED char *shown = check_display_url(url);
    if (error->kind == ERROR_INPUT) {
        error_set(error, ERROR_UNSUPPORTED, "%s is not a URL that can be mirrored", shown);
        return error_hint(error, "fetch it again by hand");
    }
    return error_hint(error, "run `depmirror sync %s` where there is a network", shown);
}

/* One repository as the mirror serves it, with the lock's pins applied. */
struct mirrored_repo {
    struct repository repository;
    struct walk walk;
    struct view view;
    const struct repo_pins *pins;

    struct oid wanted;
    char *wanted_name; /* a branch or tag; NULL for a commit */
    uint32_t depth;    /* how much of the history of `wanted` the mirror has */
};

static void mirrored_repo_free(struct mirrored_repo *repo)
{
    walk_free(&repo->walk);
    view_free(&repo->view);
    repository_free(&repo->repository);
    free(repo->wanted_name);
    *repo = (struct mirrored_repo){0};
}

static uint32_t depth_held(struct mirrored_repo *repo, const struct oid *oid)
{
    return walk_holds(&repo->walk, oid, DEPTH_FULL, NULL) ? DEPTH_FULL
                                                          : walk_holds(&repo->walk, oid, 1, NULL);
}

static void find_named(struct mirrored_repo *repo, const char *ref, const char *remote)
{
    SCOPED char *prefix = text_format("%s/", remote);
    const char *tracked = text_after(ref, prefix);
    SCOPED_STRINGS struct strings names = {0};
    strings_add(&names, text_equal(ref, "HEAD") && repo->view.head ? repo->view.head : ref);
    strings_add_owned(&names, text_format("refs/tags/%s", ref));
    strings_add_owned(&names, text_format("refs/%s", ref));
    strings_add_owned(&names, text_format("refs/heads/%s", tracked ? tracked : ref));
    for (size_t i = 0; i < names.count && !repo->wanted_name; i++) {
        const struct view_ref *found = view_refs_find(&repo->view.refs, names.items[i]);
        if (found) {
            repo->wanted = found->oid;
            repo->wanted_name = text_copy(found->name);
        }
    }
}

static bool is_pinned(struct mirrored_repo *repo)
{
    SCOPED_OIDS struct oids starts = {0};
    SCOPED_OIDS struct oids targets = {0};
    repo_pins_targets(repo->pins, &starts);
    oids_add(&targets, &repo->wanted);
    return !reach_find_unreached(repo->walk.objects, &starts, &targets, REACH_LIMIT);
}

static bool mirrored_repo_load(struct mirrored_repo *repo, const struct mirror *mirror,
                               const struct repo_name *name, const char *ref, const char *remote,
                               struct error *error)
{
    bool frozen = mirror->config->lock.frozen;
    SCOPED_VIEW struct view view = {0};
    mirrored_repo_free(repo);
    repo->pins = lock_find_repo(&mirror->lock, name);
    if (frozen && !repo->pins)
        return mirror_refuse_unpinned(mirror, "the repository", error);
    const struct policy policy = policy_default(mirror);
    update_resolve(&repo->repository, mirror, name);
    update_overlay_adopted(&repo->repository, &policy);
    if (!repository_load_view(&repo->repository, &view, error) ||
        !walk_begin(&repo->walk, &repo->repository, error))
        return false;
    advertise_overlay(&repo->view, &view, repo->pins,
                      frozen ? ADVERTISE_PINNED : ADVERTISE_MIRRORED, NULL);
    for (size_t i = 0; i < repo->view.refs.count; i++)
        if (!repo->view.refs.items[i].held_depth)
            repo->view.refs.items[i].held_depth = depth_held(repo, &repo->view.refs.items[i].oid);

    if (!oid_parse(&repo->wanted, ref))
        find_named(repo, ref, remote);
    if (!oid_is_zero(&repo->wanted))
        repo->depth = depth_held(repo, &repo->wanted);
    if (repo->depth && frozen && !is_pinned(repo))
        repo->depth = 0;
    return true;
}

/* Refs that are held without their history go under a prefix. Returns whether there are any. */
static bool offer_refs(struct view *offer, const struct mirrored_repo *repo)
{
    bool shallow = false;
    for (size_t i = 0; i < repo->view.refs.count; i++) {
        struct view_ref ref = repo->view.refs.items[i];
        SCOPED char *prefixed = text_format(SHALLOW_REFS "%s", ref.name);
        if (ref.held_depth == DEPTH_FULL) {
            view_refs_add(&offer->refs, &ref);
        } else if (ref.held_depth &&
                   (text_after(ref.name, "refs/tags/") || text_after(ref.name, "refs/heads/"))) {
            ref.name = prefixed;
            view_refs_add(&offer->refs, &ref);
            shallow = true;
        }
    }
    return shallow;
}

/* A separate fetch, because --depth would cut the history of the other refs too. */
static bool fetch_shallow(const struct checkout *clone, const char *path, const char *remote,
                          struct error *error)
{
    SCOPED char *branches = text_format("+" SHALLOW_REFS "refs/heads/*:refs/remotes/%s/*", remote);
    const char *tags = "+" SHALLOW_REFS "refs/tags/*:refs/tags/*";
    return checkout_git(clone,
                        GIT_ARGS("fetch", "-q", "--no-tags", "--no-recurse-submodules", "--depth=1",
                                 path, branches, tags),
                        NULL, NULL, error);
}

static bool fetch_into_clone(struct mirrored_repo *repo, const struct checkout *clone,
                             const char *remote, struct error *error)
{
    SCOPED_VIEW struct view offer = {0};
    bool shallow = offer_refs(&offer, repo);
    if (repo->depth)
        view_refs_add(&offer.refs,
                      &(struct view_ref){WANTED_REF, repo->wanted, .held_depth = repo->depth});
    view_refs_sort(&offer.refs);
    SCOPED_WORKDIR struct workdir workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    if (!repository_workspace(&repo->repository, &offer, &workspace, &environment, error))
        return false;

    SCOPED char *branches = text_format("+refs/heads/*:refs/remotes/%s/*", remote);
    const char *name = repo->wanted_name ? repo->wanted_name : "";
    const char *branch = text_after(name, "refs/heads/");
    SCOPED char *wanted =
        branch ? text_format(WANTED_REF ":refs/remotes/%s/%s", remote, branch)
               : text_format(WANTED_REF ":%s", text_after(name, "refs/") ? name : "");
    const char *how = repo->depth == DEPTH_FULL ? "--no-tags" : "--depth=1";
    const char *path = workspace.path;
    /* git fails if there is no branch or tag. That matters only without a wanted commit. */
    bool all = checkout_git(clone,
                            GIT_ARGS("fetch", "-q", "--no-tags", "--no-recurse-submodules", path,
                                     branches, "+refs/tags/*:refs/tags/*"),
                            NULL, NULL, error);
    if (shallow && !fetch_shallow(clone, path, remote, error))
        return false;
    if (!repo->depth)
        return all || shallow || !offer.refs.count;
    return checkout_git(
        clone, GIT_ARGS("fetch", "-q", "--no-tags", "--no-recurse-submodules", how, path, wanted),
        NULL, NULL, error);
}

bool fetch_repository(struct fetched *fetched, const struct mirror *mirror, const char *url,
                      const char *ref, const struct checkout *clone, const char *remote,
                      struct error *error)
{
    SCOPED char *upstream = gateway_url_to_upstream(mirror->config, url);
    SCOPED_REPO_NAME struct repo_name name = {0};
    CLEANUP(mirrored_repo_free) struct mirrored_repo repo = {0};
    if (!repo_name_parse(&name, upstream, error) ||
        !mirrored_repo_load(&repo, mirror, &name, ref, remote, error))
        return add_hint(upstream, error);

    /* Only a branch is expected to move. If upstream fails, what the mirror has may still do. */
    struct error failure = {0};
    bool frozen = mirror->config->lock.frozen;
    bool by_id = !repo.wanted_name && !oid_is_zero(&repo.wanted) && !frozen;
    bool filled = true;
    if (!repo.depth || (repo.wanted_name && !text_after(repo.wanted_name, "refs/tags/"))) {
        filled = fill_mirror(mirror, SYNC_GIT, name.url, by_id ? &repo.wanted : NULL, &failure);
        if (!mirrored_repo_load(&repo, mirror, &name, ref, remote, error))
            return false;
    }
    if (!fetch_into_clone(&repo, clone, remote, error))
        return false;

    /* An abbreviated id can be resolved only after the fetch. */
    fetched->commit = checkout_commit(clone, repo.depth ? oid_text(&repo.wanted).hex : ref);
    const char *branch = repo.wanted_name ? text_after(repo.wanted_name, "refs/heads/") : NULL;
    fetched->branch =
        text_copy(branch && (text_equal(branch, ref) || text_equal(ref, "HEAD")) ? branch : NULL);
    if (fetched->commit)
        return true;
    if (filled && frozen)
        return mirror_refuse_unpinned(mirror, ref, error);
    if (filled)
        error_set(&failure, ERROR_UPSTREAM, "the mirror has no %s of it", ref);
    *error = failure;
    return add_hint(upstream, error);
}

bool fetch_lock_allows(const struct mirror *mirror, const char *url, const char *ref,
                       const char *remote, const char *commit)
{
    SCOPED char *upstream = gateway_url_to_upstream(mirror->config, url);
    SCOPED_REPO_NAME struct repo_name name = {0};
    if (strlen(ref) >= SHORTEST_ID && text_after_nocase(commit, ref))
        return true;
    const struct repo_pins *pins = repo_name_parse(&name, upstream, IGNORE_ERROR)
                                       ? lock_find_repo(&mirror->lock, &name)
                                       : NULL;
    SCOPED char *prefix = text_format("%s/", remote);
    SCOPED char *tag = text_format("refs/tags/%s", ref);
    SCOPED char *branch =
        text_format("refs/heads/%s", text_after(ref, prefix) ? text_after(ref, prefix) : ref);
    bool pinned = false;
    for (size_t i = 0; pins && i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        if (!text_equal(pin->name, tag) && !text_equal(pin->name, branch) &&
            !(text_ends_with(ref, "HEAD") && text_equal(pin->name, pins->head)))
            continue;
        if (!text_equal(oid_text(&pin->commit).hex, commit))
            return false;
        pinned = true;
    }
    return pinned || !mirror->config->lock.frozen;
}

bool fetch_file(struct stored_file *file, const struct mirror *mirror, const char *url, bool fill,
                struct error *error)
{
    SCOPED char *upstream = gateway_url_to_upstream(mirror->config, url);
    SCOPED_URL struct url next = {0};
    if (!url_parse(&next, upstream, error) ||
        (fill && !fill_mirror(mirror, SYNC_FILE, upstream, NULL, error)))
        return add_hint(upstream, error);
    for (int redirects = 0; redirects <= REDIRECT_LIMIT; redirects++) {
        SCOPED_FILE_REQUEST struct file_request request = {0};
        const struct policy policy = policy_default(mirror);
        lock_follow_redirects(&mirror->lock, &next);
        file_request_init(&request, &policy, &next, &(struct headers){0});
        if (!request.pin && mirror->config->lock.frozen)
            return mirror_refuse_unpinned(mirror, "the file", error);
        stored_file_free(file);
        if (!stored_file_find(file, &mirror->store, &request))
            break;
        if (file->record.status == 200)
            return true;
        const char *location = headers_get(&file->record.headers, "Location");
        url_free(&next);
        if (!location || !url_resolve(&next, &request.url, location, error))
            break;
    }
    error_set(error, ERROR_UPSTREAM, "it is not in the mirror");
    return add_hint(upstream, error);
}
