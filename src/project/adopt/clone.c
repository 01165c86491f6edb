#include "clone.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/gitconfig.h"
#include "depmirror/project/gateway_url.h"
#include "depmirror/project/paths.h"

#include <stdlib.h>
#include <string.h>

/* git stops at the same depth. */
#define ALTERNATE_DEPTH_LIMIT 5

static char *read_in(const char *directory, const char *name)
{
    SCOPED char *path = text_format("%s/%s", directory, name);
    return path_read(path);
}

static void read_lines(struct strings *lines, const char *directory, const char *name)
{
    SCOPED char *text = read_in(directory, name);
    strings_split(lines, text ? text : "", "\r\n");
}

static bool has_entry(const char *directory, const char *name)
{
    SCOPED char *path = text_format("%s/%s", directory, name);
    return fs_exists(path);
}

/* A zip file may lack the directories that were empty. */
bool clone_is_git_directory(const char *path)
{
    SCOPED char *head = read_in(path, "HEAD");
    return head && (text_after(head, "ref: refs/") || oid_read(&(struct oid){0}, head)) &&
           (has_entry(path, "objects") || has_entry(path, "config") ||
            has_entry(path, "commondir"));
}

static char *follow(const struct place *place, const char *shown, const char *base, char *pointer)
{
    const char *name = text_trim(pointer);
    SCOPED char *joined = *name == '/' ? text_copy(name) : text_format("%s/%s", base, name);
    if (place_allows(place, joined))
        return path_resolve(joined);
    place_skip(place, shown, NULL, NULL, "its git directory lies outside the archive");
    return NULL;
}

char *clone_find_directory(const struct place *place, const char *dot_git)
{
    SCOPED char *tree = fs_parent(dot_git);
    SCOPED char *text = path_read(dot_git);
    char *pointer = text ? (char *)text_after(text, "gitdir:") : NULL;
    SCOPED char *directory = pointer ? follow(place, tree, tree, pointer) : path_resolve(dot_git);
    if (!directory)
        return NULL;
    if (!clone_is_git_directory(directory)) {
        place_skip(place, tree, NULL, NULL,
                   path_is_forbidden(directory) ? "this user may not read its git directory"
                                                : "its .git leads to no repository");
        return NULL;
    }
    SCOPED char *common = read_in(directory, "commondir");
    return common ? follow(place, tree, directory, common) : text_copy(directory);
}

static void read_packed_refs(struct clone *clone)
{
    SCOPED_STRINGS struct strings lines = {0};
    read_lines(&lines, clone->directory, "packed-refs");
    for (size_t i = 0; i < lines.count; i++) {
        struct view_ref ref = {0};
        const char *rest = oid_read(&ref.oid, lines.items[i]);
        ref.name = rest && *rest == ' ' ? (char *)rest + 1 : NULL;
        if (ref.name && ref_name_is_valid(ref.name)) {
            view_refs_add(&clone->packed, &ref);
            view_refs_add(&clone->refs, &ref);
        }
    }
    view_refs_sort(&clone->packed);
}

static bool read_loose_ref(void *context, const char *path, bool is_directory)
{
    struct clone *clone = context;
    SCOPED char *text = is_directory ? NULL : path_read(path);
    /* view_refs_sort() keeps the deepest of two refs, so this one overrides the packed one. */
    struct view_ref ref = {(char *)path_within(path, clone->directory), .held_depth = 1};
    if (text && oid_parse(&ref.oid, text_trim(text)) && ref_name_is_valid(ref.name))
        view_refs_add(&clone->refs, &ref);
    return true;
}

char *clone_read_symref(const struct clone *clone, const char *name)
{
    SCOPED char *text = clone->directory ? read_in(clone->directory, name) : NULL;
    const char *target = text ? text_after(text_trim(text), "ref: ") : NULL;
    return text_copy(target && ref_name_is_valid(target) ? target : NULL);
}

static void read_refs(struct clone *clone)
{
    SCOPED char *loose = text_format("%s/refs", clone->directory);
    SCOPED char *head = read_in(clone->directory, "HEAD");
    read_packed_refs(clone);
    path_walk(loose, read_loose_ref, clone);
    view_refs_sort(&clone->refs);
    clone->head_ref = clone_read_symref(clone, "HEAD");
    const struct view_ref *branch =
        clone->head_ref ? view_refs_find(&clone->refs, clone->head_ref) : NULL;
    if (branch)
        clone->head = branch->oid;
    else if (!head || !oid_read(&clone->head, head))
        clone->head = (struct oid){0};
}

