#include "depmirror/files/download.h"

#include "attempt.h"
#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/http/credentials.h"
#include "depmirror/store/grants.h"
#include "depmirror/store/in_use.h"
#include "depmirror/store/reserve.h"
#include "depmirror/upstream/admission.h"
#include "lookup.h"
#include "ranges.h"
#include "resume.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A body of unknown length may never end, so it stops if nobody has polled it for this long. */
#define UNATTENDED_MS 600000

struct download {
    struct file_request request;
    char *partial_key; /* Names the bytes on the disk, which other processes may resume. */
    bool alone;
    bool announced;
    int64_t asked_at;
    struct attempts attempts;
    struct progress *progress;

    pthread_mutex_t mutex; /* Guards the members below. */
    struct download_snapshot snapshot;
    struct headers cookies;
    bool claimed;
    int64_t polled_at;
};

static bool copy_file(struct stored_file *copy, const struct file_record *record, int fd,
                      struct error *error)
{
    stored_file_free(copy);
    file_record_copy(&copy->record, record);
    copy->fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 || copy->fd >= 0 || error_errno(error, "cannot read the download in progress");
}

/* The mutex must be held. */
static void share_cookies(struct download *download)
{
    headers_free(&download->cookies);
    headers_add_all(&download->cookies, &download->attempts.cookies);
}

static bool snapshot_stored(struct download *download, const struct stored_file *stored,
                            struct error *error)
{
    struct download_snapshot *snapshot = &download->snapshot;
    pthread_mutex_lock(&download->mutex);
    bool copied = copy_file(&snapshot->file, &stored->record, stored->fd, error);
    share_cookies(download);
    snapshot->generation++;
    snapshot->available = stored->fd < 0 ? 0 : (uint64_t)stored->record.size;
    snapshot->unchanged = true;
    pthread_mutex_unlock(&download->mutex);
    return copied;
}

/* Clients see the bytes of an earlier download only once upstream has continued from them. */
static bool snapshot_partial(void *context, bool started_over, struct error *error)
{
    struct download *download = context;
    const struct partial *partial = &download->attempts.partial;
    struct download_snapshot *snapshot = &download->snapshot;
    bool copied = true;
    pthread_mutex_lock(&download->mutex);
    if (started_over || !snapshot->generation) {
        copied = copy_file(&snapshot->file, &partial->record, partial->fd, error);
        share_cookies(download);
        snapshot->generation++;
    }
    snapshot->file.record.size = partial->record.size;
    snapshot->file.record.unsure = partial->record.unsure;
    snapshot->available = partial->length;
    snapshot->stale_since = download->attempts.stale_since;
    bool unattended = clock_now() - download->polled_at > UNATTENDED_MS;
    pthread_mutex_unlock(&download->mutex);
    progress_touch(download->progress);
    /* An anonymous 200 shows that the URL is public, so the status page may name it. */
    if (!download->announced && partial->record.status == 200 &&
        !policy_is_private(&download->request.policy)) {
        SCOPED char *display = url_display(&download->request.url);
        progress_announce(download->progress, "downloading", display);
        download->announced = true;
    }

    if (unattended && partial->record.size < 0)
        return error_set(error, ERROR_CANCELLED,
                         "the response does not end, and no client is waiting for it");
    return copied;
}

static bool is_worth_storing(int status)
{
    return status == 200 || status == 404 || status == 410 ||
           (status >= 301 && status <= 308 && status != 304);
}

/* A restart forgets which redirect led to a signed URL, so that URL gets a record of its own too.
 */
static bool save_latest(const struct file_record *record, const struct file_request *request,
                        struct error *error)
{
    const struct store *store = file_request_store(request);
    if (!stored_file_save(record, store, request, error))
        return false;
    if (!request->after_head || store->is_private || !url_is_signed(&request->url))
        return true;
    struct file_request exact = *request;
    SCOPED char *key = exact.cache_key = file_request_exact_key(request);
    return stored_file_save(record, store, &exact, error);
}

