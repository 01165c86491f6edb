/* Decides which CMake code can be skipped. Most of it has no effect on what a project fetches. */
#include "interpreter.h"

#include <string.h>

#define DEPTH_LIMIT 100

/* `top_level` is false inside a nested function call, whose PARENT_SCOPE is not the caller's. */
typedef bool command_test(const struct cmake_command *command, bool top_level);

static bool mentions_fetching(const char *word)
{
    static const char *const keywords[] = {"git",      "wget",  "curl", "://",
                                           "download", "fetch", "clone"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strcasestr(word, keywords[i]))
            return true;
    return false;
}

static bool is_variable_command(const char *word)
{
    return text_after(word, "${") && !text_after(word, "${CMAKE_") &&
           (text_after(word, "${ARG") || strcasestr(word, "cmd") || strcasestr(word, "command"));
}

static bool fetches(const struct cmake_command *command, bool top_level)
{
    const struct cmake_argument *arguments = command->arguments.items;
    if (!command->arguments.count)
        return false;
    if (text_equal(command->name, "include")) /* CMake's own modules have plain names */
        return strpbrk(arguments[0].text, "$./") != NULL;
    if (text_equal(command->name, "add_subdirectory") ||
        text_equal(command->name, "configure_file"))
        return *command->name == 'a' || strstr(arguments[0].text, "CMakeLists");
    if (!cmake_is_fetch_command(command))
        return false;
    for (size_t i = 0; i < command->arguments.count; i++)
        if (mentions_fetching(arguments[i].text) ||
            (i && text_equal(arguments[i - 1].text, "COMMAND") &&
             is_variable_command(arguments[i].text)))
            return true;
    return cmake_declares_dependency(command->name) || text_after(command->name, "fetchcontent_");
}

static bool has_effect(const struct cmake_command *command, bool top_level)
{
    static const char *const persistent[] = {"function", "macro",          "option",
                                             "include",  "configure_file", NULL};
    for (size_t i = 0; i < command->arguments.count; i++)
        if (text_equal(command->arguments.items[i].text, "CACHE") ||
            (top_level && text_equal(command->arguments.items[i].text, "PARENT_SCOPE")))
            return true;
    return text_is_one_of(command->name, persistent) || cmake_is_fetch_command(command);
}

static size_t block_end(const struct cmake_file *file, size_t start)
{
    return MAX(file->script.items[start].next, start + 1);
}

static bool any_command_matches(struct cmake *cmake, const struct cmake_file *file, size_t from,
                                size_t to, command_test *test, bool top_level, unsigned depth)
{
    for (size_t at = from; at < to; at++) {
        const struct cmake_command *command = &file->script.items[at];
        const struct value *definitions = table_get(&cmake->routine_names.variables, command->name);
        cmake->work += 20 + command->arguments.count;
        if (depth > DEPTH_LIMIT || test(command, top_level))
            return true;
        for (size_t i = 0; definitions && i < definitions->count; i++) {
            uint64_t index;
            if (!text_to_number(definitions->items[i].text, &index))
                continue;
            struct routine *called = cmake->routines.items[index];
            bool seen = called->visit == cmake->serial;
            called->visit = cmake->serial;
            if (!seen && any_command_matches(cmake, called->file, called->start + 1,
                                             block_end(called->file, called->start), test,
                                             top_level && called->is_macro, depth + 1))
                return true;
        }
    }
    return false;
}

bool cmake_may_reach_fetch(struct cmake *cmake, size_t start)
{
    cmake->serial++;
    return any_command_matches(cmake, cmake->file, start, block_end(cmake->file, start), fetches,
                               true, 0);
}

bool cmake_has_effects(struct cmake *cmake, const struct routine *routine)
{
    cmake->serial++;
    return routine->is_macro ||
           any_command_matches(cmake, routine->file, routine->start + 1,
                               block_end(routine->file, routine->start), has_effect, true, 0);
}
