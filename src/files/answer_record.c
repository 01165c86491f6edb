#include "depmirror/files/answer_record.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/lines.h"
#include "depmirror/files/stored.h"
#include "depmirror/http/credentials.h"
#include "depmirror/store/in_use.h"
#include "partial.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

/* Whether a header is about caches, servers, limits or browsers, and not about the answer. */
static bool is_incidental(const char *lower_name)
{
    static const char *const patterns[] = {
        "*cache*",    "*limit*",       "*trace*",    "*time*",     "*timing*",   "*duration*",
        "*latency*",  "*server*",      "*served*",   "*policy*",   "*security*", "*nonce*",
        "*-pop",      "*-ray",         "*-ref",      "*-options",  "*-node",     "*backend*",
        "*upstream*", "*powered*",     "*region*",   "*-ip",       "*date",      "access-control-*",
        "cf-*",       "report*",       "x-amz-cf-*", "x-amz-id-*", "x-varnish*", "x-xss-*",
        "x-ua-*",     "x-guploader-*", "x-fastly-*", "x-azure-*",  "*-uuid",     "accept-ranges",
        "age",        "expires",       "nel",        "p3p",        "pragma",     "retry-after",
        "vary"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], lower_name, 0) == 0)
            return true;
    return false;
}

/* The Location without user info and signature. It stays relative if it was, which clients notice.
 */
static char *location_to_pin(const struct url *base, const char *location, bool *is_signed)
{
    SCOPED_URL struct url target = {0};
    if (!url_resolve(&target, base, location, IGNORE_ERROR))
        return strpbrk(location, "?@") ? NULL : text_copy(location);
    *is_signed = url_is_signed(&target) || target.user_info;
    if (!*is_signed)
        return text_copy(location);
    SCOPED char *bare = url_unsigned(&target);
    SCOPED char *origin = url_origin(&target);
    return text_copy(url_is_relative(location) ? text_after(bare, origin) : bare);
}

static void choose_headers(struct answer_pin *pin, const struct policy *policy,
                           const struct headers *given)
{
    SCOPED_STRINGS struct strings lines = {0};
    for (size_t i = 0; i < given->count; i++) {
        const struct header *field = &given->items[i];
        SCOPED char *name = text_copy(field->name);
        text_lower(name);
        bool is_of_body = text_equal(name, "content-type") && pin->status != 200;
        /* A query may be a signature. */
        if (!is_incidental(name) && !is_of_body && !text_equal(name, "location") &&
            !policy_ignores_header(policy, name) && !credentials_is_field(name) &&
            !strchr(field->value, '?'))
            strings_add_owned(&lines, text_format("%s: %s", name, field->value));
    }
    strings_sort(&lines);
    for (size_t i = 0; i < lines.count; i++)
        headers_add_line(&pin->headers, lines.items[i]);
}

bool answer_record_to_pin(struct answer_pin *pin, const struct file_request *request,
                          const struct file_record *record)
{
    *pin = (struct answer_pin){url_unsigned(&request->url), request->head_only, record->status,
                               .is_private = policy_is_private(&request->policy)};
    if (file_record_is_redirect(record)) {
        SCOPED char *location =
            location_to_pin(file_request_source(request), headers_get(&record->headers, "Location"),
                            &pin->is_signed);
        /* An absolute Location's query may be a signature of a kind that we do not know. */
        bool may_be_secret = location && pin->is_private && !pin->is_signed &&
                             !url_is_relative(location) && strchr(location, '?');
        if (!location || may_be_secret || record->dead_end)
            return false;
        headers_add(&pin->headers, "location", location);
    } else if (record->status != 200 || !request->head_only) {
        return false;
    } else if (record->size >= 0) {
        headers_set(&pin->headers, "content-length", "%" PRId64, record->size);
    }
    choose_headers(pin, &request->policy, &record->headers);
    SCOPED char *line = answer_pin_format(pin);
    return strlen(line) < LINE_LIMIT;
}

bool answer_record_absence(struct answer_pin *pin, const struct file_request *request, int status,
                           const struct headers *headers)
{
    /* Clients read these. The other headers of an error describe its body, or change each time. */
    static const char *const kept[] = {"x-error-code", "x-repo-commit"};
    *pin = (struct answer_pin){0};
    /* A pin ignores the signature, and a 403 may mean only that this one has expired. */
    if (!status_is_absence(status) || request->pin ||
        !policy_may_store_download(&request->policy) ||
        (status == 403 && url_is_signed(&request->url)))
        return false;
    *pin = (struct answer_pin){url_unsigned(&request->url), request->is_head, status,
                               .is_private = request->policy.credentials.count > 0};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (headers_get(headers, kept[i]))
            headers_add(&pin->headers, kept[i], headers_get(headers, kept[i]));
    SCOPED char *line = answer_pin_format(pin);
    if (strlen(line) >= LINE_LIMIT)
        answer_pin_free(pin);
    return pin->url != NULL;
}

struct file_record answer_record_from_pin(const struct answer_pin *pin)
{
    const char *length = headers_get(&pin->headers, "Content-Length");
    uint64_t size = 0;
    bool has_size = pin->status != 200 || (length && text_to_number(length, &size));
    struct file_record record = {text_copy(pin->url), .status = pin->status,
                                 .size = has_size ? (int64_t)size : -1, .checked = clock_wall()};
    headers_add_end_to_end(&record.headers, &pin->headers);
    return record;
}

/* The answer to a GET has a body, which is empty here. */
static bool store_empty_body(const struct store *store, struct file_record *record,
                             struct error *error)
{
    struct partial body;
    bool stored = partial_open(&body, store, "empty", error) && partial_restart(&body, 0, error);
    record->hash = body.record.hash = digest_of_text("");
    stored = stored && partial_publish(&body, store, error);
    partial_close(&body, false);
    return stored;
}

bool answer_record_store(struct file_request *request, const struct answer_pin *pin,
                         struct error *error)
{
    const struct store *store = file_request_store(request);
    SCOPED_STORED_FILE struct stored_file latest = {0};
    file_request_set_pin(request, NULL);
    request->head_only = pin->is_head;
    /* The target of a signed redirect is found only through a lock. */
    if (pin->is_signed || stored_file_find(&latest, store, request))
        return true;
    SCOPED_FILE_RECORD struct file_record record = answer_record_from_pin(pin);
    SCOPED_IN_USE struct in_use in_use = in_use_mark(store, digest_of_text("").hex);
    return (pin->is_head || store_empty_body(store, &record, error)) &&
           stored_file_save(&record, store, request, error);
}
