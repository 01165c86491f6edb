/* Reads URLs and refs from ExternalProject, FetchContent, CPM, file(DOWNLOAD) and COMMANDs. */
#include "interpreter.h"

#include "depmirror/base/repo_name.h"
#include "depmirror/jobs/submodules.h"
#include <stdlib.h>
#include <string.h>

enum section {
    SECTION_START,
    SECTION_KEPT,
    SECTION_IGNORED,
};

static bool is_command_keyword(const char *word)
{
    return text_equal(word, "COMMAND") || text_ends_with(word, "_COMMAND");
}

static bool is_wanted_keyword(const char *word)
{
    static const char *const names[] = {"URL",
                                        "URL_HASH",
                                        "URL_MD5",
                                        "GIT_REPOSITORY",
                                        "GIT_TAG",
                                        "VERSION",
                                        "GITHUB_REPOSITORY",
                                        "GITLAB_REPOSITORY",
                                        "BITBUCKET_REPOSITORY",
                                        "SVN_REPOSITORY",
                                        "HG_REPOSITORY",
                                        "EXPECTED_HASH",
                                        "EXPECTED_MD5",
                                        "URI",
                                        "NAME",
                                        "GIT_SUBMODULES",
                                        "GIT_SUBMODULES_RECURSE",
                                        "SOURCE_DIR",
                                        "SOURCE_SUBDIR",
                                        "DOWNLOAD_ONLY",
                                        "DOWNLOAD_NO_EXTRACT",
                                        "FIND_PACKAGE_ARGS",
                                        NULL};
    return text_is_one_of(word, names) || is_command_keyword(word);
}

/* Matches by pattern, because CMake keeps adding keywords. A tag like RELEASE_1_0 is not one. */
static bool is_keyword(const char *word)
{
    static const char *const starts[] = {
        "GIT_",          "URL",      "CMAKE_",     "LOG",      "USES_TERMINAL", "DOWNLOAD_",
        "BUILD_",        "UPDATE_",  "TEST_",      "TLS_",     "HTTP",          "NETRC",
        "SVN_",          "HG_",      "SOURCE_",    "EXCLUDE_", "OUTPUT",        "ERROR_",
        "RESULT",        "INSTALL_", "CONFIGURE_", "COMMAND_", "INPUT_",        "INDEPENDENT_",
        "FIND_PACKAGE_", "OVERRIDE_"};
    static const char *const names[] = {"PREFIX",         "DEPENDS",
                                        "TIMEOUT",        "INACTIVITY_TIMEOUT",
                                        "LIST_SEPARATOR", "STEP_TARGETS",
                                        "SYSTEM",         "OPTIONS",
                                        "PATCHES",        "WORKING_DIRECTORY",
                                        "STATUS",         "COMMENT",
                                        "VERBATIM",       "SHOW_PROGRESS",
                                        "BYPRODUCTS",     "QUIET",
                                        "FORCE",          NULL};
    if (word[strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_5")])
        return false;
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_after(word, starts[i]))
            return true;
    return text_is_one_of(word, names) || is_wanted_keyword(word) || text_ends_with(word, "_DIR");
}

/* Drops compiler flags. They vary with many conditions, and would multiply the combinations. */
bool cmake_keep_fetch_arguments(const char *word, char *state)
{
    if (!is_keyword(word))
        return *state != SECTION_IGNORED && !text_after(word, "-D");
    bool was_ignored = *state == SECTION_IGNORED;
    *state = is_wanted_keyword(word) ? SECTION_KEPT : SECTION_IGNORED;
    return *state == SECTION_KEPT || !was_ignored;
}

static const char *value_of(char **words, size_t count, const char *keyword)
{
    const char *value = NULL;
    for (size_t i = 0; i + 1 < count; i++)
        if (text_equal(words[i], keyword) && *words[i + 1] && !is_keyword(words[i + 1]))
            value = words[i + 1];
    return value;
}

/* Adds the words that follow `keyword`, up to the next keyword. Returns whether it is there. */
static bool values_of(char **words, size_t count, const char *keyword, struct strings *values)
{
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        if (!text_equal(words[i], keyword))
            continue;
        found = true;
        while (i + 1 < count && !is_keyword(words[i + 1]))
            strings_add(values, words[++i]);
    }
    return found;
}

