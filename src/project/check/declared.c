#include "declared.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"
#include "depmirror/project/scan/scan.h"
#include "generated.h"

#include "build_files.h"
#include "depmirror/project/archive.h"
#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* A shorter start of a name would match files that were not downloaded. */
#define SHORTEST_PREFIX 3

static bool find_download_command(void *context, const char *path, bool is_directory)
{
    static const char *const generated[] = {".git", "CMakeFiles", "_deps", NULL};
    bool *found = context;
    const char *name = path_basename(path);
    if (*found || is_directory)
        return !*found && !text_is_one_of(name, generated) && !text_ends_with(name, "-stamp") &&
               !path_has_entry(path, "CMakeCache.txt");
    SCOPED char *text =
        text_equal(name, "CMakeLists.txt") || strstr(name, ".cmake") ? path_read(path) : NULL;
    for (const char *at = text; at && (at = strstr(at, "DOWNLOAD")); at++) {
        const char *before = at;
        while (before > text && isspace((unsigned char)before[-1]))
            before--;
        *found |=
            before > text && before[-1] == '(' && isspace((unsigned char)at[strlen("DOWNLOAD")]);
    }
    return false;
}

/* This is much faster than a scan, and most projects have no file(DOWNLOAD). */
static bool may_download(const char *source)
{
    bool found = false;
    path_walk(source, find_download_command, &found);
    return found;
}

/* CMake keeps the system's name and processor in a script, not in the cache. */
static void read_system(const struct build *build, struct strings *definitions)
{
    static const char *const names[] = {"CMAKE_SYSTEM_NAME", "CMAKE_SYSTEM_PROCESSOR",
                                        "CMAKE_HOST_SYSTEM_NAME", "CMAKE_HOST_SYSTEM_PROCESSOR"};
    SCOPED char *directory = text_format("%s/CMakeFiles", build->directory);
    SCOPED_STRINGS struct strings versions = {0};
    fs_list(directory, &versions);
    for (size_t i = 0; i < versions.count; i++) {
        SCOPED char *path = text_format("%s/%s/CMakeSystem.cmake", directory, versions.items[i]);
        SCOPED_SCRIPT struct generated_script script = {0};
        generated_script_read(&script, path);
        for (size_t at = 0; at < COUNT_OF(names); at++) {
            char *const *value = generated_script_find(&script, "set", names[at]);
            if (value && *value)
                strings_add_owned(definitions, text_format("%s=%s", names[at], *value));
            if (value && !at && text_equal(*value, "Linux"))
                strings_split(definitions, "UNIX=1 WIN32= APPLE= ANDROID= MSVC=", " ");
        }
    }
}

/* Turns the cache into -D values. Paths change to those that a scan uses. */
static void read_cache(const struct build *build, struct strings *definitions)
{
    SCOPED char *path = text_format("%s/CMakeCache.txt", build->directory);
    SCOPED char *cache = path_read(path);
    SCOPED char *old_build = generated_value(cache, "CMAKE_CACHEFILE_DIR:INTERNAL");
    SCOPED char *old_source = generated_value(cache, "CMAKE_HOME_DIRECTORY:INTERNAL");
    SCOPED_STRINGS struct strings lines = {0};
    strings_split(&lines, cache ? cache : "", "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *value = lines.items[i];
        const char *name = strsep(&value, "=");
        if (!value || strchr("#/", *name) || text_ends_with(name, ":INTERNAL") ||
            text_ends_with(name, ":STATIC"))
            continue;
        const char *in_build = old_build ? path_within(value, old_build) : NULL;
        const char *in_source = old_source ? path_within(value, old_source) : NULL;
        strings_add_owned(definitions,
                          in_build ? text_format("%s=" SCAN_BUILD_DIRECTORY "/%s", name, in_build)
                          : in_source ? text_format("%s=%s/%s", name, build->source, in_source)
                                      : text_format("%s=%s", name, value));
    }
}

