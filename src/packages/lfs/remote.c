#include "depmirror/packages/lfs/remote.h"

#include "depmirror/auth/auth.h"
#include "depmirror/base/clock.h"
#include "depmirror/base/json.h"
#include "depmirror/base/memo.h"
#include "depmirror/http/credentials.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ANSWER_LIMIT (4 << 20)
#define LINK_LIMIT 16384
#define LONGEST_LIFETIME_S 3600
#define EXPIRY_MARGIN_S 5

/* Each value is a URL, followed by one line for each header field. */
static struct memo links = MEMO_INITIALIZER(8192);

/* One request to the batch API. */
struct query {
    const struct lfs_batch *batch;
    struct lfs_want *wants[LFS_BATCH_SIZE];
    size_t count;
    char *link; /* The last link in the response. */
};

static void query_free(struct query *query)
{
    free(query->link);
}

void lfs_want_fail(struct lfs_want *want, const struct error *failure)
{
    if (!want->failure)
        want->failure = NEW(struct error);
    *want->failure = *failure;
}

static char *link_key(const struct lfs_batch *batch, const struct lfs_object *object)
{
    SCOPED char *name = lfs_name_object(batch->endpoint, object);
    SCOPED_BUFFER struct buffer key = {0};
    buffer_add_text(&key, name);
    const struct strings *credentials = policy_upstream_credentials(batch->policy);
    for (size_t i = 0; i < credentials->count; i++)
        buffer_join(&key, "\n", credentials->items[i], NULL);
    return text_copy(digest_of_text(key.data).hex);
}

static char *cached_link(const struct lfs_batch *batch, const struct lfs_object *object)
{
    SCOPED char *key = link_key(batch, object);
    return memo_get(&links, key);
}

static const char *text_member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* Returns milliseconds. A wrong guess costs one refusal, and then we ask for a new link. */
static int64_t lifetime(const json_t *action)
{
    json_int_t seconds = json_integer_value(json_object_get(action, "expires_in"));
    const char *date = text_member(action, "expires_at");
    struct tm fields = {0};
    const char *zone = date && !seconds ? strptime(date, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;
    if (zone && fields.tm_year > 70) { /* Some servers send year 1 for "never". */
        strptime(zone + strspn(zone, ".0123456789"), "%z", &fields);
        long offset = fields.tm_gmtoff;
        seconds = timegm(&fields) - offset - clock_wall() / 1000;
    } else if (!seconds) {
        seconds = LONGEST_LIFETIME_S;
    }
    return (MIN(MAX(seconds, 0), LONGEST_LIFETIME_S) - EXPIRY_MARGIN_S) * 1000;
}

static char *make_link(const struct lfs_batch *batch, const json_t *entry, const json_t *action,
                       const struct url *answered)
{
    const char *href = text_member(action, "href");
    SCOPED_URL struct url url = {0};
    SCOPED_URL struct url endpoint = {0};
    /* The error is dropped, because it would quote the secret link. */
    if (!href || !url_resolve(&url, answered, href, IGNORE_ERROR) ||
        !url_parse(&endpoint, batch->endpoint, IGNORE_ERROR))
        return NULL;
    SCOPED_HEADERS struct headers given = {0};
    SCOPED_HEADERS struct headers headers = {0};
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(action, "header"), name, value)
    {
        if (json_is_string(value) && header_is_valid(name, json_string_value(value)))
            headers_add(&given, name, json_string_value(value));
    }
    headers_add_end_to_end(&headers, &given);
    SCOPED_STRINGS struct strings in_url = {0};
    credentials_collect(&in_url, &url, &(struct headers){0});
    if (!headers_get(&headers, "Authorization")) {
        bool needs_ours = !in_url.count && url_same_origin(&url, &endpoint) &&
                          !json_is_true(json_object_get(entry, "authenticated"));
        credentials_put(needs_ours ? policy_upstream_credentials(batch->policy) : &in_url,
                        &headers);
    }

    SCOPED char *text = url_text(&url);
    SCOPED_BUFFER struct buffer link = {0};
    buffer_add_text(&link, text);
    for (size_t i = 0; i < headers.count; i++)
        buffer_join(&link, "\n", headers.items[i].name, ": ", headers.items[i].value, NULL);
    return link.length <= LINK_LIMIT ? buffer_take(&link) : NULL;
}

static void parse_denial(struct lfs_want *want, const json_t *denial)
{
    json_int_t code = json_integer_value(json_object_get(denial, "code"));
    const char *message = text_member(denial, "message");
    int status = code >= 400 && code < 600 ? (int)code : 0;
    struct error error;
    error_set(&error, transfer_status_is_transient(status) ? ERROR_TRANSIENT : ERROR_UPSTREAM,
              "upstream gives no link for it%s%.200s", message ? ": " : "", message ? message : "");
    text_sanitize(error.cause);
    error.upstream_status = status;
    lfs_want_fail(want, &error);
}

