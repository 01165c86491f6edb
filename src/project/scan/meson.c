/* Reads the repository or the archives that a Meson .wrap file names. */
#include "readers.h"

#include "depmirror/base/lines.h"

#include <stdlib.h>
#include <string.h>

#define WRAP_LIMIT (1 << 20)

struct setting {
    unsigned line;
    char value[];
};

struct wrap {
    struct source_tree *tree;
    const char *path;
    char *kind; /* what follows "[wrap-" */
    bool inside;
    struct table settings;
};

static bool read_line(void *context, char *line, unsigned number, struct error *error)
{
    struct wrap *wrap = context;
    char *separator = strpbrk(line, "=:");
    if (*line == '[') {
        wrap->inside = text_after(line, "[wrap-") != NULL;
        if (wrap->inside)
            text_replace(&wrap->kind, text_after(line, "[wrap-"));
    } else if (wrap->inside && separator && *line != ';') {
        *separator = '\0';
        const char *key = text_trim(line);
        const char *value = text_trim(separator + 1);
        struct setting *setting = memory_alloc(sizeof(struct setting) + strlen(value) + 1);
        setting->line = number;
        memcpy(setting->value, value, strlen(value) + 1);
        free(table_get(&wrap->settings, key));
        table_set(&wrap->settings, key, setting);
    }
    return true;
}

static void add(struct wrap *wrap, const char *key, struct dependency entry)
{
    struct setting *url = table_get(&wrap->settings, key);
    if (!url)
        return;
    SCOPED char *source = source_tree_location(wrap->tree, wrap->path, url->line);
    entry.url = url->value;
    entry.source = source;
    if (entry.kind == DEPENDENCY_GIT && !text_equal(wrap->kind, "git]"))
        source_tree_add_unresolved(wrap->tree, &(struct unresolved){source, url->value,
                                                                    "only git can be mirrored",
                                                                    .needs_run = true});
    else
        source_tree_add_dependency(wrap->tree, &entry);
}

static void add_archive(struct wrap *wrap, const char *role)
{
    SCOPED char *url_key = text_format("%s_url", role);
    SCOPED char *fallback_key = text_format("%s_fallback_url", role);
    SCOPED char *hash_key = text_format("%s_hash", role);
    const struct setting *digits = table_get(&wrap->settings, hash_key);
    SCOPED char *hash = digits ? text_format("sha256:%s", digits->value) : NULL;
    if (hash)
        text_lower(hash);
    struct setting *first = table_get(&wrap->settings, url_key);
    add(wrap, url_key, (struct dependency){DEPENDENCY_FILE, .hash = hash});
    add(wrap, fallback_key,
        (struct dependency){DEPENDENCY_FILE, .hash = hash, .conditional = true,
                            .spare_for = first ? first->value : NULL});
}

void meson_scan_wrap(struct source_tree *tree, const char *path)
{
    SCOPED_BUFFER struct buffer content = {0};
    struct wrap wrap = {tree, .path = path};
    struct error error;
    if (!source_tree_load(tree, path, WRAP_LIMIT, &content))
        return;
    SCOPED char *source = source_tree_location(tree, path, 1);
    if (!lines_each("line", buffer_text(&content), content.length, false, read_line, &wrap,
                    &error) &&
        wrap.kind)
        source_tree_add_unresolved(
            tree, &(struct unresolved){source, "", error.cause, .needs_run = true});
    struct setting *revision = table_get(&wrap.settings, "revision");
    bool named = revision && strcasecmp(revision->value, "head") != 0;
    const struct setting *recursive = table_get(&wrap.settings, "clone-recursive");
    bool has_submodules = recursive && strcasecmp(recursive->value, "true") == 0;
    add(&wrap, "url",
        (struct dependency){DEPENDENCY_GIT, .ref = named ? revision->value : NULL,
                            .submodules = has_submodules ? CLONE_RECURSIVE : CLONE_NO_SUBMODULES});
    add_archive(&wrap, "source");
    add_archive(&wrap, "patch");
    table_free(&wrap.settings, free);
    free(wrap.kind);
}