static bool parse_url(struct repo_name *repo, const struct place *place, const char *text)
{
    SCOPED char *upstream = gateway_url_to_upstream(place->adoption->mirror->config, text);
    return repo_name_parse(repo, upstream, IGNORE_ERROR);
}

/* git fetches from the first URL of a remote. */
static void read_remote(struct clone *clone, const struct place *place,
                        const struct gitconfig *config, const char *url_key)
{
    SCOPED char *section = text_slice(url_key, strlen(url_key) - strlen(".url"));
    SCOPED char *fetch_key = text_format("%s.fetch", section);
    struct clone_remote remote = {0};
    const char *url = NULL;
    for (size_t i = 0; i < config->count; i++) {
        const struct gitconfig_entry *entry = &config->items[i];
        if (!url && text_equal(entry->key, url_key))
            url = entry->value;
        if (entry->value && text_equal(entry->key, fetch_key))
            strings_add(&remote.refspecs, entry->value);
    }
    remote.name = text_copy(text_after(section, "remote."));
    if (url)
        parse_url(&remote.repo, place, url);
    ARRAY_PUSH(&clone->remotes, remote);
}

/* Git writes FETCH_HEAD as "ID\t[not-for-merge]\tbranch 'NAME' of URL", whatever the language. */
static void read_fetched(struct clone *clone, const struct place *place, char *line)
{
    struct clone_fetched fetched = {0};
    char *what = strrchr(line, '\t');
    if (!what++ || !oid_read(&fetched.oid, line))
        return;
    char *end = strstr(what, "' of ");
    SCOPED_REPO_NAME struct repo_name source = {0};
    if (parse_url(&source, place, end ? end + strlen("' of ") : what))
        fetched.source = text_copy(source.name);
    if (end)
        *end = '\0';
    if (text_after(what, "branch '"))
        fetched.ref = text_format("refs/heads/%s", text_after(what, "branch '"));
    else if (text_after(what, "tag '"))
        fetched.ref = text_format("refs/tags/%s", text_after(what, "tag '"));
    if (fetched.ref && !ref_name_is_valid(fetched.ref))
        text_replace(&fetched.ref, NULL);
    ARRAY_PUSH(&clone->fetched, fetched);
    /* `git fetch URL` needs no remote. */
    if (source.name && !clone->remotes.count) {
        ARRAY_PUSH(&clone->remotes, (struct clone_remote){.repo = source});
        source = (struct repo_name){0};
    }
}

static bool only_moves_head(const char *message)
{
    static const char *const actions[] = {"clone:", "checkout:", "reset:", "branch:", "fetch"};
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (text_after_nocase(message, actions[i]))
            return true;
    return !text_after(message, "commit") && text_ends_with(message, ": Fast-forward");
}

/* `git pull` and `git fetch` write their arguments to the reflog. */
static bool names_a_source(const char *message)
{
    return (text_after(message, "pull ") || text_after(message, "fetch ")) &&
           (strstr(message, " /") || strstr(message, " .") || strstr(message, "://") ||
            strchr(message, '@'));
}

static void read_user(struct clone *clone, const char *line)
{
    const char *start = strchr(line, '<');
    const char *end = start ? strchr(start, '>') : NULL;
    SCOPED char *user = end ? text_slice(start, (size_t)(end + 1 - start)) : NULL;
    if (user && !strings_contain(&clone->users, user))
        strings_add(&clone->users, user);
}

/* A line is "OLD NEW WHO WHEN\tMESSAGE". */
static bool read_reflog(void *context, const char *path, bool is_directory)
{
    struct clone *clone = context;
    SCOPED_STRINGS struct strings lines = {0};
    SCOPED char *text = is_directory ? NULL : path_read(path);
    strings_split(&lines, text ? text : "", "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *message = strchr(lines.items[i], '\t');
        struct oid id;
        const char *rest = oid_read(&id, lines.items[i]);
        if (rest && *rest && oid_read(&id, rest + 1) && !(message && only_moves_head(message + 1)))
            oids_add(&clone->made_here, &id);
        clone->has_reflog = true;
        clone->has_other_sources |= message && names_a_source(message + 1);
        read_user(clone, lines.items[i]);
    }
    return true;
}

