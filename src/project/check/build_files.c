#include "build_files.h"

#include "depmirror/project/paths.h"

#include <ctype.h>
#include <string.h>

#define NEARBY_LINES 4

void build_files_free(struct build_files *build_files)
{
    strings_free(&build_files->names);
    strings_free(&build_files->texts);
    strings_free(&build_files->patches);
    strings_free(&build_files->removals);
}

static bool is_build_file(const char *name)
{
    static const char *const names[] = {"CMakeLists.txt", "Makefile",  "GNUmakefile",
                                        "meson.build",    "BUILD",     "WORKSPACE",
                                        "setup.py",       "configure", NULL};
    static const char *const types[] = {".cmake", ".mk", ".am",  ".ac", ".bazel",
                                        ".bzl",   ".sh", ".gyp", ".gn", NULL};
    const char *type = strrchr(name, '.');
    return text_is_one_of(name, names) || (type && text_is_one_of(type, types));
}

static void blank_comments(char *text)
{
    for (char *at = text; (at = strchr(at, '#')); at++)
        if (at == text || isspace((unsigned char)at[-1]))
            memset(at, ' ', strcspn(at, "\n"));
}

static bool load_file(void *context, const char *path, bool is_directory)
{
    struct build_files *build_files = context;
    const char *name = path_basename(path);
    if (is_directory) /* skip other projects and generated files */
        return *name != '.' && !text_equal(name, "CMakeFiles") && !path_has_entry(path, ".git") &&
               !path_has_entry(path, "CMakeCache.txt");
    if (text_ends_with(name, ".patch") || text_ends_with(name, ".diff"))
        strings_add(&build_files->patches, path);
    char *text = is_build_file(name) ? path_read(path) : NULL;
    if (text) {
        blank_comments(text);
        strings_add(&build_files->names, name);
        strings_add_owned(&build_files->texts, text);
    }
    return false;
}

static void load(struct build_files *build_files)
{
    if (!build_files->loaded)
        path_walk(build_files->directory, load_file, build_files);
    build_files->loaded = true;
}

static bool is_word_character(char character, const char *joiners)
{
    return isalnum((unsigned char)character) || (character && strchr(joiners, character));
}

/* Finds `word` as a whole word, from `at` on. `joiners` also count as word characters. */
static const char *find_word(const char *text, const char *at, const char *word,
                             const char *joiners)
{
    for (; *word && (at = strcasestr(at, word)); at++)
        if ((at == text || !is_word_character(at[-1], joiners)) &&
            !is_word_character(at[strlen(word)], joiners))
            return at;
    return NULL;
}

bool build_files_may_use(struct build_files *build_files, const char *name)
{
    load(build_files);
    if (!build_files->texts.count)
        return true;
    for (; build_files; build_files = build_files->outer) {
        load(build_files);
        for (size_t i = 0; i < build_files->texts.count; i++)
            if (find_word(build_files->texts.items[i], build_files->texts.items[i], name, ""))
                return true;
    }
    return false;
}

/* The line that `at` is in, with `more` lines on either side. */
static char *lines_around(const char *text, const char *at, int more)
{
    const char *start = at;
    const char *end = at;
    for (int lines = 0; start > text && lines <= more; start--)
        lines += start[-1] == '\n';
    for (int lines = 0; *end && lines <= more; end++)
        lines += *end == '\n';
    return text_slice(start, (size_t)(end - start));
}

static void read_removals(struct build_files *build_files)
{
    load(build_files);
    for (size_t i = 0; i < build_files->texts.count; i++)
        removals_read_build_file(&build_files->removals, build_files->texts.items[i]);
    for (size_t i = 0; i < build_files->patches.count; i++) {
        SCOPED char *text = path_read(build_files->patches.items[i]);
        removals_read_patch(&build_files->removals, text ? text : "");
    }
    build_files->removals_read = true;
}

enum removal build_files_remove(struct build_files *build_files, const char *path)
{
    enum removal best = REMOVAL_NONE;
    for (; build_files; build_files = build_files->outer) {
        if (!build_files->removals_read)
            read_removals(build_files);
        enum removal removal = removals_match(&build_files->removals, path);
        best = MAX(best, removal);
    }
    return best;
}

/* A line that sets another _TAG variable belongs to another dependency, however near it is. */
static bool is_nearby(const char *text, const char *at, const char *name)
{
    SCOPED char *line = lines_around(text, at, 0);
    SCOPED char *nearby = lines_around(text, at, NEARBY_LINES);
    bool sets_other_tag = strstr(line, "_TAG ") && !find_word(line, line, name, "");
    return !sets_other_tag && find_word(nearby, nearby, name, "");
}

/* Whether `version` appears near `name`, or in a file whose own name contains `name`. */
static bool mention_version(struct build_files *build_files, const char *name, const char *version)
{
    for (; build_files; build_files = build_files->outer) {
        load(build_files);
        for (size_t i = 0; i < build_files->texts.count; i++) {
            const char *file = build_files->names.items[i];
            const char *text = build_files->texts.items[i];
            for (const char *at = text; (at = find_word(text, at, version, "._-")); at++)
                if (find_word(file, file, name, "") || is_nearby(text, at, name))
                    return true;
        }
    }
    return false;
}

/* The newest ancestor of HEAD that upstream has. It is HEAD, unless patches were committed. */
static char *published_base(const struct checkout *checkout, const char *commit)
{
    SCOPED_BUFFER struct buffer output = {0};
    checkout_git(checkout,
                 GIT_ARGS("rev-list", "--ignore-missing", "--boundary", "HEAD", "--not",
                          "--remotes", "--tags", commit ? commit : "--tags", "--"),
                 NULL, &output, NULL);
    const char *boundary = strstr(buffer_text(&output), "\n-");
    return boundary ? text_slice(boundary + 2, strcspn(boundary + 2, "\n"))
                    : text_copy(checkout->head);
}

static bool is_mentioned(const struct checkout *checkout, const char *commit, const char *name,
                         struct build_files *build_files)
{
    SCOPED_BUFFER struct buffer output = {0};
    SCOPED_STRINGS struct strings versions = {0};
    checkout_git(
        checkout,
        GIT_ARGS("for-each-ref", "--format=%(refname:strip=2)", "--points-at", commit, "refs/tags"),
        NULL, &output, NULL);
    strings_split(&versions, buffer_text(&output), "\n");
    strings_add(&versions, commit);
    for (size_t i = 0; i < versions.count; i++)
        if (mention_version(build_files, name, versions.items[i]))
            return true;
    return false;
}

bool build_files_accept_head(const struct checkout *checkout, const char *commit, const char *name,
                             struct build_files *build_files)
{
    if (text_equal(checkout->head, commit))
        return true;
    SCOPED char *base = published_base(checkout, commit);
    return text_equal(base, commit) || is_mentioned(checkout, base, name, build_files);
}
