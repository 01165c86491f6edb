#include "work_tree.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/table.h"
#include "depmirror/project/paths.h"

#include <string.h>

#define NAMED_EDITS 3

struct edit_list {
    size_t count;
    struct buffer names;
};

static void edit_list_add(struct edit_list *list, const char *name)
{
    if (list->count++ < NAMED_EDITS)
        buffer_format(&list->names, "%s%s", list->count > 1 ? ", " : "", name);
}

static void edit_list_note(struct edit_list *list, struct writer *writer, const char *outcome)
{
    if (list->count > NAMED_EDITS)
        buffer_format(&list->names, " and %zu more", list->count - NAMED_EDITS);
    if (list->count)
        writer_note(writer, "local edits %s: %s", outcome, list->names.data);
    buffer_free(&list->names);
}

static bool load_index(const struct checkout *checkout, const char *commit, struct error *error)
{
    return checkout_git(checkout, GIT_ARGS("read-tree", commit), NULL, NULL, error) &&
           checkout_git(checkout,
                        GIT_ARGS("update-index", "-q", "--ignore-submodules", "--refresh"), NULL,
                        NULL, error);
}

/* Whether a modified file is another commit's version or a truncated copy, not a user's edit. */
static bool is_leftover(const struct checkout *checkout, const char *commit, const char *name)
{
    SCOPED char *path = text_format("%s/%s", checkout->path, name);
    SCOPED char *object = text_format("%s:%s", commit, name);
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;

    SCOPED char *id = checkout_git_line(checkout, GIT_ARGS("hash-object", "--", name));
    if (id && checkout_git(checkout, GIT_ARGS("cat-file", "-e", id), NULL, NULL, NULL))
        return true;
    SCOPED_BUFFER struct buffer blob = {0};
    SCOPED_BUFFER struct buffer present = {0};
    checkout_git(checkout, GIT_ARGS("cat-file", "blob", object), NULL, &blob, NULL);
    return fs_read(path, blob.length, &present, IGNORE_ERROR) &&
           memcmp(buffer_text(&blob), buffer_text(&present), present.length) == 0;
}

static bool back_up_file(struct writer *writer, const struct checkout *checkout, const char *name,
                         struct error *error)
{
    SCOPED char *path = text_format("%s/%s", checkout->path, name);
    SCOPED char *saved = text_format("files/%s", name);
    SCOPED char *parent = fs_parent(path);
    SCOPED char *real = path_resolve(parent);
    return !path_is_safe_relative(name) || !text_equal(real, parent) ||
           writer_back_up(writer, path, saved, error);
}

static bool back_up_conflicts(struct writer *writer, const struct checkout *checkout,
                              const char *commit, const char *base, struct error *error)
{
    SCOPED_STRINGS struct strings edited = {0};
    SCOPED_STRINGS struct strings changed = {0};
    if (!load_index(checkout, base ? base : commit, error) ||
        !checkout_git_records(
            checkout,
            GIT_ARGS("diff-files", "-z", "--name-only", "--diff-filter=MT", "--ignore-submodules"),
            &edited, error) ||
        (base && !checkout_git_records(checkout,
                                       GIT_ARGS("diff-tree", "-r", "-z", "--name-only",
                                                "--ignore-submodules", base, commit),
                                       &changed, error)))
        return false;

    struct table replaced = {0};
    struct edit_list kept = {0};
    struct edit_list moved = {0};
    for (size_t i = 0; i < changed.count; i++)
        table_set(&replaced, changed.items[i], writer);
    for (size_t i = 0; i < edited.count; i++) {
        const char *name = edited.items[i];
        SCOPED char *path = text_format("%s/%s", checkout->path, name);
        if (path_is_empty_file(path) || (!base && is_leftover(checkout, commit, name)))
            strings_add(&changed, name);
        else
            edit_list_add(table_get(&replaced, name) ? &moved : &kept, name);
    }
    table_free(&replaced, NULL);
    edit_list_note(&kept, writer, "stay in place");
    edit_list_note(&moved, writer, "are set aside, since the right commit changes their files");

    for (size_t i = 0; i < changed.count; i++)
        if (!back_up_file(writer, checkout, changed.items[i], error))
            return false;
    return true;
}

bool work_tree_check_out(struct writer *writer, const struct checkout *checkout, const char *commit,
                         const char *base, struct error *error)
{
    SCOPED_BUFFER struct buffer absent = {0};
    return back_up_conflicts(writer, checkout, commit, base, error) &&
           load_index(checkout, commit, error) &&
           checkout_git(checkout, GIT_ARGS("ls-files", "-z", "--deleted"), NULL, &absent, error) &&
           checkout_git(checkout, GIT_ARGS("checkout-index", "-u", "-z", "--stdin"), &absent, NULL,
                        error);
}
