/* Fetches the rest of partly mirrored repositories, one at a time, while no client is fetching. */
#include "depmirror/git/update/update.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/base/task.h"
#include "depmirror/upstream/priority.h"

#include "depmirror/git/update/indexing.h"
#include <stdlib.h>
#include <sys/queue.h>

#define FIRST_RETRY_MS 30000
#define FAILURE_LIMIT 6

struct entry {
    struct repo_name name;
    int64_t due;
    unsigned failures;
    TAILQ_ENTRY(entry) link;
};

/* An entry stays queued while it is worked on. Only the task removes entries. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, entry) queue = TAILQ_HEAD_INITIALIZER(queue);
static bool running;

/* Returns the entry that is due first, and how long to `wait` for it. NULL ends the task. */
static struct entry *next_entry(int64_t *wait)
{
    pthread_mutex_lock(&mutex);
    struct entry *first = TAILQ_FIRST(&queue);
    for (struct entry *entry = first; entry; entry = TAILQ_NEXT(entry, link))
        if (entry->due < first->due)
            first = entry;
    running = first != NULL;
    *wait = first ? MIN(MAX(first->due - clock_now(), PRIORITY_QUIET_MS - priority_idle_time()),
                        PRIORITY_QUIET_MS)
                  : 0;
    pthread_mutex_unlock(&mutex);
    return first;
}

static bool is_allowed(const struct policy *policy)
{
    /* A peer backfills its own copy. A client's credentials may be used only during its request. */
    return policy->mirror->config->git.backfill && !policy->offline && !policy->frozen &&
           !policy->from_peer && !policy_is_private(policy);
}

static bool complete(const struct mirror *mirror, const struct repo_name *name,
                     struct progress *progress, struct error *error)
{
    const struct policy policy = policy_default(mirror);
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    update_resolve(&repository, mirror, name);
    indexing_await(&repository, false);
    if (!repository_load_view(&repository, &view, error))
        return false;
    if (view_is_complete(&view) || !is_allowed(&policy))
        return true;
    if (!update_run(&policy, name, &(struct update){.refresh = true, .complete = true}, progress,
                    error))
        return false;
    log_info("completed %s", repository.display);
    maintenance_consider(mirror, &repository);
    return true;
}

static void work_on(const struct mirror *mirror, struct entry *entry, struct progress *progress)
{
    struct error error;
    bool done = complete(mirror, &entry->name, progress, &error);
    progress_withdraw(progress);
    if (!done && error.kind == ERROR_CANCELLED)
        return;
    SCOPED char *display = repo_name_display(&entry->name);
    if (!done)
        log_warning("cannot complete %s for now: %s", display, error.cause);

    pthread_mutex_lock(&mutex);
    entry->due = clock_now() + ((int64_t)FIRST_RETRY_MS << entry->failures);
    if (done || error.kind != ERROR_TRANSIENT || ++entry->failures == FAILURE_LIMIT) {
        TAILQ_REMOVE(&queue, entry, link);
        repo_name_free(&entry->name);
        free(entry);
    }
    pthread_mutex_unlock(&mutex);
}

static void run(void *argument)
{
    const struct mirror *mirror = argument;
    SCOPED_PROGRESS struct progress progress = progress_new();
    struct error error;
    progress.background = true;
    int64_t wait;
    for (struct entry *entry; !task_stopping() && (entry = next_entry(&wait));) {
        unsigned epoch = task_current_epoch();
        mirror = mirror_latest(mirror);
        task_move_to_epoch(epoch);
        if (wait > 0)
            progress_pause(&progress, wait, &error);
        else
            work_on(mirror, entry, &progress);
    }
}

void backfill_consider(const struct policy *policy, const struct repository *repository,
                       const struct view *view)
{
    if (!is_allowed(policy) || !view->checked || view_is_complete(view))
        return;

    pthread_mutex_lock(&mutex);
    struct entry *entry = TAILQ_FIRST(&queue);
    while (entry && !(text_equal(entry->name.name, repository->name.name) &&
                      entry->name.tls == repository->name.tls))
        entry = TAILQ_NEXT(entry, link);
    if (!entry) {
        entry = NEW(struct entry);
        repo_name_copy(&entry->name, &repository->name);
        entry->due = INT64_MAX;
        TAILQ_INSERT_TAIL(&queue, entry, link);
    }
    entry->due = MIN(entry->due, clock_now() + PRIORITY_QUIET_MS);
    running = running || task_start(run, (void *)policy->mirror, IGNORE_ERROR);
    pthread_mutex_unlock(&mutex);
}
