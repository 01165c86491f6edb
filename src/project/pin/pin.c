/* Runs `depmirror lock` in rounds: syncs the dependencies, pins them, and scans them for more. */
#include "entry.h"

#include "depmirror/base/fs.h"
#include "depmirror/git/update/update.h"
#include "depmirror/jobs/submodules.h"
#include "depmirror/jobs/sync/item.h"

#include "depmirror/git/update/adopted.h"
#include "depmirror/project/git_settings.h"
#include "depmirror/project/paths.h"
#include "queue.h"
#include <stdlib.h>
#include <string.h>

#define ROUND_LIMIT 16

struct walker {
    struct pinning *pinning;
    struct queue queue;
    struct table synced; /* of struct error, by sync's name for it; ERROR_NONE if it went well */
};

static bool scan_part(struct walker *walker, const struct pending *pending, const char *directory,
                      const char *name, struct scan *scan, struct error *error)
{
    const struct dependency *entry = &pending->entry;
    struct scan_options options = walker->pinning->options;
    SCOPED char *top = path_resolve(directory);
    SCOPED char *joined =
        text_format("%s/%s", top, entry->subdirectory ? entry->subdirectory : ".");
    SCOPED char *root = path_resolve(joined);
    options.boundary = top;
    options.url = entry->kind == DEPENDENCY_GIT ? entry->url : NULL;
    /* A SOURCE_SUBDIR without build files is the usual way to fetch a project and not build it. */
    if (!path_within(root, top) || !path_is_directory(root)) {
        scan->has_all_inclusions = true;
        return true;
    }
    if (!scan_tree_with_options(scan, root, &options, error))
        return false;
    exclusions_apply(walker->pinning->exclusions, scan);
    queue_add_scan(&walker->queue, scan, pending, name);
    return true;
}

/* `name` identifies the content of `directory`. Free `scan` even if this fails. */
static bool scan_fetched(struct walker *walker, const struct pending *pending,
                         const char *directory, const char *name, struct scan *scan,
                         struct error *error)
{
    if (!scan_part(walker, pending, directory, name, scan, error))
        return false;
    if (!pending->entry.entered || !pending->entry.subdirectory)
        return true;
    /* The build also reads something beside SOURCE_SUBDIR, so pin whatever the rest may need. */
    CLEANUP(scan_free) struct scan rest = {0};
    struct pending whole = *pending;
    whole.entry.subdirectory = NULL;
    whole.entry.not_configured = true;
    whole.placement.certain = false;
    return scan_part(walker, &whole, directory, name, &rest, error);
}

static char *make_scratch(const struct walker *walker, struct workdir *scratch, struct error *error)
{
    if (!workdir_scratch(scratch, &walker->pinning->mirror->store, error))
        return NULL;
    SCOPED char *directory = workdir_path(scratch, "tree");
    return fs_make_directory(directory, error) ? text_copy(directory) : NULL;
}

struct submodule_parent {
    struct walker *walker;
    const struct pending *pending;
    const struct scan *scan;
    const char *name;
};

static void take_submodule(void *context, const struct submodule_link *link)
{
    const struct submodule_parent *parent = context;
    const struct dependency *clone = &parent->pending->entry;
    SCOPED_STRINGS struct strings wanted = {0};
    strings_split(&wanted, clone->submodule_paths ? clone->submodule_paths : "", ";");
    struct oid_text id = oid_text(&link->commit);
    struct dependency entry = {
        DEPENDENCY_GIT,
        (char *)link->url,
        id.hex,
        .source = ".gitmodules",
        .path = (char *)link->path,
        .submodules = clone->submodules == CLONE_ONE_LEVEL ? CLONE_NO_SUBMODULES : CLONE_RECURSIVE};
    if (clone->submodules == CLONE_MAYBE_SUBMODULES)
        entry.unused = "the clone does not seem to fetch its submodules";
    if (clone->submodules != CLONE_NO_SUBMODULES && !link->disabled &&
        git_pathspecs_match(&wanted, link->path) &&
        !exclusions_match(parent->walker->pinning->exclusions, &entry))
        queue_add_submodule(&parent->walker->queue, parent->pending, parent->scan, parent->name,
                            &entry);
}

