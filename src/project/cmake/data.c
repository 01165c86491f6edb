/* The CMake commands that set variables: set(), option(), list(), project() and others. */
#include "interpreter.h"

#include <stdlib.h>
#include <string.h>

/* A list with more candidates than this is merged into one list of its possible members. */
#define LIST_CANDIDATE_LIMIT 8

static bool is_unset(const char *text, const char *name)
{
    return !text || placeholder_is_for(text, name);
}

/* Gives a variable its default, under the conditions in which it has no value yet. */
static void set_default(struct cmake *cmake, const char *name, const char *text, bool is_switch)
{
    SCOPED_VALUE struct value old = {0};
    guard condition = cmake->condition;
    guard remaining = NEVER;
    cmake->in_condition = true;
    cmake_get(cmake, name, &old);
    cmake->in_condition = false;
    for (size_t i = 0; i < old.count; i++)
        if (is_unset(old.items[i].text, name))
            remaining = guard_or(&cmake->guards, remaining, old.items[i].when);
    if (remaining == NEVER)
        return;
    SCOPED char *subject = text_format("option %s", name);
    guard on = is_switch ? guard_choice(&cmake->guards, subject, "") : ALWAYS;
    if (is_switch && !placeholder_find(text) &&
        !text_equal(cmake->command->name, "cmake_dependent_option")) {
        guard defaults = (cmake_is_false(text) ? guard_without : guard_and)(
            &cmake->guards, cmake->default_options, on);
        cmake->default_options = defaults == NEVER ? cmake->default_options : defaults;
    }
    cmake->condition = guard_and(&cmake->guards, remaining, on);
    cmake_assign(cmake, cmake->cache, name, is_switch ? "ON" : text);
    cmake->condition = guard_without(&cmake->guards, remaining, on);
    if (cmake->condition != NEVER)
        cmake_assign(cmake, cmake->cache, name, "OFF");
    cmake->condition = condition;
    if (!is_switch && !table_get(&cmake->cache_defaults, name))
        table_set(&cmake->cache_defaults, name, text_copy(text));
}

static bool is_boolean(const char *text)
{
    static const char *const names[] = {"ON", "OFF", "TRUE", "FALSE", "YES", "NO", NULL};
    return text_is_one_of(text, names);
}

static void run_option(struct cmake *cmake, char **words, size_t count)
{
    const char *text = count > 2 ? words[2] : "OFF";
    /* Some projects keep a URL or a version in an option. */
    bool is_text = !cmake_is_false(text) && !text_equal(text, "1") && !is_boolean(text) &&
                   !placeholder_is_whole(text);
    set_default(cmake, words[0], text, !is_text);
}

static void run_set(struct cmake *cmake, char **words, size_t count)
{
    const char *name = words[0];
    bool force = count > 4 && text_equal(words[count - 1], "FORCE");
    size_t cache = count - force >= 4 ? count - force - 3 : 0;
    bool cached = cache && text_equal(words[cache], "CACHE");
    bool to_parent = count > 1 && text_equal(words[count - 1], "PARENT_SCOPE");
    size_t end = cached ? cache : count - to_parent;
    /* In set(LIST ${LIST} more), an unknown LIST is meant to be empty. */
    size_t first = end > 2 && placeholder_is_for(words[1], name) ? 2 : 1;
    SCOPED char *text = end > first ? list_join(words + first, end - first, ";") : NULL;

    if (cached && (force || text_equal(words[cache + 1], "INTERNAL"))) {
        cmake_assign(cmake, cmake->cache, name, text ? text : "");
    } else if (cached) {
        set_default(cmake, name, text ? text : "",
                    text_equal(words[cache + 1], "BOOL") || (text && is_boolean(text)));
    } else if (!to_parent) {
        cmake_set(cmake, name, text);
    } else if (cmake->scope->parent) {
        /* Lookups fall through to the parent, so first copy the old value into this scope. */
        SCOPED_VALUE struct value old = {0};
        guard condition = cmake->condition;
        cmake->condition = cmake->scope->entry_condition;
        if (!table_get(&cmake->scope->variables, name))
            cmake_get(cmake, name, &old);
        for (size_t i = 0; i < old.count; i++) {
            cmake->condition = old.items[i].when;
            cmake_set(cmake, name, old.items[i].text);
        }
        cmake->condition = condition;
        cmake_assign(cmake, cmake->scope->parent, name, text);
    }
}

