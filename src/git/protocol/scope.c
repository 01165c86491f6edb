#include "depmirror/git/protocol/scope.h"

#include <string.h>

/* A resumed listing repeats at most so many refs, which lets it send fewer prefixes. */
#define OVERLAP_LIMIT 64

bool scope_contains(const struct scope *scope, const char *name)
{
    for (size_t i = 0; i < scope->prefixes.count; i++)
        if (text_after(name, scope->prefixes.items[i]))
            return true;
    return scope->all || (scope->narrow ? text_equal(name, "HEAD") : view_name_is_standard(name));
}

void scope_list_prefixes(const struct scope *scope, struct strings *prefixes)
{
    if (scope->all)
        return;
    strings_add(prefixes, "HEAD");
    if (!scope->narrow) {
        strings_add(prefixes, "refs/heads/");
        strings_add(prefixes, "refs/tags/");
    }
    for (size_t i = 0; i < scope->prefixes.count; i++)
        if (!strings_contain(prefixes, scope->prefixes.items[i]))
            strings_add(prefixes, scope->prefixes.items[i]);
}

/* The shortest start of the last name that few of the listed names share. */
static char *choose_resume_point(const struct view_refs *listed)
{
    const char *last = listed->items[listed->count - 1].name;
    size_t overlap = MIN(listed->count / 16, OVERLAP_LIMIT);
    const char *earlier = listed->items[listed->count - MIN(overlap + 2, listed->count)].name;
    size_t common = 0;
    while (last[common] && last[common] == earlier[common])
        common++;
    return text_slice(last, common + (last[common] != '\0'));
}

/* A later name starts with `point`, or has a greater byte at the first place where they differ. */
static void add_later_prefixes(const char *point, size_t fixed_length, struct strings *prefixes)
{
    strings_add(prefixes, point);
    for (size_t at = strlen(point); at-- > fixed_length;)
        for (int byte = (unsigned char)point[at] + 1; byte <= 0xff; byte++)
            if (!strchr("\x7f~^:?*[\\", byte))
                strings_add_owned(prefixes, text_format("%.*s%c", (int)at, point, byte));
}

void scope_list_prefixes_after(const struct scope *scope, const struct view_refs *listed,
                               struct strings *prefixes)
{
    SCOPED_STRINGS struct strings all = {0};
    SCOPED char *point = choose_resume_point(listed);
    scope_list_prefixes(scope, &all);
    if (!all.count)
        strings_add(&all, "refs/");
    size_t shortest = SIZE_MAX;
    for (size_t i = 0; i < all.count; i++) {
        if (text_after(point, all.items[i]))
            shortest = MIN(shortest, strlen(all.items[i]));
        else if (strcmp(all.items[i], point) > 0)
            strings_add(prefixes, all.items[i]);
    }
    if (shortest != SIZE_MAX)
        add_later_prefixes(point, shortest, prefixes);
}