/* The first word after `keyword`, which may be "". NULL if there is none, or if it is not known. */
static const char *known_value(char **words, size_t count, const char *keyword)
{
    for (size_t i = 0; i + 1 < count; i++)
        if (text_equal(words[i], keyword) && !is_keyword(words[i + 1]) &&
            !placeholder_is_whole(words[i + 1]))
            return words[i + 1];
    return NULL;
}

static bool is_on(char **words, size_t count, const char *keyword)
{
    const char *value = known_value(words, count, keyword);
    return value && !cmake_is_false(value);
}

static bool policy_is(struct cmake *cmake, const char *policy, const char *setting)
{
    SCOPED char *text = cmake_get_first(cmake, policy);
    return text_equal(text, setting);
}

static char *declared_hash(char **words, size_t count, const char *general, const char *md5)
{
    const char *given = value_of(words, count, general);
    const char *digits = given ? strchr(given, '=') : value_of(words, count, md5);
    if (!digits || placeholder_find(given ? given : digits) || (given && !digits[1]))
        return NULL;
    char *hash = given ? text_format("%.*s:%s", (int)(digits - given), given, digits + 1)
                       : text_format("md5:%s", digits);
    text_lower(hash);
    return hash;
}

static void read_commands(char **words, size_t count, struct dependencies *found)
{
    SCOPED_STRINGS struct strings line = {0};
    bool inside = false;
    for (size_t i = 0; i < count; i++) {
        bool keyword = is_keyword(words[i]);
        inside = keyword ? is_command_keyword(words[i]) : inside;
        if (inside)
            strings_add(&line, keyword ? "COMMAND" : words[i]);
    }
    /* A later step may check out another ref of the repository that was declared. */
    struct dependencies fetched = {0};
    bool declared = found->count && found->items[found->count - 1].kind == DEPENDENCY_GIT;
    if (declared) {
        struct dependency copy;
        dependency_copy(&copy, &found->items[found->count - 1]);
        text_replace(&copy.ref, NULL);
        ARRAY_PUSH(&fetched, copy);
    }
    shell_find_fetches(line.items, line.count, &fetched);
    bool same_ref = declared && !fetched.items[0].ref;
    if (declared && fetched.items[0].submodules != found->items[found->count - 1].submodules) {
        /* A later step fetches the submodules that the clone left out. */
        found->items[found->count - 1].submodules = CLONE_RECURSIVE;
        text_replace(&found->items[found->count - 1].submodule_paths, NULL);
    }
    if (same_ref)
        dependency_free(&fetched.items[0]);
    for (size_t i = same_ref; i < fetched.count; i++)
        ARRAY_PUSH(found, fetched.items[i]);
    free(fetched.items);
}

/* CPM's short forms: "gh:user/name@1.0#tag" and "URL@1.0#tag". */
static void read_shorthand(const char *text, struct dependencies *found)
{
    static const char *const hosts[][2] = {
        {"gh:", "github.com"}, {"gl:", "gitlab.com"}, {"bb:", "bitbucket.org"}};
    SCOPED char *location = text_copy(text);
    char *tag = placeholder_is_whole(text) ? NULL : strrchr(location, '#');
    if (tag)
        *tag++ = '\0';
    char *version = strrchr(location, '@');
    if (version && strpbrk(version, "/:"))
        version = NULL;
    if (version)
        *version++ = '\0';
    struct dependency entry = {DEPENDENCY_GIT, .url = NULL};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        if (text_after(location, hosts[i][0]))
            entry.url = text_format("https://%s/%s%s", hosts[i][1], location + 3,
                                    text_ends_with(location, ".git") ? "" : ".git");
    if (entry.url || text_ends_with(location, ".git")) {
        entry.ref = tag ? text_copy(tag) : version ? text_format("v%s", version) : NULL;
    } else {
        entry.kind = DEPENDENCY_FILE;
        entry.hash = declared_hash((char *[]){"URL_HASH", tag}, tag ? 2 : 0, "URL_HASH", "");
    }
    entry.url = entry.url ? entry.url : text_copy(location);
    ARRAY_PUSH(found, entry);
}

