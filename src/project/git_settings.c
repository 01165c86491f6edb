#include "depmirror/project/git_settings.h"

#include "depmirror/project/paths.h"

#include "depmirror/base/fs.h"
#include <fnmatch.h>
#include <string.h>

const char *git_settings_remote_url(const struct gitconfig *config, const char *git_directory)
{
    SCOPED char *path = text_format("%s/HEAD", git_directory);
    SCOPED char *head = path_read(path);
    const char *branch = head ? text_after(text_trim(head), "ref: refs/heads/") : NULL;
    SCOPED char *branch_section = text_format("branch.%s", branch ? branch : "");
    const char *remote = branch ? gitconfig_get(config, branch_section, "remote") : NULL;
    SCOPED char *section = text_format("remote.%s", remote ? remote : "origin");
    const char *url = gitconfig_get(config, section, "url");
    url = url ? url : gitconfig_get(config, "remote.origin", "url");
    for (size_t i = 0; !url && i < config->count; i++)
        if (text_after(config->items[i].key, "remote.") &&
            text_ends_with(config->items[i].key, ".url"))
            url = config->items[i].value;
    return url;
}

char *git_settings_config_path(const char *git_directory)
{
    SCOPED char *pointer = text_format("%s/commondir", git_directory);
    SCOPED char *text = path_read(pointer);
    SCOPED char *common = fs_absolute(text ? text_trim(text) : ".", git_directory);
    SCOPED char *real = path_resolve(common);
    return text_format("%s/config", real);
}

bool git_pathspecs_match(const struct strings *pathspecs, const char *path)
{
    static const char *const exclusions[] = {":(exclude)", ":!", ":^"};
    bool has_positive = false;
    bool selected = false;
    for (size_t i = 0; i < pathspecs->count; i++) {
        const char *excluded = NULL;
        for (size_t at = 0; !excluded && at < COUNT_OF(exclusions); at++)
            excluded = text_after(pathspecs->items[i], exclusions[at]);
        const char *given = excluded ? excluded : pathspecs->items[i];
        SCOPED char *pattern = text_copy(text_after(given, "./") ? given + 2 : given);
        if (text_ends_with(pattern, "/"))
            pattern[strlen(pattern) - 1] = '\0';
        /* Other magic is taken to select everything. */
        bool matches = !*pattern || text_equal(pattern, ".") || *pattern == ':' ||
                       fnmatch(pattern, path, FNM_LEADING_DIR) == 0;
        if (excluded && matches)
            return false;
        has_positive |= !excluded;
        selected |= matches;
    }
    return selected || !has_positive;
}

bool git_settings_skip_submodule(const struct gitconfig *config, const struct gitconfig *modules,
                                 const char *section, const char *path)
{
    static const char *const off[] = {"false", "no", "off", "0", NULL};
    const char *update = gitconfig_get(config, section, "update");
    const char *active = gitconfig_get(config, section, "active");
    if (text_equal(update ? update : gitconfig_get(modules, section, "update"), "none"))
        return true;
    if (active)
        return text_is_one_of(active, off);
    SCOPED_STRINGS struct strings pathspecs = {0};
    for (size_t i = 0; i < config->count; i++)
        if (text_equal(config->items[i].key, "submodule.active") && config->items[i].value)
            strings_add(&pathspecs, config->items[i].value);
    return !git_pathspecs_match(&pathspecs, path);
}
