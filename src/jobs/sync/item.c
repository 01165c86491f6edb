#include "depmirror/jobs/sync/item.h"

#include "depmirror/base/text.h"
#include "depmirror/files/auth.h"
#include "depmirror/files/download.h"
#include "depmirror/files/kind.h"
#include "depmirror/files/locked_answer.h"
#include "depmirror/git/bucket/restore.h"
#include "depmirror/git/update/update.h"
#include "depmirror/jobs/submodules.h"
#include "depmirror/packages/packages.h"
#include "depmirror/upstream/transfer.h"

#include <stdlib.h>
#include <string.h>

void drifts_add(struct drifts *drifts, const struct drift *drift)
{
    ARRAY_PUSH(drifts,
               (struct drift){text_copy(drift->url), text_copy(drift->ref),
                              text_copy(drift->pinned), text_copy(drift->now), drift->unexpected});
}

static void drifts_compare(struct drifts *drifts, const struct repo_pins *pins,
                           const struct view *view)
{
    SCOPED char *url = repo_name_display(&pins->repo);
    if (pins->head && view->head && !text_equal(pins->head, view->head))
        drifts_add(drifts, &(struct drift){url, "HEAD", pins->head, .now = view->head});
    for (size_t i = 0; i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        const struct view_ref *live = view_refs_find(&view->refs, pin->name);
        const struct oid *commit = !live                        ? NULL
                                   : oid_is_zero(&live->peeled) ? &live->oid
                                                                : &live->peeled;
        bool same_commit = commit && oid_equal(commit, &pin->commit);
        if (same_commit && (oid_is_zero(&pin->tag) || oid_equal(&pin->tag, &live->oid)))
            continue;
        /* If a tag was re-created on the same commit, report the two tag objects. */
        struct oid_text pinned = oid_text(same_commit ? &pin->tag : &pin->commit);
        struct oid_text now = live ? oid_text(same_commit ? &live->oid : commit) : pinned;
        drifts_add(drifts, &(struct drift){url, pin->name, pinned.hex, live ? now.hex : NULL,
                                           text_after(pin->name, "refs/tags/") != NULL});
    }
}

void drifts_free(struct drifts *drifts)
{
    for (size_t i = 0; i < drifts->count; i++) {
        free(drifts->items[i].url);
        free(drifts->items[i].ref);
        free(drifts->items[i].pinned);
        free(drifts->items[i].now);
    }
    free(drifts->items);
    *drifts = (struct drifts){0};
}

void sync_item_free(struct sync_item *item)
{
    free(item->url);
    free(item->parent);
    oids_free(&item->commits);
    drifts_free(&item->drifts);
    *item = (struct sync_item){0};
}

void sync_items_free(struct sync_items *items)
{
    for (size_t i = 0; i < items->count; i++)
        sync_item_free(&items->items[i]);
    free(items->items);
    *items = (struct sync_items){0};
}

char *sync_item_display(const struct sync_item *item)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    SCOPED_URL struct url url = {0};
    if (item->kind != SYNC_GIT && url_parse(&url, item->url, IGNORE_ERROR))
        return url_display(&url);
    return repo_name_parse(&name, item->url, IGNORE_ERROR) ? repo_name_display(&name)
                                                           : url_redact(item->url);
}

struct sync_download {
    struct flight *flight;
    struct download_snapshot snapshot;
};

/* Polling keeps a download of unknown length alive. */
static bool poll_download(void *context, const struct progress_report *report, struct error *error)
{
    struct sync_download *download = context;
    download_poll(download->flight, &download->snapshot, error);
    return true;
}

/* Unlike a client's request, this revalidates a fresh copy, and never accepts a stale one. */
static bool download(struct file_request *request, struct progress *progress,
                     struct stored_file *file, struct error *error)
{
    if (!file_request_check_frozen(request, error))
        return false;
    if ((request->pin || request->policy.offline) &&
        stored_file_find(file, file_request_store(request), request))
        return true;
    if (!policy_allows_upstream(&request->policy, error))
        return false;

    locked_answer_sign(request);
    SCOPED_FLIGHT struct flight *flight = download_join(request, NULL, false);
    struct sync_download state = {.flight = flight};
    bool done = flight_wait(
        flight, (struct flight_wait){.copy_to = progress, poll_download, &state}, error);
    *file = state.snapshot.file;
    return done && (!file->record.is_page || kind_page_error(error)) &&
           (!state.snapshot.stale_since ||
            error_set(error, ERROR_TRANSIENT,
                      "the mirror above gave its own copy: it cannot reach upstream"));
}