static void read_reflogs(struct clone *clone)
{
    SCOPED char *head = text_format("%s/logs/HEAD", clone->directory);
    SCOPED char *branches = text_format("%s/logs/refs/heads", clone->directory);
    SCOPED char *worktrees = text_format("%s/worktrees", clone->directory);
    SCOPED_STRINGS struct strings names = {0};
    read_reflog(clone, head, false);
    path_walk(branches, read_reflog, clone);
    fs_list(worktrees, &names);
    for (size_t i = 0; i < names.count; i++) {
        SCOPED char *other = text_format("%s/%s/logs/HEAD", worktrees, names.items[i]);
        read_reflog(clone, other, false);
    }
    const struct view_ref *stash = view_refs_find(&clone->refs, "refs/stash");
    if (stash)
        oids_add(&clone->made_here, &stash->oid);
}

static void read_clone_source(struct clone *clone, const struct place *place)
{
    SCOPED_STRINGS struct strings lines = {0};
    SCOPED_REPO_NAME struct repo_name source = {0};
    read_lines(&lines, clone->directory, "logs/HEAD");
    const char *url =
        lines.count ? text_after(strchrnul(lines.items[0], '\t'), "\tclone: from ") : NULL;
    if (url)
        clone->cloned_from = text_copy(parse_url(&source, place, url) ? source.name : "");
}

/* gc packs the clone's own branches. A clone of a tag has none, but gc also leaves these files. */
static bool was_repacked(const struct clone *clone)
{
    for (size_t i = 0; i < clone->packed.count; i++)
        if (text_after(clone->packed.items[i].name, "refs/heads/"))
            return true;
    return has_entry(clone->directory, "objects/info/packs") ||
           has_entry(clone->directory, "objects/info/commit-graph");
}

static void add_object_directory(struct clone *clone, const struct place *place, const char *path,
                                 unsigned depth)
{
    if (!place_allows(place, path)) {
        place_skip(place, clone->path, NULL,
                   "run `git repack -a -d` in the clone, and pack it again",
                   "it borrows objects from a directory outside the archive");
        return;
    }
    SCOPED char *real = path_resolve(path);
    SCOPED_STRINGS struct strings lines = {0};
    if (strings_contain(&clone->object_directories, real))
        return;
    strings_add(&clone->object_directories, real);
    read_lines(&lines, real, "info/alternates");
    for (size_t i = 0; i < lines.count && depth < ALTERNATE_DEPTH_LIMIT; i++) {
        const char *line = lines.items[i];
        SCOPED char *next = *line == '/' ? text_copy(line) : text_format("%s/%s", real, line);
        if (*line != '#')
            add_object_directory(clone, place, next, depth + 1);
    }
}

static void remote_free(struct clone_remote *remote)
{
    free(remote->name);
    repo_name_free(&remote->repo);
    strings_free(&remote->refspecs);
}

static void move_to_front(struct clone *clone, size_t index)
{
    struct clone_remote chosen = clone->remotes.items[index];
    memmove(clone->remotes.items + 1, clone->remotes.items, index * sizeof(chosen));
    clone->remotes.items[0] = chosen;
}

void clone_set_url(struct clone *clone, const struct repo_name *url)
{
    for (size_t i = 0; i < clone->remotes.count; i++)
        if (text_equal(clone->remotes.items[i].repo.name, url->name))
            move_to_front(clone, i);
    while (clone->remotes.count > 1)
        remote_free(&clone->remotes.items[--clone->remotes.count]);
    if (!clone->remotes.count)
        ARRAY_PUSH(&clone->remotes, (struct clone_remote){.is_the_clone = true});
    struct clone_remote *remote = clone->remotes.items;
    for (size_t i = 0; i < clone->fetched.count; i++)
        if (text_equal(clone->fetched.items[i].source, remote->repo.name))
            text_replace(&clone->fetched.items[i].source, url->name);
    if (clone->cloned_from &&
        text_equal(clone->cloned_from, remote->repo.name ? remote->repo.name : ""))
        text_replace(&clone->cloned_from, url->name);
    repo_name_free(&remote->repo);
    repo_name_copy(&remote->repo, url);
}

