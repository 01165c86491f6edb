/* The step of a sync that fetches LFS objects. */
#include "depmirror/jobs/sync/item.h"

#include "depmirror/files/download.h"
#include "depmirror/git/update/update.h"
#include "depmirror/packages/lfs/pointers.h"
#include "depmirror/packages/lfs/remote.h"
#include "depmirror/packages/packages.h"
#include "depmirror/store/grants.h"

#include "depmirror/git/update/adopted.h"
#include <stdlib.h>

/* LFS objects are often small, so round trips take most of the time. */
#define PARALLEL_DOWNLOADS 8

struct lfs_queue {
    const struct policy *policy;
    const struct repo_name *name;
    struct progress *progress;
    /* The missing objects to fetch next. All are from one endpoint. */
    struct file_request requests[LFS_BATCH_SIZE];
    struct lfs_want wants[LFS_BATCH_SIZE];
    size_t count;

    size_t failures;
    struct error failure; /* preferably one that a later sync may not have */
};

static void note_failure(struct lfs_queue *queue, const struct lfs_want *want,
                         const struct error *error)
{
    if (queue->failures++ && !error_is_refusal(&queue->failure))
        return;
    queue->failure = *error;
    error_prefix(&queue->failure, "LFS object %s", want->object.id.hex);
}

static void download_all(struct lfs_queue *queue)
{
    struct flight *flights[LFS_BATCH_SIZE] = {0};
    for (size_t i = 0, started = 0; i < queue->count; i++) {
        for (; started < MIN(i + PARALLEL_DOWNLOADS, queue->count); started++)
            if (!queue->wants[started].failure)
                flights[started] = download_join(&queue->requests[started], NULL, false);
        struct error error;
        if (flights[i] &&
            !flight_wait(flights[i], (struct flight_wait){.copy_to = queue->progress}, &error))
            lfs_want_fail(&queue->wants[i], &error);
        flight_leave(&flights[i]);
    }
}

/* Records the failures of single objects. Fails only if the batch request does. */
static bool fetch_batch(struct lfs_queue *queue, struct error *error)
{
    const struct file_request *first = queue->requests;
    struct lfs_batch batch = {&first->policy, first->resource, queue->wants, queue->count};
    bool prepared = lfs_remote_prepare(&batch, queue->progress, error);
    if (prepared)
        download_all(queue);
    size_t before = queue->failures;
    for (size_t i = 0; i < queue->count; i++)
        if (queue->wants[i].failure)
            note_failure(queue, &queue->wants[i], queue->wants[i].failure);
    if (prepared && first->policy.credentials.count && queue->failures - before < queue->count)
        grant_save(&queue->policy->mirror->store, first->resource, &first->policy.credentials);
    for (size_t i = 0; i < queue->count; i++) {
        free(queue->wants[i].failure);
        file_request_free(&queue->requests[i]);
    }
    queue->count = 0;
    return prepared || error_prefix(error, "its LFS objects");
}

/* A .lfsconfig may name any host. The credentials go only to the repository's own origin. */
static bool add_credentials(const struct lfs_queue *queue, struct file_request *request,
                            struct error *error)
{
    SCOPED_URL struct url home = {0};
    if (!policy_is_private(queue->policy))
        return true;
    struct policy policy = *queue->policy;
    if (!url_parse(&home, queue->name->url, error) || !url_same_origin(&home, &request->url))
        policy.credentials = (struct strings){0};
    return file_request_make_private(request, &policy, error);
}

static bool enqueue_object(struct lfs_queue *queue, const struct file_pin *pin, struct error *error)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    if (!packages_request_for(&request, queue->policy, pin->url, error))
        return false;
    if (!request.resource || stored_file_find(&file, &queue->policy->mirror->store, &request))
        return true;
    bool fits = !queue->count || (queue->count < LFS_BATCH_SIZE &&
                                  text_equal(request.resource, queue->requests[0].resource));
    if ((!fits && !fetch_batch(queue, error)) || !add_credentials(queue, &request, error))
        return false;
    queue->wants[queue->count] = (struct lfs_want){.object = {pin->hash, pin->size}};
    file_request_copy(&queue->requests[queue->count++], &request);
    return true;
}

static bool find_pointers(struct lfs_pointers *pointers, const struct mirror *mirror,
                          const struct repo_name *name, const struct oids *commits, bool head_too,
                          struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    SCOPED_OIDS struct oids tips = {0};
    const struct policy policy = policy_default(mirror);
    update_resolve(&repository, mirror, name);
    update_overlay_adopted(&repository, &policy);
    if (head_too && !repository_load_view(&repository, &view, error))
        return false;
    const struct view_ref *head = view_refs_find(&view.refs, "HEAD");
    oids_add_all(&tips, commits);
    if (head)
        oids_add(&tips, &head->oid);
    return lfs_pointers_find(pointers, &repository, &tips, error);
}

bool sync_lfs(const struct policy *policy, const struct repo_name *name, const struct oids *commits,
              bool head_too, struct progress *progress, struct error *error)
{
    enum lfs_scope scope = policy->mirror->config->sync.lfs;
    SCOPED_LFS_POINTERS struct lfs_pointers pointers = {0};
    if (scope == LFS_OFF)
        return true;
    if (!find_pointers(&pointers, policy->mirror, name, commits, head_too && scope == LFS_HEAD,
                       error))
        return false;

    SCOPED struct lfs_queue *queue = NEW(struct lfs_queue);
    queue->policy = policy;
    queue->name = name;
    queue->progress = progress;
    bool ok = true;
    for (size_t i = 0; ok && i < pointers.count; i++)
        ok = enqueue_object(queue, &pointers.items[i], error);
    if (queue->count && !fetch_batch(queue, error))
        ok = false;
    if (ok && !queue->failures)
        return true;
    if (ok)
        *error = queue->failure;
    if (ok && queue->failures > 1)
        error_prefix(error, "%zu LFS objects failed", queue->failures);
    if (error->kind == ERROR_UPSTREAM)
        error_hint(error,
                   "ask the repository's owner to restore the objects, or set sync.lfs to off");
    return false;
}