static void parse_entry(struct query *query, struct lfs_want *want, const json_t *entries,
                        const struct url *answered)
{
    const json_t *entry = NULL;
    for (size_t i = 0; !entry && i < json_array_size(entries); i++)
        if (text_equal(text_member(json_array_get(entries, i), "oid"), want->object.id.hex))
            entry = json_array_get(entries, i);
    const json_t *action = json_object_get(json_object_get(entry, "actions"), "download");
    char *link = make_link(query->batch, entry, action, answered);
    if (!link) {
        parse_denial(want, json_object_get(entry, "error"));
        return;
    }
    SCOPED char *key = link_key(query->batch, &want->object);
    memo_set(&links, key, link, lifetime(action));
    free(query->link);
    query->link = link;
}

static bool parse_response(struct query *query, struct transfer *transfer, struct error *error)
{
    SCOPED_BUFFER struct buffer body = {0};
    struct error refusal;
    transfer_status_error(transfer, &refusal); /* This needs the body unread. */
    bool whole = transfer_read_all(transfer, ANSWER_LIMIT, &body, error);
    json_auto_t *answer = whole ? json_loadb(buffer_text(&body), body.length, 0, NULL) : NULL;
    if (transfer->status != 200) {
        const char *message = text_member(answer, "message");
        *error = refusal;
        if (message)
            error_prefix(error, "%.200s", message);
        text_sanitize(error->cause);
        return false;
    }
    if (!whole)
        return false;
    const json_t *entries = json_object_get(answer, "objects");
    if (!json_is_array(entries))
        return error_set(error, ERROR_UPSTREAM, "upstream's answer is not from an LFS server");
    for (size_t i = 0; i < query->count; i++)
        parse_entry(query, query->wants[i], entries, &transfer->url);
    return true;
}

static void write_query(const struct query *query, struct buffer *body)
{
    buffer_add_text(body, "{\"operation\":\"download\",\"transfers\":[\"basic\"],\"objects\":[");
    for (size_t i = 0; i < query->count; i++)
        buffer_format(body, "%s{\"oid\":\"%s\",\"size\":%" PRIu64 "}", i ? "," : "",
                      query->wants[i]->object.id.hex, query->wants[i]->object.size);
    buffer_add_text(body, "]}");
}

static bool batch_url(struct url *url, const struct lfs_batch *batch, struct error *error)
{
    SCOPED char *text = text_format("%s" LFS_BATCH_PATH, batch->endpoint);
    return url_parse(url, text, error);
}

/* Follows redirects itself, to resend the body and keep the credentials from other origins. */
static bool send_query(struct query *query, struct transfer_options options,
                       struct progress *progress, struct error *error)
{
    const struct lfs_batch *batch = query->batch;
    SCOPED_BUFFER struct buffer body = {0};
    SCOPED_URL struct url url = {0};
    if (!batch_url(&url, batch, error))
        return false;
    write_query(query, &body);
    bool same_origin = true;
    for (int redirects = 0; redirects <= REDIRECT_LIMIT; redirects++) {
        SCOPED_HEADERS struct headers headers = {0};
        SCOPED_TRANSFER struct transfer transfer = {0};
        SCOPED_URL struct url next = {0};
        headers_add(&headers, "Accept", LFS_MEDIA_TYPE);
        headers_add(&headers, "Content-Type", LFS_MEDIA_TYPE);
        const char *agent = batch->policy->user_agent;
        headers_add(&headers, "User-Agent",
                    text_after(agent, "git-lfs/") ? agent : "git-lfs/3 (depmirror)");
        if (same_origin)
            credentials_put(policy_upstream_credentials(batch->policy), &headers);
        struct transfer_request request = {
            "POST", &url, &headers, options, .subject = batch->endpoint, .body = &body};
        if (!transfer_open(&transfer, batch->policy, &request, progress, error))
            return false;
        if (transfer.status / 100 != 3 || !transfer_location(&transfer, &next) ||
            !transfer_follow_secure(&url, &next))
            return parse_response(query, &transfer, error);
        same_origin = same_origin && url_same_origin(&url, &next);
        url_free(&url);
        url_copy(&url, &next);
    }
    return error_set(error, ERROR_UPSTREAM, "more than %d redirects", REDIRECT_LIMIT);
}

static bool send_with_retries(struct query *query, struct progress *progress, struct error *error)
{
    const struct policy *policy = query->batch->policy;
    SCOPED_URL struct url url = {0};
    SCOPED_RETRY struct retry retry = {0};
    if (!policy_allows_upstream(policy, error) || !batch_url(&url, query->batch, error))
        return false;
    retry_init(&retry, policy, &url, FALLBACK_NONE, progress);
    retry.options.forward_refusal = policy_wants_refusal(policy);
    while (!send_query(query, retry_options(&retry), progress, error))
        if (!retry_again(&retry, false, error))
            return false;
    retry_succeeded(&retry);
    return true;
}

