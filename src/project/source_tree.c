#include "depmirror/project/source_tree.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/repo_name.h"
#include "depmirror/project/paths.h"

#include <stdlib.h>
#include <string.h>

#define ENTRY_LIMIT 10000
#define FIELD_LIMIT 1024

const char NOT_POPULATED[] = "it is declared, but nothing seems to populate it";

void dependency_copy(struct dependency *copy, const struct dependency *dependency)
{
    *copy = *dependency;
    copy->url = text_copy(dependency->url);
    copy->ref = text_copy(dependency->ref);
    copy->hash = text_copy(dependency->hash);
    copy->source = text_copy(dependency->source);
    copy->spare_for = text_copy(dependency->spare_for);
    copy->content = text_copy(dependency->content);
    copy->path = text_copy(dependency->path);
    copy->submodule_paths = text_copy(dependency->submodule_paths);
    copy->subdirectory = text_copy(dependency->subdirectory);
}

void dependency_free(struct dependency *dependency)
{
    free(dependency->url);
    free(dependency->ref);
    free(dependency->hash);
    free(dependency->source);
    free(dependency->spare_for);
    free(dependency->content);
    free(dependency->path);
    free(dependency->submodule_paths);
    free(dependency->subdirectory);
}

void dependencies_free(struct dependencies *dependencies)
{
    for (size_t i = 0; i < dependencies->count; i++)
        dependency_free(&dependencies->items[i]);
    free(dependencies->items);
    *dependencies = (struct dependencies){0};
}

void unresolved_free(struct unresolved *unresolved)
{
    free(unresolved->source);
    free(unresolved->text);
    free(unresolved->reason);
    free(unresolved->content);
}

char *dependency_display(const struct dependency *dependency)
{
    SCOPED_URL struct url url = {0};
    const char *text = dependency->url;
    /* The SSH user "git" is part of the URL, and is not a secret. */
    bool plain = text_after(text, "git@") || text_after(text, "ssh://git@");
    char *shown = url_parse(&url, text, IGNORE_ERROR) ? url_unsigned(&url)
                  : plain                             ? text_copy(text)
                                                      : url_redact(text);
    text_sanitize(shown);
    return shown;
}

char *source_tree_resolve(const struct source_tree *tree, const char *path)
{
    SCOPED char *real = realpath(path, NULL);
    return real && path_within(real, tree->boundary) ? text_copy(real) : NULL;
}

bool source_tree_read(const struct source_tree *tree, const char *path, size_t limit,
                      struct buffer *content)
{
    SCOPED char *real = source_tree_resolve(tree, path);
    return path_is_regular(real) && fs_read(real, limit, content, IGNORE_ERROR);
}

bool source_tree_load(struct source_tree *tree, const char *path, size_t limit,
                      struct buffer *content)
{
    SCOPED char *real = source_tree_resolve(tree, path);
    if (!path_is_regular(real))
        return false;
    if (source_tree_read(tree, real, limit, content))
        return true;
    SCOPED char *source = source_tree_location(tree, real, 1);
    SCOPED char *reason = text_format("the file is unreadable, or over %s", text_size(limit).text);
    source_tree_add_unresolved(tree, &(struct unresolved){source, "", reason, .needs_run = true});
    return false;
}

char *source_tree_location(const struct source_tree *tree, const char *path, unsigned line)
{
    SCOPED char *relative = path_relative(path, tree->root);
    char *source = text_format("%s:%u", relative, line);
    text_sanitize(source);
    return source;
}

/* Returns the index of an equal entry, or `count` if the entry is new. */
static size_t find_index(struct source_tree *tree, const char *key, size_t count)
{
    size_t *index = table_get(&tree->indexes, key);
    if (!index) {
        table_set(&tree->indexes, key, index = NEW(size_t));
        *index = count;
    }
    return *index;
}

/* Forgets a detail on which two equal entries disagree. Returns whether they agree. */
static bool merge_text(char **kept, const char *other)
{
    bool equal = text_equal(*kept, other);
    if (!equal)
        text_replace(kept, NULL);
    return equal;
}

void source_tree_add_unresolved(struct source_tree *tree, const struct unresolved *entry)
{
    struct scan *scan = tree->scan;
    if (scan->unresolved.count >= ENTRY_LIMIT)
        return;
    SCOPED char *shown = url_redact(entry->text);
    SCOPED char *why = text_format("%.*s", FIELD_LIMIT, entry->reason);
    if (strlen(shown) > FIELD_LIMIT)
        shown[FIELD_LIMIT] = '\0';
    text_sanitize(shown);
    text_sanitize(why);
    SCOPED char *key = text_format("unresolved\n%s\n%s\n%s", entry->source, shown, why);
    size_t index = find_index(tree, key, scan->unresolved.count);
    if (index == scan->unresolved.count)
        ARRAY_PUSH(&scan->unresolved,
                   (struct unresolved){text_copy(entry->source), text_copy(shown), text_copy(why),
                                       true, entry->unused, text_copy(entry->content),
                                       entry->needs_run});
    struct unresolved *kept = &scan->unresolved.items[index];
    kept->conditional &= entry->conditional;
    kept->unused = entry->unused ? kept->unused : NULL;
    merge_text(&kept->content, entry->content);
}

