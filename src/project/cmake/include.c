/* The commands that read other CMake files: include(), add_subdirectory() and configure_file(). */
#include "interpreter.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"
#include <stdlib.h>
#include <string.h>

#define FILE_LIMIT (4 << 20)
#define MARKING_DEPTH_LIMIT 100
#define LEVELS_ABOVE 4

struct cmake_file *cmake_load(struct cmake *cmake, const char *path)
{
    cmake->work += 5000;
    SCOPED char *real = placeholder_find(path) ? NULL : source_tree_resolve(cmake->tree, path);
    struct cmake_file *file = real ? table_get(&cmake->files, real) : NULL;
    SCOPED_BUFFER struct buffer content = {0};
    if (file || !real || cmake_over_budget(cmake) ||
        !source_tree_load(cmake->tree, real, FILE_LIMIT, &content))
        return file;
    file = NEW(struct cmake_file);
    file->path = text_copy(real);
    cmake_parse(&file->script, buffer_text(&content), content.length);
    cmake->memory_used += content.length + 200 * file->script.count;
    for (size_t i = 0; i < file->script.count; i++)
        cmake->memory_used += 50 * file->script.items[i].arguments.count;
    table_set(&cmake->files, real, file);
    return file;
}

char *cmake_source_path(struct cmake *cmake, const char *path)
{
    SCOPED char *base = cmake_get_first(cmake, "CMAKE_CURRENT_SOURCE_DIR");
    return *path == '/' || placeholder_find(path) == path ? text_copy(path)
                                                          : text_format("%s/%s", base, path);
}

void cmake_enter_directory(struct cmake *cmake, const char *directory, const char *binary)
{
    SCOPED char *outer_source = cmake_get_first(cmake, "CMAKE_CURRENT_SOURCE_DIR");
    SCOPED char *outer_binary = cmake_get_first(cmake, "CMAKE_CURRENT_BINARY_DIR");
    SCOPED char *real = path_resolve(outer_source);
    const char *name = binary ? binary : path_within(directory, real);
    SCOPED char *path = name && (*name == '/' || placeholder_find(name) == name)
                            ? text_copy(name)
                            : text_format("%s/%s", outer_binary, name ? name : "");
    cmake_set(cmake, "CMAKE_CURRENT_SOURCE_DIR", directory);
    cmake_set(cmake, "CMAKE_CURRENT_BINARY_DIR", path);
}

/* A word in a build file may be the name of a file or a submodule that the build uses. */
static void record_mentions(struct cmake *cmake, const struct cmake_file *file)
{
    for (size_t i = 0; i < file->script.count; i++) {
        const struct cmake_command *command = &file->script.items[i];
        SCOPED_STRINGS struct strings words = {0};
        for (size_t at = 0; at < command->arguments.count; at++)
            strings_split(&words, command->arguments.items[at].text, "/;= \t\n\"'${}");
        for (size_t at = 0; at < words.count; at++)
            table_set(&cmake->tree->mentions, words.items[at], cmake->tree);
    }
}

/* The current file does not depend on any condition. */
static void set_list_file(struct cmake *cmake, const char *path)
{
    SCOPED char *directory = fs_parent(path);
    guard when = cmake->condition;
    cmake->condition = cmake->scope->entry_condition;
    cmake_set(cmake, "CMAKE_CURRENT_LIST_FILE", path);
    cmake_set(cmake, "CMAKE_CURRENT_LIST_DIR", directory);
    cmake->condition = when;
}

/* Marks the files that any branch includes, so that they are not run later as unreferenced. */
static void mark_includes(struct cmake *cmake)
{
    struct cmake_file *file = cmake->file;
    bool marking_includes = cmake->marking_includes;
    if (file->includes_marked || cmake->depth > MARKING_DEPTH_LIMIT)
        return;
    if (!cmake->in_unreferenced || !path_within(file->path, cmake->tree->root))
        record_mentions(cmake, file);
    file->includes_marked = cmake->marking_includes = true;
    cmake->depth++;
    for (size_t i = 0; i < file->script.count; i++) {
        cmake->command = &file->script.items[i];
        cmake_handler *handler = cmake_find_builtin(cmake_file_builtins, cmake->command->name);
        if (handler)
            cmake_apply(cmake, NULL, handler);
    }
    cmake->depth--;
    cmake->marking_includes = marking_includes;
}

