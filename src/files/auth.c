#include "depmirror/files/auth.h"

#include "depmirror/auth/auth.h"
#include "depmirror/files/kind.h"
#include "depmirror/files/stored.h"
#include "depmirror/http/conditional.h"
#include "depmirror/http/credentials.h"
#include "depmirror/store/grants.h"

#include <string.h>

#define SMALL_FILE (1 << 20)

bool file_has_private_copy(const struct file_request *request)
{
    const struct mirror *private = mirror_private(request->policy.mirror, false, IGNORE_ERROR);
    SCOPED_STORED_FILE struct stored_file file = {0};
    return private ? stored_file_find(&file, &private->store, request)
                   : auth_store_is_unreadable(request->policy.mirror);
}

bool file_may_be_private(const struct file_request *request, const struct error *failure)
{
    SCOPED char *url = url_unsigned(&request->url);
    return error_is_outage(failure) && (auth_hides_miss(request->policy.mirror, url, failure) ||
                                        file_has_private_copy(request));
}

/* Whether the rest of the answer is the pinned content. */
static bool read_and_compare(struct transfer *transfer, const struct file_pin *pin, bool *same,
                             struct error *error)
{
    struct digest *digest = digest_new();
    const char *data;
    ssize_t length = 0;
    for (uint64_t total = 0;
         total <= pin->size && (length = transfer_read(transfer, &data, error)) > 0;
         total += (uint64_t)length)
        digest_add(digest, data, (size_t)length);
    *same = length == 0 && text_equal(digest_result(digest).hex, pin->hash.hex);
    digest_free(digest);
    return length >= 0;
}

enum likeness {
    DIFFERENT,
    SAME_SIZE, /* A large file, whose content was not compared. */
    SAME,
};

/* If the answer varies by credentials, one ETag may stand for different bytes. */
static bool has_stored_etag(const struct file_request *request, const struct headers *answer)
{
    SCOPED_STORED_FILE struct stored_file stored = {0};
    const char *tag = headers_get(answer, "ETag");
    if (!tag || text_after(tag, "W/") ||
        !stored_file_find_pin(&stored, file_request_store(request), request->pin))
        return false;
    const char *vary = stored.record.vary;
    return text_equal(tag, headers_get(&stored.record.headers, "ETag")) &&
           !(vary && (strchr(vary, '*') || credentials_is_field(vary)));
}

/* Compares a small file with the pin by its hash, and a large one by its size and ETag. */
static bool sample(const struct file_request *request, const struct retry *retry, bool forward_pin,
                   enum likeness *likeness, struct error *error)
{
    const struct file_pin *pin = request->pin;
    bool in_part = request->resource || pin->size > SMALL_FILE;
    SCOPED_HEADERS struct headers headers = {0};
    headers_add_all(&headers, &request->headers);
    if (forward_pin)
        file_request_forward_pin(request, &headers);
    if (in_part && pin->size)
        headers_add(&headers, "Range", "bytes=0-0");
    SCOPED char *subject = file_request_subject(request);
    struct transfer_request original = {"GET",
                                        retry_source(retry),
                                        &headers,
                                        retry_options(retry),
                                        .follow = transfer_follow_secure,
                                        .subject = subject};
    SCOPED_TRANSFER struct transfer transfer = {0};
    if (!file_request_open(&transfer, request, &original, retry->progress, error))
        return false;
    if (transfer.status != 200 && transfer.status != 206)
        return transfer_status_error(&transfer, error);
    int64_t start;
    int64_t size = transfer.length;
    if (transfer.status == 206 &&
        !conditional_parse_content_range(headers_get(&transfer.headers, "Content-Range"), &start,
                                         &size))
        size = -1;
    /* An image's digest comes without a size, but the registry repeats it. */
    const char *digest = headers_get(&transfer.headers, "Docker-Content-Digest");
    bool same =
        (size >= 0 && (uint64_t)size == pin->size) ||
        (request->resource && digest && text_equal(text_after(digest, "sha256:"), pin->hash.hex));
    if (!request->resource && (size < 0 || (same && !in_part)) &&
        !read_and_compare(&transfer, pin, &same, error))
        return false;
    bool by_size = same && in_part && size >= 0 && !request->resource &&
                   !has_stored_etag(request, &transfer.headers);
    *likeness = by_size ? SAME_SIZE : same ? SAME : DIFFERENT;
    return same || !kind_is_html(&transfer.headers) || kind_page_error(error);
}

struct question {
    const struct file_request *request;
    bool *must_download;
};

/* A 200 may be anything, such as a refusal in JSON. So a 200 alone never proves access. */
static bool probe(const void *context, const struct retry *retry, struct error *error)
{
    const struct question *question = context;
    struct file_request request = *question->request;
    request.policy = *retry->policy;
    SCOPED char *resource = file_request_resource(&request);
    bool has_grant =
        grant_find(file_request_store(&request), resource, &request.policy.credentials);
    enum likeness likeness = DIFFERENT;
    /* A mirror above us may have a grant that we lack, and will be asked for this pin anyway. */
    if (!sample(&request, retry, !has_grant, &likeness, error))
        return false;
    if (likeness == SAME || (likeness == SAME_SIZE && has_grant))
        return true;
    *question->must_download = likeness == SAME_SIZE;
    if (likeness == SAME_SIZE)
        return error_set(error, ERROR_UNSUPPORTED,
                         "only a download of the whole file can prove access");
    if (!request.resource && !has_grant)
        return error_set(error, ERROR_UPSTREAM,
                         "upstream does not give these credentials the pinned content");
    /* A registry or LFS server said yes, or the file has changed. Anonymous clients must get no. */
    request.policy.credentials = (struct strings){0};
    if (!sample(&request, retry, false, &likeness, error))
        return error->kind == ERROR_UPSTREAM;
    return error_set(error, ERROR_UPSTREAM,
                     "upstream gives these credentials the same answer as an anonymous client");
}

bool file_auth_check(struct file_request *request, struct error *error)
{
    SCOPED char *resource = file_request_resource(request);
    struct question question = {request, &request->must_download};
    if (auth_check(&(struct auth_check){&request->policy, resource, file_request_source(request),
                                        probe, &question},
                   error) ||
        request->must_download)
        return true;
    if (error->kind == ERROR_UPSTREAM)
        stored_file_forget(request);
    return false;
}
