#include "depmirror/files/stored.h"

#include "depmirror/base/fs.h"
#include "depmirror/bucket/content.h"
#include "depmirror/bucket/records.h"
#include "depmirror/files/kind.h"
#include "depmirror/store/blob.h"

#include "depmirror/mirror/adopted.h"
#include <string.h>

/* The latest answer is under the request's key. An answer with Vary is also under its variant. */
static char *record_key(const struct file_request *request, const char *variant)
{
    return text_format("%s %s %s", request->head_only ? "HEAD" : "GET", variant ? variant : "-",
                       request->cache_key);
}

/* The bucket is asked only for a request that has a mirror, and only for that mirror's store. */
static bool may_restore(const struct store *store, const struct file_request *request)
{
    return request->policy.mirror && store == file_request_store(request) &&
           bucket_is_in_use(request->policy.mirror);
}

static bool load_latest(struct file_record *record, const struct store *store,
                        const struct file_request *request, const char *variant,
                        struct cache_deps *deps)
{
    SCOPED char *key = record_key(request, variant);
    if (may_restore(store, request)) {
        SCOPED char *path = file_record_path(store, key);
        SCOPED char *url = url_unsigned(&request->url);
        records_restore(request->policy.mirror, path, url);
    }
    return file_record_load(record, store, key, deps);
}

static bool load_pinned(struct file_record *record, const struct store *store,
                        const struct file_request *request, struct cache_deps *deps)
{
    const struct file_pin *pin = request->pin;
    if (may_restore(store, request)) {
        SCOPED char *path = file_record_version_path(store, pin->url, &pin->hash);
        records_restore(request->policy.mirror, path, pin->url);
    }
    return file_record_load_version(record, store, pin->url, &pin->hash, deps) &&
           text_equal(record->hash.hex, pin->hash.hex) &&
           file_pin_allows_size(pin, (uint64_t)record->size);
}

/* An untrusted pin finds only what anybody could fetch, or what this same request got before. */
static bool load_forwarded_pin(struct file_record *record, const struct store *store,
                               const struct file_request *request, struct cache_deps *deps)
{
    if (load_pinned(record, store, request, deps) &&
        (record->repeatable || request->pin_source == PIN_FROM_PEER))
        return true;
    file_record_free(record);
    return load_latest(record, store, request, NULL, deps) && record->status == 200 &&
           text_equal(record->hash.hex, request->pin->hash.hex);
}

static bool find_record(struct file_record *record, const struct store *store,
                        const struct file_request *request, struct cache_deps *deps)
{
    if (request->pin)
        return (file_request_has_forwarded_pin(request) ? load_forwarded_pin : load_pinned)(
            record, store, request, deps);
    if (!load_latest(record, store, request, NULL, deps))
        return false;
    if (file_request_matches(request, record))
        return true;
    SCOPED char *variant = file_request_variant(request, record->vary);
    file_record_free(record);
    return load_latest(record, store, request, variant, deps) &&
           file_request_matches(request, record);
}

static bool find_in(struct stored_file *file, const struct store *store,
                    const struct file_request *request)
{
    *file = (struct stored_file){.fd = -1};
    const struct file_record *record = &file->record;
    bool found = find_record(&file->record, store, request, &file->deps);
    if (found && !request->head_only) {
        SCOPED char *path = blob_path(store, &record->hash);
        cache_deps_add_file(&file->deps, path);
        file->fd = blob_open(store, &record->hash, (uint64_t)record->size);
        if (file->fd < 0 && may_restore(store, request) &&
            records_restore_content(request->policy.mirror, record))
            file->fd = blob_open(store, &record->hash, (uint64_t)record->size);
        found = file->fd >= 0;
    }
    if (!found)
        stored_file_free(file);
    return found;
}

/* A file on the disk has no request headers, so it answers every request for its URL. */
bool stored_file_find_adopted(struct stored_file *file, const struct file_request *request)
{
    const struct mirror *adopted = mirror_adopted(request->policy.mirror, false, IGNORE_ERROR);
    *file = (struct stored_file){.fd = -1};
    if (!adopted || request->head_only)
        return false;
    SCOPED char *url = request->pin ? NULL : url_unsigned(&request->url);
    struct file_request plain = {.cache_key = url, .pin = request->pin};
    file->is_adopted = find_in(file, &adopted->store, &plain);
    cache_deps_mark_uncacheable(&file->deps);
    return file->is_adopted;
}