static bool declares_dependency(const struct cmake_file *file)
{
    for (size_t i = 0; i < file->script.count; i++)
        if (cmake_declares_dependency(file->script.items[i].name))
            return true;
    return false;
}

void cmake_run_file(struct cmake *cmake, struct cmake_file *file)
{
    if (file->running || (cmake->marking_includes && file->includes_marked))
        return;
    struct cmake outer = *cmake;
    SCOPED char *outer_path = cmake_get_first(cmake, "CMAKE_CURRENT_LIST_FILE");
    cmake->file = file;
    cmake->macro = NULL;
    cmake->caller = NULL;
    cmake->work_limit = 0;
    cmake->after_return = cmake->after_break = cmake->after_continue = NEVER;
    set_list_file(cmake, file->path);
    file->running++;
    if (!cmake->marking_includes) {
        cmake->command = &(struct cmake_command){.line = file->script.bad_line};
        if (file->script.bad_line && !file->is_template && declares_dependency(file))
            cmake_report_unresolved(cmake, "", "a syntax error may hide what follows");
        cmake_run(cmake, 0, file->script.count);
    }
    mark_includes(cmake);
    file->running--;
    set_list_file(cmake, outer_path);
    cmake->file = outer.file;
    cmake->command = outer.command;
    cmake->macro = outer.macro;
    cmake->caller = outer.caller;
    cmake->caller_file = outer.caller_file;
    cmake->work_limit = outer.work_limit ? outer.work_limit + (cmake->work - outer.work) : 0;
    cmake->after_return = outer.after_return;
    cmake->after_break = outer.after_break;
    cmake->after_continue = outer.after_continue;
}

/* Packages install their CMake modules there, and those rarely fetch anything. */
static bool is_installed(const char *path)
{
    return (text_after(path, "/usr/") || text_after(path, "/opt/")) &&
           (strstr(path, "/share/") || strstr(path, "/lib/") || strstr(path, "/lib64/") ||
            text_after(path_basename(path), "Find"));
}

static void report_outside(struct cmake *cmake, const char *path)
{
    if (cmake->tree->is_dependency && !path_is_regular(path))
        return;
    SCOPED char *real = path_resolve(path);
    SCOPED char *shown = path_relative(real, cmake->tree->root);
    const char *unused = cmake->unused;
    bool installed = !text_after(path, cmake->tree->boundary) && is_installed(real);
    if (installed)
        cmake->unused = "it belongs to an installed package";
    cmake_report_unresolved(cmake, installed ? real : shown,
                            "it is outside the checkout, so it is not read; use `depmirror run`");
    cmake->unused = unused;
}

/* Whether the known end of a path names a file when it starts at a directory above the root. */
static bool may_be_above(const struct cmake *cmake, const char *end)
{
    SCOPED char *directory = text_copy(cmake->tree->root);
    for (int level = 0; level < LEVELS_ABOVE && strrchr(directory, '/') > directory; level++) {
        *strrchr(directory, '/') = '\0';
        SCOPED char *path = text_format("%s%s", directory, end);
        if (!cmake->tree->is_dependency && *end == '/' && !text_equal(end, "/CMakeLists.txt") &&
            path_is_regular(path))
            return true;
    }
    return false;
}

static int count_occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

/* Whether the path starts with a variable that file() or cmake_path() sets to a place above the
 * root. */
static bool starts_above(const struct cmake *cmake, const char *path)
{
    const char *start = placeholder_find(path);
    SCOPED char *name = text_slice(start + 1, strcspn(start + 1, "#\2"));
    const char *inner = path_within(cmake->file->path, cmake->tree->root);
    for (size_t i = 0; !cmake->tree->is_dependency && i < cmake->file->script.count; i++) {
        const struct cmake_command *command = &cmake->file->script.items[i];
        if (!text_equal(command->name, "file") && !text_equal(command->name, "cmake_path"))
            continue;
        int depth = inner ? count_occurrences(inner, "/") : 0;
        int levels = 0;
        bool sets_it = false;
        for (size_t at = 0; at < command->arguments.count; at++) {
            const char *word = command->arguments.items[at].text;
            sets_it |= text_equal(word, name);
            levels = MAX(levels, count_occurrences(word, "..") + text_equal(word, "PARENT_PATH"));
            depth =
                strstr(word, "CMAKE_SOURCE_DIR") ? 0 : depth + (strstr(word, "LIST_FILE") != NULL);
        }
        if (sets_it && levels > depth)
            return true;
    }
    return false;
}

