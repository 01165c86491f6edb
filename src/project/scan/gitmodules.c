/*
 * Lists a checkout's submodules for a scan. git never runs inside the tree, because the tree's
 * config could name programs to run. git only parses single files, and libgit2 reads the index.
 */
#include "readers.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/gitconfig.h"
#include "depmirror/jobs/submodules.h"
#include "depmirror/project/paths.h"

#include "depmirror/project/git_settings.h"
#include <git2.h>
#include <string.h>

#define CONFIG_LIMIT (1 << 20)
#define NESTING_LIMIT 16
#define SUBMODULE_LIMIT 5000

struct module_reader {
    struct source_tree *tree;
    const char *directory;
    const char *url; /* NULL if it is not known */
    char *git_directory;
    git_index *index;
    struct buffer text; /* of its .gitmodules */
    struct gitconfig modules;
    struct gitconfig config;
    unsigned depth;
    const char *unused; /* why the build probably never fetches this checkout; or NULL */
};

/* Allows a path outside the tree, where a worktree or a submodule may keep its git directory. */
static char *regular_file(const char *directory, const char *name)
{
    SCOPED char *path = text_format("%s/%s", directory, name);
    return path_is_regular(path) ? text_copy(path) : NULL;
}

/* The path in a file such as ".git" or "commondir". Else `directory` plus `default_suffix`. */
static char *follow_pointer_file(const char *directory, const char *name, const char *prefix,
                                 const char *default_suffix)
{
    SCOPED char *path = regular_file(directory, name);
    SCOPED_BUFFER struct buffer text = {0};
    if (!path || !fs_read(path, 4096, &text, IGNORE_ERROR) ||
        !text_after(buffer_text(&text), prefix) || !text.length)
        return text_format("%s%s", directory, default_suffix);
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return fs_absolute(text.data + strlen(prefix), directory);
}

static void read_config(struct gitconfig *config, const char *git_directory)
{
    SCOPED char *common = follow_pointer_file(git_directory, "commondir", "", "");
    SCOPED char *path = regular_file(common, "config");
    SCOPED_BUFFER struct buffer text = {0};
    if (path && fs_read(path, CONFIG_LIMIT, &text, IGNORE_ERROR))
        gitconfig_read_text(config, &text, IGNORE_ERROR);
}

char *gitmodules_remote_url(const char *directory)
{
    SCOPED char *git_directory = follow_pointer_file(directory, ".git", "gitdir: ", "/.git");
    SCOPED_GITCONFIG struct gitconfig config = {0};
    read_config(&config, git_directory);
    return text_copy(git_settings_remote_url(&config, git_directory));
}

/* `git submodule update` uses the index. HEAD is the fallback if libgit2 cannot read the index. */
static char *recorded_commit(const struct module_reader *reader, const char *path)
{
    const git_index_entry *entry =
        reader->index ? git_index_get_bypath(reader->index, path, 0) : NULL;
    if (entry)
        return entry->mode == GIT_FILEMODE_COMMIT ? text_copy(git_oid_tostr_s(&entry->id)) : NULL;
    SCOPED char *head = regular_file(reader->git_directory, "HEAD");
    git_repository *repository = NULL;
    git_object *root = NULL;
    git_tree_entry *link = NULL;
    bool found = head && !(reader->index && git_index_entrycount(reader->index)) &&
                 git_repository_open_bare(&repository, reader->git_directory) == 0 &&
                 git_revparse_single(&root, repository, "HEAD^{tree}") == 0 &&
                 git_tree_entry_bypath(&link, (git_tree *)root, path) == 0 &&
                 git_tree_entry_filemode(link) == GIT_FILEMODE_COMMIT;
    char *commit = found ? text_copy(git_oid_tostr_s(git_tree_entry_id(link))) : NULL;
    git_tree_entry_free(link);
    git_object_free(root);
    git_repository_free(repository);
    return commit;
}

static char *url_location(const struct module_reader *reader, const char *section, const char *url)
{
    const char *text = buffer_text(&reader->text);
    SCOPED char *heading = text_format("\"%s\"]", section + strlen("submodule."));
    const char *start = strstr(text, heading);
    const char *found = strstr(start ? start : text, url);
    unsigned line = 1;
    for (const char *at = text; found && at < found; at++)
        line += *at == '\n';
    SCOPED char *path = text_format("%s/.gitmodules", reader->directory);
    return source_tree_location(reader->tree, path, line);
}

static bool read_gitmodules(struct module_reader *reader, struct strings *directories,
                            struct error *error);

/* Above the root, a submodule counts only if the root's build files name it, or run `git submodule`
 * for all. */
static bool is_out_of_reach(const struct module_reader *reader, const char *path)
{
    const struct source_tree *tree = reader->tree;
    SCOPED char *place = text_format("%s/%s", reader->directory, path);
    return !reader->depth && !path_within(place, tree->root) &&
           !table_get(&tree->mentions, MENTION_ALL_SUBMODULES) &&
           !table_get(&tree->mentions, path_basename(place));
}