static void drop_local_remotes(struct clone *clone)
{
    size_t count = 0;
    for (size_t i = 0; i < clone->remotes.count; i++) {
        if (clone->remotes.items[i].repo.name)
            clone->remotes.items[count++] = clone->remotes.items[i];
        else
            remote_free(&clone->remotes.items[i]);
    }
    clone->remotes.count = count;
}

/* People rename the remote that they cloned, and give the name "origin" to another. */
static void choose_main_remote(struct clone *clone)
{
    for (size_t i = 0; i < clone->remotes.count; i++)
        if (text_equal(clone->remotes.items[i].name, "origin"))
            move_to_front(clone, i);
    for (size_t i = 0; clone->cloned_from && i < clone->remotes.count; i++) {
        if (text_equal(clone->remotes.items[i].repo.name, clone->cloned_from)) {
            move_to_front(clone, i);
            return;
        }
    }
}

static bool has_several_sources(const struct clone *clone)
{
    const char *first = clone->remotes.count ? clone->remotes.items[0].repo.name : NULL;
    for (size_t i = 0; i < clone->remotes.count; i++)
        if (!text_equal(clone->remotes.items[i].repo.name, first))
            return true;
    for (size_t i = 0; i < clone->fetched.count; i++)
        if (!text_equal(clone->fetched.items[i].source, first))
            return true;
    return false;
}

static bool check_format(const struct clone *clone, const struct place *place,
                         const struct gitconfig *config)
{
    const char *hash = gitconfig_get(config, "extensions", "objectformat");
    const char *refs = gitconfig_get(config, "extensions", "refstorage");
    if (hash && !text_equal(hash, "sha1"))
        place_skip(place, clone->path, NULL, NULL, "SHA-256 repositories cannot be mirrored");
    else if (refs && !text_equal(refs, "files"))
        place_skip(place, clone->path, NULL, "run `git refs migrate --ref-format=files` in it",
                   "its refs are in the reftable format");
    else
        return true;
    return false;
}

bool clone_read(struct clone *clone, const struct place *place, const char *path,
                const char *directory)
{
    static const char *const yes[] = {"true", "yes", "on", "1", NULL};
    SCOPED char *config_path = text_format("%s/config", directory);
    SCOPED char *objects = text_format("%s/objects", directory);
    SCOPED_GITCONFIG struct gitconfig config = {0};
    *clone = (struct clone){text_copy(path), .directory = text_copy(directory)};
    gitconfig_read_file(&config, config_path);
    if (!check_format(clone, place, &config))
        return false;
    const char *bare = gitconfig_get(&config, "core", "bare");
    clone->is_bare = bare && text_is_one_of(bare, yes);
    for (size_t i = 0; i < config.keys.count; i++) {
        const char *key = config.keys.items[i];
        if (text_after(key, "remote.") && text_ends_with(key + strlen("remote."), ".url"))
            read_remote(clone, place, &config, key);
    }
    read_clone_source(clone, place);
    choose_main_remote(clone);
    size_t configured = clone->remotes.count;
    if (!place->adoption->as)
        drop_local_remotes(clone);
    clone->has_other_sources = clone->remotes.count < configured;

    SCOPED_STRINGS struct strings lines = {0};
    read_lines(&lines, directory, "FETCH_HEAD");
    for (size_t i = 0; i < lines.count; i++)
        read_fetched(clone, place, lines.items[i]);
    read_refs(clone);
    read_reflogs(clone);
    clone->has_other_sources |= has_several_sources(clone);
    clone->was_repacked = !clone->is_bare && was_repacked(clone);
    add_object_directory(clone, place, objects, 0);
    return true;
}

void clone_free(struct clone *clone)
{
    for (size_t i = 0; i < clone->remotes.count; i++)
        remote_free(&clone->remotes.items[i]);
    for (size_t i = 0; i < clone->fetched.count; i++) {
        free(clone->fetched.items[i].ref);
        free(clone->fetched.items[i].source);
    }
    free(clone->remotes.items);
    free(clone->fetched.items);
    free(clone->path);
    free(clone->directory);
    free(clone->head_ref);
    view_refs_free(&clone->refs);
    view_refs_free(&clone->packed);
    oids_free(&clone->made_here);
    strings_free(&clone->users);
    free(clone->cloned_from);
    strings_free(&clone->object_directories);
    *clone = (struct clone){0};
}