static void note_unknown_path(struct cmake *cmake, const char *path)
{
    /* These lead into a fetched project, which has its own scan, or into CMake itself. */
    if (strstr(path, "_SOURCE_DIR\2") || strstr(path, "_BINARY_DIR\2") ||
        strstr(path, "CMAKE_ROOT\2") || text_after(path, SCAN_BUILD_DIRECTORY) ||
        cmake->marking_includes)
        return;
    cmake->has_blind_include |= !cmake->in_unreferenced;
    const char *end = strrchr(path, PLACEHOLDER_END);
    if (end && (may_be_above(cmake, end + 1) || starts_above(cmake, path)))
        cmake_report_unresolved(cmake, path,
                                "it may be a file above the scanned directory, but its path is not "
                                "known; use `depmirror run`");
}

static bool always_runs(const struct cmake *cmake)
{
    return cmake->condition == ALWAYS && !cmake->in_unreferenced && !cmake->marking_includes;
}

static void note_inclusion(struct cmake *cmake, const char *path)
{
    if (placeholder_find(path)) {
        cmake_enter_content(cmake, path);
        return;
    }
    SCOPED char *real = path_resolve(path);
    const char *inner = path_within(real, cmake->tree->boundary);
    SCOPED char *rooted = inner ? text_format("/%s", inner) : NULL;
    bool added = always_runs(cmake) && text_equal(cmake->command->name, "add_subdirectory");
    if (rooted)
        source_tree_add_inclusion(
            cmake->tree,
            &(struct inclusion){rooted, added ? ++cmake->events : 0, !always_runs(cmake)});
}

/* Like cmake_load(), and reports a file that the build reads but the scan cannot. */
static struct cmake_file *load_included(struct cmake *cmake, const char *path)
{
    note_inclusion(cmake, path);
    struct cmake_file *file = cmake_load(cmake, path);
    SCOPED char *inside = file ? NULL : source_tree_resolve(cmake->tree, path);
    if (!file && !inside && path_is_regular(path))
        report_outside(cmake, path);
    return file;
}

/* For the path of an include() or add_subdirectory() that led to no file. */
static void note_missing(struct cmake *cmake, const char *path, bool optional)
{
    if (placeholder_find(path)) {
        note_unknown_path(cmake, path);
        return;
    }
    SCOPED char *real = path_resolve(path);
    if (!optional && cmake->condition == ALWAYS && !path_entry_exists(real) &&
        !path_within(real, cmake->tree->boundary) && !text_after(path, SCAN_BUILD_DIRECTORY))
        report_outside(cmake, path);
}

static struct cmake_file *find_module(struct cmake *cmake, const char *name)
{
    SCOPED_VALUE struct value paths = {0};
    cmake_get(cmake, "CMAKE_MODULE_PATH", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        SCOPED_STRINGS struct strings directories = {0};
        list_split(&directories, paths.items[i].text ? paths.items[i].text : "", false);
        for (size_t at = 0; at < directories.count && !cmake_over_budget(cmake); at++) {
            SCOPED char *relative = text_format("%s/%s.cmake", directories.items[at], name);
            SCOPED char *path = cmake_source_path(cmake, relative);
            struct cmake_file *file = load_included(cmake, path);
            const char *end = strrchr(path, PLACEHOLDER_END);
            if (file)
                return file;
            if (end && !placeholder_is_for(directories.items[at], "CMAKE_MODULE_PATH") &&
                may_be_above(cmake, end + 1))
                note_unknown_path(cmake, path);
        }
    }
    return NULL;
}

static void run_include(struct cmake *cmake, char **words, size_t count)
{
    if (always_runs(cmake) && !(count > 1 && text_equal(words[1], "OPTIONAL")))
        strings_add(&cmake->tree->hooks, path_basename(words[0]));
    SCOPED char *path = cmake_source_path(cmake, words[0]);
    struct cmake_file *file = *words[0] == '/' ? NULL : find_module(cmake, words[0]);
    file = file ? file : load_included(cmake, path);
    if (!file) {
        note_missing(cmake, path, count > 1 && text_equal(words[1], "OPTIONAL"));
        return;
    }
    file->referenced |= !file->running;
    cmake_run_file(cmake, file);
}

