#include "set.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/files/download.h"
#include "depmirror/files/serve.h"
#include "depmirror/store/usage.h"
#include "depmirror/upstream/admission.h"
#include "depmirror/upstream/circuit_breaker.h"

#include <stdlib.h>
#include <string.h>

#define SERVED "served"

/* A role, such as SERVED, is an extra cache key. It keeps an answer after upstream replaces it. */
static void request_in_role(struct file_request *kept, const struct file_request *request,
                            const char *role)
{
    file_request_copy(kept, request);
    SCOPED char *key = kept->cache_key;
    kept->cache_key = text_format("%s\napt %s", key, role);
    file_request_set_pin(kept, NULL);
}

static bool role_find(struct stored_file *file, const struct file_request *request,
                      const char *role)
{
    SCOPED_FILE_REQUEST struct file_request kept = {0};
    request_in_role(&kept, request, role);
    if (!stored_file_find(file, file_request_store(request), &kept))
        return false;
    usage_record(file_request_store(request), file->record.hash.hex);
    return true;
}

/* Does nothing for a file that is not in the store. */
static bool role_save(const struct stored_file *file, const struct file_request *request,
                      const char *role, struct error *error)
{
    SCOPED_FILE_REQUEST struct file_request kept = {0};
    SCOPED_STORED_FILE struct stored_file earlier = {0};
    struct file_record record = file->record;
    record.repeatable = false;
    record.vary = record.variant = NULL;
    request_in_role(&kept, request, role);
    return !record.hash.hex[0] ||
           (role_find(&earlier, request, role) &&
            text_equal(earlier.record.hash.hex, record.hash.hex)) ||
           stored_file_save(&record, file_request_store(request), &kept, error);
}

static bool is_recorded_absent(const struct file_request *request)
{
    SCOPED_FILE_REQUEST struct file_request kept = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    request_in_role(&kept, request, "absent");
    kept.head_only = true;
    return stored_file_find(&file, file_request_store(request), &kept);
}

/* Records the 404 for a listed index. A download that expects a hash does not store a 404. */
static void record_absent(const struct file_request *request)
{
    SCOPED_FILE_REQUEST struct file_request kept = {0};
    SCOPED char *url = url_unsigned(&request->url);
    struct file_record record = {url, .status = 404, .checked = clock_wall()};
    struct error error;
    request_in_role(&kept, request, "absent");
    kept.head_only = true;
    if (!is_recorded_absent(request) &&
        !stored_file_save(&record, file_request_store(request), &kept, &error))
        log_warning("%s", error.cause);
}

/* Tries the by-hash URL first, because its content never changes. Some mirrors lack it. */
static bool open_by_hash(struct transfer *transfer, const struct file_request *request,
                         const struct transfer_request *original, struct progress *progress,
                         struct error *error)
{
    struct url url = *original->url;
    struct transfer_request by_hash = *original;
    SCOPED char *path =
        text_format("%.*s/by-hash/SHA256/%s", (int)(strrchr(url.path, '/') - url.path), url.path,
                    request->pin->hash.hex);
    url.path = path;
    by_hash.url = &url;
    if (!transfer_open(transfer, &request->policy, &by_hash, progress, error))
        return false;
    if (transfer->status != 404 && transfer->status != 403)
        return true;
    transfer_close(transfer);
    return transfer_open(transfer, &request->policy, original, progress, error);
}

static void index_request(struct file_request *request, const struct apt_release *release,
                          const struct apt_index *index, const char *path)
{
    static const struct file_hooks by_hash = {.open = open_by_hash};
    apt_release_request(request, release, path);
    file_request_expect(request, &index->hash, index->size);
    if (release->by_hash && !strstr(path, "by-hash/"))
        request->rules.hooks = &by_hash;
}

static bool find_stored(struct stored_file *file, const struct apt_release *release,
                        const struct apt_index *index, const char *path)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    index_request(&request, release, index, path);
    return text_equal(request.pin->hash.hex, index->hash.hex) &&
           stored_file_find(file, &release->policy.mirror->store, &request);
}