static void run_unset(struct cmake *cmake, char **words, size_t count)
{
    if (count > 1 && text_equal(words[1], "CACHE"))
        cmake_assign(cmake, cmake->cache, words[0], NULL);
    else
        run_set(cmake, words, count);
}

static void run_project(struct cmake *cmake, char **words, size_t count)
{
    static const char *const parts[] = {"MAJOR", "MINOR", "PATCH", "TWEAK"};
    SCOPED char *directory = cmake_get_first(cmake, "CMAKE_CURRENT_SOURCE_DIR");
    SCOPED char *build = cmake_get_first(cmake, "CMAKE_CURRENT_BINARY_DIR");
    const char *prefixes[] = {"PROJECT", words[0]};
    cmake_set(cmake, "PROJECT_NAME", words[0]);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        SCOPED char *source = text_format("%s_SOURCE_DIR", prefixes[i]);
        SCOPED char *binary = text_format("%s_BINARY_DIR", prefixes[i]);
        SCOPED char *version = text_format("%s_VERSION", prefixes[i]);
        cmake_set(cmake, source, directory);
        cmake_set(cmake, binary, build);
        SCOPED_STRINGS struct strings numbers = {0};
        for (size_t at = 1; at + 1 < count && !numbers.count; at++) {
            if (text_equal(words[at], "VERSION")) {
                cmake_set(cmake, version, words[at + 1]);
                strings_split(&numbers, words[at + 1], ".");
            }
        }
        for (size_t at = 0; at < MIN(numbers.count, COUNT_OF(parts)); at++) {
            SCOPED char *name = text_format("%s_%s", version, parts[at]);
            cmake_set(cmake, name, numbers.items[at]);
        }
    }
}

static bool list_index(const char *text, size_t count, size_t *index)
{
    char *end;
    long number = strtol(text, &end, 10);
    *index = number < 0 ? count + (size_t)number : (size_t)number;
    return *text && !*end && *index < count;
}

/* The list() subcommands whose last argument is the output variable. */
static void query_list(struct cmake *cmake, const struct strings *list, char **words, size_t count)
{
    SCOPED char *whole = list_join(list->items, list->count, ";");
    SCOPED char *result = NULL;
    size_t index = 0;
    if (text_equal(words[0], "GET") && count == 4 && list_index(words[2], list->count, &index) &&
        !strstr(whole, PLACEHOLDER_TOO_MANY)) {
        result = text_copy(list->items[index]);
    } else if (text_equal(words[0], "JOIN") && count == 4) {
        result = list_join(list->items, list->count, words[2]);
    } else if (text_equal(words[0], "LENGTH") && !placeholder_find(whole)) {
        result = text_format("%zu", list->count);
    } else if (text_equal(words[0], "FIND") && count == 4 && !placeholder_find(whole) &&
               !placeholder_find(words[2])) {
        while (index < list->count && !text_equal(list->items[index], words[2]))
            index++;
        result = index < list->count ? text_format("%zu", index) : text_copy("-1");
    }
    if (result)
        cmake_set(cmake, words[count - 1], result);
    else
        cmake_set_unknown(cmake, words[count - 1]);
}