static void run_in_own_scope(struct cmake *cmake, struct cmake_file *file, const char *binary)
{
    struct scope scope = {cmake->scope, .entry_condition = cmake->condition};
    SCOPED char *directory = fs_parent(file->path);
    cmake->scope = &scope;
    if (!file->is_template)
        cmake_enter_directory(cmake, directory, binary);
    file->referenced |= !file->running;
    cmake_run_file(cmake, file);
    cmake->scope = scope.parent;
    cmake_scope_free(cmake, &scope);
}

static void run_add_subdirectory(struct cmake *cmake, char **words, size_t count)
{
    SCOPED char *relative = text_format("%s/CMakeLists.txt", words[0]);
    SCOPED char *path = cmake_source_path(cmake, relative);
    struct cmake_file *file = load_included(cmake, path);
    bool has_binary =
        count > 1 && !text_equal(words[1], "EXCLUDE_FROM_ALL") && !text_equal(words[1], "SYSTEM");
    if (file)
        run_in_own_scope(cmake, file, has_binary ? words[1] : NULL);
    else
        note_missing(cmake, path, false);
}

/* Runs a file that another CMake process reads. `source` is that one's CMAKE_SOURCE_DIR, or NULL.
 */
static void run_apart(struct cmake *cmake, const char *path, const char *source)
{
    SCOPED char *real = path_resolve(path);
    if (*path != '/' || placeholder_find(path) || path_within(real, cmake->tree->root)) {
        note_inclusion(cmake, path);
        return;
    }
    struct cmake_file *file = load_included(cmake, path);
    if (!file)
        return;
    /* It may be configured by itself, so its declarations neither override ours nor give way. */
    struct cmake outer = *cmake;
    struct scope scope = {cmake->scope, .entry_condition = cmake->condition};
    cmake->scope = &scope;
    cmake->declared = (struct table){0};
    cmake->in_unreferenced = true;
    if (source)
        cmake_set(cmake, "CMAKE_SOURCE_DIR", source);
    run_in_own_scope(cmake, file, NULL);
    table_free(&cmake->declared, free);
    cmake->declared = outer.declared;
    cmake->in_unreferenced = outer.in_unreferenced;
    cmake->scope = scope.parent;
    cmake_scope_free(cmake, &scope);
}

void cmake_run_local_project(struct cmake *cmake, const char *directory)
{
    SCOPED char *path = text_format("%s/CMakeLists.txt", directory);
    SCOPED char *real = path_resolve(directory);
    run_apart(cmake, path, text_equal(cmake->command->name, "externalproject_add") ? real : NULL);
}

void cmake_run_script(struct cmake *cmake, const char *path)
{
    run_apart(cmake, path, NULL);
}

/* A find module inside the root is read later, with the other files that nothing includes. */
static void run_find_package(struct cmake *cmake, char **words, size_t count)
{
    SCOPED char *name = text_format("Find%s", words[0]);
    struct cmake_file *file = placeholder_find(name) ? NULL : find_module(cmake, name);
    if (!cmake->marking_includes && !cmake->silent && !placeholder_find(name)) {
        /* OVERRIDE_FIND_PACKAGE makes this command populate the content. */
        SCOPED char *content = text_copy(words[0]);
        text_lower(content);
        if (table_get(&cmake->declared, content))
            cmake_populate_content(cmake, content, NEVER, false);
        else if (always_runs(cmake) &&
                 strings_contain(&(struct strings){words, count, 0}, "REQUIRED"))
            strings_add(&cmake->tree->required, content);
    }
    if (file && !path_within(file->path, cmake->tree->root))
        cmake_run_file(cmake, file);
}

/* Older projects fetch by generating a small CMake project from a template, and building it. */
static void run_configure_file(struct cmake *cmake, char **words, size_t count)
{
    SCOPED char *path = cmake_source_path(cmake, words[0]);
    bool is_project = count > 1 && text_ends_with(words[1], "CMakeLists.txt");
    struct cmake_file *file = is_project ? load_included(cmake, path) : NULL;
    if (!file || file->running)
        return;
    file->is_template = true;
    run_in_own_scope(cmake, file, NULL);
}

const struct cmake_builtin cmake_file_builtins[] = {
    {"include", run_include},
    {"add_subdirectory", run_add_subdirectory},
    {"configure_file", run_configure_file},
    {"find_package", run_find_package},
    {NULL, NULL},
};
