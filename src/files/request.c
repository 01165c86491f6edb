#include "depmirror/files/request.h"

#include "depmirror/base/fs.h"
#include "depmirror/store/blob.h"

#include <stdlib.h>
#include <string.h>

static bool is_credential(const char *name)
{
    static const char *const marks[] = {"auth", "cookie",     "token",     "secret", "passw",
                                        "key",  "credential", "signature", "session"};
    if (text_after_nocase(name, "Proxy-") || text_after_nocase(name, "npm-"))
        return false;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strcasestr(name, marks[i]))
            return true;
    return false;
}

/* Fields that we answer ourselves, or that only trace a request. */
static bool is_withheld(const char *name)
{
    static const char *const names[] = {"Accept-Encoding",
                                        "Range",
                                        "Cache-Control",
                                        "Pragma",
                                        "Content-Type",
                                        "Via",
                                        "Forwarded",
                                        "X-Request-Id",
                                        "Traceparent",
                                        "Tracestate",
                                        "Priority",
                                        "DNT",
                                        "Upgrade-Insecure-Requests",
                                        NULL};
    static const char *const prefixes[] = {"If-", "X-Forwarded-", "Sec-", "npm-", "pacote-"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after_nocase(name, prefixes[i]))
            return true;
    return text_is_one_of(name, names) || is_credential(name);
}

/* Fields that matter only if upstream's Vary says so. Any other may be a secret of some kind. */
static bool is_ordinary(const char *name)
{
    static const char *const names[] = {
        "Accept",  "Accept-Language", "Accept-Charset", "User-Agent",
        "Referer", "Origin",          "Git-Protocol",   NULL};
    return text_is_one_of(name, names);
}

bool file_request_has_credentials(const struct url *url, const struct headers *client)
{
    for (size_t i = 0; i < client->count; i++)
        if (is_credential(client->items[i].name))
            return true;
    return url->user_info != NULL;
}

void file_request_init(struct file_request *request, const struct mirror *mirror,
                       const struct url *url, const struct headers *client)
{
    *request = (struct file_request){.pin = lock_find_file(&mirror->lock, url), .mirror = mirror};
    url_copy(&request->url, url);
    text_replace(&request->url.user_info, NULL);

    SCOPED_HEADERS struct headers offered = {0};
    SCOPED_STRINGS struct strings unknown = {0};
    headers_add_end_to_end(&offered, client);
    for (size_t i = 0; i < offered.count; i++) {
        struct header *field = &offered.items[i];
        if (is_withheld(field->name))
            continue;
        headers_add(&request->headers, field->name, field->value);
        text_lower(field->name);
        if (!is_ordinary(field->name))
            strings_add_owned(&unknown, text_format("\n%s: %s", field->name, field->value));
    }
    if (!headers_get(&request->headers, "Accept"))
        headers_add(&request->headers, "Accept", "*/*");

    SCOPED char *text = url_text(url);
    struct buffer key = {0};
    buffer_add_text(&key, text);
    strings_sort(&unknown);
    for (size_t i = 0; i < unknown.count; i++)
        buffer_add_text(&key, unknown.items[i]);
    request->key = buffer_take(&key);
    request->plain = unknown.count == 0;
}

void file_request_copy(struct file_request *copy, const struct file_request *request)
{
    *copy = *request;
    copy->key = text_copy(request->key);
    copy->headers = (struct headers){0};
    headers_add_all(&copy->headers, &request->headers);
    url_copy(&copy->url, &request->url);
}

void file_request_free(struct file_request *request)
{
    url_free(&request->url);
    headers_free(&request->headers);
    free(request->key);
    *request = (struct file_request){0};
}

/* The hash of the User-Agent comes last, on its own, so that it can be left out of a comparison. */
char *file_request_variant(const struct file_request *request, const char *vary)
{
    SCOPED_STRINGS struct strings names = {0};
    SCOPED_BUFFER struct buffer values = {0};
    SCOPED_BUFFER struct buffer agent = {0};
    strings_split(&names, vary, ",");
    for (size_t i = 0; i < names.count; i++)
        for (size_t j = 0; j < request->headers.count; j++)
            if (strcasecmp(request->headers.items[j].name, names.items[i]) == 0)
                buffer_format(text_equal(names.items[i], "user-agent") ? &agent : &values,
                              "%s: %s\n", names.items[i], request->headers.items[j].value);
    return text_format("%s-%.16s", digest_of_text(buffer_text(&values)).hex,
                       digest_of_text(buffer_text(&agent)).hex);
}

bool file_request_matches(const struct file_request *request, const struct file_record *record)
{
    if (request->pin || !record->vary)
        return true;
    SCOPED char *variant = file_request_variant(request, record->vary);
    size_t length = request->any_agent ? strcspn(variant, "-") : strlen(variant);
    return strncmp(variant, record->variant, length) == 0;
}

/* The latest answer is under the request's key, and each one that varies under its variant too. */
static char *record_key(const struct file_request *request, const char *variant)
{
    return text_format("%s %s %s", request->head_only ? "HEAD" : "GET", variant ? variant : "-",
                       request->key);
}

static bool find_record(struct file_record *record, const struct store *store,
                        const struct file_request *request, struct evidence *evidence)
{
    if (request->pin)
        return file_record_load_version(record, store, request->pin->url, &request->pin->hash,
                                        evidence) &&
               (uint64_t)record->size == request->pin->size;

    SCOPED char *key = record_key(request, NULL);
    if (!file_record_load(record, store, key, evidence))
        return false;
    if (file_request_matches(request, record))
        return true;
    SCOPED char *variant = file_request_variant(request, record->vary);
    SCOPED char *variant_key = record_key(request, variant);
    file_record_free(record);
    return file_record_load(record, store, variant_key, evidence) &&
           file_request_matches(request, record);
}

bool stored_file_find(struct stored_file *file, const struct store *store,
                      const struct file_request *request)
{
    *file = (struct stored_file){.fd = -1};
    bool found = find_record(&file->record, store, request, &file->evidence);
    if (found && !request->head_only) {
        SCOPED char *path = blob_path(store, &file->record.hash);
        evidence_add_file(&file->evidence, path);
        file->fd = blob_open(store, &file->record.hash, (uint64_t)file->record.size);
        found = file->fd >= 0;
    }
    if (!found)
        stored_file_free(file);
    return found;
}

void stored_file_free(struct stored_file *file)
{
    if (file->record.status)
        fs_close(&file->fd);
    file_record_free(&file->record);
    evidence_free(&file->evidence);
}

bool stored_file_save(const struct file_record *record, const struct store *store,
                      const struct file_request *request, struct error *error)
{
    SCOPED char *key = record_key(request, NULL);
    SCOPED char *variant_key = record_key(request, record->variant);
    /* An error for one variant must not hide the Vary by which the others are found. */
    SCOPED_FILE_RECORD struct file_record latest = {0};
    bool was_good = record->status != 200 && file_record_load(&latest, store, key, NULL) &&
                    latest.status == 200;
    bool displaces = was_good && !file_request_matches(request, &latest);
    /* Nor may it replace content that could not be read just now, or that awaits a repair. */
    if (was_good && !displaces)
        return true;
    return (!record->variant || file_record_save(record, store, variant_key, error)) &&
           (displaces || file_record_save(record, store, key, error));
}

char *stored_file_record_path(const struct store *store, const struct file_request *request,
                              const char *variant)
{
    SCOPED char *key = record_key(request, variant);
    return file_record_path(store, key);
}
