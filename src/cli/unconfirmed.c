#include "unconfirmed.h"

#include "depmirror/base/buffer.h"
#include "depmirror/base/json.h"
#include "depmirror/jobs/unconfirmed.h"

#include <stdio.h>

#define PINS_SHOWN 4

static void find(struct unconfirmed *found, const struct mirror *mirror, const char *lock_path)
{
    CLEANUP(lock_free) struct lock lock = {0};
    if (lock_load(&lock, lock_path, IGNORE_ERROR))
        unconfirmed_find(found, mirror, &lock);
}

void unconfirmed_warn(const struct mirror *mirror, const char *lock_path)
{
    CLEANUP(unconfirmed_free) struct unconfirmed found = {0};
    find(&found, mirror, lock_path);
    for (size_t i = 0; i < found.count; i++) {
        const struct strings *pins = &found.items[i].pins;
        SCOPED_BUFFER struct buffer line = {0};
        buffer_add_text(&line, found.items[i].url);
        for (size_t j = 0; j < MIN(pins->count, PINS_SHOWN); j++)
            buffer_join(&line, j ? ", " : ": ", pins->items[j], NULL);
        if (pins->count > PINS_SHOWN)
            buffer_format(&line, " and %zu more", pins->count - PINS_SHOWN);
        text_sanitize(line.data);
        fprintf(stderr, "warning: adopted, but not yet compared with upstream: %s\n", line.data);
    }
    SCOPED char *word = text_shell_quote(lock_path);
    if (found.count)
        fprintf(stderr,
                "  hint: `depmirror adopt` took this content from local files. If you trust those "
                "files, you need to do nothing.\n"
                "        To compare it with upstream, run `depmirror sync --lock %s` where there "
                "is a network.\n",
                word);
}

json_t *unconfirmed_json(const struct mirror *mirror, const char *lock_path)
{
    CLEANUP(unconfirmed_free) struct unconfirmed found = {0};
    json_t *list = json_array();
    find(&found, mirror, lock_path);
    for (size_t i = 0; i < found.count; i++) {
        json_t *pins = json_array();
        for (size_t j = 0; j < found.items[i].pins.count; j++)
            json_array_append_new(pins, json_text(found.items[i].pins.items[j]));
        json_array_append_new(
            list, json_pack("{so so}", "url", json_text(found.items[i].url), "pins", pins));
    }
    return list;
}