bool lfs_remote_prepare(const struct lfs_batch *batch, struct progress *progress,
                        struct error *error)
{
    SCOPED_PROGRESS struct progress own = progress_new();
    bool asked = true;
    for (size_t at = 0; asked && at < batch->count;) {
        CLEANUP(query_free) struct query query = {.batch = batch};
        for (; at < batch->count && query.count < LFS_BATCH_SIZE; at++) {
            struct lfs_want *want = &batch->wants[at];
            SCOPED char *link = cached_link(batch, &want->object);
            if (!want->stored && !want->failure && !link)
                query.wants[query.count++] = want;
        }
        asked = !query.count || send_with_retries(&query, progress ? progress : &own, error);
    }
    return asked;
}

/* Sets `linked` if any object gets a link. It uses copies, so the wants do not change. */
static bool probe_once(const struct lfs_batch *batch, const struct retry *retry, bool *linked,
                       struct error *error)
{
    CLEANUP(query_free) struct query query = {.batch = batch};
    struct lfs_want wants[LFS_BATCH_SIZE] = {0};
    for (size_t i = 0; i < batch->count && query.count < LFS_BATCH_SIZE; i++) {
        wants[query.count].object = batch->wants[i].object;
        query.wants[query.count] = &wants[query.count];
        query.count += !batch->wants[i].stored;
    }
    bool answered = send_query(&query, retry_options(retry), retry->progress, error);
    for (size_t i = 0; i < query.count; i++)
        free(wants[i].failure);
    *linked = query.link != NULL;
    return answered;
}

/*
 * Some servers answer 200 to everybody. So the credentials count as accepted only if they get a
 * link, or if an anonymous request is refused.
 */
static bool probe(const void *context, const struct retry *retry, struct error *error)
{
    struct lfs_batch batch = *(const struct lfs_batch *)context;
    bool linked;
    if (!probe_once(&batch, retry, &linked, error))
        return false;
    if (linked)
        return true;
    struct policy anonymous = *batch.policy;
    anonymous.credentials = (struct strings){0};
    batch.policy = &anonymous;
    if (!probe_once(&batch, retry, &linked, error))
        return error_is_refusal(error);
    error_set(error, ERROR_UPSTREAM, "upstream gives these credentials no link for any of them");
    error->upstream_status = 404;
    return false;
}

bool lfs_remote_check_access(const struct lfs_batch *batch, struct error *error)
{
    SCOPED_URL struct url url = {0};
    return batch_url(&url, batch, error) &&
           auth_check(&(struct auth_check){batch->policy, batch->endpoint, &url, probe, batch},
                      error);
}

static bool open_link(struct transfer *transfer, const char *link,
                      const struct transfer_request *original, const struct policy *policy,
                      struct progress *progress, struct error *error)
{
    SCOPED_STRINGS struct strings lines = {0};
    SCOPED_HEADERS struct headers headers = {0};
    SCOPED_URL struct url url = {0};
    strings_split(&lines, link, "\n");
    if (!url_parse(&url, lines.items[0], error))
        return error_set(error, ERROR_UPSTREAM, "upstream's link for it is malformed");
    for (size_t i = 1; i < lines.count; i++)
        headers_add_line(&headers, lines.items[i]);
    for (size_t i = 0; i < original->headers->count; i++)
        if (!headers_get(&headers, original->headers->items[i].name))
            headers_add(&headers, original->headers->items[i].name,
                        original->headers->items[i].value);
    struct transfer_request request = *original;
    request.url = &url;
    request.headers = &headers;
    return transfer_open(transfer, policy, &request, progress, error);
}

bool lfs_remote_open(struct transfer *transfer, const struct file_request *request,
                     const struct transfer_request *original, struct progress *progress,
                     struct error *error)
{
    struct lfs_want want = {0};
    SCOPED char *endpoint = lfs_name_parse(original->url, &want.object);
    if (!endpoint)
        return error_set(error, ERROR_UPSTREAM, "that source is not an LFS endpoint");
    struct lfs_batch batch = {&request->policy, endpoint, &want, 1};
    /* A one-byte range tests the credentials. A cached link could outlive them, so skip it. */
    bool is_probe = text_equal(headers_get(original->headers, "Range"), "bytes=0-0");
    SCOPED char *known = is_probe ? NULL : cached_link(&batch, &want.object);
    if (known) {
        if (!open_link(transfer, known, original, &request->policy, progress, error))
            return false;
        if (transfer->status / 100 != 4 || transfer->status == 416 || transfer->status == 429)
            return true;
        transfer_close(transfer);
        *transfer = (struct transfer){0};
    }

    CLEANUP(query_free) struct query query = {&batch, {&want}, .count = 1};
    if (!send_query(&query, original->options, progress, error))
        return false;
    SCOPED struct error *failure = want.failure;
    if (failure)
        *error = *failure;
    return !failure && open_link(transfer, query.link, original, &request->policy, progress, error);
}