static bool store_answer(struct download *download, bool whole, struct error *error)
{
    const struct store *store = file_request_store(&download->request);
    const struct file_request *request = &download->request;
    const struct attempts *attempts = &download->attempts;
    struct partial *partial = &download->attempts.partial;
    struct file_record *record = &partial->record;
    record->checked = attempts->stale_since ? attempts->stale_since : clock_wall();
    record->unsure = !whole;
    if (!request->head_only)
        record->size = (int64_t)partial->length;
    if (!snapshot_partial(download, false, error))
        return false;
    if (!whole) {
        SCOPED char *display = url_display(&request->url);
        log_warning("%s is not stored: it has no length, and a second download did not confirm "
                    "that it is complete",
                    display);
    }
    if (!whole || !is_worth_storing(record->status) || record->is_page ||
        stored_file_is_secret(record, request))
        return true;
    if (!request->head_only)
        record->hash = digest_result(partial->digest);
    const struct file_hooks *hooks =
        record->status == 200 && !request->head_only ? request->rules.hooks : NULL;
    if (hooks && hooks->accept && !hooks->accept(request, record, error)) {
        partial_restart(partial, 0, IGNORE_ERROR);
        return false;
    }
    SCOPED_IN_USE struct in_use in_use = in_use_mark(store, record->hash.hex);
    if (!request->head_only && !partial_publish(partial, store, error))
        return false;
    /* An answer to unknown header fields may be private, so a pin alone must not find it. */
    bool pinnable = record->status == 200 && !request->head_only &&
                    (file_request_is_plain(request) || request->pin);
    bool is_latest = request->pin_source != PIN_UNTRUSTED || attempts->bytes.from_origin;
    if ((pinnable && !file_record_save_version(record, store, error)) ||
        (is_latest && !save_latest(record, request, error)))
        return false;
    if (!attempts->stored && !request->pin)
        lookup_note_headers(request);
    if (hooks && hooks->stored)
        hooks->stored(request, record);
    pthread_mutex_lock(&download->mutex);
    download->snapshot.file.record.hash = record->hash;
    pthread_mutex_unlock(&download->mutex);
    return true;
}

static bool confirm_stored(struct download *download, struct stored_file *stored,
                           struct error *error)
{
    stored->record.checked = clock_wall();
    stored->record.direct &= !download->attempts.redirected;
    if (!save_latest(&stored->record, &download->request, error))
        log_warning("%s", error->cause); /* The stored copy is still good. */
    return snapshot_stored(download, stored, error);
}

static enum fallback_use fallback_use(const struct file_request *request)
{
    SCOPED char *whole = url_text(&request->url);
    SCOPED char *bare = url_unsigned(&request->url);
    if (policy_wants_refusal(&request->policy) || request->policy.no_fallback ||
        url_climbs(&request->url))
        return FALLBACK_NONE;
    if (request->pin)
        return FALLBACK_ANY;
    return file_request_is_plain(request) && text_equal(whole, bare) ? FALLBACK_TRUSTED
                                                                     : FALLBACK_NONE;
}

/* An API's client handles a 429 itself, and a registry's limit lasts for hours. */
static bool waits_out_rate_limit(const struct attempts *attempts)
{
    const struct file_hooks *hooks = attempts->request->rules.hooks;
    const char *type = headers_get(&attempts->refusal.headers, "Content-Type");
    return !(hooks && hooks->open) && !(type && strcasestr(type, "json"));
}

static bool fetch(struct download *download, struct stored_file *stored, struct error *error)
{
    struct attempts *attempts = &download->attempts;
    struct retry *retry = &attempts->retry;
    retry_init(retry, &download->request.policy, file_request_source(&download->request),
               fallback_use(&download->request), download->progress);
    retry->single_attempt = attempts->has_copy;
    retry->options.forward_refusal = policy_wants_refusal(&download->request.policy);
    bool was_public = stored && stored->record.status == 200;
    attempts->stored = stored;

    enum attempt_result result;
    bool failed;
    do {
        result = attempt_download(attempts, error);
        failed = result == ATTEMPT_FAILED || result == ATTEMPT_INTERRUPTED;
        retry->waits_out_rate_limit = waits_out_rate_limit(attempts);
        /* A pinned file that is gone is still public. One that needs credentials is not. */
        retry->known_public = was_public || (file_request_is_locked(&download->request) &&
                                             !(failed && error->upstream_status == 401));
    } while (result == ATTEMPT_CONTINUE ||
             (failed && retry_again(retry, result == ATTEMPT_INTERRUPTED, error)));
    ranges_close(attempts);
    if (failed && !attempts->target_is_lost && attempts->target_is_optional &&
        error->kind == ERROR_TRANSIENT && !attempts->has_copy && !attempts->partial.length) {
        attempts->target_is_lost = true;
        retry_free(retry);
        return fetch(download, stored, error);
    }
    if (failed)
        return false;
    retry_succeeded(retry);
    if (result == ATTEMPT_UNCHANGED && stored)
        return confirm_stored(download, stored, error);
    return store_answer(download, result == ATTEMPT_WHOLE, error);
}