/* The path under which the store has this Release's version of the index, or NULL. */
static const char *stored_path(const struct apt_release *release, const struct apt_index *index)
{
    for (size_t i = 0; index->hash.hex[0] && i < index->paths.count; i++) {
        SCOPED_STORED_FILE struct stored_file file = {0};
        if (find_stored(&file, release, index, index->paths.items[i]))
            return index->paths.items[i];
    }
    return NULL;
}

void apt_index_alias(const struct apt_release *release, const struct apt_index *index,
                     const char *path)
{
    SCOPED_STORED_FILE struct stored_file file = {0};
    if (find_stored(&file, release, index, path))
        return;
    const char *stored = stored_path(release, index);
    if (!stored || !find_stored(&file, release, index, stored))
        return;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    index_request(&request, release, index, path);
    text_replace(&file.record.url, request.pin->url);
    file_record_save_version(&file.record, &release->policy.mirror->store, IGNORE_ERROR);
}

static bool is_stored_in_another_compression(const struct apt_release *release,
                                             const struct apt_index *index)
{
    static const char *const suffixes[] = {".xz", ".gz", ".bz2", ".lzma", ".lz4", ".zst", ""};
    const char *name = index->paths.items[0];
    size_t own = 0;
    while (!text_ends_with(name, suffixes[own]))
        own++;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        SCOPED char *path =
            text_format("%.*s%s", (int)(strlen(name) - strlen(suffixes[own])), name, suffixes[i]);
        const struct apt_index *other = apt_release_find(release, path);
        if (other && stored_path(release, other))
            return true;
    }
    return false;
}

static bool check_pin(const struct file_request *request, const struct apt_index *index,
                      struct error *error)
{
    if (text_equal(request->pin->hash.hex, index->hash.hex))
        return true;
    error_set(error, ERROR_UPSTREAM, "the lock pins sha256:%s, and the Release lists sha256:%s",
              request->pin->hash.hex, index->hash.hex);
    return error_hint(error,
                      "use `depmirror run --update` to pin a Release together with its indexes");
}

void apt_index_serve(const struct package_call *call, const struct apt_release *release,
                     const struct apt_index *index, const char *path)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    struct error error;
    index_request(&request, release, index, path);
    apt_index_alias(release, index, path);
    if (check_pin(&request, index, &error) &&
        file_serve_anonymously(call->exchange, &request, &error))
        return;
    bool probe = !file_request_is_locked(&request) && !exchange_has_started(call->exchange);
    if (probe && error.upstream_status == 404)
        record_absent(&request);
    /* After a 404, apt tries the next compression or skips the index. After a 502 it gives up. */
    if (probe &&
        (error.upstream_status == 404 ||
         (error_is_outage(&error) && (strstr(path, ".diff/") || is_recorded_absent(&request) ||
                                      is_stored_in_another_compression(release, index)))))
        packages_reply_absent(call, &error);
    else
        file_refuse(call->exchange, &request, &error);
}

bool apt_signature_obtain(struct stored_file *file, enum outcome *outcome,
                          const struct file_request *request, const struct apt_release *release,
                          struct error *error)
{
    bool answered = file_obtain(file, outcome, request, error);
    if (request->pin)
        return answered;
    SCOPED char *role = text_format("signs %s", release->hash.hex);
    if (answered && file->record.status == 200 && apt_release_check_signature(release, file, error))
        return role_save(file, request, role, error);
    SCOPED_STORED_FILE struct stored_file kept = {0};
    if (!role_find(&kept, request, role))
        return answered && file->record.status != 200;
    stored_file_free(file);
    *file = kept;
    kept = (struct stored_file){0};
    *outcome = OUTCOME_STALE;
    return true;
}

/* The job that replaces the served Release with a new one. */
struct change {
    struct file_request request;
    struct apt_release old;
    struct apt_release new;
};

static bool fetch(const struct file_request *request, struct progress *progress,
                  struct error *error)
{
    if (!policy_allows_upstream(&request->policy, error))
        return false;
    SCOPED_FLIGHT struct flight *flight = download_join(request, NULL, true);
    return flight_wait(flight, (struct flight_wait){.copy_to = progress}, error);
}