static bool fetch_lfs_objects(const struct repository *repository, const struct mirror *mirror,
                              const struct oids *commits, struct error *error)
{
    SCOPED_PROGRESS struct progress progress = progress_new();
    const struct policy policy = policy_default(mirror);
    bool fetched = sync_lfs(&policy, &repository->name, commits, false, &progress, error);
    return fetched;
}

static bool visit_repository(struct walker *walker, const struct pending *pending,
                             struct error *error)
{
    const struct dependency *entry = &pending->entry;
    SCOPED_REPO_NAME struct repo_name name = {0};
    SCOPED_REPOSITORY struct repository repository = {0};
    struct oid commit;
    if (!repo_name_parse(&name, entry->url, error))
        return false;
    const struct policy policy = policy_default(walker->pinning->mirror);
    update_resolve(&repository, policy.mirror, &name);
    update_overlay_adopted(&repository, &policy);
    if (!pin_repository(walker->pinning, &repository, entry->ref, &commit, error))
        return false;
    uses_add(&walker->pinning->uses, &name,
             entry->conditional ? EVIDENCE_MAY_BE_DECLARED : EVIDENCE_DECLARED,
             entry->ref ? entry->ref : "HEAD", &commit);
    SCOPED char *key = text_format("scanned %s %s", repository.key, oid_text(&commit).hex);
    if (!queue_first_time(&walker->queue, key, pending))
        return true;

    SCOPED_OIDS struct oids commits = {0};
    SCOPED_WORKDIR struct workdir scratch = {0};
    SCOPED char *directory = make_scratch(walker, &scratch, error);
    oids_add(&commits, &commit);
    CLEANUP(scan_free) struct scan scan = {0};
    bool scanned = directory && pin_unpack_commit(&repository, &commit, directory, error) &&
                   scan_fetched(walker, pending, directory, key, &scan, error);
    if (!submodules_each_link(&repository, name.url, &commits, take_submodule,
                              &(struct submodule_parent){walker, pending, &scan, key}, error) ||
        !scanned)
        return error_what(error, "cannot scan %s", repository.display);
    return fetch_lfs_objects(&repository, walker->pinning->mirror, &commits, error);
}

static bool visit_file(struct walker *walker, const struct pending *pending, struct error *error)
{
    const struct dependency *entry = &pending->entry;
    SCOPED_STORED_FILE struct stored_file file = {0};
    if (!pin_file(walker->pinning, entry, &file, error))
        return false;
    SCOPED char *key = text_format("scanned %s", file.record.hash.hex);
    if (!queue_first_time(&walker->queue, key, pending))
        return true;
    SCOPED_WORKDIR struct workdir scratch = {0};
    SCOPED char *directory = make_scratch(walker, &scratch, error);
    SCOPED char *url = dependency_display(entry);
    SCOPED char *top = NULL;
    CLEANUP(scan_free) struct scan scan = {0};
    return (directory && pin_unpack_archive(file.fd, directory, &top, error) &&
            (!top || scan_fetched(walker, pending, top, key, &scan, error))) ||
           error_what(error, "cannot scan %s", url);
}

/* User info is left out: what needs credentials cannot be mirrored. */
static struct sync_item item_for(const struct walker *walker, const struct dependency *entry)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    SCOPED_URL struct url url = {0};
    if (entry->kind == DEPENDENCY_FILE) {
        INVARIANT(url_parse(&url, entry->url, IGNORE_ERROR));
        return (struct sync_item){SYNC_FILE, .url = url_text(&url)};
    }
    INVARIANT(repo_name_parse(&name, entry->url, IGNORE_ERROR));
    return (struct sync_item){SYNC_GIT, text_copy(name.url),
                              .for_pins = lock_find_repo(&walker->pinning->mirror->lock, &name),
                              .without_lfs = true};
}

static char *sync_name(const struct walker *walker, const struct dependency *entry)
{
    CLEANUP(sync_item_free) struct sync_item item = item_for(walker, entry);
    SCOPED char *url = sync_item_display(&item);
    return text_format("%d %s", item.kind, url);
}