bool sync_item_restore_file(const struct policy *policy, const struct file_pin *pin,
                            struct progress *progress, struct error *error)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    if (!packages_request_for(&request, policy, pin->url, error))
        return false;
    file_request_set_pin(&request, pin);
    return download(&request, progress, &file, error);
}

/* For a pin, the check also saves a grant, so that clients with these credentials are served. */
static bool use_credentials(struct file_request *request, const struct policy *policy,
                            struct error *error)
{
    return file_request_make_private(request, policy, error) &&
           (!request->pin || file_auth_check(request, error));
}

static bool refuse_page(const struct file_request *request, const struct file_record *record,
                        struct error *error)
{
    if (!kind_is_html(&record->headers))
        return true;
    error_set(error, ERROR_UPSTREAM, "it is a web page");
    error->upstream_status = 200;
    return false;
}

/* Follows the redirects that the mirror relays to clients, and stores each response. */
static bool sync_file(const struct policy *policy, const struct sync_item *item, bool may_be_page,
                      struct progress *progress, struct error *error)
{
    SCOPED_URL struct url first = {0};
    SCOPED_URL struct url url = {0};
    if (!url_parse(&first, item->url, error))
        return false;
    url_copy(&url, &first);
    for (int redirects = 0; redirects <= REDIRECT_LIMIT; redirects++) {
        SCOPED_FILE_REQUEST struct file_request request = {0};
        SCOPED_STORED_FILE struct stored_file file = {0};
        struct policy allowed = *policy;
        lock_follow_redirects(&policy->mirror->lock, &url);
        if (!url_same_origin(&url, &first))
            allowed.credentials = (struct strings){0};
        packages_request(&request, &allowed, &url, &(struct headers){0});
        static const struct file_hooks no_page = {.accept = refuse_page};
        /* Some forges say 404 for a private repository, and redirect its page to a login. */
        bool has_moved = item->kind == SYNC_UNKNOWN && !text_after(url.path, first.path);
        bool refuses_page = (!may_be_page || has_moved) && !request.rules.hooks;
        if (refuses_page)
            request.rules.hooks = &no_page;
        if ((allowed.credentials.count && !use_credentials(&request, &allowed, error)) ||
            !download(&request, progress, &file, error))
            return false;
        int status = file.record.status;
        const char *location = headers_get(&file.record.headers, "Location");
        if (status == 200 && refuses_page && !refuse_page(&request, &file.record, error))
            return false;
        if (status == 200) {
            stored_file_free(&file);
            return stored_file_find(&file, &policy->mirror->store, &request) ||
                   error_set(error, ERROR_UPSTREAM,
                             "it has no length, and a second download did not confirm that it is "
                             "complete");
        }
        if (status / 100 != 3 || !location) {
            error_set(error, ERROR_UPSTREAM, "upstream answered %d", status);
            error->upstream_status = status;
            return false;
        }
        url_free(&url);
        if (!url_resolve(&url, file_request_source(&request), location, error))
            return false;
    }
    return error_set(error, ERROR_UPSTREAM, "more than %d redirects", REDIRECT_LIMIT);
}

/* Revalidates the file as if it were not pinned. That is cheap if it has not changed. */
static void check_file_drift(const struct policy *policy, struct sync_item *item,
                             struct progress *progress)
{
    SCOPED_URL struct url url = {0};
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    struct error error;
    if (policy->frozen || policy->offline || !url_parse(&url, item->url, &error))
        return;
    packages_request(&request, policy, &url, &(struct headers){0});
    const struct file_pin *pin = request.pin;
    /* A content-addressed file cannot change. */
    if (!pin || (request.rules.immutable && request.rules.hooks && request.rules.hooks->open))
        return;
    file_request_set_pin(&request, NULL);
    int status =
        download(&request, progress, &file, &error) ? file.record.status : error.upstream_status;
    bool changed = status == 200 && file.record.hash.hex[0] &&
                   !text_equal(file.record.hash.hex, pin->hash.hex);
    SCOPED char *display = url_display(&url);
    SCOPED char *pinned = text_format("sha256:%s", pin->hash.hex);
    SCOPED char *now = changed ? text_format("sha256:%s", file.record.hash.hex) : NULL;
    if (changed || status == 404 || status == 410)
        drifts_add(&item->drifts, &(struct drift){display, NULL, pinned, now, true});
}