void source_tree_add_target(struct source_tree *tree, const struct download_target *target)
{
    size_t count = tree->scan->targets.count;
    SCOPED char *key =
        text_format("target\n%s\n%s\n%s", target->path, target->url ? target->url : "",
                    target->hash ? target->hash : "");
    if (count >= ENTRY_LIMIT)
        return;
    size_t index = find_index(tree, key, count);
    if (index == count)
        ARRAY_PUSH(&tree->scan->targets,
                   (struct download_target){text_copy(target->path), text_copy(target->url),
                                            .hash = text_copy(target->hash)});
    struct download_target *kept = &tree->scan->targets.items[index];
    kept->may_be_removed |= target->may_be_removed;
    if (target->always_in)
        text_replace(&kept->always_in, target->always_in);
}

void source_tree_add_inclusion(struct source_tree *tree, const struct inclusion *inclusion)
{
    size_t count = tree->scan->inclusions.count;
    SCOPED char *key = text_format("inclusion\n%s\n%d", inclusion->path, inclusion->conditional);
    if (find_index(tree, key, count) == count)
        ARRAY_PUSH(&tree->scan->inclusions,
                   (struct inclusion){text_copy(inclusion->path), inclusion->added_at,
                                      inclusion->conditional});
}

struct content *source_tree_content(struct source_tree *tree, const char *name)
{
    SCOPED char *key = text_format("content\n%s", name);
    size_t index = find_index(tree, key, tree->scan->contents.count);
    if (index == tree->scan->contents.count)
        ARRAY_PUSH(&tree->scan->contents, (struct content){.name = text_copy(name)});
    return &tree->scan->contents.items[index];
}

/* Keeps the variant that needs more. */
static void merge_dependency(struct dependency *kept, const struct dependency *other)
{
    kept->conditional &= other->conditional;
    kept->not_configured &= other->not_configured;
    kept->unused = other->unused ? kept->unused : NULL;
    if (!other->spare_for)
        text_replace(&kept->spare_for, NULL);
    if (!merge_text(&kept->submodule_paths, other->submodule_paths) ||
        kept->submodules != other->submodules)
        kept->submodules = CLONE_RECURSIVE;
    merge_text(&kept->content, other->content);
    merge_text(&kept->subdirectory, other->subdirectory);
}

static bool is_local(const char *url)
{
    SCOPED char *https = repo_name_https_spelling(url);
    return text_after_nocase(url, "file:") || (!https && !strstr(url, "://"));
}

static bool validate(const struct dependency *entry, struct error *error)
{
    SCOPED_URL struct url url = {0};
    SCOPED_REPO_NAME struct repo_name name = {0};
    if ((entry->ref && strlen(entry->ref) > FIELD_LIMIT) ||
        (entry->hash && strlen(entry->hash) > FIELD_LIMIT))
        return error_set(error, ERROR_INPUT, "its ref or hash is too long");
    if (strstr(entry->url, "$<") || (entry->ref && strstr(entry->ref, "$<")))
        return error_set(error, ERROR_INPUT, "it depends on a generator expression");
    if (strstr(entry->url, "${") || strstr(entry->url, "$("))
        return error_set(error, ERROR_INPUT, "it depends on the shell");
    return entry->kind == DEPENDENCY_GIT ? repo_name_parse(&name, entry->url, error)
                                         : url_parse(&url, entry->url, error);
}

void source_tree_add_dependency(struct source_tree *tree, const struct dependency *entry)
{
    struct dependencies *all = &tree->scan->dependencies;
    struct error error;
    if (is_local(entry->url) && !strchr(entry->url, '$'))
        return;
    if (all->count >= ENTRY_LIMIT) {
        source_tree_add_unresolved(tree, &(struct unresolved){entry->source, "",
                                                              "there are too many dependencies",
                                                              .needs_run = true});
        return;
    }
    if (!validate(entry, &error)) {
        source_tree_add_unresolved(
            tree, &(struct unresolved){entry->source, entry->url, error.cause, entry->conditional,
                                       entry->spare_for ? "it is only a spare URL" : entry->unused,
                                       .content = entry->content});
        return;
    }
    SCOPED char *key = text_format("%d\n%s\n%s\n%s\n%s", entry->kind, entry->source, entry->url,
                                   entry->ref ? entry->ref : "", entry->hash ? entry->hash : "");
    size_t index = find_index(tree, key, all->count);
    if (index == all->count) {
        struct dependency copy;
        dependency_copy(&copy, entry);
        if (copy.ref)
            text_sanitize(copy.ref);
        if (copy.hash)
            text_sanitize(copy.hash);
        ARRAY_PUSH(all, copy);
    }
    merge_dependency(&all->items[index], entry);
}
