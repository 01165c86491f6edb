/* Follows the names of FetchContent and CPM: which declaration counts, and what is populated. */
#include "interpreter.h"

#include <ctype.h>
#include <string.h>

/* The part of `when` in which FETCHCONTENT_SOURCE_DIR_<NAME> names a local copy. */
static guard when_supplied(struct cmake *cmake, const char *name, guard when)
{
    SCOPED char *variable = text_format("FETCHCONTENT_SOURCE_DIR_%s", name);
    SCOPED_VALUE struct value value = {0};
    for (char *at = variable; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    cmake_get(cmake, variable, &value);
    guard supplied = NEVER;
    for (size_t i = 0; i < value.count; i++) {
        const char *text = value.items[i].text;
        if (text && !placeholder_is_whole(text) && !cmake_is_false(text))
            supplied = guard_or(&cmake->guards, supplied, value.items[i].when);
    }
    return guard_and(&cmake->guards, supplied, when);
}

guard cmake_declare_content(struct cmake *cmake, const char *name, guard when)
{
    /* A template becomes a project of its own. */
    if (cmake->file->is_template)
        return when;
    guard *declared = table_get(&cmake->declared, name);
    if (!declared)
        table_set(&cmake->declared, name, declared = NEW(guard));
    guard first = guard_without(&cmake->guards, when, *declared);
    guard any = guard_or(&cmake->guards, *declared, when);
    /* To forget a declaration can only list too much. */
    if (!guard_is_large(&cmake->guards, any))
        *declared = any;
    struct content *content = source_tree_content(cmake->tree, name);
    if (!content->first_declared_at)
        content->first_declared_at = ++cmake->events;
    if (*declared == ALWAYS && !cmake->in_unreferenced && !content->declared_at)
        content->declared_at = ++cmake->events;
    return guard_without(&cmake->guards, first, when_supplied(cmake, name, first));
}

void cmake_populate_content(struct cmake *cmake, const char *name, guard when, bool added)
{
    if (placeholder_find(name)) {
        cmake->has_blind_population = true;
        return;
    }
    SCOPED char *lower = text_copy(name);
    text_lower(lower);
    struct content *content = source_tree_content(cmake->tree, lower);
    bool always = when == ALWAYS && !cmake->in_unreferenced;
    content->always_populated |= always;
    bool bare = text_equal(cmake->command->name, "fetchcontent_populate");
    content->bare_populated |= bare;
    content->may_be_added |= !bare;
    if (content->populated_at)
        return;
    content->populated_at = ++cmake->events;
    content->always_added = always && added;
}

void cmake_enter_content(struct cmake *cmake, const char *path)
{
    const char *end = strstr(path, "_SOURCE_DIR\2");
    if (!end || placeholder_find(path) != path)
        return;
    SCOPED char *name = text_slice(path + 1, (size_t)(end - path - 1));
    text_lower(name);
    source_tree_content(cmake->tree, name)->entered = true;
}

static void mark_use(struct cmake *cmake, struct dependency *entry)
{
    const struct content *content = source_tree_content(cmake->tree, entry->content);
    entry->entered = content->entered;
    entry->not_configured |= content->bare_populated && !content->may_be_added &&
                             !content->entered && cmake->tree->scan->has_all_inclusions &&
                             !cmake->has_blind_population;
}

static void mark_if_unpopulated(struct cmake *cmake, const char *name, const char **unused)
{
    if (name && !*unused && !source_tree_content(cmake->tree, name)->populated_at)
        *unused = NOT_POPULATED;
}

void cmake_finish_contents(struct cmake *cmake)
{
    struct scan *scan = cmake->tree->scan;
    for (size_t i = 0; i < scan->dependencies.count; i++)
        if (scan->dependencies.items[i].content)
            mark_use(cmake, &scan->dependencies.items[i]);
    if (cmake->has_blind_population || cmake_over_budget(cmake))
        return;
    for (size_t i = 0; i < scan->dependencies.count; i++)
        mark_if_unpopulated(cmake, scan->dependencies.items[i].content,
                            &scan->dependencies.items[i].unused);
    for (size_t i = 0; i < scan->unresolved.count; i++)
        mark_if_unpopulated(cmake, scan->unresolved.items[i].content,
                            &scan->unresolved.items[i].unused);
}