static bool sync_round(struct walker *walker, const struct pending_list *round, struct error *error)
{
    CLEANUP(sync_items_free) struct sync_items items = {0};
    CLEANUP(sync_results_free) struct sync_results results = {0};
    for (size_t i = 0; i < round->count; i++) {
        if (contents_is_overridden(&walker->queue.contents, &round->items[i].placement))
            continue;
        SCOPED char *name = sync_name(walker, &round->items[i].entry);
        /* Files that differ only in their query have one name. */
        if (!table_get(&walker->synced, name) || strchr(name, '?'))
            ARRAY_PUSH(&items, item_for(walker, &round->items[i].entry));
    }
    if (!sync_run(walker->pinning->mirror, &items, walker->pinning->observe, &results, error))
        return false;
    for (size_t i = 0; i < results.count; i++) {
        SCOPED char *name = text_format("%d %s", results.items[i].kind, results.items[i].url);
        struct error *outcome = table_get(&walker->synced, name);
        if (!outcome)
            table_set(&walker->synced, name, outcome = NEW(struct error));
        if (results.items[i].error)
            *outcome = *results.items[i].error;
    }
    return true;
}

static const struct error *sync_failure(const struct walker *walker, const struct dependency *entry)
{
    SCOPED char *name = sync_name(walker, entry);
    const struct error *outcome = table_get(&walker->synced, name);
    return outcome && outcome->kind != ERROR_NONE ? outcome : NULL;
}

static void visit(struct walker *walker, const struct pending *pending)
{
    const struct dependency *entry = &pending->entry;
    const struct error *failure = sync_failure(walker, entry);
    if (failure && pin_is_adopted(walker->pinning->mirror, entry))
        failure = NULL;
    bool is_git = entry->kind == DEPENDENCY_GIT;
    struct error error;
    if (contents_is_overridden(&walker->queue.contents, &pending->placement))
        return;
    if ((!failure || (!is_git && strchr(entry->url, '?'))) &&
        (is_git ? visit_repository : visit_file)(walker, pending, &error)) {
        queue_note_success(&walker->queue, pending);
        return;
    }
    SCOPED char *url = dependency_display(entry);
    if (failure)
        error = *failure;
    error_what(&error, "cannot pin %s", url);
    queue_note_failure(&walker->queue, pending, &error);
}

bool pin_scan(struct pinning *pinning, const struct scan *scan, struct error *error)
{
    struct walker walker = {.pinning = pinning};
    bool working = true;
    queue_add_scan(&walker.queue, scan, NULL, "");
    for (int count = 0; working && walker.queue.next.count && count < ROUND_LIMIT; count++) {
        CLEANUP(pending_list_free) struct pending_list round = walker.queue.next;
        walker.queue.next = (struct pending_list){0};
        working = sync_round(&walker, &round, error);
        for (size_t i = 0; working && i < round.count; i++)
            visit(&walker, &round.items[i]);
    }
    for (size_t i = 0; i < walker.queue.next.count; i++) {
        const struct dependency *entry = &walker.queue.next.items[i].entry;
        SCOPED char *url = dependency_display(entry);
        struct error deep;
        error_set(&deep, ERROR_UNSUPPORTED, "it is more than %d dependencies deep", ROUND_LIMIT);
        error_what(&deep, "cannot pin %s", url);
        error_hint(&deep, "record the build with `depmirror run`");
        queue_note_failure(&walker.queue, &walker.queue.next.items[i], &deep);
    }
    queue_finish(&walker.queue, pinning);
    table_free(&walker.synced, free);
    return working;
}

void pinning_free(struct pinning *pinning)
{
    for (size_t i = 0; i < pinning->problems.count; i++) {
        free(pinning->problems.items[i].error);
        free(pinning->problems.items[i].source);
    }
    free(pinning->problems.items);
    table_free(&pinning->subjects, NULL);
    draft_free(&pinning->pins);
    uses_free(&pinning->uses);
    lock_free(&pinning->before);
}
