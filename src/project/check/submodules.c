#include "submodules.h"

#include "depmirror/base/gitconfig.h"
#include "depmirror/project/paths.h"

#include "depmirror/project/git_settings.h"
#include <stdlib.h>
#include <string.h>

#define HISTORY_LIMIT "--max-count=50"

void submodule_list_free(struct submodule_list *submodules)
{
    for (size_t i = 0; i < submodules->count; i++) {
        free(submodules->items[i].name);
        free(submodules->items[i].path);
        free(submodules->items[i].url);
        free(submodules->items[i].commit);
        free(submodules->items[i].declared_url);
    }
    strings_free(&submodules->unlisted);
    free(submodules->base_url);
    free(submodules->items);
    *submodules = (struct submodule_list){0};
}

/* As in git, each "../" removes one component from the parent's URL, which may be scp-style. */
static char *absolute_url(const char *parent, const char *url)
{
    if (!parent || !(text_after(url, "./") || text_after(url, "../")))
        return text_copy(url);
    SCOPED char *base = text_copy(parent);
    char separator = '/';
    if (text_ends_with(base, "/"))
        base[strlen(base) - 1] = '\0';
    for (; text_after(url, "./") || text_after(url, "../"); url = strchr(url, '/') + 1) {
        char *end = strrchr(base, strchr(base, '/') ? '/' : ':');
        if (url[1] == '.' && end) {
            separator = *end;
            *end = '\0';
        }
    }
    return text_format("%s%c%s", base, separator, url);
}

/* Each entry is "MODE ID STAGE\tPATH". `git submodule update` uses the index, not HEAD. */
static char *recorded_commit(const struct strings *entries, const char *path)
{
    for (size_t i = 0; i < entries->count; i++) {
        const char *id = text_after(entries->items[i], "160000 ");
        const char *tab = id ? strchr(id, '\t') : NULL;
        if (tab && text_equal(tab + 1, path))
            return text_slice(id, strcspn(id, " "));
    }
    return NULL;
}

static void find_unlisted(struct submodule_list *submodules, const struct strings *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        const char *tab =
            text_after(entries->items[i], "160000 ") ? strchr(entries->items[i], '\t') : NULL;
        bool listed = !tab;
        for (size_t at = 0; !listed && at < submodules->count; at++)
            listed = text_equal(submodules->items[at].path, tab + 1);
        if (!listed)
            strings_add(&submodules->unlisted, tab + 1);
    }
}

bool submodule_url_changed(const struct submodule_list *submodules,
                           const struct submodule *submodule, const struct checkout *checkout)
{
    SCOPED_BUFFER struct buffer output = {0};
    SCOPED_STRINGS struct strings commits = {0};
    SCOPED char *key = text_format("submodule.%s.url", submodule->name);
    /* The reflog has what a checkout of another branch or a shallow fetch has left behind. */
    checkout_git(checkout,
                 GIT_ARGS("rev-list", HISTORY_LIMIT, "--reflog", "HEAD", "--", ".gitmodules"), NULL,
                 &output, NULL);
    strings_split(&commits, buffer_text(&output), "\n");
    for (size_t i = 0; i < commits.count; i++) {
        SCOPED char *blob = text_format("%s:.gitmodules", commits.items[i]);
        SCOPED char *given = checkout_git_line(
            checkout, GIT_ARGS("config", "--no-includes", "--blob", blob, "--get", key));
        SCOPED char *url = given ? absolute_url(submodules->base_url, given) : NULL;
        if (text_equal(url, submodule->url))
            return true;
    }
    return false;
}

void submodule_list_read(struct submodule_list *submodules, const struct checkout *checkout,
                         const char *url)
{
    SCOPED_GITCONFIG struct gitconfig modules = {0};
    SCOPED_GITCONFIG struct gitconfig config = {0};
    SCOPED_STRINGS struct strings index = {0};
    SCOPED char *modules_path = text_format("%s/.gitmodules", checkout->path);
    gitconfig_read_file(&modules, modules_path);
    if (checkout->git_directory) {
        SCOPED char *config_path = git_settings_config_path(checkout->git_directory);
        gitconfig_read_file(&config, config_path);
        checkout_git_records(checkout, GIT_ARGS("ls-files", "-z", "--stage"), &index, NULL);
    }
    const char *remote =
        config.count ? git_settings_remote_url(&config, checkout->git_directory) : NULL;
    submodules->base_url = text_copy(remote ? remote : url);

    for (size_t i = 0; i < modules.count; i++) {
        const char *start = text_after(modules.items[i].key, "submodule.");
        if (!start || !text_ends_with(start, ".path") || !modules.items[i].value)
            continue;
        SCOPED char *name = text_slice(start, strlen(start) - strlen(".path"));
        SCOPED char *section = text_format("submodule.%s", name);
        SCOPED char *path = text_copy(modules.items[i].value);
        if (text_ends_with(path, "/"))
            path[strlen(path) - 1] = '\0';
        const char *declared = gitconfig_last_value(&modules, section, "url");
        const char *configured = gitconfig_last_value(&config, section, "url");

        SCOPED char *commit = recorded_commit(&index, path);
        if (!declared || !path_is_safe_relative(name) || !path_is_safe_relative(path) ||
            (checkout->git_directory && !commit))
            continue;
        ARRAY_PUSH(submodules,
                   (struct submodule){
                       text_copy(name), text_copy(path),
                       absolute_url(submodules->base_url, configured ? configured : declared),
                       text_copy(commit), configured != NULL,
                       git_settings_skip_submodule(&config, &modules, section, path),
                       absolute_url(submodules->base_url, declared)});
    }
    find_unlisted(submodules, &index);
}
