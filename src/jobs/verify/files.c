/* Checks and repairs the downloads: their blobs, and the records that map URLs to them. */
#include "depmirror/jobs/verify/verify.h"

#include "depmirror/base/fs.h"
#include "depmirror/files/stored.h"
#include "depmirror/jobs/sync/item.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/evict.h"
#include "depmirror/store/quarantine.h"

#include <stdlib.h>
#include <string.h>

struct audit {
    struct verification *verification;
    const struct store *store;
    struct table bad_records; /* path to the cause */
    struct strings bad_paths;
    struct table replacements; /* a bad record's path to a valid equivalent record */
    struct strings bad_hashes;
    struct table bad_blobs; /* the hash of a bad blob to the paths of its records */
};

static void free_paths(void *paths)
{
    strings_free(paths);
    free(paths);
}

static void free_record(void *record)
{
    file_record_free(record);
    free(record);
}

static void audit_free(struct audit *audit)
{
    table_free(&audit->bad_records, free);
    strings_free(&audit->bad_paths);
    table_free(&audit->replacements, free_record);
    strings_free(&audit->bad_hashes);
    table_free(&audit->bad_blobs, free_paths);
}

static bool visit(struct audit *audit, const char *directory, fs_visitor *visitor,
                  struct error *error)
{
    SCOPED char *path = store_path(audit->store, "%s", directory);
    return fs_each_file(path, visitor, audit, error);
}

static bool visit_records(struct audit *audit, fs_visitor *visitor, struct error *error)
{
    return visit(audit, FILE_RECORDS_LATEST, visitor, error) &&
           visit(audit, FILE_RECORDS_VERSIONS, visitor, error);
}

static struct strings *add_bad_blob(struct audit *audit, const struct sha256 *hash)
{
    struct strings *paths = table_get(&audit->bad_blobs, hash->hex);
    if (!paths) {
        paths = NEW(struct strings);
        table_set(&audit->bad_blobs, hash->hex, paths);
        strings_add(&audit->bad_hashes, hash->hex);
    }
    return paths;
}

static bool check_blob(void *context, const char *path, const struct stat *status,
                       struct error *error)
{
    struct audit *audit = context;
    struct sha256 hash;
    if (!sha256_parse(&hash, basename(path)))
        return true;
    audit->verification->files++;
    if (blob_examine(audit->store, &hash) == BLOB_DAMAGED)
        add_bad_blob(audit, &hash);
    return true;
}

static bool check_record(void *context, const char *path, const struct stat *status,
                         struct error *error)
{
    struct audit *audit = context;
    SCOPED_FILE_RECORD struct file_record record = {0};
    enum record_state state = file_record_examine(&record, path, error);
    if (state == RECORD_DAMAGED || state == RECORD_UNREADABLE) {
        table_set(&audit->bad_records, path, text_copy(error->cause));
        strings_add(&audit->bad_paths, path);
    }
    if (state != RECORD_VALID || !record.hash.hex[0])
        return true;
    /* gc removes a record before its blob. If the record still exists, the blob is lost. */
    SCOPED char *blob = blob_path(audit->store, &record.hash);
    if ((table_get(&audit->bad_blobs, record.hash.hex) || !fs_exists(blob)) && fs_exists(path))
        strings_add(add_bad_blob(audit, &record.hash), path);
    return true;
}

static void offer_replacement(struct audit *audit, const char *path,
                              const struct file_record *record)
{
    const struct file_record *known = table_get(&audit->replacements, path);
    if (!table_get(&audit->bad_records, path) || (known && known->checked >= record->checked))
        return;
    struct file_record *copy = NEW(struct file_record);
    file_record_copy(copy, record);
    if (known)
        free_record(table_get(&audit->replacements, path));
    table_set(&audit->replacements, path, copy);
}

/* Most downloads have two records, the latest and a version, so one can restore the other. */
static bool find_replacements(void *context, const char *path, const struct stat *status,
                              struct error *error)
{
    struct audit *audit = context;
    SCOPED_FILE_RECORD struct file_record record = {0};
    SCOPED_URL struct url url = {0};
    SCOPED_FILE_REQUEST struct file_request request = {0};
    if (file_record_examine(&record, path, error) != RECORD_VALID || !record.hash.hex[0] ||
        !url_parse(&url, record.url, error))
        return true;
    file_request_init(&request, &audit->verification->policy, &url, &(struct headers){0});
    SCOPED char *version = file_record_version_path(audit->store, record.url, &record.hash);
    SCOPED char *latest = stored_file_record_path(audit->store, &request, NULL);
    SCOPED char *variant = stored_file_record_path(audit->store, &request, record.variant);
    offer_replacement(audit, version, &record);
    if (record.repeatable) {
        offer_replacement(audit, latest, &record);
        offer_replacement(audit, variant, &record);
    }
    return true;
}

static char *display(const char *text)
{
    SCOPED_URL struct url url = {0};
    return url_parse(&url, text, IGNORE_ERROR) ? url_display(&url) : url_redact(text);
}

