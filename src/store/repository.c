#include "depmirror/store/repository.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"
#include "depmirror/store/checksum.h"
#include "depmirror/store/outbox.h"
#include "depmirror/store/publish.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNBORN_HEAD "ref: refs/heads/master\n"

static const char bare_config[] = "[core]\n"
                                  "\trepositoryformatversion = 0\n"
                                  "\tbare = true\n"
                                  "[gc]\n"
                                  "\tauto = 0\n"
                                  "[transfer]\n"
                                  "\thideRefs = " REPOSITORY_HIDDEN_REFS "\n"
                                  "[uploadpack]\n"
                                  "\tallowAnySHA1InWant = true\n"
                                  "\tallowFilter = true\n"
                                  "\tallowSidebandAll = true\n";

/* Escapes the dot of an inner ".git", so that no repository lands inside another. */
static char *key_of(const struct repo_name *name)
{
    struct buffer key = {0};
    buffer_add_text(&key, name->tls ? "git/" : "git-http/");
    /* A repository at the root of its host gets a directory under the host's too. */
    SCOPED char *path = text_format("%s%s", name->name, strchr(name->name, '/') ? "" : "/");
    for (const char *at = path; *at; at++) {
        if (*at == '%' || text_after_nocase(at, ".git/"))
            buffer_format(&key, "%%%02X", *at);
        else
            buffer_add(&key, at, 1);
    }
    buffer_add_text(&key, text_ends_with(path, "/") ? "%2F.git" : ".git");
    return buffer_take(&key);
}

void repository_init(struct repository *repository, const struct store *store,
                     const struct repo_name *name)
{
    char *key = key_of(name);
    *repository = (struct repository){
        .store = store,
        .display = repo_name_display(name),
        .key = key,
        .bare = store_path(store, "%s", key),
        .objects = store_path(store, "%s/objects", key),
        .staging = store_path(store, "staging/%s", key),
    };
    repo_name_copy(&repository->name, name);
    if (store->adopted) {
        repository->alternate = repository->adopted = NEW(struct repository);
        repository_init(repository->adopted, store->adopted, name);
    }
}

void repository_init_https(struct repository *repository, const struct store *store,
                           const struct repo_name *name)
{
    SCOPED char *url = text_format("https://%s", text_after(name->url, "http://"));
    repository_init(repository, store, &(struct repo_name){name->name, url, true});
}

bool repository_init_from_key(struct repository *repository, const struct store *store,
                              const char *key)
{
    const char *path = strchr(key, '/');
    SCOPED char *text = path ? url_decode(path + 1) : NULL;
    if (!text || !text_ends_with(text, ".git"))
        return false;
    text[strlen(text) - strlen(text_ends_with(text, "//.git") ? "//.git" : ".git")] = '\0';
    struct repo_name name = {text, .tls = text_after(key, "git/") != NULL};
    SCOPED char *url = repo_name_display(&name);
    name.url = url;
    repository_init(repository, store, &name);
    return text_equal(repository->key, key);
}

void repository_mark_in_use(struct repository *repository)
{
    repository->in_use = in_use_mark(repository->store, repository->name.name);
    if (repository->adopted)
        repository_mark_in_use(repository->adopted);
}

void repository_free(struct repository *repository)
{
    if (repository->adopted)
        repository_free(repository->adopted);
    free(repository->adopted);
    in_use_release(&repository->in_use);
    repo_name_free(&repository->name);
    free(repository->display);
    free(repository->key);
    free(repository->bare);
    free(repository->objects);
    free(repository->staging);
    *repository = (struct repository){0};
}

char *repository_view_path(const struct repository *repository)
{
    return store_path(repository->store, "records/%s", repository->key);
}

/* Prefers the staging directory's mtime, which `sync` does not change, unlike the view's. */
int64_t repository_created_at(const struct repository *repository)
{
    SCOPED char *path = repository_view_path(repository);
    int64_t staged = fs_modified(repository->staging);
    return staged ? staged : fs_modified(path);
}

int64_t repository_modified_at(const struct repository *repository)
{
    SCOPED char *path = repository_view_path(repository);
    return fs_modified(path);
}

bool repository_exists(const struct repository *repository)
{
    SCOPED char *path = repository_view_path(repository);
    return fs_exists(path) || repository_is_adopted(repository);
}

bool repository_is_adopted(const struct repository *repository)
{
    return repository->adopted && repository_exists(repository->adopted);
}

const struct store *repository_scratch_store(const struct repository *repository)
{
    return repository->adopted ? repository->adopted->store : repository->store;
}

void repository_add_view_dep(const struct repository *repository, struct cache_deps *deps)
{
    SCOPED char *path = repository_view_path(repository);
    cache_deps_add_file(deps, path);
    if (repository->adopted)
        cache_deps_mark_uncacheable(deps);
}

static bool load_view(const char *path, struct view *view, struct error *error)
{
    SCOPED_BUFFER struct buffer text = {0};
    *view = (struct view){0};
    if (!fs_read(path, REPOSITORY_VIEW_LIMIT, &text, error))
        return errno == ENOENT;
    return view_parse(view, path, &text, error);
}

