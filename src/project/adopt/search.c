#include "search.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/paths.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define INDEX_LIMIT (256 << 20)

struct searcher {
    struct search *search;
    const struct place *place;
    char *mirror;             /* The mirror's own directory may lie in the tree. */
    struct table found;       /* Each git directory, to its index in the clones. */
    struct strings checkouts; /* Working tree, git directory, working tree... */
};

/* Projects track repositories and archives as test data. The index lists the tracked paths. */
static bool is_tracked(const struct searcher *searcher, const char *path)
{
    const struct strings *checkouts = &searcher->checkouts;
    for (size_t i = checkouts->count; i > 0; i -= 2) {
        const char *name = path_within(path, checkouts->items[i - 2]);
        SCOPED char *index = name ? text_format("%s/index", checkouts->items[i - 1]) : NULL;
        SCOPED_BUFFER struct buffer content = {0};
        if (name)
            return path_is_regular(index) && fs_read(index, INDEX_LIMIT, &content, IGNORE_ERROR) &&
                   memmem(buffer_text(&content), content.length, name, strlen(name) + 1);
    }
    return false;
}

static bool visit_module(void *context, const char *path, bool is_directory);

static void add_clone(struct searcher *searcher, const char *path, const char *directory,
                      bool is_submodule)
{
    struct clones *clones = &searcher->search->clones;
    const size_t *known = table_get(&searcher->found, directory);
    if (known) {
        struct clone *clone = *known < clones->count ? &clones->items[*known] : NULL;
        /* A submodule is found in .git/modules first, but the user knows it by its checkout. */
        if (clone && text_equal(clone->path, directory))
            text_replace(&clone->path, path);
        return;
    }
    struct clone clone;
    size_t *index = NEW(size_t);
    *index = clone_read(&clone, searcher->place, path, directory) ? clones->count : SIZE_MAX;
    clone.is_submodule = is_submodule;
    table_set(&searcher->found, directory, index);
    if (*index == SIZE_MAX)
        clone_free(&clone);
    else
        ARRAY_PUSH(clones, clone);
    SCOPED char *modules = text_format("%s/modules", directory);
    if (!searcher->place->adoption->as)
        path_walk(modules, visit_module, searcher);
}

/* A submodule's name may have slashes. */
static bool visit_module(void *context, const char *path, bool is_directory)
{
    if (!is_directory || !clone_is_git_directory(path))
        return true;
    SCOPED char *real = path_resolve(path);
    add_clone(context, real, real, true);
    return false;
}

/* Returns whether to search inside it. */
static bool visit_directory(struct searcher *searcher, const char *path)
{
    const struct place *place = searcher->place;
    bool is_root = text_equal(path, place->root);
    SCOPED char *dot_git = text_format("%s/.git", path);
    SCOPED char *head = text_format("%s/HEAD", path);
    if (text_equal(path, searcher->mirror) && !is_root)
        return false;
    if (path_is_forbidden(path)) {
        place_skip(place, path, NULL, NULL, "this user may not read it");
        return false;
    }
    bool is_checkout = path_entry_exists(dot_git);
    if (!is_checkout && !clone_is_git_directory(path))
        return true;
    if (!is_checkout && is_tracked(searcher, head))
        return false;
    SCOPED char *directory = clone_find_directory(place, is_checkout ? dot_git : path);
    if (directory)
        add_clone(searcher, path, directory, false);
    if (directory && is_checkout) {
        strings_add(&searcher->checkouts, path);
        strings_add(&searcher->checkouts, directory);
    }
    return is_checkout && !(directory && place->adoption->as);
}

static bool visit(void *context, const char *path, bool is_directory)
{
    struct searcher *searcher = context;
    const char *name = path_basename(path);
    struct stat status;
    if (text_equal(name, ".git"))
        return false;
    if (is_directory)
        return visit_directory(searcher, path);
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    strings_add(&searcher->search->files, path);
    if ((archive_has_extension(name) || text_ends_with(name, ".bundle")) &&
        !is_tracked(searcher, path))
        strings_add(&searcher->search->candidates, path);
    return false;
}

void search_run(struct search *search, const struct place *place)
{
    SCOPED char *mirror = path_resolve(place->adoption->mirror->store.root);
    struct searcher searcher = {search, place, .mirror = mirror};
    if (visit_directory(&searcher, place->root))
        path_walk(place->root, visit, &searcher);
    table_free(&searcher.found, free);
    strings_free(&searcher.checkouts);
}

void search_free(struct search *search)
{
    clones_free(&search->clones);
    strings_free(&search->files);
    strings_free(&search->candidates);
}
