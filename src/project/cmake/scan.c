#include "depmirror/project/cmake/scan.h"

#include "depmirror/base/fs.h"
#include "interpreter.h"

#include "depmirror/project/paths.h"
#include <stdlib.h>
#include <string.h>

/* A value may pass through this many files that do not include each other. */
#define SHARING_PASSES 2

static void apply_definition(struct cmake *cmake, const char *definition)
{
    const char *equals = strchr(definition, '=');
    SCOPED char *name = text_slice(definition, strcspn(definition, ":="));
    SCOPED char *text = text_copy(equals ? equals + 1 : "");
    text_sanitize(text);
    cmake_assign(cmake, cmake->cache, name, text);
    table_set(&cmake->defined, name, cmake);
    if (!cmake_is_false(text))
        strings_add(&cmake->tree->hooks, definition);
    table_set(&cmake->tree->mentions, path_basename(text), cmake->tree);
}

static void begin_project(struct cmake *cmake, const char *directory)
{
    cmake_enter_directory(cmake, directory, SCAN_BUILD_DIRECTORY);
    cmake_set(cmake, "CMAKE_SOURCE_DIR", directory);
    cmake_set(cmake, "PROJECT_SOURCE_DIR", directory);
    cmake_set(cmake, "CMAKE_BINARY_DIR", SCAN_BUILD_DIRECTORY);
    cmake_set(cmake, "PROJECT_BINARY_DIR", SCAN_BUILD_DIRECTORY);
}

/*
 * Copies the variables that an unreferenced file sets to `cmake->shared`. If two files give a
 * variable different values, it becomes unknown.
 */
static void share_variables(struct cmake *cmake, const struct cmake_file *file,
                            struct table *setters)
{
    for (size_t i = 0; i < file->script.count && !cmake_over_budget(cmake); i++) {
        const struct cmake_command *command = &file->script.items[i];
        if (!command->arguments.count ||
            !(text_equal(command->name, "set") || text_equal(command->name, "option")))
            continue;
        const char *name = command->arguments.items[0].text;
        if (!table_get(&cmake->scope->variables, name) &&
            !table_get(&cmake->cache->variables, name))
            continue;
        SCOPED_VALUE struct value value = {0};
        cmake->condition = ALWAYS;
        cmake_get(cmake, name, &value);
        const struct value *shared = table_get(&cmake->shared.variables, name);
        const void *setter = table_get(setters, name);
        if (setter && setter != file) {
            if (!(shared && shared->count == 1 && value.count == 1 &&
                  text_equal(shared->items[0].text, value.items[0].text))) {
                SCOPED char *placeholder = placeholder_new(PLACEHOLDER_UNKNOWN, name);
                cmake_assign(cmake, &cmake->shared, name, placeholder);
                table_set(setters, name, cmake);
            }
            continue;
        }
        table_set(setters, name, (void *)file);
        for (size_t at = 0; at < value.count; at++) {
            cmake->condition = value.items[at].when;
            cmake_assign(cmake, &cmake->shared, name, value.items[at].text);
        }
    }
    cmake->condition = ALWAYS;
}

static bool is_project(const char *path)
{
    return text_ends_with(path, "/CMakeLists.txt");
}

static void reset_include_guards(struct cmake *cmake, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct cmake_file *file = table_get(&cmake->files, paths->items[i]);
        if (file)
            file->include_guard = NEVER;
    }
}

/* The build may read a file in ways that a scan does not follow, such as `cmake -P` or a glob. */
static bool may_be_read(const struct cmake *cmake, const char *path)
{
    SCOPED char *directory = fs_parent(path);
    const char *name = path_basename(is_project(path) ? directory : path);
    SCOPED char *module =
        text_slice(name, strlen(name) - (text_ends_with(name, ".cmake") ? strlen(".cmake") : 0));
    return !cmake->in_unreferenced || cmake->has_blind_include || cmake_over_budget(cmake) ||
           table_get(&cmake->tree->mentions, name) || table_get(&cmake->tree->mentions, module) ||
           (!is_project(path) && (text_after(name, "Find") || strcasestr(name, "config.cmake") ||
                                  strcasestr(path + strlen(cmake->tree->root), "toolchain")));
}

