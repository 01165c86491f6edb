#include "host_limits.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/store/publish.h"

#include <inttypes.h>
#include <stdlib.h>

#define LIFETIME_MS 86400000
#define FILE_LIMIT 4096
/* A method that only failed is suspended for so many requests. */
#define REMEMBERED_REST 16

/* METHOD_HAVES is left out: without it, each refresh would fetch the whole repository. */
static const char *const names[] = {
    [METHOD_COMMITS] = "commits",
    [METHOD_TREES] = "trees",
    [METHOD_BLOBS] = "blobs",
    [METHOD_CLIMB] = "ancestors",
    [METHOD_TIPS] = "tips",
    [METHOD_DEEPEN] = "deepen",
    [METHOD_UNFILTERED] = "unfiltered-trees",
};

/* A line is "refuses METHOD", "fails METHOD" or "refuses-ids NUMBER". */
static void apply_line(struct plan *plan, const char *word, const char *value)
{
    uint64_t number;
    if (text_equal(word, "refuses-ids") && text_to_number(value, &number) && number <= INT32_MAX)
        plan_limit_ids(plan, (size_t)number);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!text_equal(value, names[i]))
            continue;
        if (text_equal(word, "refuses"))
            plan->methods[i] = (struct method_state){.refused = true, .remembered = true};
        else if (text_equal(word, "fails"))
            plan->methods[i] = (struct method_state){.strikes = 2, .rest = REMEMBERED_REST};
    }
}

static char *describe(const struct plan *plan)
{
    SCOPED_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct method_state *method = &plan->methods[i];
        if (!method->has_worked && (method->refused || method->strikes))
            buffer_format(&text, "%s %s\n", method->refused ? "refuses" : "fails", names[i]);
    }
    if (plan->limits.refused_ids && plan->limits.is_certain)
        buffer_format(&text, "refuses-ids %zu\n", plan->limits.refused_ids);
    return text_copy(buffer_text(&text));
}

void host_limits_load(struct host_limits *limits, const struct store *store, const struct url *url,
                      struct plan *plan)
{
    SCOPED char *host = url_authority(url);
    SCOPED_BUFFER struct buffer text = {0};
    SCOPED_STRINGS struct strings words = {0};
    limits->path = store_path(store, "staging/hosts/%s.limits", host);
    if (fs_read(limits->path, FILE_LIMIT, &text, IGNORE_ERROR))
        strings_split(&words, buffer_text(&text), " \r\n");
    uint64_t until = 0;
    int64_t now = clock_wall();
    bool valid = words.count >= 2 && text_equal(words.items[0], "until") &&
                 text_to_number(words.items[1], &until) && (int64_t)until > now &&
                 (int64_t)until <= now + LIFETIME_MS;
    for (size_t i = 2; valid && i + 1 < words.count; i += 2)
        apply_line(plan, words.items[i], words.items[i + 1]);
    limits->until = valid ? (int64_t)until : now + LIFETIME_MS;
    limits->text = describe(plan);
}

void host_limits_save(struct host_limits *limits, const struct store *store,
                      const struct plan *plan)
{
    SCOPED char *text = limits->path ? describe(plan) : NULL;
    if (text_equal(text, limits->text))
        return;
    text_replace(&limits->text, text);
    SCOPED char *content = text_format("until %" PRId64 "\n%s", limits->until, text);
    publish_text(store, limits->path, content, IGNORE_ERROR);
}

void host_limits_free(struct host_limits *limits)
{
    free(limits->path);
    free(limits->text);
}
