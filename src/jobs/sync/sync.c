#include "depmirror/jobs/sync/sync.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/task.h"
#include "depmirror/git/serve/serve.h"
#include "depmirror/git/update/update.h"
#include "depmirror/packages/packages.h"
#include "depmirror/store/repository.h"

#include "depmirror/mirror/adopted.h"
#include <stdlib.h>
#include <string.h>

#define OBSERVE_MS 200

struct worker {
    struct run *run;
    char *url; /* of its item; NULL between items */
    struct progress progress;
};

struct run {
    struct policy policy;
    pthread_mutex_t mutex; /* guards the rest, and each worker's `url` */
    pthread_cond_t changed;
    struct sync_items *items;
    size_t next;
    size_t done;
    size_t workers_running;
    struct table queued; /* the entries and commits that are already queued */
    struct sync_results *results;
};

static void add_item(struct sync_items *items, enum sync_kind kind, const char *url, bool for_pins)
{
    ARRAY_PUSH(items, (struct sync_item){kind, text_copy(url), .for_pins = for_pins});
}

static void add_items(struct sync_items *items, enum sync_kind kind, const struct strings *urls)
{
    for (size_t i = 0; i < urls->count; i++)
        add_item(items, kind, urls->items[i], false);
}

struct chooser {
    struct policy policy;
    struct sync_items *items;
};

/* Skips downloads that the URL alone cannot repeat: signed URLs, and variants. */
static void choose_file(void *context, const struct file_record *record)
{
    const struct chooser *chooser = context;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    if (record->status == 200 && record->repeatable &&
        packages_request_for(&request, &chooser->policy, record->url, IGNORE_ERROR) &&
        file_request_matches(&request, record))
        add_item(chooser->items, SYNC_FILE, record->url, false);
}

static bool check_url(const char *text, struct error *error)
{
    SCOPED_URL struct url url = {0};
    SCOPED_REPO_NAME struct repo_name name = {0};
    bool is_repository = text_ends_with(text, ".git");
    SCOPED char *shown = url_redact(text);
    return (!is_repository && url_parse(&url, text, error)) ||
           repo_name_parse(&name, text, error) || error_what(error, "cannot mirror '%s'", shown);
}

/* A client's credentials may have fetched these. We may lack them, so these items are optional. */
static bool add_private_repositories(struct sync_items *items, const struct mirror *mirror,
                                     struct error *error)
{
    const struct mirror *private = mirror_private(mirror, false, IGNORE_ERROR);
    SCOPED_STRINGS struct strings urls = {0};
    if (private && !repository_list(&private->store, &urls, error))
        return false;
    for (size_t i = 0; i < urls.count; i++)
        ARRAY_PUSH(items, (struct sync_item){SYNC_GIT, text_copy(urls.items[i]), .optional = true});
    return true;
}

/* A sync confirms these. They may be private or gone, so the items are optional. */
static bool add_adopted(struct sync_items *items, const struct mirror *mirror, struct error *error)
{
    const struct mirror *adopted = mirror_adopted(mirror, false, IGNORE_ERROR);
    SCOPED_STRINGS struct strings urls = {0};
    size_t first = items->count;
    if (!adopted)
        return true;
    bool listed = repository_list(&adopted->store, &urls, error) &&
                  file_record_each(&adopted->store, choose_file,
                                   &(struct chooser){policy_default(mirror), items}, error);
    add_items(items, SYNC_GIT, &urls);
    for (size_t i = first; i < items->count; i++)
        items->items[i].optional = items->items[i].may_be_private = true;
    return listed;
}

bool sync_choose(const struct mirror *mirror, const struct strings *urls, struct sync_items *items,
                 struct error *error)
{
    const struct config *config = mirror->config;
    for (size_t i = 0; i < urls->count; i++)
        if (!check_url(urls->items[i], error))
            return false;
    add_items(items, SYNC_UNKNOWN, urls);
    if (urls->count)
        return true;

    for (size_t i = 0; i < mirror->lock.repos.count; i++)
        add_item(items, SYNC_GIT, mirror->lock.repos.items[i]->repo.url, true);
    for (size_t i = 0; i < mirror->lock.files.count; i++)
        add_item(items, SYNC_FILE, mirror->lock.files.items[i]->url, true);
    if (config->lock.file)
        return true;