/* Another user's private copy saves a download, if upstream confirms its ETag for this user. */
static bool find_copy_to_revalidate(const struct download *download, struct stored_file *stored)
{
    if (!policy_is_private(&download->request.policy) || download->request.must_download ||
        !stored_file_find_shared(stored, &download->request))
        return false;
    const char *tag = headers_get(&stored->record.headers, "ETag");
    /* If the answer varies by credentials, one ETag may stand for different bytes. */
    const char *vary = stored->record.vary;
    bool personal = vary && (strchr(vary, '*') || credentials_is_field(vary));
    return stored->record.status == 200 && tag && !text_after(tag, "W/") && !personal;
}

/* Within a protocol's resource, a 200 proves access, and a 404 means that one part is missing. */
static void update_grant(const struct file_request *request, const struct error *failure)
{
    const struct store *store = file_request_store(request);
    SCOPED char *resource = file_request_resource(request);
    if (!failure && (request->must_download || (request->resource && !request->pin)))
        grant_save(store, resource, &request->policy.credentials);
    if (!failure || failure->kind != ERROR_UPSTREAM)
        return;
    stored_file_forget(request);
    if (failure->upstream_status == 401 || failure->upstream_status == 403 ||
        (failure->upstream_status && !request->resource))
        grant_drop(store, resource, &request->policy.credentials);
}

/* A request that will pass through is not sent twice, because its URL may work only once. */
static bool may_have_room(const struct download *download, struct error *error)
{
    const struct file_request *request = &download->request;
    return request->pin || request->rules.hooks ||
           reserve_check(file_request_store(request), download->attempts.partial.workdir.path, 0,
                         error);
}

static bool run(void *job, struct progress *progress, struct error *error)
{
    struct download *download = job;
    const struct store *store = file_request_store(&download->request);
    struct partial *partial = &download->attempts.partial;
    progress_announce(progress, "downloading a file from", download->request.url.host);
    download->progress = progress;
    progress_enter(progress, PHASE_QUEUED);
    if (!partial_open(partial, store, download->partial_key, error))
        return false;
    progress_enter(progress, PHASE_WORKING);

    /* Another process may have downloaded it while we waited for the lock. */
    SCOPED_STORED_FILE struct stored_file stored = {0};
    bool found =
        !download->request.must_download && stored_file_find(&stored, store, &download->request);
    bool done = file_request_matches(&download->request, &partial->record) ||
                partial_restart(partial, 0, error);
    bool is_current =
        found && stored.record.checked > download->asked_at && !stored.record.per_client;
    if (is_current || (found && download->request.pin))
        done = snapshot_stored(download, &stored, error);
    else
        done = done && (found || may_have_room(download, error)) &&
               fetch(download, found || find_copy_to_revalidate(download, &stored) ? &stored : NULL,
                     error);
    if (store->is_private)
        update_grant(&download->request, done ? NULL : error);

    bool may_resume = !done && !download->alone && !partial->record.is_page &&
                      error->kind != ERROR_DISK_FULL && error->kind != ERROR_LOCAL &&
                      !reserve_refused(error);
    partial_close(partial, may_resume && partial->length && partial->record.status == 200);
    retry_free(&download->attempts.retry);
    return done;
}