static void read_repository(char **words, size_t count, bool is_cpm, struct dependencies *found)
{
    static const char *const forms[][2] = {
        {"GIT_REPOSITORY", "%s"},
        {"GITHUB_REPOSITORY", "https://github.com/%s.git"},
        {"GITLAB_REPOSITORY", "https://gitlab.com/%s.git"},
        {"BITBUCKET_REPOSITORY", "https://bitbucket.org/%s.git"},
        {"SVN_REPOSITORY", "svn+%s"},
        {"HG_REPOSITORY", "hg+%s"},
    };
    const char *tag = value_of(words, count, "GIT_TAG");
    const char *version = is_cpm ? value_of(words, count, "VERSION") : NULL;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const char *location = value_of(words, count, forms[i][0]);
        if (location)
            ARRAY_PUSH(found,
                       (struct dependency){DEPENDENCY_GIT, text_format(forms[i][1], location),
                                           .ref = tag       ? text_copy(tag)
                                                  : version ? text_format("v%s", version)
                                                            : NULL});
    }
}

/* CMake tries the URLs in order. An unknown variable among them may be empty, or hold options. */
static void read_urls(char **words, size_t count, struct dependencies *found)
{
    SCOPED_STRINGS struct strings urls = {0};
    values_of(words, count, "URL", &urls);
    const char *first = NULL;
    for (size_t i = 0; i < urls.count; i++)
        if (*urls.items[i] &&
            (!first || (placeholder_find(first) && !placeholder_find(urls.items[i]))))
            first = urls.items[i];
    for (size_t i = 0; i < urls.count; i++) {
        const char *url = urls.items[i];
        if (url == first || (*url && !placeholder_is_whole(url) && !text_equal(url, first)))
            ARRAY_PUSH(found, (struct dependency){
                                  DEPENDENCY_FILE, text_copy(url),
                                  .hash = declared_hash(words, count, "URL_HASH", "URL_MD5"),
                                  .spare_for = url == first ? NULL : text_copy(first)});
    }
}

static void read_submodule_options(struct cmake *cmake, char **words, size_t count,
                                   struct dependency *entry)
{
    SCOPED_STRINGS struct strings paths = {0};
    values_of(words, count, "GIT_SUBMODULES", &paths);
    SCOPED char *list = list_join(paths.items, paths.count, ";");
    const char *recurse = known_value(words, count, "GIT_SUBMODULES_RECURSE");
    /* FetchContent always has the new behaviour of the policy. */
    bool empty_means_all = text_equal(cmake->command->name, "externalproject_add") &&
                           policy_is(cmake, "CMP0097", "OLD");
    if (recurse && cmake_is_false(recurse))
        entry->submodules = CLONE_ONE_LEVEL;
    if (placeholder_find(list))
        entry->submodules = CLONE_MAYBE_SUBMODULES;
    else if (list[strspn(list, ";")])
        entry->submodule_paths = text_copy(list);
    else if (paths.count && !empty_means_all)
        entry->submodules = CLONE_NO_SUBMODULES;
}

/* Under CMP0150, a relative GIT_REPOSITORY starts at the project's own remote. */
static void resolve_relative_url(struct cmake *cmake, struct dependency *entry)
{
    SCOPED_REPO_NAME struct repo_name parent = {0};
    if (!(text_after(entry->url, "./") || text_after(entry->url, "../")) ||
        placeholder_find(entry->url) || !policy_is(cmake, "CMP0150", "NEW"))
        return;
    SCOPED char *url = cmake->tree->url && repo_name_parse(&parent, cmake->tree->url, IGNORE_ERROR)
                           ? submodules_absolute_url(parent.url, entry->url)
                           : NULL;
    if (url)
        text_replace(&entry->url, url);
    else
        cmake_report_unresolved(
            cmake, entry->url,
            "it is relative, and the checkout has no remote to resolve it against");
}

static bool is_configured(char **words, size_t count)
{
    if (is_on(words, count, "DOWNLOAD_ONLY") || is_on(words, count, "DOWNLOAD_NO_EXTRACT"))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!is_keyword(words[i]) && strcasestr(words[i], "cmake") && !strstr(words[i], "://"))
            return true;
    return !known_value(words, count, "CONFIGURE_COMMAND");
}