static void check_repo_drift(const struct policy *policy, struct sync_item *item,
                             const struct repo_pins *pins, const struct error *failure)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    update_resolve(&repository, policy->mirror, &pins->repo);
    if (failure && (failure->upstream_status == 401 || failure->upstream_status == 404 ||
                    failure->upstream_status == 410))
        drifts_add(&item->drifts, &(struct drift){repository.display, .unexpected = true});
    if (!failure && !policy->offline && repository_load_view(&repository, &view, IGNORE_ERROR))
        drifts_compare(&item->drifts, pins, &view);
}

static bool refresh(const struct policy *policy, const struct repo_name *name,
                    struct progress *progress, struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    if (policy->offline)
        restore_run(policy->mirror, name, progress);
    update_resolve(&repository, policy->mirror, name);
    if (policy->offline && repository_load_view(&repository, &view, error) &&
        view_is_complete(&view))
        return true;
    SCOPED_UPDATE struct update update = {.refresh = true, .complete = true};
    const struct repo_pins *pins = lock_find_repo(&policy->mirror->lock, name);
    for (size_t i = 0; pins && i < pins->refs.count; i++)
        if (!view_name_is_standard(pins->refs.items[i].name))
            strings_add(&update.scope.prefixes, pins->refs.items[i].name);
    return update_run(policy, name, &update, progress, error);
}

/* If one fetch of all commits fails, fetches each alone, so a lost commit blocks no other. */
static bool fetch_commits(const struct policy *policy, const struct repo_name *name,
                          const struct oids *commits, uint32_t depth, struct progress *progress,
                          struct error *error)
{
    struct update update = {.need = {*commits, .depth = depth}};
    if (!commits->count || update_run(policy, name, &update, progress, error))
        return true;
    if (error->kind != ERROR_UPSTREAM || error->upstream_status)
        return false;
    bool all = true;
    for (size_t i = 0; i < commits->count; i++) {
        SCOPED_UPDATE struct update one = {.need.depth = depth};
        struct error failure;
        oids_add(&one.need.wants, &commits->items[i]);
        if (update_run(policy, name, &one, progress, &failure))
            continue;
        /* Upstream has lost some history, but the commit can still be checked out. */
        SCOPED_REPOSITORY struct repository repository = {0};
        SCOPED_WALK struct walk walk = {0};
        update_resolve(&repository, policy->mirror, name);
        if (walk_begin(&walk, &repository, &failure) &&
            walk_holds(&walk, &commits->items[i], 1, NULL))
            continue;
        *error = failure;
        all = error_prefix(error, "commit %s", oid_text(&commits->items[i]).hex);
    }
    return all;
}

struct submodule_search {
    struct sync_items *found;
    const char *parent;
    bool optional;
};

static void collect_submodule(void *context, const char *url, const struct oid *commit)
{
    const struct submodule_search *search = context;
    struct sync_items *found = search->found;
    size_t at = 0;
    while (at < found->count && !(text_equal(found->items[at].url, url) &&
                                  found->items[at].optional == search->optional))
        at++;
    if (at == found->count)
        ARRAY_PUSH(found,
                   (struct sync_item){SYNC_GIT, text_copy(url), .parent = text_copy(search->parent),
                                      .optional = search->optional});
    oids_add(&found->items[at].commits, commit);
}

/* The submodules of HEAD and the pins are required. Those of other refs are often gone. */
static bool find_submodules(const struct policy *policy, const struct sync_item *item,
                            const struct repo_name *name, const struct oids *commits,
                            struct sync_items *found, struct error *error)
{
    enum submodule_scope scope = policy->mirror->config->sync.submodules;
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    if (scope == SUBMODULES_OFF || policy->frozen)
        return true;
    update_resolve(&repository, policy->mirror, name);
    if (!repository_load_view(&repository, &view, error))
        return false;

    SCOPED_OIDS struct oids required = {0};
    SCOPED_OIDS struct oids optional = {0};
    oids_add_all(&required, commits);
    for (size_t i = 0; !item->parent && !item->for_pins && i < view.refs.count; i++) {
        const struct view_ref *ref = &view.refs.items[i];
        if (text_equal(ref->name, "HEAD"))
            oids_add(&required, &ref->oid);
        else if (scope == SUBMODULES_ALL && view_name_is_standard(ref->name))
            oids_add(&optional, &ref->oid);
    }
    struct submodule_search must = {found, repository.display, item->optional};
    struct submodule_search may = {found, repository.display, true};
    return submodules_each(&repository, name->url, &required, collect_submodule, &must, error) &&
           submodules_each(&repository, name->url, &optional, collect_submodule, &may, error);
}