static void handle_bad_record(struct audit *audit, const char *path)
{
    const struct file_record *replacement = table_get(&audit->replacements, path);
    SCOPED char *url = replacement ? display(replacement->url) : NULL;
    struct problem problem = {"record", url ? url : path + strlen(audit->store->root) + 1,
                              .cause = table_get(&audit->bad_records, path)};
    if (!audit->verification->repair) {
        verify_report(audit->verification, &problem);
        return;
    }
    struct error error;
    bool repaired;
    if (replacement) {
        quarantine_copy(audit->store, path);
        repaired = file_record_write(replacement, audit->store, path, &error);
        problem.remedy = "rebuilt from another record of that download";
    } else {
        repaired = quarantine_move(audit->store, path, &error) &&
                   error_set(&error, ERROR_UPSTREAM, "its URL is not known until a client asks");
    }
    verify_report_repair(audit->verification, problem, repaired ? NULL : &error);
}

/* Asks for the same bytes first. If upstream has changed them, updates the latest record. */
static bool fetch_again(struct audit *audit, const char *path, struct error *error)
{
    struct verification *verification = audit->verification;
    SCOPED_FILE_RECORD struct file_record record = {0};
    if (!file_record_read(&record, path))
        return true;
    if (record.status != 200) /* a 404 or a redirect, which the next request brings back */
        return evict_record(audit->store, path, &record.hash, error);
    if (!record.repeatable)
        return error_set(error, ERROR_UPSTREAM,
                         "it was asked for with a signature or with headers");
    struct file_pin pin = {record.url, record.hash, .size = (uint64_t)record.size};
    if (sync_item_restore_file(&verification->policy, &pin, &verification->progress, error))
        return true;
    if (!verify_is_final(error) || error->upstream_status ||
        !strstr(path, "/" FILE_RECORDS_LATEST "/"))
        return false;
    CLEANUP(sync_item_free) struct sync_item item = {SYNC_FILE, .url = text_copy(record.url)};
    if (!sync_item_run(&verification->policy, &item, &verification->progress,
                       &(struct sync_items){0}, error))
        return false;
    return error_set(error, ERROR_UPSTREAM,
                     "upstream has changed it, and the mirror now has the new content");
}

static bool repair_blob(struct audit *audit, const struct sha256 *hash,
                        const struct strings *records, struct error *error)
{
    SCOPED char *path = blob_path(audit->store, hash);
    SCOPED_IN_USE struct in_use in_use = in_use_mark(audit->store, hash->hex);
    if (blob_examine(audit->store, hash) == BLOB_DAMAGED &&
        !quarantine_move(audit->store, path, error))
        return false;
    bool failed = false;
    for (size_t i = 0; i < records->count && !fs_exists(path); i++) {
        struct error failure;
        if (fetch_again(audit, records->items[i], &failure))
            continue;
        if (!failed || !verify_is_final(&failure))
            *error = failure;
        failed = true;
    }
    if (fs_exists(path) || !failed)
        return true;
    /* If a later repair may succeed, the records stay, so that `verify` reports it again. */
    struct error failure;
    for (size_t i = 0; verify_is_final(error) && i < records->count; i++)
        if (!evict_record(audit->store, records->items[i], hash, &failure))
            *error = failure;
    return false;
}

static void handle_bad_blob(struct audit *audit, const char *hex)
{
    const struct strings *records = table_get(&audit->bad_blobs, hex);
    struct sha256 hash;
    INVARIANT(sha256_parse(&hash, hex));
    SCOPED_FILE_RECORD struct file_record record = {0};
    bool named = records->count && file_record_read(&record, records->items[0]);
    enum blob_state state = blob_examine(audit->store, &hash);
    if (state == BLOB_VALID || (state == BLOB_ABSENT && !named))
        return; /* a server has fetched it again, or collected it */
    SCOPED char *path = blob_path(audit->store, &hash);
    SCOPED char *url = named ? display(record.url) : text_format("sha256:%s", hex);
    SCOPED char *cause =
        text_format("%s %s", path, state == BLOB_ABSENT ? "is missing" : "does not match its hash");
    struct problem problem = {"file", url, .cause = cause};
    if (!audit->verification->repair) {
        verify_report(audit->verification, &problem);
        return;
    }
    struct error error;
    bool repaired = repair_blob(audit, &hash, records, &error);
    problem.remedy = fs_exists(path) ? "fetched again" : "moved to damaged/; no download needs it";
    verify_report_repair(audit->verification, problem, repaired ? NULL : &error);
}

bool verify_files(struct verification *verification, struct error *error)
{
    CLEANUP(audit_free)
    struct audit audit = {verification, .store = &verification->policy.mirror->store};
    if (verification->announce)
        verification->announce("the files");
    if (!visit(&audit, BLOB_DIRECTORY, check_blob, error) ||
        !visit_records(&audit, check_record, error) ||
        (audit.bad_paths.count && !visit_records(&audit, find_replacements, error)))
        return false;
    for (size_t i = 0; i < audit.bad_paths.count; i++) {
        const char *path = audit.bad_paths.items[i];
        const struct file_record *replacement = table_get(&audit.replacements, path);
        handle_bad_record(&audit, path);
        if (verification->repair && replacement &&
            table_get(&audit.bad_blobs, replacement->hash.hex))
            strings_add(add_bad_blob(&audit, &replacement->hash), path);
    }
    for (size_t i = 0; i < audit.bad_hashes.count; i++)
        handle_bad_blob(&audit, audit.bad_hashes.items[i]);
    return true;
}