bool stored_file_find(struct stored_file *file, const struct store *store,
                      const struct file_request *request)
{
    bool found = find_in(file, store, request);
    struct stored_file adopted;
    if ((found && file->record.status == 200) || !policy_uses_adopted(&request->policy) ||
        store != file_request_store(request) || !stored_file_find_adopted(&adopted, request))
        return found;
    stored_file_free(file);
    *file = adopted;
    return true;
}

bool stored_file_find_pin(struct stored_file *file, const struct store *store,
                          const struct file_pin *pin)
{
    return stored_file_find(file, store, &(struct file_request){.pin = pin});
}

void stored_file_update_from_bucket(struct stored_file *file, const struct file_request *request)
{
    const struct store *store = file_request_store(request);
    if (!may_restore(store, request) || request->pin || file->is_adopted ||
        (request->rules.immutable && file->record.status == 200))
        return;
    SCOPED char *path = stored_file_record_path(store, request, file->record.variant);
    SCOPED_FILE_RECORD struct file_record record = {0};
    struct stored_file later;
    /* A variant must become the latest answer too, since that is looked at first. */
    if (!records_restore_newer(&record, request->policy.mirror, path, &file->record) ||
        (record.variant && !stored_file_save(&record, store, request, IGNORE_ERROR)) ||
        !stored_file_find(&later, store, request))
        return;
    stored_file_free(file);
    *file = later;
}

/* The caller frees the key. Everything else is borrowed from `request`. */
static struct file_request without_credential_hash(const struct file_request *request)
{
    struct file_request shared = *request;
    shared.cache_key = text_slice(request->cache_key, strlen(request->cache_key) -
                                                          strlen(request->credential_hash.hex) -
                                                          (request->credential_hash.hex[0] != 0));
    shared.credential_hash = (struct sha256){0};
    return shared;
}

bool stored_file_find_shared(struct stored_file *file, const struct file_request *request)
{
    struct file_request shared = without_credential_hash(request);
    SCOPED char *key = shared.cache_key;
    return stored_file_find(file, file_request_store(request), &shared);
}

void stored_file_forget(const struct file_request *request)
{
    const struct store *store = file_request_store(request);
    SCOPED char *path = stored_file_record_path(store, request, NULL);
    /* The records of variants are found only through this one. */
    file_record_revoke(path);
}

void stored_file_free(struct stored_file *file)
{
    if (file->record.status)
        fs_close(&file->fd);
    file_record_free(&file->record);
    cache_deps_free(&file->deps);
}

/* A server says no-store of a secret. It also says so of a redirect that will expire. */
bool stored_file_is_secret(const struct file_record *record, const struct file_request *request)
{
    return policy_is_private(&request->policy) && !request->pin && !request->rules.immutable &&
           !(request->head_only && file_record_is_redirect(record)) &&
           headers_have_member(&record->headers, "Cache-Control", "no-store");
}

/* A page may move, but a download that comes to redirect to a page has met a login or an outage. */
static bool may_replace(const struct file_record *record, const struct file_record *good,
                        const struct file_request *request)
{
    if (record->status == 200 || !file_record_is_good(record))
        return record->status == 200;
    return good->status != 200 || request->head_only || request->rules.is_index ||
           (!request->rules.never_html && kind_is_document(&good->headers));
}

bool stored_file_save(const struct file_record *record, const struct store *store,
                      const struct file_request *request, struct error *error)
{
    SCOPED char *key = record_key(request, NULL);
    SCOPED char *variant_key = record_key(request, record->variant);
    /* An error for one variant must not hide the Vary by which the others are found. */
    SCOPED_FILE_RECORD struct file_record latest = {0};
    SCOPED char *path = file_record_path(store, key);
    if (record->status != 200 && file_record_examine(&latest, path, error) == RECORD_UNREADABLE)
        return false;
    bool was_good = file_record_is_good(&latest) && !may_replace(record, &latest, request);
    bool other_variant = was_good && !file_request_matches(request, &latest);
    /* An error never replaces a 200, even one whose content is unreadable or awaits a repair. */
    if (was_good && !other_variant)
        return true;
    if (request->credential_hash.hex[0] && record->status == 200) {
        struct file_request shared = without_credential_hash(request);
        SCOPED char *shared_key = shared.cache_key;
        if (!stored_file_save(record, store, &shared, error))
            return false;
    }
    return (!record->variant || file_record_save(record, store, variant_key, error)) &&
           (other_variant || file_record_save(record, store, key, error));
}

char *stored_file_record_path(const struct store *store, const struct file_request *request,
                              const char *variant)
{
    SCOPED char *key = record_key(request, variant);
    return file_record_path(store, key);
}