static void edit_list(struct cmake *cmake, const struct strings *list, char **words, size_t count)
{
    static const char *const known[] = {"APPEND",    "PREPEND",           "INSERT",  "REMOVE_ITEM",
                                        "REMOVE_AT", "REMOVE_DUPLICATES", "REVERSE", "SORT",
                                        "POP_FRONT", "POP_BACK",          NULL};
    const char *verb = words[0];
    SCOPED_STRINGS struct strings result = {0};
    struct table seen = {0};
    size_t insert = text_equal(verb, "APPEND") ? list->count : SIZE_MAX;
    if (text_equal(verb, "PREPEND") ||
        (text_equal(verb, "INSERT") && count > 2 && !list_index(words[2], list->count, &insert)))
        insert = text_equal(verb, "PREPEND") ? 0 : list->count;
    size_t removed = text_equal(verb, "POP_FRONT")  ? 0
                     : text_equal(verb, "POP_BACK") ? list->count - 1
                                                    : SIZE_MAX;
    if (removed < list->count && count > 2)
        cmake_set(cmake, words[2], list->items[removed]);
    if (text_equal(verb, "REMOVE_AT") && count > 2)
        list_index(words[2], list->count, &removed);
    for (size_t i = 2; text_equal(verb, "REMOVE_ITEM") && i < count; i++)
        table_set(&seen, words[i], words[i]);

    for (size_t i = 0; i <= list->count; i++) {
        for (size_t at = text_equal(verb, "INSERT") ? 3 : 2; i == insert && at < count; at++)
            strings_add(&result, words[at]);
        if (i == list->count || i == removed)
            continue;
        char *member = list->items[text_equal(verb, "REVERSE") ? list->count - 1 - i : i];
        if (!table_get(&seen, member))
            strings_add(&result, member);
        if (text_equal(verb, "REMOVE_DUPLICATES"))
            table_set(&seen, member, member);
    }
    table_free(&seen, NULL);
    if (text_equal(verb, "SORT"))
        strings_sort(&result);
    SCOPED char *text = list_join(result.items, result.count, ";");
    if (text_is_one_of(verb, known) &&
        !(count > 3 && (text_after(verb, "POP") || text_equal(verb, "REMOVE_AT"))))
        cmake_set(cmake, words[1], text);
    else
        cmake_set_unknown(cmake, words[1]);
}

static void merge_list_candidates(struct cmake *cmake, const char *name, struct value *value)
{
    SCOPED_STRINGS struct strings members = {0};
    struct table seen = {0};
    for (size_t i = 0; i < value->count; i++) {
        SCOPED_STRINGS struct strings some = {0};
        list_split(&some, is_unset(value->items[i].text, name) ? "" : value->items[i].text, false);
        for (size_t at = 0; at < some.count; at++) {
            if (!table_get(&seen, some.items[at]) &&
                !text_equal(some.items[at], PLACEHOLDER_TOO_MANY))
                strings_add(&members, some.items[at]);
            table_set(&seen, some.items[at], value);
        }
    }
    table_free(&seen, NULL);
    strings_add(&members, PLACEHOLDER_TOO_MANY);
    SCOPED char *text = list_join(members.items, members.count, ";");
    cmake_set(cmake, name, text);
}

static void run_list(struct cmake *cmake, char **words, size_t count)
{
    static const char *const queries[] = {"GET", "JOIN", "LENGTH", "FIND", "SUBLIST", NULL};
    SCOPED_VALUE struct value value = {0};
    if (count < 2)
        return;
    bool query = text_is_one_of(words[0], queries);
    cmake_get(cmake, words[1], &value);
    for (size_t i = 0; i < value.count; i++) {
        SCOPED_STRINGS struct strings list = {0};
        const char *text = value.items[i].text;
        bool empty = !text || (is_unset(text, words[1]) && text_ends_with(words[0], "PEND"));
        list_split(&list, empty ? "" : text, true);
        cmake->condition = value.items[i].when;
        cmake->work += 50 * (list.count + count);
        (query ? query_list : edit_list)(cmake, &list, words, count);
    }
    if (query)
        return;
    value_free(&value);
    cmake->condition = cmake->scope->entry_condition;
    cmake_get(cmake, words[1], &value);
    if (value.count > LIST_CANDIDATE_LIMIT)
        merge_list_candidates(cmake, words[1], &value);
}

static void set_parsed(struct cmake *cmake, const char *prefix, const char *name, const char *text)
{
    SCOPED char *variable = text_format("%s_%s", prefix, name);
    cmake_set(cmake, variable, text);
}