bool repository_load_view(const struct repository *repository, struct view *view,
                          struct error *error)
{
    SCOPED char *path = repository_view_path(repository);
    SCOPED_VIEW struct view adopted = {0};
    if (!load_view(path, view, error) ||
        (repository->adopted && !repository_load_view(repository->adopted, &adopted, error)))
        return false;
    if (adopted.url)
        view_overlay_adopted(view, &adopted);
    return true;
}

static char *head_text(const struct view *view, uint32_t depth)
{
    const struct view_ref *head = view_refs_find(&view->refs, "HEAD");
    if (view->head)
        return text_format("ref: %s\n", view->head);
    if (head && head->held_depth >= depth)
        return text_format("%s\n", oid_text(&head->oid).hex);
    return text_copy(UNBORN_HEAD);
}

static bool publish_in(const struct repository *repository, const char *directory, const char *name,
                       const char *text, struct error *error)
{
    SCOPED char *path = text_format("%s/%s", directory, name);
    return publish_text(repository->store, path, text, error);
}

void repository_format_refs(const struct view *view, struct buffer *packed)
{
    CLEANUP(view_refs_free) struct view_refs all = {0};
    for (size_t i = 0; i < view->refs.count; i++)
        if (view->refs.items[i].held_depth == DEPTH_FULL)
            view_refs_add(&all, &view->refs.items[i]);
    for (size_t i = 0; i < view->kept.count; i++) {
        struct view_ref hidden = view->kept.items[i];
        SCOPED char *name = text_format(REPOSITORY_HIDDEN_REFS "kept/%s", hidden.name);
        hidden.name = name;
        view_refs_add(&all, &hidden);
    }
    view_refs_sort(&all);
    view_refs_format_packed(&all, DEPTH_FULL, packed);
}

static bool publish_bare_refs(const struct repository *repository, const struct view *view,
                              struct error *error)
{
    SCOPED_BUFFER struct buffer packed = {0};
    repository_format_refs(view, &packed);
    SCOPED char *head = head_text(view, DEPTH_FULL);
    return publish_in(repository, repository->bare, "packed-refs", packed.data, error) &&
           publish_in(repository, repository->bare, "HEAD", head, error);
}

static bool make_in(const char *directory, const char *name, struct error *error)
{
    SCOPED char *path = text_format("%s/%s", directory, name);
    return fs_make_directory(path, error);
}

bool repository_create(const struct repository *repository, const char *directory,
                       struct error *error)
{
    return make_in(directory, "objects/pack", error) && make_in(directory, "refs", error) &&
           publish_in(repository, directory, "HEAD", UNBORN_HEAD, error) &&
           publish_in(repository, directory, "config", bare_config, error) &&
           publish_move(directory, repository->bare, error);
}

bool repository_check_template_files(const struct repository *repository, struct error *error)
{
    SCOPED char *config = text_format("%s/config", repository->bare);
    SCOPED char *refs = text_format("%s/refs", repository->bare);
    SCOPED_BUFFER struct buffer text = {0};
    if (!fs_exists(refs))
        return error_set(error, ERROR_LOCAL, "%s is missing", refs);
    return fs_read(config, REPOSITORY_VIEW_LIMIT, &text, error) &&
           (text_after(buffer_text(&text), bare_config) ||
            error_set(error, ERROR_LOCAL, "%s is damaged", config));
}

bool repository_reinit(const struct repository *repository, struct error *error)
{
    const char *bare = repository->bare;
    return make_in(bare, "objects/pack", error) && make_in(bare, "refs", error) &&
           publish_in(repository, bare, "config", bare_config, error);
}

static bool create_empty(const struct repository *repository, struct error *error)
{
    SCOPED_WORKDIR struct workdir scratch = {0};
    if (!workdir_scratch(&scratch, repository->store, error))
        return false;
    SCOPED char *directory = workdir_path(&scratch, "bare");
    return repository_create(repository, directory, error) || access(repository->bare, F_OK) == 0;
}

bool repository_publish(const struct repository *repository, const struct view *view,
                        struct error *error)
{
    INVARIANT(!repository->alternate);
    bool has_bare;
    if (!fs_probe(repository->bare, &has_bare, error) ||
        (!has_bare && view_is_complete(view) && !create_empty(repository, error)))
        return false;
    if ((has_bare || view_is_complete(view)) && !publish_bare_refs(repository, view, error))
        return false;
    SCOPED char *path = repository_view_path(repository);
    SCOPED_BUFFER struct buffer text = {0};
    view_format(view, &text);
    return outbox_publish(repository->store, path, &text, error);
}

static bool write_in(const char *directory, const char *name, const char *text, struct error *error)
{
    SCOPED char *path = text_format("%s/%s", directory, name);
    return fs_write(path, text, error);
}

/*
 * Staged packs may move to a bare repository that does not exist yet, and so cannot be an
 * alternate. Hard links keep those packs visible to git.
 */
