/* Header lines, which serve as both request and response, never select bytes that are not there. */
#include "fuzz.h"

#include "depmirror/http/conditional.h"

static void check_selection(const struct headers *fields, uint64_t size)
{
    struct selection chosen = conditional_select(fields, fields, size);
    if (chosen.status == 200) {
        INVARIANT(chosen.start == 0 && chosen.end == size);
    } else if (chosen.status == 206) {
        INVARIANT(headers_get(fields, "Range") && chosen.start < chosen.end && chosen.end <= size);
    } else {
        INVARIANT(chosen.status == 304 || chosen.status == 412 || chosen.status == 416);
        INVARIANT(chosen.start == chosen.end);
    }
}

/* One depmirror can resume a download from another. */
static void check_validator(const struct headers *response)
{
    const char *validator = conditional_validator(response);
    if (!validator)
        return;
    SCOPED_HEADERS struct headers request = {0};
    headers_add(&request, "Range", "bytes=5-");
    headers_add(&request, "If-Range", validator);
    struct selection chosen = conditional_select(&request, response, 10);
    INVARIANT(chosen.status == 206 && chosen.start == 5 && chosen.end == 10);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER struct buffer input = fuzz_buffer(data, size);
    SCOPED_STRINGS struct strings lines = {0};
    SCOPED_HEADERS struct headers fields = {0};
    strings_split(&lines, input.data, "\n");
    for (size_t i = 0; i < lines.count; i++)
        headers_add_line(&fields, lines.items[i]);

    static const uint64_t sizes[] = {0, 1, 1000, INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        check_selection(&fields, sizes[i]);
    check_validator(&fields);

    int64_t start;
    int64_t total;
    if (conditional_parse_content_range(headers_get(&fields, "Content-Range"), &start, &total))
        INVARIANT(start >= -1 && total >= 0);
    return 0;
}