static void add_file(struct declared *declared, const char *path, const char *url, const char *hash)
{
    SCOPED char *real = path_resolve(path);
    struct download_variants *variants = table_get(&declared->variants, real);
    if (!variants) {
        table_set(&declared->variants, real, variants = NEW(struct download_variants));
        strings_add(&declared->paths, real);
    }
    for (size_t i = 0; i < variants->count; i++)
        if (text_equal(variants->items[i].url, url) && text_equal(variants->items[i].hash, hash))
            return;
    ARRAY_PUSH(variants, (struct download_target){.url = text_copy(url), text_copy(hash)});
}

struct search {
    struct declared *declared;
    const char *pattern;
};

/* The match is a guess, so the file is not compared with a hash. */
static bool match_file(void *context, const char *path, bool is_directory)
{
    const struct search *search = context;
    if (fnmatch(search->pattern, path_basename(path), 0) == 0 && path_is_regular(path))
        add_file(search->declared, path, NULL, NULL);
    return is_directory && !text_ends_with(path, "/CMakeFiles") && !path_has_entry(path, ".git") &&
           !path_has_entry(path, "CMakeLists.txt");
}

/* Whether CMake has run to its end in `build`, and will not run again because of `file`. */
static bool is_configured(const char *build, const char *file)
{
    SCOPED char *cache = text_format("%s/CMakeCache.txt", build);
    SCOPED char *mark = text_format("%s/CMakeFiles/cmake.check_cache", build);
    return path_has_entry(build, "cmake_install.cmake") &&
           fs_modified(mark) >= fs_modified(cache) && fs_modified(mark) >= fs_modified(file);
}

static void add_if_gone(struct declared *declared, struct checker *checker,
                        const struct download_target *target, const char *build,
                        struct build_files *build_files)
{
    const char *in_build = text_after(target->path, SCAN_BUILD_DIRECTORY);
    SCOPED char *joined =
        text_format("%s%s", in_build ? build : "", in_build ? in_build : target->path);
    SCOPED char *path = path_resolve(joined);
    if (!target->always_in || strchr(target->path, '*') || path_entry_exists(path) ||
        !path_within(path, checker->check->top) || !is_configured(build, target->always_in))
        return;
    if (target->may_be_removed || archive_has_extension(path) ||
        build_files_remove(build_files, path) != REMOVAL_NONE)
        checker_cannot_judge(
            checker, path, false,
            "file(DOWNLOAD) fetched it and it is gone, but the build may no longer need it");
    else
        add_file(declared, path, target->url, target->hash);
}

/* `build` may be NULL. Returns false if too little of the path is known to look for the file. */
static bool add_target(struct declared *declared, const struct download_target *target,
                       const char *build)
{
    const char *in_build = text_after(target->path, SCAN_BUILD_DIRECTORY);
    const char *name = path_basename(target->path);
    if (!build && (in_build || strchr(target->path, '*')))
        return true;
    if (!strchr(target->path, '*')) {
        SCOPED char *path =
            in_build ? text_format("%s%s", build, in_build) : text_copy(target->path);
        if (path_is_regular(path))
            add_file(declared, path, target->url, target->hash);
        return true;
    }
    if ((!in_build && *target->path != '*') ||
        (strchr(name, '*') && strcspn(name, "*") < SHORTEST_PREFIX))
        return false;
    path_walk(build, match_file, &(struct search){declared, name});
    return true;
}

