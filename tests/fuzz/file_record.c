/* A record is refused whole, or is fit to serve and survives being written and read again. */
#include "fuzz.h"

#include "depmirror/store/file_record.h"

static bool read_record(struct file_record *record, const void *data, size_t size)
{
    SCOPED_FD int fd = fuzz_file(data, size);
    SCOPED char *path = text_format("/proc/self/fd/%d", fd);
    return file_record_read(record, path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_FILE_RECORD struct file_record record = {0};
    if (!read_record(&record, data, size)) {
        INVARIANT(!record.url && !record.headers.count);
        return 0;
    }
    INVARIANT(record.url && record.status >= 200 && record.status < 600 && record.size >= -1);
    /* The hash becomes a path. */
    INVARIANT(!record.hash.hex[0] ||
              (strspn(record.hash.hex, "0123456789abcdef") == 64 && record.size >= 0));
    for (size_t i = 0; i < record.headers.count; i++)
        INVARIANT(header_is_valid(record.headers.items[i].name, record.headers.items[i].value));

    SCOPED_FILE_RECORD struct file_record again = {0};
    SCOPED_BUFFER struct buffer text = {0};
    SCOPED_BUFFER struct buffer text_again = {0};
    file_record_format(&record, &text);
    INVARIANT(read_record(&again, text.data, text.length));
    file_record_format(&again, &text_again);
    INVARIANT(fuzz_same(&text, &text_again));
    INVARIANT(text_equal(record.hash.hex, again.hash.hex) && record.size == again.size);
    return 0;
}