static void link_staged_packs(const char *directory, const struct repository *repository)
{
    SCOPED char *packs = text_format("%s/pack", repository->staging);
    SCOPED_STRINGS struct strings names = {0};
    if (make_in(directory, "objects/pack", IGNORE_ERROR))
        fs_list(packs, &names);
    for (size_t i = 0; i < names.count; i++) {
        SCOPED char *from = text_format("%s/%s", packs, names.items[i]);
        SCOPED char *to = text_format("%s/objects/pack/%s", directory, names.items[i]);
        if (link(from, to) != 0)
            return;
    }
}

/* Search staging first: a pack leaves it only after its objects are in the bare repository. */
static void list_object_directories(const struct repository *repository, struct buffer *lines)
{
    for (; repository; repository = repository->alternate) {
        if (fs_exists(repository->staging))
            buffer_format(lines, "%s\n", repository->staging);
        if (fs_exists(repository->objects))
            buffer_format(lines, "%s\n", repository->objects);
    }
}

static bool init_git_directory(const char *directory, const struct repository *repository,
                               const struct view *view, struct error *error)
{
    const struct view no_refs = {0};
    const struct view *shown = view ? view : &no_refs;
    SCOPED_BUFFER struct buffer alternates = {0};
    if (view && !fs_exists(repository->objects))
        link_staged_packs(directory, repository);
    list_object_directories(repository, &alternates);

    SCOPED_BUFFER struct buffer packed = {0};
    view_refs_format_packed(&shown->refs, 1, &packed);
    SCOPED char *head = head_text(shown, 1);
    return make_in(directory, "refs", error) && make_in(directory, "objects/info", error) &&
           write_in(directory, "objects/info/alternates", buffer_text(&alternates), error) &&
           write_in(directory, "HEAD", head, error) &&
           write_in(directory, "config", bare_config, error) &&
           write_in(directory, "packed-refs", packed.data, error);
}

bool repository_workspace(const struct repository *repository, const struct view *view,
                          struct workdir *workspace, struct strings *environment,
                          struct error *error)
{
    bool ready = workdir_scratch(workspace, repository_scratch_store(repository), error) &&
                 init_git_directory(workspace->path, repository, view, error);
    if (!ready && view) { /* Serving must work even if the disk is full. */
        workdir_remove(workspace);
        ready = workdir_scratch_in_memory(workspace, error) &&
                init_git_directory(workspace->path, repository, view, error);
    }
    if (ready)
        child_git_environment(environment, workspace->path);
    return ready;
}

static bool add_url(const char *path, struct strings *urls, struct error *error)
{
    SCOPED_BUFFER struct buffer text = {0};
    SCOPED_VIEW struct view view = {0};
    struct error failure;
    if (!fs_read(path, REPOSITORY_VIEW_LIMIT, &text, &failure) && errno != ENOENT) {
        *error = failure;
        return false;
    }
    if (view_parse(&view, path, &text, IGNORE_ERROR) && view.url)
        strings_add(urls, view.url);
    return true;
}

static bool list_under(const char *directory, struct strings *urls, struct error *error)
{
    SCOPED_STRINGS struct strings names = {0};
    bool all = fs_list_checked(directory, &names, error);
    for (size_t i = 0; i < names.count; i++) {
        SCOPED char *path = text_format("%s/%s", directory, names.items[i]);
        all &= (text_ends_with(path, ".git") ? add_url : list_under)(path, urls, error);
    }
    return all;
}

bool repository_list(const struct store *store, struct strings *urls, struct error *error)
{
    SCOPED char *public = store_path(store, "records/git");
    SCOPED char *plain = store_path(store, "records/git-http");
    bool all = list_under(public, urls, error);
    return list_under(plain, urls, error) && all;
}

/* `key` is a directory under `top` in the store. */
static bool add_keys(const struct store *store, const char *top, const char *key,
                     struct strings *keys, struct error *error)
{
    SCOPED char *directory = store_path(store, "%s%s", top, key);
    SCOPED_STRINGS struct strings names = {0};
    bool listed = fs_list_checked(directory, &names, error);
    for (size_t i = 0; listed && i < names.count; i++) {
        SCOPED char *inner = text_format("%s/%s", key, names.items[i]);
        if (text_ends_with(inner, ".git"))
            strings_add(keys, inner);
        else
            listed = add_keys(store, top, inner, keys, error);
    }
    return listed;
}

bool repository_list_keys(const struct store *store, struct strings *keys, struct error *error)
{
    static const char *const tops[] = {"records/", "", "staging/"};
    SCOPED_STRINGS struct strings found = {0};
    for (size_t i = 0; i < COUNT_OF(tops); i++)
        if (!add_keys(store, tops[i], "git", &found, error) ||
            !add_keys(store, tops[i], "git-http", &found, error))
            return false;
    strings_sort(&found);
    for (size_t i = 0; i < found.count; i++)
        if (!i || !text_equal(found.items[i], found.items[i - 1]))
            strings_add(keys, found.items[i]);
    return true;
}
