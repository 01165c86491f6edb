#include "failures.h"

#include "depmirror/base/buffer.h"
#include "depmirror/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How many entries are named for an outage. Their names do not help to end it. */
#define OUTAGE_NAMES 8

struct failure_group {
    struct error first;  /* Printed if no other entry has its cause. */
    struct error shared; /* The first error, with the word URL in place of its URL. */
    struct strings entries;
};

/* Returns the end of "cannot fetch URL" or "cannot repair PATH". NULL for another text. */
static const char *entry_in(const char *what)
{
    const char *path = text_after(what, "cannot repair ");
    const char *space = strrchr(what, ' ');
    return path ? path : space && strstr(space, "://") ? space + 1 : NULL;
}

static void hide_url(char *text, const char *url)
{
    size_t length = strlen(url);
    for (char *at = text; (at = strstr(at, url)); at++) {
        if (!strchr(" `',;:)", at[length]))
            continue; /* a longer URL */
        SCOPED char *rest = text_copy(at + length);
        snprintf(at, length + strlen(rest) + 1, "URL%s", rest);
    }
}

/* Leaves out durations such as curl's "after 3 ms", which differ between entries. */
static void add_without_durations(struct buffer *key, const char *text)
{
    for (const char *at = text; *at;) {
        size_t digits = at > text && at[-1] == ' ' ? strspn(at, "0123456789.") : 0;
        const char *unit = at + digits + (at[digits] == ' ');
        bool is_duration = digits && (text_after(unit, "ms") || text_after(unit, "milliseconds") ||
                                      (*unit == 's' && !isalpha((unsigned char)unit[1])));
        if (is_duration)
            at = unit;
        else
            buffer_add(key, at++, 1);
    }
}

void failures_add(struct failures *failures, const struct error *error, const char *source)
{
    struct error shared = *error;
    const char *name = entry_in(error->what);
    if (name)
        shared.what[name - error->what - 1] = '\0';
    if (name && strstr(name, "://")) {
        hide_url(shared.cause, name);
        hide_url(shared.hint, name);
    }
    SCOPED char *block = error_block(&shared);
    SCOPED_BUFFER struct buffer key = {0};
    add_without_durations(&key, block);
    struct failure_group *group = name ? table_get(&failures->groups_by_cause, key.data) : NULL;
    if (!group) {
        group = NEW(struct failure_group);
        group->first = *error;
        group->shared = shared;
        if (source)
            error_prefix(&group->first, "%s", source);
        ARRAY_PUSH(&failures->groups, group);
    }
    if (!name)
        return;
    table_set(&failures->groups_by_cause, key.data, group);
    char *entry = source ? text_format("%s (%s)", name, source) : text_copy(name);
    text_sanitize(entry);
    strings_add_owned(&group->entries, entry);
}

static void print_shared(const struct failure_group *group, bool may_cut)
{
    size_t count = group->entries.count;
    size_t named = may_cut && count > OUTAGE_NAMES + 1 ? OUTAGE_NAMES : count;
    SCOPED char *block = error_block(&group->shared);
    int first_line = (int)strcspn(block, "\n");
    fprintf(stderr, "%.*s these %zu %s:\n", first_line, block, count,
            strstr(group->entries.items[0], "://") ? "URLs" : "dependencies");
    for (size_t i = 0; i < named; i++)
        fprintf(stderr, "    %s\n", group->entries.items[i]);
    if (named < count)
        fprintf(stderr, "    and %zu more; --json lists them all\n", count - named);
    fputs(block + first_line + 1, stderr);
}

void failures_print(const struct failures *failures)
{
    for (size_t i = 0; i < failures->groups.count; i++) {
        const struct failure_group *group = failures->groups.items[i];
        if (group->entries.count > 1) {
            print_shared(group, failures->has_json && error_is_outage(&group->first));
        } else {
            SCOPED char *block = error_block(&group->first);
            fputs(block, stderr);
        }
    }
}

void failures_free(struct failures *failures)
{
    for (size_t i = 0; i < failures->groups.count; i++) {
        strings_free(&failures->groups.items[i]->entries);
        free(failures->groups.items[i]);
    }
    free(failures->groups.items);
    table_free(&failures->groups_by_cause, NULL);
}
