#include "depmirror/project/scan/scan.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/cmake/scan.h"
#include "readers.h"

#include "depmirror/project/paths.h"
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define WALK_DEPTH_LIMIT 64

static bool has_entry(const char *directory, const char *name)
{
    SCOPED char *path = text_format("%s%s", directory, name);
    return fs_exists(path);
}

/* Whether a directory is a build tree, or holds the sources of a dependency. */
static bool is_excluded(const char *path, const char *name, const struct strings *submodules)
{
    static const char *const names[] = {".git", "CMakeFiles", "_deps", "node_modules", NULL};
    return text_is_one_of(name, names) || has_entry(path, "/CMakeCache.txt") ||
           has_entry(path, "/meson-private") || has_entry(path, "/.git") ||
           has_entry(path, "-stamp") || text_ends_with(name, "-stamp") ||
           text_ends_with(name, "-prefix") || strings_contain(submodules, path);
}

static void walk(struct source_tree *tree, const char *directory, const struct strings *submodules,
                 unsigned depth, struct strings *cmake_files, struct strings *manifests)
{
    SCOPED_STRINGS struct strings names = {0};
    SCOPED_STRINGS struct strings subdirectories = {0};
    bool is_subprojects = text_ends_with(directory, "/subprojects");
    fs_list(directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        SCOPED char *path = text_format("%s/%s", directory, name);
        struct stat status;
        if (lstat(path, &status) != 0)
            continue;
        if (S_ISDIR(status.st_mode)) {
            if (!is_subprojects && !is_excluded(path, name, submodules))
                strings_add(&subdirectories, path);
        } else if (text_equal(name, "CMakeLists.txt") || text_ends_with(name, ".cmake")) {
            strings_add(cmake_files, path);
        } else if (text_ends_with(name, ".wrap")) {
            meson_scan_wrap(tree, path);
        } else if (!tree->is_dependency && other_tools_is_manifest(name)) {
            strings_add(manifests, path);
        }
    }
    for (size_t i = 0; i < subdirectories.count && depth < WALK_DEPTH_LIMIT; i++)
        walk(tree, subdirectories.items[i], submodules, depth + 1, cmake_files, manifests);
}

static int compare_dependencies(const void *left, const void *right)
{
    const struct dependency *a = left;
    const struct dependency *b = right;
    int order = strverscmp(a->source, b->source);
    order = order ? order : !b->spare_for - !a->spare_for;
    order = order ? order : strcmp(a->url, b->url);
    order = order ? order : strcmp(a->ref ? a->ref : "", b->ref ? b->ref : "");
    order = order ? order : strcmp(a->hash ? a->hash : "", b->hash ? b->hash : "");
    return order ? order : (int)a->kind - (int)b->kind;
}

static int compare_unresolved(const void *left, const void *right)
{
    const struct unresolved *a = left;
    const struct unresolved *b = right;
    int order = strverscmp(a->source, b->source);
    order = order ? order : strcmp(a->text, b->text);
    return order ? order : strcmp(a->reason, b->reason);
}

static bool check_input(const char *directory, const struct strings *definitions,
                        struct error *error)
{
    for (size_t i = 0; i < definitions->count; i++) {
        const char *definition = definitions->items[i];
        if (!strchr(definition, '=') || *definition == '=') {
            error_set(error, ERROR_INPUT, "-D%s does not have a name and a value", definition);
            return error_hint(error, "write it as -DNAME=VALUE");
        }
    }
    DIR *listing = opendir(directory);
    if (listing)
        return closedir(listing) == 0 || error_errno(error, "%s", directory);
    error_errno(error, "%s", directory);
    error->kind = ERROR_INPUT;
    return error_hint(error, "name the top directory of a source tree");
}

struct platforms {
    ARRAY_MEMBERS(struct platform);
};

static void platforms_free(struct platforms *platforms)
{
    free(platforms->items);
}

/* Leaves the list empty for all platforms. */
static bool parse_platforms(struct platforms *platforms, const struct strings *given,
                            struct error *error)
{
    SCOPED_STRINGS struct strings names = {0};
    for (size_t i = 0; given && i < given->count; i++)
        strings_split(&names, given->items[i], ", ");
    bool all = false;
    for (size_t i = 0; i < names.count; i++) {
        struct platform platform;
        if (strcasecmp(names.items[i], "all") == 0)
            all = true;
        else if (platform_parse(&platform, names.items[i], error))
            ARRAY_PUSH(platforms, platform);
        else
            return false;
    }
    platforms->count = all ? 0 : platforms->count;
    return true;
}