static void release(void *job)
{
    struct download *download = job;
    file_request_free(&download->request);
    stored_file_free(&download->snapshot.file);
    headers_free(&download->cookies);
    headers_free(&download->attempts.cookies);
    refusal_free(&download->attempts.refusal);
    resume_free(&download->attempts.servers);
    pthread_mutex_destroy(&download->mutex);
    free(download->partial_key);
    free(download);
}

static char *partial_key(const struct file_request *request, const struct download_terms *terms)
{
    static atomic_uint serial;
    if (terms->alone)
        return text_format("alone %d %u %s", getpid(), serial++, request->cache_key);
    if (request->pin)
        return text_format("pinned %s %s%s", request->pin->hash.hex, request->pin->url,
                           request->credential_hash.hex);
    return text_format("%s %s %s", request->head_only ? "HEAD" : "GET",
                       terms->variant ? terms->variant : "-", request->cache_key);
}

struct flight *download_join_on(const struct file_request *request,
                                const struct download_terms *terms)
{
    static const struct flight_type type = {run, release};
    struct download *download = NEW(struct download);
    *download = (struct download){
        .partial_key = partial_key(request, terms),
        .alone = terms->alone,
        .asked_at = clock_wall(),
        .attempts = {&download->request, .has_copy = terms->has_copy, .on_change = snapshot_partial,
                     .context = download},
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .polled_at = clock_now(),
    };
    file_request_copy(&download->request, request);
    download->request.policy.without_adopted = true;
    /* An untrusted pin must not join a download that uses another client's signed URL. */
    SCOPED char *flight_key = text_format(
        "%d %d %d %s %s", request->must_download, policy_wants_refusal(&request->policy),
        request->policy.no_fallback, download->partial_key,
        request->pin_source == PIN_UNTRUSTED ? request->cache_key : "");
    return admission_join(&request->policy, file_request_source(request), flight_key, &type,
                          download);
}

struct flight *download_join(const struct file_request *request, const char *variant, bool has_copy)
{
    SCOPED char *copy = text_copy(variant);
    return download_join_on(request, &(struct download_terms){copy, .has_copy = has_copy});
}

bool download_claim(struct flight *flight, struct headers *cookies)
{
    struct download *download = flight->job;
    pthread_mutex_lock(&download->mutex);
    bool is_first = !download->claimed;
    download->claimed = true;
    if (is_first)
        headers_add_all(cookies, &download->cookies);
    pthread_mutex_unlock(&download->mutex);
    return is_first;
}

void download_copy_refusal(struct flight *flight, struct refusal *refusal)
{
    const struct refusal *kept = &((struct download *)flight->job)->attempts.refusal;
    SCOPED_HEADERS struct headers cookies = {0};
    refusal_free(refusal);
    refusal->status = kept->status;
    headers_add_all(&refusal->headers, &kept->headers);
    buffer_add(&refusal->body, buffer_text(&kept->body), kept->body.length);
    if (!download_claim(flight, &cookies))
        headers_remove(&refusal->headers, "Set-Cookie");
}

void download_snapshot_free(struct download_snapshot *snapshot)
{
    stored_file_free(&snapshot->file);
}

enum outcome download_outcome(const struct download_snapshot *snapshot)
{
    if (snapshot->stale_since)
        return OUTCOME_STALE;
    return snapshot->unchanged ? OUTCOME_REFRESHED : OUTCOME_MISS;
}

bool download_poll(struct flight *flight, struct download_snapshot *snapshot, struct error *error)
{
    struct download *download = flight->job;
    const struct download_snapshot *now = &download->snapshot;
    pthread_mutex_lock(&download->mutex);
    bool copied = snapshot->generation == now->generation ||
                  copy_file(&snapshot->file, &now->file.record, now->file.fd, error);
    snapshot->generation = now->generation;
    snapshot->file.record.size = now->file.record.size;
    snapshot->file.record.unsure = now->file.record.unsure;
    snapshot->file.record.hash = now->file.record.hash;
    snapshot->available = now->available;
    snapshot->unchanged = now->unchanged;
    snapshot->stale_since = now->stale_since;
    if (now->stale_since)
        snapshot->file.record.checked = now->stale_since;
    download->polled_at = clock_now();
    pthread_mutex_unlock(&download->mutex);
    return copied;
}