/* `git submodule update` uses the URL in the config, and a new clone the one in .gitmodules. */
static void add_submodule(const struct module_reader *reader, const char *section,
                          struct dependency entry)
{
    const char *configured = gitconfig_get(&reader->config, section, "url");
    SCOPED_REPO_NAME struct repo_name first = {0};
    SCOPED_REPO_NAME struct repo_name second = {0};
    source_tree_add_dependency(reader->tree, &entry);
    if (!configured || !repo_name_parse(&second, configured, IGNORE_ERROR) ||
        (repo_name_parse(&first, entry.url, IGNORE_ERROR) && text_equal(first.name, second.name)))
        return;
    entry.spare_for = entry.url;
    entry.url = (char *)configured;
    entry.conditional = true;
    source_tree_add_dependency(reader->tree, &entry);
}

static bool read_submodule(const struct module_reader *reader, const char *section,
                           struct strings *directories, struct error *error)
{
    const char *path = gitconfig_get(&reader->modules, section, "path");
    const char *given = gitconfig_get(&reader->modules, section, "url");
    const char *branch = gitconfig_get(&reader->modules, section, "branch");
    if (!path || !given || is_out_of_reach(reader, path))
        return true;
    SCOPED char *source = url_location(reader, section, given);
    SCOPED_REPO_NAME struct repo_name parent = {0};
    bool relative = text_after(given, "./") || text_after(given, "../");
    SCOPED char *url = !relative ? text_copy(given)
                       : reader->url && repo_name_parse(&parent, reader->url, IGNORE_ERROR)
                           ? submodules_absolute_url(parent.url, given)
                           : NULL;
    SCOPED char *commit = recorded_commit(reader, path);
    SCOPED char *ref = text_copy(commit || text_equal(branch, ".") ? commit : branch);
    const char *unused = reader->unused;
    if (git_settings_skip_submodule(&reader->config, &reader->modules, section, path))
        unused = "git's settings turn this submodule off";
    else if (!commit && reader->index && git_index_entrycount(reader->index))
        unused = "git's index has no commit for this submodule";
    if (url)
        add_submodule(reader, section,
                      (struct dependency){DEPENDENCY_GIT, url, ref, .source = source,
                                          unused != NULL, .unused = unused, .path = (char *)path});
    else
        source_tree_add_unresolved(
            reader->tree,
            &(struct unresolved){
                source, (char *)given,
                "it is relative, and the checkout has no remote to resolve it against",
                unused != NULL, unused, .needs_run = true});

    SCOPED char *place = text_format("%s/%s", reader->directory, path);
    SCOPED char *real = source_tree_resolve(reader->tree, place);
    if (!real || strlen(real) <= strlen(reader->directory) || strings_contain(directories, real))
        return true;
    strings_add(directories, real);
    struct module_reader inner = {reader->tree, real, url, .depth = reader->depth + 1, unused};
    return inner.depth > NESTING_LIMIT || read_gitmodules(&inner, directories, error);
}

static bool read_gitmodules(struct module_reader *reader, struct strings *directories,
                            struct error *error)
{
    SCOPED char *path = text_format("%s/.gitmodules", reader->directory);
    SCOPED char *source = source_tree_location(reader->tree, path, 1);
    SCOPED char *git_directory =
        follow_pointer_file(reader->directory, ".git", "gitdir: ", "/.git");
    SCOPED char *index = regular_file(git_directory, "index");
    struct gitconfig *modules = &reader->modules;
    bool present = source_tree_load(reader->tree, path, CONFIG_LIMIT, &reader->text);
    bool read = !present || gitconfig_read_text(modules, &reader->text, error);
    if (present)
        read_config(&reader->config, git_directory);
    if (present && !reader->url)
        reader->url = git_settings_remote_url(&reader->config, git_directory);
    reader->git_directory = git_directory;
    if (present && (modules->malformed || modules->keys.count > 4 * SUBMODULE_LIMIT))
        source_tree_add_unresolved(
            reader->tree, &(struct unresolved){source, "", "the file is malformed or too long",
                                               .needs_run = true});
    if (present && index && git_index_open(&reader->index, index) != 0)
        reader->index = NULL;
    for (size_t i = 0; read && i < MIN(modules->keys.count, 4 * SUBMODULE_LIMIT); i++) {
        const char *key = modules->keys.items[i];
        if (!text_after(key, "submodule.") || !text_ends_with(key + strlen("submodule."), ".path"))
            continue;
        SCOPED char *section = text_slice(key, strlen(key) - strlen(".path"));
        read = read_submodule(reader, section, directories, error);
    }
    git_index_free(reader->index);
    gitconfig_free(modules);
    gitconfig_free(&reader->config);
    buffer_free(&reader->text);
    return read;
}

static bool scan_checkout(struct source_tree *tree, const char *directory,
                          struct strings *directories, struct error *error)
{
    INVARIANT(git_libgit2_init() > 0);
    bool read =
        read_gitmodules(&(struct module_reader){tree, .directory = directory}, directories, error);
    git_libgit2_shutdown();
    return read;
}

bool gitmodules_scan(struct source_tree *tree, struct strings *directories, struct error *error)
{
    return scan_checkout(tree, tree->root, directories, error);
}

bool gitmodules_scan_above(struct source_tree *tree, struct error *error)
{
    SCOPED_STRINGS struct strings directories = {0};
    return text_equal(tree->boundary, tree->root) ||
           scan_checkout(tree, tree->boundary, &directories, error);
}