static bool fetch_new_index(const struct change *change, const struct apt_index *old,
                            struct progress *progress, struct error *error)
{
    const char *name = old->paths.items[0];
    const struct apt_index *new = apt_release_find(&change->new, name);
    if (!new || !stored_path(&change->old, old) || stored_path(&change->new, new))
        return true;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    index_request(&request, &change->new, new, name);
    return fetch(&request, progress, error) || error_prefix(error, "%s", name);
}

static bool fetch_signature(const struct apt_release *release, struct error *error)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    enum outcome outcome;
    if (!text_ends_with(release->url.path, "/Release"))
        return true;
    apt_release_request(&request, release, "Release.gpg");
    request.rules.never_html = true;
    return apt_signature_obtain(&file, &outcome, &request, release, error);
}

static bool run(void *job, struct progress *progress, struct error *error)
{
    struct change *change = job;
    progress_enter(progress, PHASE_UPSTREAM);
    if (!fetch_signature(&change->new, error))
        return false;
    progress_enter(progress, PHASE_WORKING);
    for (size_t i = 0; i < change->old.indexes.count; i++)
        if (!fetch_new_index(change, change->old.indexes.items[i], progress, error))
            return false;
    /* The job saves the new Release itself, because every client may have stopped waiting. */
    SCOPED_STORED_FILE struct stored_file file = {0};
    file_request_expect(&change->request, &change->new.hash, FILE_PIN_ANY_SIZE);
    return stored_file_find(&file, file_request_store(&change->request), &change->request)
               ? role_save(&file, &change->request, SERVED, error)
               : error_set(error, ERROR_TRANSIENT, "the new Release could not be stored");
}

static void release(void *job)
{
    struct change *change = job;
    file_request_free(&change->request);
    apt_release_free(&change->old);
    apt_release_free(&change->new);
    free(change);
}

static bool switch_release(const struct file_request *request, const struct stored_file *old,
                           const struct stored_file *new, struct error *error)
{
    static const struct flight_type type = {run, release};
    struct change *change = NEW(struct change);
    file_request_copy(&change->request, request);
    change->request.policy.patient = false; /* The old set can be served. */
    if (!apt_release_read(&change->old, request, old, error) ||
        !apt_release_read(&change->new, request, new, error)) {
        release(change);
        return false;
    }
    SCOPED char *key =
        text_format("apt set %d %d %s %s", request->policy.no_fallback,
                    request->policy.forward_refusal, new->record.hash.hex, request->cache_key);
    struct policy policy = request->policy;
    policy.has_copy = true;
    SCOPED_FLIGHT struct flight *flight =
        admission_join(&policy, &request->url, key, &type, change);
    /* apt gives up after 30 s without an answer, so it cannot wait for large indexes. */
    struct wait_options options = {.ends_when_busy = true, .for_mirror = policy.from_mirror};
    enum wait_result waited =
        circuit_breaker_wait(policy.mirror, &request->url, flight, options, error);
    if (waited == WAIT_BUSY || waited == WAIT_CRAWLING)
        return error_set(error, ERROR_TRANSIENT, "the new indexes are still arriving");
    return waited == WAIT_SUCCEEDED;
}

bool apt_set_find_served(struct stored_file *file, const struct file_request *request)
{
    return role_find(file, request, SERVED);
}

bool apt_set_obtain(struct stored_file *file, enum outcome *outcome,
                    const struct file_request *request, struct error *error)
{
    bool answered = file_obtain(file, outcome, request, error);
    if (request->pin || (answered && file->record.status != 200))
        return answered;
    struct stored_file served = {0};
    if (!apt_set_find_served(&served, request)) {
        SCOPED_APT_RELEASE struct apt_release first = {0};
        return answered && (!apt_release_read(&first, request, file, error) ||
                            role_save(file, request, SERVED, error));
    }
    if (answered && (text_equal(served.record.hash.hex, file->record.hash.hex) ||
                     switch_release(request, &served, file, error))) {
        stored_file_free(&served);
        return true;
    }
    SCOPED char *display = url_display(&request->url);
    log_warning("serving the previous %s with its indexes: %s", display, error->cause);
    stored_file_free(file);
    *file = served;
    *outcome = OUTCOME_STALE;
    return true;
}
