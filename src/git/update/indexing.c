#include "depmirror/git/update/indexing.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/base/task.h"
#include "depmirror/git/fill/fill.h"

#include <stdlib.h>

#define JOB_LIMIT 32
/* `git index-pack` uses half of the cores, but at least three. From here on, two fit. */
#define ENOUGH_CORES 6
#define CLIENT_BYTES_PER_MS 8000
#define LEAST_DELAY_MS 1000
#define DELAY_LIMIT_MS 30000
#define STOP_CHECK_MS 100

struct job {
    struct repository repository;
    int64_t due;
    indexing_callback *then;
    void *context;
    LIST_ENTRY(job) link;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, job) jobs = LIST_HEAD_INITIALIZER(jobs);
static atomic_uint job_count;
static atomic_bool is_exiting;
static _Thread_local bool in_callback;

bool indexing_has_room(void)
{
    return job_count < JOB_LIMIT;
}

int64_t indexing_delay(uint64_t size)
{
    if (task_core_count() >= ENOUGH_CORES)
        return 0;
    return MIN(LEAST_DELAY_MS + (int64_t)(size / CLIENT_BYTES_PER_MS), DELAY_LIMIT_MS);
}

static bool index_deferred(const struct repository *repository, struct error *error)
{
    if (repository->store->read_only || !fill_has_deferred(repository))
        return true;
    SCOPED_PROGRESS struct progress progress = progress_new();
    progress.background = true; /* It does not use the link. */
    progress_announce(&progress, "indexing", repository->display);
    CLEANUP(fill_free) struct fill fill = {.repository = repository, .progress = &progress};
    if (!progress_may_continue(&progress, error))
        return false;
    if (fill_await_deferred(&fill, error))
        return true;
    if (error->kind != ERROR_CANCELLED)
        log_warning("cannot index the last pack of %s: %s", repository->display, error->cause);
    return false;
}

static void finish(struct job *job)
{
    struct error error;
    bool indexed = index_deferred(&job->repository, &error);
    in_callback = true;
    if (job->then)
        job->then(job->context, indexed ? NULL : &error);
    in_callback = false;

    pthread_mutex_lock(&mutex);
    LIST_REMOVE(job, link);
    job_count--;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
    repository_free(&job->repository);
    free(job);
}

static void run(void *argument)
{
    struct job *job = argument;
    pthread_mutex_lock(&mutex);
    while (clock_now() < job->due && !is_exiting && !task_stopping())
        clock_wait(&changed, &mutex, MIN(job->due, clock_now() + STOP_CHECK_MS));
    pthread_mutex_unlock(&mutex);
    finish(job);
}

void indexing_start(const struct repository *repository, int64_t delay, indexing_callback *then,
                    void *context)
{
    struct job *job = NEW(struct job);
    *job = (struct job){.due = clock_now() + delay, .then = then, .context = context};
    repository_init(&job->repository, repository->store, &repository->name);
    repository_mark_in_use(&job->repository);
    job_count++;
    pthread_mutex_lock(&mutex);
    LIST_INSERT_HEAD(&jobs, job, link);
    pthread_mutex_unlock(&mutex);
    if (!task_start(run, job, IGNORE_ERROR))
        finish(job);
}

/* The caller has the mutex. */
static bool has_jobs(const struct repository *repository, bool hurry)
{
    bool found = false;
    for (struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link)) {
        if (!text_equal(job->repository.bare, repository->bare))
            continue;
        found = true;
        if (hurry && job->due) {
            job->due = 0;
            pthread_cond_broadcast(&changed);
        }
    }
    return found;
}

void indexing_await(const struct repository *repository, bool hurry)
{
    if (in_callback)
        return;
    pthread_mutex_lock(&mutex);
    bool must_wait = has_jobs(repository, hurry);
    pthread_mutex_unlock(&mutex);
    if (must_wait) {
        task_note_wait();
        pthread_mutex_lock(&mutex);
        while (has_jobs(repository, hurry))
            pthread_cond_wait(&changed, &mutex);
        pthread_mutex_unlock(&mutex);
    }
    index_deferred(repository, IGNORE_ERROR);
}

void indexing_catch_up(const struct store *store, bool wait)
{
    SCOPED_STRINGS struct strings urls = {0};
    fill_list_deferred(store, &urls);
    for (size_t i = 0; i < urls.count; i++) {
        SCOPED_REPO_NAME struct repo_name name = {0};
        SCOPED_REPOSITORY struct repository repository = {0};
        if (!repo_name_parse(&name, urls.items[i], IGNORE_ERROR))
            continue;
        repository_init(&repository, store, &name);
        repository_mark_in_use(&repository);
        if (wait)
            indexing_await(&repository, true);
        else
            indexing_start(&repository, 0, NULL, NULL);
    }
}

bool indexing_hurry_all(void)
{
    is_exiting = true;
    pthread_mutex_lock(&mutex);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
    return job_count > 0;
}

void indexing_finish_all(void)
{
    indexing_hurry_all();
    pthread_mutex_lock(&mutex);
    while (job_count)
        pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
}