static void run_unreferenced(struct cmake *cmake, const struct strings *paths, bool projects,
                             struct table *setters)
{
    reset_include_guards(cmake, paths);
    for (size_t i = 0; i < paths->count && !cmake_over_budget(cmake); i++) {
        const char *path = paths->items[i];
        struct cmake_file *file = is_project(path) == projects ? cmake_load(cmake, path) : NULL;
        if (!file || file->referenced)
            continue;
        struct scope scope = {cmake->scope, .entry_condition = ALWAYS};
        struct scope cache = {cmake->cache, .entry_condition = ALWAYS};
        SCOPED char *directory = fs_parent(path);
        cmake->scope = &scope;
        cmake->cache = &cache;
        if (projects && cmake->in_unreferenced)
            cmake_enter_directory(cmake, directory, NULL);
        else if (projects)
            begin_project(cmake, directory);
        /* It may be a project of its own, so other files' declarations do not override its own. */
        table_free(&cmake->declared, free);
        cmake->unused = may_be_read(cmake, path) ? NULL : "nothing seems to include its file";
        cmake_run_file(cmake, file);
        if (setters)
            share_variables(cmake, file, setters);
        cmake->scope = scope.parent;
        cmake->cache = cache.parent;
        cmake_scope_free(cmake, &scope);
        cmake_scope_free(cmake, &cache);
    }
}

/* Notes the toolchain file that the project chooses if the user gives none, and changes no option.
 */
static void note_toolchain(struct cmake *cmake)
{
    SCOPED_VALUE struct value value = {0};
    SCOPED char *given = placeholder_new(PLACEHOLDER_UNKNOWN, "CMAKE_TOOLCHAIN_FILE");
    guard usual = guard_and(&cmake->guards, cmake->default_options, cmake_when_unset(cmake, given));
    cmake_get(cmake, "CMAKE_TOOLCHAIN_FILE", &value);
    for (size_t i = 0; i < value.count; i++)
        if (value.items[i].text &&
            guard_without(&cmake->guards, usual, value.items[i].when) == NEVER)
            strings_add(&cmake->tree->hooks, value.items[i].text);
}

static void release_file(void *pointer)
{
    struct cmake_file *file = pointer;
    cmake_script_free(&file->script);
    free(file->path);
    free(file);
}

static void cmake_free(struct cmake *cmake)
{
    cmake_scope_free(cmake, cmake->scope);
    cmake_scope_free(cmake, cmake->cache);
    cmake_scope_free(cmake, &cmake->routine_names);
    cmake_scope_free(cmake, &cmake->shared);
    for (size_t i = 0; i < cmake->routines.count; i++) {
        strings_free(&cmake->routines.items[i]->parameters);
        free(cmake->routines.items[i]);
    }
    free(cmake->routines.items);
    table_free(&cmake->files, release_file);
    table_free(&cmake->defined, NULL);
    table_free(&cmake->declared, free);
    table_free(&cmake->cache_defaults, free);
    table_free(&cmake->exists, free);
    guards_free(&cmake->guards);
}

/* Runs the top CMakeLists.txt first, and then each file that no other file is seen to include. */
void cmake_scan(struct source_tree *tree, const struct strings *paths,
                const struct strings *definitions, const struct platform *platform)
{
    struct scope top = {.entry_condition = ALWAYS};
    struct scope cache = {.entry_condition = ALWAYS};
    struct cmake cmake = {tree,
                          .scope = &top,
                          .cache = &cache,
                          .condition = ALWAYS,
                          .default_options = ALWAYS,
                          .routine_names.entry_condition = ALWAYS,
                          .shared.entry_condition = ALWAYS};
    guards_init(&cmake.guards);
    if (platform)
        cmake_set_platform(&cmake, platform);
    for (size_t i = 0; i < definitions->count; i++)
        apply_definition(&cmake, definitions->items[i]);
    begin_project(&cmake, tree->root);

    SCOPED char *path = text_format("%s/CMakeLists.txt", tree->root);
    struct cmake_file *project = cmake_load(&cmake, path);
    if (!project && path_is_regular(path))
        source_tree_add_unresolved(tree,
                                   &(struct unresolved){"CMakeLists.txt:1", "",
                                                        "it cannot be read, or it links to a file "
                                                        "outside the checkout; use `depmirror run`",
                                                        .needs_run = true});
    if (project) {
        project->referenced = true;
        cmake_run_file(&cmake, project);
        note_toolchain(&cmake);
    }
    cmake.in_unreferenced = project != NULL;
    run_unreferenced(&cmake, paths, true, NULL);

    struct table setters = {0};
    cmake.silent = true;
    for (int pass = 0; pass < SHARING_PASSES; pass++)
        run_unreferenced(&cmake, paths, false, &setters);
    table_free(&setters, NULL);
    cmake.silent = false;
    run_unreferenced(&cmake, paths, false, NULL);
    if (cmake_over_budget(&cmake))
        source_tree_add_unresolved(
            tree, &(struct unresolved){"CMakeLists.txt:1", "",
                                       "the tree is too complex to follow to its end",
                                       .needs_run = true});
    tree->scan->has_all_inclusions =
        project && !cmake.has_blind_include && !cmake_over_budget(&cmake);
    cmake_finish_contents(&cmake);
    cmake_free(&cmake);
}