    SCOPED_STRINGS struct strings mirrored = {0};
    bool listed = repository_list(&mirror->store, &mirrored, error);
    add_items(items, SYNC_GIT, &config->sync.git);
    add_items(items, SYNC_GIT, &mirrored);
    add_items(items, SYNC_FILE, &config->sync.file);
    struct chooser chooser = {policy_default(mirror), items};
    return (listed && add_private_repositories(items, mirror, error) &&
            file_record_each(&mirror->store, choose_file, &chooser, error) &&
            add_adopted(items, mirror, error)) ||
           error_hint(error, STORE_REPAIR_HINT) ||
           error_what(error, "cannot list what is mirrored");
}

static bool mark_queued(struct run *run, const char *entry, const char *part)
{
    SCOPED char *key = text_format("%s %s", entry, part);
    bool is_new = !table_get(&run->queued, key);
    table_set(&run->queued, key, run);
    return is_new;
}

/* Takes ownership of the item. Drops the commits that are already queued. */
static void enqueue(struct run *run, struct sync_item *item)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    bool named = item->kind != SYNC_FILE && repo_name_parse(&name, item->url, IGNORE_ERROR);
    SCOPED char *entry = named ? repo_name_display(&name) : text_copy(item->url);
    item->refreshed = !mark_queued(run, entry, "");

    SCOPED_OIDS struct oids offered = item->commits;
    item->commits = (struct oids){0};
    for (size_t i = 0; i < offered.count; i++) {
        struct oid_text id = oid_text(&offered.items[i]);
        SCOPED char *required = text_format("%s required", id.hex);
        bool is_new = mark_queued(run, entry, id.hex);
        if ((!item->optional && mark_queued(run, entry, required)) || is_new)
            oids_add(&item->commits, &offered.items[i]);
    }
    if (item->refreshed && !item->commits.count)
        sync_item_free(item);
    else
        ARRAY_PUSH(run->items, *item);
    *item = (struct sync_item){0};
}

static void enqueue_all(struct run *run, struct sync_items *items)
{
    for (size_t i = 0; i < items->count; i++)
        enqueue(run, &items->items[i]);
    sync_items_free(items);
}

static struct sync_result make_result(const struct sync_item *item, bool synced,
                                      struct error *error)
{
    struct sync_result result = {item->kind, sync_item_display(item), .state = SYNC_DONE};
    if (synced)
        return result;
    if (error->kind == ERROR_TRANSIENT)
        error_hint(error,
                   "check the network and the parent proxy; the next sync continues from here");
    if (error->upstream_status == 401 || error->upstream_status == 403 ||
        error->upstream_status == 404)
        error_hint(error, "check the URL; if it is private, give `sync` a git credential helper, "
                          "netrc or an SSH URL");
    if (item->parent)
        error_what(error, "cannot fetch %s, a submodule of %s", result.url, item->parent);
    mirror_explain_failure(result.url, error);
    result.state = item->optional ? SYNC_SKIPPED : SYNC_FAILED;
    result.error = memcpy(NEW(struct error), error, sizeof(*error));
    return result;
}

/* The caller holds the mutex. This releases it while the item runs. */
static void work_on_next(struct worker *worker)
{
    struct run *run = worker->run;
    CLEANUP(sync_item_free) struct sync_item item = run->items->items[run->next];
    run->items->items[run->next++] = (struct sync_item){0};
    worker->url = sync_item_display(&item);
    progress_copy(&worker->progress, &(struct progress_report){.since = clock_now()});
    pthread_mutex_unlock(&run->mutex);

    struct sync_items found = {0};
    struct error error;
    struct policy policy = run->policy;
    policy.no_fallback = item.may_be_private;
    bool synced = sync_private_run(&policy, &item, &worker->progress, &found, &error);
    struct sync_result result = make_result(&item, synced, &error);

    pthread_mutex_lock(&run->mutex);
    text_replace(&worker->url, NULL);
    ARRAY_PUSH(run->results, result);
    for (size_t i = 0; i < item.drifts.count; i++)
        drifts_add(&run->results->drifts, &item.drifts.items[i]);
    enqueue_all(run, &found);
    run->done++;
    pthread_cond_broadcast(&run->changed);
}