/* `builds` are the directories that the source's build directory may be. */
static void read_source(struct declared *declared, struct checker *checker, const char *source,
                        const struct strings *definitions, const struct strings *builds)
{
    CLEANUP(scan_free) struct scan scan = {0};
    struct error error;
    if (!scan_tree(&scan, source, definitions, &error))
        checker_cannot_judge(checker, source, false, "its CMake files cannot be read: %s",
                             error.cause);
    for (size_t i = 0; i < scan.dependencies.count; i++)
        if (scan.dependencies.items[i].kind == DEPENDENCY_FILE)
            strings_add(&declared->urls, scan.dependencies.items[i].url);
    bool known = true;
    for (size_t i = 0; i < scan.targets.count; i++)
        for (size_t at = 0; at < MAX(builds->count, 1); at++)
            known &= add_target(declared, &scan.targets.items[i],
                                builds->count ? builds->items[at] : NULL);
    CLEANUP(build_files_free) struct build_files build_files = {.directory = source};
    /* Only a build's own source is scanned with that build's options. */
    for (size_t i = 0; definitions->count && i < scan.targets.count; i++)
        add_if_gone(declared, checker, &scan.targets.items[i], builds->items[0], &build_files);
    if (!known && builds->count)
        checker_cannot_judge(
            checker, builds->items[0], false,
            "a file(DOWNLOAD) may write to a path that is known only when CMake runs");
}

static bool is_built(const struct build_tree *tree, const char *source)
{
    for (size_t i = 0; i < tree->builds.count; i++)
        if (text_equal(tree->builds.items[i].source, source))
            return true;
    return false;
}

static void read_build(struct declared *declared, struct checker *checker,
                       const struct build *build)
{
    SCOPED_STRINGS struct strings definitions = {0};
    SCOPED_STRINGS struct strings builds = {0};
    if (!build->source || !path_has_entry(build->source, "CMakeLists.txt")) {
        if (!build->nested)
            checker_cannot_judge(
                checker, build->directory, false,
                "its source is not here, so what file(DOWNLOAD) fetched is not known");
        return;
    }
    if (!may_download(build->source) && (build->nested || !checker->check->tree.archives.count))
        return;
    read_system(build, &definitions);
    read_cache(build, &definitions);
    strings_add(&builds, build->directory);
    read_source(declared, checker, build->source, &definitions, &builds);
}

/* FetchContent adds a project to the build around it, with NAME-build as its own directory. */
static void read_content(struct declared *declared, struct checker *checker, const char *source)
{
    const struct build_tree *tree = &checker->check->tree;
    SCOPED_STRINGS struct strings builds = {0};
    if (!source || !text_ends_with(source, "-src") || is_built(tree, source) ||
        !may_download(source))
        return;
    strings_add_owned(&builds,
                      text_format("%.*sbuild", (int)(strlen(source) - strlen("src")), source));
    for (size_t i = 0; i < tree->builds.count; i++)
        if (path_within(source, tree->builds.items[i].directory))
            strings_add(&builds, tree->builds.items[i].directory);
    read_source(declared, checker, source, &(struct strings){0}, &builds);
}

void declared_read(struct declared *declared, struct checker *checker)
{
    const struct build_tree *tree = &checker->check->tree;
    const char *top = checker->check->top;
    for (size_t i = 0; i < tree->builds.count; i++)
        read_build(declared, checker, &tree->builds.items[i]);
    for (size_t i = 0; i < tree->externals.count; i++)
        read_content(declared, checker, tree->externals.items[i].source);
    if (!is_built(tree, top) && !path_has_entry(top, "CMakeCache.txt") &&
        (tree->archives.count || may_download(top)))
        read_source(declared, checker, top, &(struct strings){0}, &(struct strings){0});
}

const char *declared_url_named(const struct declared *declared, const char *name)
{
    for (size_t i = 0; i < declared->urls.count; i++) {
        const char *url = declared->urls.items[i];
        SCOPED char *bare = text_slice(url, strcspn(url, "?#"));
        if (text_equal(path_basename(bare), name))
            return url;
    }
    return NULL;
}

static void release_variants(void *pointer)
{
    struct download_variants *variants = pointer;
    for (size_t i = 0; i < variants->count; i++) {
        free(variants->items[i].url);
        free(variants->items[i].hash);
    }
    free(variants->items);
    free(variants);
}

void declared_free(struct declared *declared)
{
    strings_free(&declared->paths);
    table_free(&declared->variants, release_variants);
    strings_free(&declared->urls);
}