static bool sync_repository(const struct policy *policy, struct sync_item *item,
                            struct progress *progress, struct sync_items *found,
                            struct error *error)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    if (!repo_name_parse(&name, item->url, error))
        return false;

    const struct repo_pins *pins = lock_find_repo(&policy->mirror->lock, &name);
    bool frozen = policy->frozen;
    if (frozen && !pins)
        return mirror_refuse_unpinned(policy->mirror, "the repository", error);
    SCOPED_OIDS struct oids commits = {0};
    oids_add_all(&commits, &item->commits);
    if (pins && !item->refreshed)
        repo_pins_targets(pins, &commits);

    bool current = frozen || item->refreshed || refresh(policy, &name, progress, error);
    if (pins && !frozen && !item->refreshed)
        check_repo_drift(policy, item, pins, current ? NULL : error);
    if (!current && !(pins && commits.count))
        return false;
    uint32_t depth = item->depth ? item->depth : DEPTH_FULL;
    bool fetched = fetch_commits(policy, &name, &commits, depth, progress, error);
    struct error failure;
    if (!find_submodules(policy, item, &name, &commits, found, &failure)) {
        *error = failure;
        return false;
    }
    if (!fetched || !(current || item->for_pins))
        return false;
    bool is_old_submodule = item->optional && item->parent;
    bool head_too = !item->parent && !item->for_pins && !frozen;
    item->only_lfs_failed = !is_old_submodule && !item->without_lfs &&
                            !sync_lfs(policy, &name, &commits, head_too, progress, error);
    return !item->only_lfs_failed;
}

enum sync_kind sync_guess_kind(const struct policy *policy, const char *text)
{
    static const char *const file_types[] = {".gz",  ".tgz", ".bz2", ".xz",  ".zst", ".zip", ".7z",
                                             ".tar", ".whl", ".run", ".deb", ".rpm", NULL};
    SCOPED_URL struct url url = {0};
    SCOPED_REPO_NAME struct repo_name name = {0};
    SCOPED_REPOSITORY struct repository repository = {0};
    if (!url_parse(&url, text, IGNORE_ERROR))
        return SYNC_GIT;
    if (lock_find_file(&policy->mirror->lock, &url) || !repo_name_parse(&name, text, IGNORE_ERROR))
        return SYNC_FILE;
    update_resolve(&repository, policy->mirror, &name);
    if (text_ends_with(name.url, ".git") || repository_exists(&repository) ||
        lock_find_repo(&policy->mirror->lock, &name))
        return SYNC_GIT;

    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    packages_request(&request, policy, &url, &(struct headers){0});
    /* A repository's URL is often a web page too, so stored HTML does not count. */
    bool stored = stored_file_find(&file, &policy->mirror->store, &request) &&
                  file.record.status == 200 &&
                  !headers_have_type(&file.record.headers, "text/html");
    const char *extension = strrchr(url.path, '.');
    return stored || (extension && text_is_one_of(extension, file_types)) ? SYNC_FILE
                                                                          : SYNC_UNKNOWN;
}

/*
 * The URL did not answer as a repository, so it may be a file. On a forge, a repository's URL is a
 * web page too. So a page counts only if upstream has said that there is no such repository.
 */
static bool sync_as_file(const struct policy *policy, struct sync_item *item,
                         struct progress *progress, struct error *error)
{
    struct error as_git = *error;
    bool may_be_page = as_git.upstream_status == 404 || as_git.upstream_status == 410 ||
                       text_ends_with(item->url, ".html") || text_ends_with(item->url, ".htm");
    bool synced = sync_file(policy, item, may_be_page, progress, error);
    item->kind = synced || error->upstream_status != 200 ? SYNC_FILE : SYNC_GIT;
    if (item->kind == SYNC_FILE)
        return synced;
    *error = as_git;
    return error_hint(error, "if you mean the web page and not a repository, list it in sync.file");
}

bool sync_item_run(const struct policy *policy, struct sync_item *item, struct progress *progress,
                   struct sync_items *found, struct error *error)
{
    if (item->kind == SYNC_UNKNOWN)
        item->kind = sync_guess_kind(policy, item->url);
    if (item->kind == SYNC_FILE) {
        bool fetched = sync_file(policy, item, true, progress, error);
        if (fetched && !policy_is_private(policy))
            check_file_drift(policy, item, progress);
        return fetched;
    }

    bool synced = sync_repository(policy, item, progress, found, error);
    if (!synced && item->kind == SYNC_UNKNOWN && !error->after_info_refs &&
        sync_guess_kind(policy, item->url) != SYNC_GIT &&
        (error->kind == ERROR_UPSTREAM || error->kind == ERROR_OFFLINE))
        return sync_as_file(policy, item, progress, error);
    item->kind = SYNC_GIT;
    return synced;
}