static void work(void *argument)
{
    struct worker *worker = argument;
    struct run *run = worker->run;
    pthread_mutex_lock(&run->mutex);
    while (run->done < run->items->count) {
        if (run->next < run->items->count)
            work_on_next(worker);
        else
            pthread_cond_wait(&run->changed, &run->mutex);
    }
    run->workers_running--;
    pthread_cond_broadcast(&run->changed);
    pthread_mutex_unlock(&run->mutex);
}

static void report(const struct run *run, struct worker *workers, size_t count,
                   sync_observer *observe)
{
    SCOPED struct sync_activity *active = memory_alloc(count * sizeof(struct sync_activity));
    size_t active_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!workers[i].url)
            continue;
        active[active_count].url = workers[i].url;
        progress_watch(&workers[i].progress, &active[active_count++].report, 0);
    }
    observe(run->done, run->items->count, active, active_count);
}

static int worst_first_by_url(const void *left, const void *right)
{
    const struct sync_result *a = left;
    const struct sync_result *b = right;
    int order = strcmp(a->url, b->url);
    return order ? order : (int)b->state - (int)a->state;
}

static int compare_drifts(const void *left, const void *right)
{
    const struct drift *a = left;
    const struct drift *b = right;
    int order =
        a->unexpected != b->unexpected ? a->unexpected - b->unexpected : strcmp(a->url, b->url);
    return order ? order : strcmp(a->ref ? a->ref : "", b->ref ? b->ref : "");
}

static void result_free(struct sync_result *result)
{
    free(result->url);
    free(result->error);
}

/* Keeps the worst result of each repository, since a submodule has an item for each parent. Keeps
 * every file, since files that differ only in their query have the same display URL. */
static void merge_results(struct sync_results *results)
{
    if (!results->count)
        return;
    qsort(results->items, results->count, sizeof(*results->items), worst_first_by_url);
    struct sync_result *last = results->items;
    for (size_t i = 1; i < results->count; i++) {
        struct sync_result *result = &results->items[i];
        if (result->kind == SYNC_GIT && last->kind == SYNC_GIT &&
            text_equal(result->url, last->url))
            result_free(result);
        else
            *++last = *result;
    }
    results->count = (size_t)(last - results->items) + 1;
}

bool sync_run(const struct mirror *mirror, struct sync_items *items, sync_observer *observe,
              struct sync_results *results, struct error *error)
{
    CLEANUP(sync_items_free) struct sync_items queue = {0};
    struct run run = {policy_default(mirror), PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                      &queue, .results = results};
    enqueue_all(&run, items);

    size_t count = (size_t)mirror->config->sync.jobs;
    SCOPED struct worker *workers = memory_alloc(count * sizeof(struct worker));
    pthread_mutex_lock(&run.mutex);
    for (size_t i = 0; i < count; i++) {
        workers[i].run = &run;
        workers[i].progress = progress_new();
        run.workers_running += task_start(work, &workers[i], error);
    }
    bool started = run.workers_running > 0;
    while (run.workers_running) {
        if (observe)
            report(&run, workers, count, observe);
        clock_wait(&run.changed, &run.mutex, clock_now() + OBSERVE_MS);
    }
    pthread_mutex_unlock(&run.mutex);

    for (size_t i = 0; i < count; i++)
        progress_destroy(&workers[i].progress);
    table_free(&run.queued, NULL);
    merge_results(results);
    if (results->drifts.count)
        qsort(results->drifts.items, results->drifts.count, sizeof(struct drift), compare_drifts);
    return started;
}

void sync_results_free(struct sync_results *results)
{
    for (size_t i = 0; i < results->count; i++)
        result_free(&results->items[i]);
    free(results->items);
    drifts_free(&results->drifts);
    *results = (struct sync_results){0};
}

void sync_warm_up(const struct mirror *mirror, const struct sync_result *result, uint64_t *used)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    SCOPED_REPOSITORY struct repository repository = {0};
    if (result->kind != SYNC_GIT || !repo_name_parse(&name, result->url, IGNORE_ERROR))
        return;
    update_resolve(&repository, mirror, &name);
    maintenance_run(mirror, &repository);
    const struct repo_pins *pins = lock_find_repo(&mirror->lock, &name);
    if (pins)
        prepare_responses(mirror, &repository, pins, used);
}
