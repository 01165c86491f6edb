/* Every pin in a lock can be found, and neither order nor repeated lines make a difference. */
#include "fuzz.h"

#include "depmirror/lock/lock.h"

#define NAME "depmirror.lock"

static void check_same_refs(const struct repo_pins *pins, const struct repo_pins *other)
{
    INVARIANT(other && text_equal(pins->head, other->head));
    INVARIANT(pins->refs.count == other->refs.count && pins->commits.count == other->commits.count);
    for (size_t i = 0; i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        const struct ref_pin *twin = &other->refs.items[i];
        INVARIANT(text_equal(pin->name, "HEAD") ? !pins->head : ref_name_is_valid(pin->name));
        INVARIANT(!oid_is_zero(&pin->commit) && text_equal(pin->name, twin->name));
        INVARIANT(oid_equal(&pin->commit, &twin->commit) && oid_equal(&pin->tag, &twin->tag));
        for (size_t j = 0; j < i; j++) {
            const char *rest = text_after(pin->name, pins->refs.items[j].name);
            INVARIANT(!rest || (*rest && *rest != '/'));
        }
    }
}

static void check_same_file(const struct file_pin *pin, const struct lock *other)
{
    SCOPED_URL struct url url = {0};
    struct error error = {0};
    if (strlen(pin->url) > URL_LIMIT) /* escapes made it grow */
        return;
    INVARIANT(url_parse(&url, pin->url, &error));
    const struct file_pin *twin = lock_find_file(other, &url);
    INVARIANT(twin && text_equal(pin->hash.hex, twin->hash.hex) && pin->size == twin->size);
}

static struct buffer backwards_and_twice(const char *text)
{
    struct buffer result = {0};
    SCOPED_STRINGS struct strings lines = {0};
    strings_split(&lines, text, "\r\n");
    for (size_t i = lines.count; i-- > 0;)
        buffer_format(&result, "%s\r\n%s\n", lines.items[i], lines.items[i]);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(lock_free) struct lock lock = {0};
    CLEANUP(lock_free) struct lock other = {0};
    struct error error = {0};
    if (!lock_parse(&lock, NAME, (const char *)data, size, &error)) {
        INVARIANT(error.kind == ERROR_INPUT && text_after(error.cause, NAME ":"));
        return 0;
    }

    SCOPED_BUFFER struct buffer input = fuzz_buffer(data, size);
    SCOPED_BUFFER struct buffer shuffled = backwards_and_twice(input.data);
    INVARIANT(lock_parse(&other, NAME, buffer_text(&shuffled), shuffled.length, &error));
    INVARIANT(lock.repos.count == other.repos.count && lock.files.count == other.files.count);
    for (size_t i = 0; i < lock.repos.count; i++)
        check_same_refs(lock.repos.items[i], lock_find_repo(&other, &lock.repos.items[i]->repo));
    for (size_t i = 0; i < lock.files.count; i++)
        check_same_file(lock.files.items[i], &other);
    return 0;
}
