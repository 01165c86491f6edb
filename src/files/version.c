#include "version.h"

#include "depmirror/http/conditional.h"

#include <inttypes.h>

void version_ask_from(const struct version *version, uint64_t offset, struct headers *headers)
{
    headers_set(headers, "Range", "bytes=%" PRIu64 "-", offset);
    if (version->validator && !version->has_known_hash)
        headers_add(headers, "If-Range", version->validator);
}

bool version_accepts(const struct version *version, const struct headers *response)
{
    if (version->has_known_hash)
        return true;
    /* Some servers ignore If-Range. A weak ETag can also show a change that the date does not. */
    const char *validator = conditional_validator(response);
    const char *tag = headers_get(response, "ETag");
    return version->validator && (!validator || text_equal(validator, version->validator)) &&
           (!tag || !version->tag || text_equal(tag, version->tag));
}

bool version_continues(const struct version *version, const struct transfer *transfer,
                       uint64_t offset)
{
    const char *range = headers_get(&transfer->headers, "Content-Range");
    int64_t start;
    int64_t total;
    return transfer->status == 206 && conditional_parse_content_range(range, &start, &total) &&
           start == (int64_t)offset && (version->size < 0 || version->size == total) &&
           version_accepts(version, &transfer->headers);
}

bool version_differs(const struct version *version, const struct transfer *transfer)
{
    return (transfer->status == 200 || transfer->status == 206) && version->validator &&
           !version_accepts(version, &transfer->headers);
}

int64_t version_size_in(const struct transfer *transfer)
{
    const char *range = headers_get(&transfer->headers, "Content-Range");
    int64_t start;
    int64_t total;
    if (transfer->status == 200)
        return transfer->length;
    return conditional_parse_content_range(range, &start, &total) ? total : -1;
}