/* `words` starts with the prefix and the three lists of keywords. */
static void parse_arguments(struct cmake *cmake, char **words, const struct strings *arguments)
{
    SCOPED_STRINGS struct strings keywords = {0};
    size_t ends[3];
    for (size_t kind = 0; kind < COUNT_OF(ends); kind++) {
        list_split(&keywords, words[kind + 1], false);
        ends[kind] = keywords.count;
    }
    size_t unparsed = keywords.count;
    cmake->work += 10 * unparsed * arguments->count;
    if (cmake_over_budget(cmake))
        return;
    SCOPED struct strings *values = memory_alloc((unparsed + 1) * sizeof(struct strings));
    size_t current = unparsed;
    for (size_t i = 0; i < arguments->count; i++) {
        size_t at = 0;
        while (at < unparsed && !text_equal(keywords.items[at], arguments->items[i]))
            at++;
        if (at < unparsed && at < ends[1])
            strings_free(&values[at]);
        if (at < ends[0] || at == unparsed)
            strings_add(&values[at < ends[0] ? at : current], arguments->items[i]);
        if (at < unparsed)
            current = at < ends[0] ? unparsed : at;
        else if (current < ends[1])
            current = unparsed;
    }
    for (size_t i = 0; i <= unparsed; i++) {
        SCOPED char *text =
            values[i].count ? list_join(values[i].items, values[i].count, ";") : NULL;
        set_parsed(cmake, words[0], i < unparsed ? keywords.items[i] : "UNPARSED_ARGUMENTS",
                   i >= ends[0] ? text
                   : text       ? "TRUE"
                                : "FALSE");
        strings_free(&values[i]);
    }
    set_parsed(cmake, words[0], "KEYWORDS_MISSING_VALUES", NULL);
}

static void run_parse_arguments(struct cmake *cmake, char **words, size_t count)
{
    SCOPED_VALUE struct value given = {0};
    uint64_t skipped = 0;
    bool from_argv =
        count == 6 && text_equal(words[0], "PARSE_ARGV") && text_to_number(words[1], &skipped);
    if (from_argv) {
        cmake_get(cmake, "ARGV", &given);
    } else if (count >= 4) {
        SCOPED char *text = list_join(words + 4, count - 4, ";");
        value_add(&cmake->guards, &given, cmake->condition, text);
    }
    for (size_t i = 0; i < given.count; i++) {
        SCOPED_STRINGS struct strings all = {0};
        list_split(&all, given.items[i].text ? given.items[i].text : "", from_argv);
        size_t first = MIN(skipped, all.count);
        cmake->condition = given.items[i].when;
        parse_arguments(
            cmake, from_argv ? words + 2 : words,
            &(struct strings){first ? all.items + first : all.items, all.count - first, 0});
    }
}

/* The commands that inspect the build machine. Their first argument is the output variable. */
static void run_probe(struct cmake *cmake, char **words, size_t count)
{
    if (!table_get(&cmake->defined, words[0]))
        cmake_set_unknown(cmake, words[0]);
}

/* Keeps the two policies that change what is fetched, in variables named after them. */
static void run_policy(struct cmake *cmake, char **words, size_t count)
{
    if (count > 2 && text_equal(words[0], "SET"))
        cmake_set(cmake, words[1], words[2]);
    if (count < 2 || !text_equal(words[0], "VERSION") || placeholder_find(words[1]))
        return;
    const char *range = strstr(words[1], "...");
    char *end;
    unsigned long version = 100 * strtoul(range ? range + strlen("...") : words[1], &end, 10);
    version += *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    cmake_set(cmake, "CMP0097", version >= 316 ? "NEW" : "OLD");
    cmake_set(cmake, "CMP0150", version >= 327 ? "NEW" : "OLD");
}

const struct cmake_builtin cmake_data_builtins[] = {
    {"cmake_minimum_required", run_policy},
    {"cmake_policy", run_policy},
    {"set", run_set},
    {"list", run_list},
    {"unset", run_unset},
    {"option", run_option},
    {"cmake_dependent_option", run_option},
    {"project", run_project},
    {"cmake_parse_arguments", run_parse_arguments},
    {"find_program", run_probe},
    {"find_path", run_probe},
    {"find_file", run_probe},
    {"find_library", run_probe},
    {"get_property", run_probe},
    {"get_target_property", run_probe},
    {"get_directory_property", run_probe},
    {"try_compile", run_probe},
    {NULL, NULL},
};