/* CMake uses one download method: a DOWNLOAD_COMMAND, else a repository, else the URLs. */
static void read_origin(struct cmake *cmake, char **words, size_t count, struct dependencies *found)
{
    const char *command = cmake->command->name;
    bool is_cpm = text_after(command, "cpm") != NULL;
    bool has_command = known_value(words, count, "DOWNLOAD_COMMAND") != NULL;
    const char *shorthand = is_cpm && count == 1 ? words[0] : value_of(words, count, "URI");
    if (shorthand)
        read_shorthand(shorthand, found);
    read_repository(words, count, is_cpm, found);
    if (!has_command && (!found->count || placeholder_is_whole(found->items[0].url)))
        read_urls(words, count, found);

    const char *subdirectory = known_value(words, count, "SOURCE_SUBDIR");
    for (size_t i = 0; i < found->count; i++) {
        struct dependency *entry = &found->items[i];
        /* The update step may still fetch from the repository. */
        entry->unused = has_command ? "a DOWNLOAD_COMMAND replaces it" : NULL;
        entry->subdirectory =
            text_copy(subdirectory && !placeholder_find(subdirectory) ? subdirectory : NULL);
        entry->not_configured = !text_equal(command, "fetchcontent_declare")
                                    ? !is_configured(words, count)
                                    : is_on(words, count, "DOWNLOAD_NO_EXTRACT");
        if (entry->kind == DEPENDENCY_GIT) {
            read_submodule_options(cmake, words, count, entry);
            resolve_relative_url(cmake, entry);
        }
    }
}

static void read_declaration(struct cmake *cmake, char **words, size_t count,
                             struct dependencies *found)
{
    read_origin(cmake, words, count, found);
    read_commands(words, count, found);

    /* If no origin is given, an unknown argument may hold it, unless it is named for logging. */
    bool has_origin = found->count > 0;
    bool local = false;
    for (size_t i = 0; i < count; i++) {
        has_origin |= text_equal(words[i], "DOWNLOAD_COMMAND") || text_equal(words[i], "URL");
        local |= text_equal(words[i], "SOURCE_DIR");
    }
    const char *directory = known_value(words, count, "SOURCE_DIR");
    if (directory && !found->count && is_configured(words, count))
        cmake_run_local_project(cmake, directory);
    for (size_t i = 1; !has_origin && i < count && !is_keyword(words[i]); i++)
        if (placeholder_is_whole(words[i]) && !strstr(words[i], "_LOG_") &&
            (!local || strcasestr(words[i], "download")))
            ARRAY_PUSH(found, (struct dependency){DEPENDENCY_FILE, .url = text_copy(words[i])});
}

char *cmake_content_name(const char *command, char **words, size_t count)
{
    const char *given = NULL;
    if (count && text_equal(command, "fetchcontent_declare"))
        given = words[0];
    else if (count && text_after(command, "cpm"))
        given =
            text_equal(command, "cpmdeclarepackage") ? words[0] : value_of(words, count, "NAME");
    const char *shorthand = text_after(command, "cpm") && count == 1 && !given ? words[0] : NULL;
    SCOPED char *location = shorthand ? text_slice(shorthand, strcspn(shorthand, "@#")) : NULL;
    if (location && strchr(location, '/') && !strstr(location, "://"))
        given = strrchr(location, '/') + 1;
    char *name = given && !placeholder_find(given) ? text_copy(given) : NULL;
    if (name)
        text_lower(name);
    return name;
}

bool cmake_declares_dependency(const char *name)
{
    static const char *const names[] = {"externalproject_add",
                                        "fetchcontent_declare",
                                        "fetchcontent_populate",
                                        "cpmaddpackage",
                                        "cpmfindpackage",
                                        "cpmdeclarepackage",
                                        NULL};
    return text_is_one_of(name, names);
}

/* Whether a command runs `git submodule update` with options, but no paths. */
static bool updates_all_submodules(char **words, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (!text_equal(words[i - 1], "submodule") || !text_equal(words[i], "update"))
            continue;
        while (++i < count && *words[i] == '-')
            continue;
        return i == count || is_keyword(words[i]);
    }
    return false;
}

void cmake_read_fetches(struct cmake *cmake, char **words, size_t count, struct dependencies *found)
{
    const char *name = cmake->command->name;
    for (size_t i = 1; i + 1 < count; i++)
        if (text_equal(words[i], "-P") && text_ends_with(words[i + 1], ".cmake"))
            cmake_run_script(cmake, words[i + 1]);
    if (cmake_declares_dependency(name)) {
        read_declaration(cmake, words, count, found);
    } else if (!text_equal(name, "file")) {
        read_commands(words, count, found);
        if (!cmake->in_unreferenced && updates_all_submodules(words, count))
            table_set(&cmake->tree->mentions, MENTION_ALL_SUBMODULES, cmake->tree);
    } else if (count > 1) {
        char *hash = declared_hash(words, count, "EXPECTED_HASH", "EXPECTED_MD5");
        ARRAY_PUSH(found, (struct dependency){DEPENDENCY_FILE, text_copy(words[1]), .hash = hash});
    }
}