/* The top of the git checkout that `root` is in; else `root`. */
static char *find_boundary(const char *root)
{
    SCOPED char *directory = text_copy(root);
    for (; *directory; *strrchr(directory, '/') = '\0')
        if (has_entry(directory, "/.git"))
            return text_copy(directory);
    return text_copy(root);
}

bool scan_tree(struct scan *scan, const char *directory, const struct strings *definitions,
               struct error *error)
{
    return scan_tree_with_options(scan, directory,
                                  &(struct scan_options){.definitions = definitions}, error);
}

bool scan_tree_with_options(struct scan *scan, const char *directory,
                            const struct scan_options *options, struct error *error)
{
    *scan = (struct scan){0};
    const struct strings none = {0};
    const struct strings *definitions = options->definitions ? options->definitions : &none;
    CLEANUP(platforms_free) struct platforms platforms = {0};
    if (!check_input(directory, definitions, error) ||
        !parse_platforms(&platforms, options->platforms, error))
        return error_what(error, "cannot scan %s", directory);
    SCOPED char *root = realpath(directory, NULL);
    if (!root)
        return error_errno(error, "cannot scan %s", directory);

    SCOPED char *boundary =
        options->boundary ? path_resolve(options->boundary) : find_boundary(root);
    SCOPED char *url =
        options->boundary ? text_copy(options->url) : gitmodules_remote_url(boundary);
    struct source_tree tree = {root, scan, boundary, url,
                               .is_dependency = options->boundary != NULL};
    SCOPED_STRINGS struct strings submodules = {0};
    SCOPED_STRINGS struct strings cmake_files = {0};
    bool scanned = gitmodules_scan(&tree, &submodules, error);
    if (scanned) {
        SCOPED_STRINGS struct strings manifests = {0};
        walk(&tree, root, &submodules, 0, &cmake_files, &manifests);
        for (size_t i = 0; i < MAX(platforms.count, 1); i++)
            cmake_scan(&tree, &cmake_files, definitions,
                       platforms.count ? &platforms.items[i] : NULL);
        for (size_t i = 0; i < manifests.count; i++)
            other_tools_scan_file(&tree, manifests.items[i]);
        scanned = gitmodules_scan_above(&tree, error);
    }
    /* What is certain on one platform says nothing about the next. */
    for (size_t i = 0; platforms.count > 1 && i < scan->contents.count; i++)
        scan->contents.items[i] = (struct content){
            scan->contents.items[i].name, .populated_at = scan->contents.items[i].populated_at,
            scan->contents.items[i].always_populated};
    for (size_t i = 0; platforms.count > 1 && i < scan->inclusions.count; i++)
        scan->inclusions.items[i].added_at = 0;
    table_free(&tree.mentions, NULL);
    strings_free(&tree.required);
    strings_free(&tree.hooks);
    table_free(&tree.indexes, free);
    if (scan->dependencies.count)
        qsort(scan->dependencies.items, scan->dependencies.count, sizeof(struct dependency),
              compare_dependencies);
    if (scan->unresolved.count)
        qsort(scan->unresolved.items, scan->unresolved.count, sizeof(struct unresolved),
              compare_unresolved);
    return scanned || error_what(error, "cannot scan %s", directory);
}

void scan_free(struct scan *scan)
{
    dependencies_free(&scan->dependencies);
    for (size_t i = 0; i < scan->unresolved.count; i++)
        unresolved_free(&scan->unresolved.items[i]);
    free(scan->unresolved.items);
    for (size_t i = 0; i < scan->contents.count; i++)
        free(scan->contents.items[i].name);
    free(scan->contents.items);
    for (size_t i = 0; i < scan->targets.count; i++) {
        free(scan->targets.items[i].path);
        free(scan->targets.items[i].url);
        free(scan->targets.items[i].hash);
        free(scan->targets.items[i].always_in);
    }
    free(scan->targets.items);
    for (size_t i = 0; i < scan->inclusions.count; i++)
        free(scan->inclusions.items[i].path);
    free(scan->inclusions.items);
    *scan = (struct scan){0};
}
