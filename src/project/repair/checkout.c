/*
 * Repairs a git checkout. It gets a new repository, with the old one's objects or the mirror's.
 * The old one is backed up.
 * So the repair does not depend on how the old one is broken, and git never writes under a config
 * or hooks that came with the tree.
 */
#include "writer.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/gitconfig.h"
#include "depmirror/project/paths.h"
#include "fetch.h"

#include "depmirror/project/git_settings.h"
#include "own_objects.h"
#include "work_tree.h"
#include <stdlib.h>
#include <string.h>

#define SAVED_BRANCH "depmirror-saved"

struct rebuild {
    struct writer *writer;
    const struct finding *finding;
    const char *remote;
    const char *url;       /* of the remote */
    char *destination;     /* where the repository belongs */
    struct checkout old;   /* its git_directory may be NULL */
    struct checkout fresh; /* in the temporary directory, until it is installed */
    struct fetched fetched;
};

static void rebuild_free(struct rebuild *rebuild)
{
    free(rebuild->destination);
    checkout_free(&rebuild->old);
    checkout_free(&rebuild->fresh);
    fetched_free(&rebuild->fetched);
}

char *repair_git_directory(const struct writer *writer, const struct finding *finding)
{
    SCOPED char *embedded = text_format("%s/.git", finding->path);
    if (finding->external || path_is_directory(embedded))
        return text_copy(embedded);
    SCOPED char *absorbed =
        text_format("%s/modules/%s", finding->parent_git_directory, finding->module);
    SCOPED char *real = path_resolve(absorbed);
    return text_copy(text_equal(real, absorbed) && path_within(real, writer->top) ? absorbed
                                                                                  : embedded);
}

static bool run_git(const struct checkout *checkout, const char *const *words, struct error *error)
{
    return checkout_git(checkout, words, NULL, NULL, error);
}

static bool set_config(const struct checkout *checkout, const char *section, const char *subsection,
                       const char *name, const char *value, struct error *error)
{
    SCOPED char *key = text_format("%s.%s.%s", section, subsection, name);
    return run_git(checkout, GIT_ARGS("config", "--", key, value), error);
}

static void find_old(struct rebuild *rebuild)
{
    struct checkout *old = &rebuild->old;
    struct diagnosis ignored;
    checkout_open(old, rebuild->finding->path, &ignored);
    text_replace(&old->path, rebuild->writer->top); /* the checkout's directory may be gone */
    if (old->git_directory || !path_is_directory(rebuild->destination))
        return;
    old->git_directory = text_copy(rebuild->destination);
    old->head = checkout_git_line(old, GIT_ARGS("rev-parse", "-q", "--verify", "HEAD"));
}

/* Discards the result of an earlier attempt. */
static bool start_repository(struct rebuild *rebuild, struct error *error)
{
    const struct checkout *fresh = &rebuild->fresh;
    SCOPED char *temporary = writer_temporary_path(rebuild->writer);
    SCOPED char *branches = text_format("+refs/heads/*:refs/remotes/%s/*", rebuild->remote);
    fs_remove_tree(temporary);
    checkout_free(&rebuild->fresh);
    fetched_free(&rebuild->fetched);
    rebuild->fetched = (struct fetched){0};
    rebuild->fresh =
        (struct checkout){text_copy(temporary), .git_directory = text_format("%s/.git", temporary)};
    return fs_make_directory(temporary, error) && run_git(fresh, GIT_ARGS("init", "-q"), error) &&
           set_config(fresh, "remote", rebuild->remote, "url", rebuild->url, error) &&
           set_config(fresh, "remote", rebuild->remote, "fetch", branches, error);
}

static bool fetch_from_mirror(struct rebuild *rebuild, const char *url, struct error *error)
{
    return start_repository(rebuild, error) &&
           fetch_repository(&rebuild->fetched, rebuild->writer->mirror, url, rebuild->finding->ref,
                            &rebuild->fresh, rebuild->remote, error);
}

/* Tries the tree's own objects, the remote's URL, and then a submodule's other URL. */
static bool create_repository(struct rebuild *rebuild, struct error *error)
{
    const struct finding *finding = rebuild->finding;
    if (!start_repository(rebuild, error))
        return false;
    if (own_objects_fetch(&rebuild->fetched, rebuild->writer->mirror, finding, &rebuild->old,
                          &rebuild->fresh, rebuild->remote)) {
        writer_note(rebuild->writer, "its own repository had the commit, so nothing was fetched");
        return true;
    }
    if (fetch_from_mirror(rebuild, rebuild->url, error))
        return true;
    const char *other = finding->url_changed ? finding->url : finding->declared_url;
    if (!other || !fetch_from_mirror(rebuild, other, IGNORE_ERROR))
        return false;
    if (!finding->url_changed)
        writer_note(rebuild->writer,
                    "the commit came from the URL in .gitmodules, because the one in git's config "
                    "failed; `git submodule sync` changes the config");
    return true;
}

static bool is_complete(const struct checkout *checkout, const char *commit)
{
    return run_git(checkout,
                   GIT_ARGS("rev-list", "--quiet", "--objects", commit, "--not", "--all", "--"),
                   NULL);
}

/* Copies the objects of `commit` that only the old repository has, if they can still be read. */
static bool copy_commit(const struct rebuild *rebuild, const char *commit)
{
    if (is_complete(&rebuild->fresh, commit))
        return true;
    SCOPED char *objects = text_format("%s/objects", rebuild->old.git_directory);
    SCOPED char *pack = text_format("%s/objects/pack/pack", rebuild->fresh.git_directory);
    SCOPED_BUFFER struct buffer list = {0};
    struct checkout both = rebuild->fresh;
    both.alternate = objects;
    return checkout_git(&both, GIT_ARGS("rev-list", "--objects", commit, "--not", "--all", "--"),
                        NULL, &list, NULL) &&
           checkout_git(&both, GIT_ARGS("pack-objects", "-q", "--no-reuse-object", pack), &list,
                        NULL, NULL) &&
           is_complete(&rebuild->fresh, commit);
}

static bool is_published(const struct checkout *checkout, const char *commit)
{
    SCOPED char *first = checkout_git_line(
        checkout, GIT_ARGS("rev-list", "-1", commit, "--not", "--remotes", "--tags", "--"));
    return !first;
}

static void copy_refs(struct rebuild *rebuild)
{
    SCOPED_BUFFER struct buffer output = {0};
    SCOPED_BUFFER struct buffer present = {0};
    SCOPED_STRINGS struct strings lines = {0};
    const char *const *words = GIT_ARGS("for-each-ref", "--format=%(objectname) %(refname)",
                                        "refs/heads", "refs/tags", "refs/stash");
    checkout_git(&rebuild->old, words, NULL, &output, NULL);
    checkout_git(&rebuild->fresh, words, NULL, &present, NULL);
    strings_split(&lines, buffer_text(&output), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *name = lines.items[i];
        const char *id = strsep(&name, " ");
        SCOPED char *ending = text_format(" %s\n", name ? name : "");
        if (!name || strstr(buffer_text(&present), ending))
            continue;
        if (!copy_commit(rebuild, id) ||
            !run_git(&rebuild->fresh, GIT_ARGS("update-ref", "--create-reflog", name, id), NULL))
            writer_note(rebuild->writer,
                        "%s could not be copied, and is only in the old repository", name);
    }
}

/* Makes a branch for commits that only the old HEAD had, so that `git gc` never deletes them. */
static bool save_head(struct rebuild *rebuild, struct error *error)
{
    const char *head = rebuild->old.head;
    if (is_published(&rebuild->fresh, head))
        return true;
    SCOPED char *branch = text_format("refs/heads/" SAVED_BRANCH "-%.12s", head);
    writer_note(rebuild->writer, "its local commits are on the branch %s", path_basename(branch));
    return run_git(&rebuild->fresh, GIT_ARGS("update-ref", branch, head), error);
}

static bool set_head(struct rebuild *rebuild, struct error *error)
{
    const struct checkout *fresh = &rebuild->fresh;
    const struct fetched *fetched = &rebuild->fetched;
    if (!fetched->branch)
        return run_git(fresh, GIT_ARGS("update-ref", "--no-deref", "HEAD", fetched->commit), error);
    SCOPED char *name = text_format("refs/heads/%s", fetched->branch);
    SCOPED char *before = checkout_commit(fresh, name);
    if (before && !text_equal(before, fetched->commit) && !is_published(fresh, before)) {
        SCOPED char *saved = text_format("refs/heads/" SAVED_BRANCH "-%.12s", before);
        if (!run_git(fresh, GIT_ARGS("update-ref", saved, before), error))
            return false;
        if (!text_equal(before, rebuild->old.head))
            writer_note(rebuild->writer, "the local commits of %s are on the branch %s",
                        fetched->branch, path_basename(saved));
    }
    return run_git(fresh, GIT_ARGS("update-ref", name, fetched->commit), error) &&
           run_git(fresh, GIT_ARGS("symbolic-ref", "HEAD", name), error) &&
           set_config(fresh, "branch", fetched->branch, "remote", rebuild->remote, error) &&
           set_config(fresh, "branch", fetched->branch, "merge", name, error);
}

/* Copies local refs and commits. Returns the old HEAD, or NULL if it could not be copied. */
static const char *copy_local_work(struct rebuild *rebuild)
{
    const char *head = rebuild->old.head;
    if (!rebuild->old.git_directory)
        return NULL;
    copy_refs(rebuild);
    if (!head || copy_commit(rebuild, head))
        return head;
    writer_note(rebuild->writer, "its old HEAD, %.12s, is only in the old repository", head);
    return NULL;
}

/* Copies only settings that are plain data, never one that names a command. */
static bool copy_settings(const struct rebuild *rebuild, struct error *error)
{
    SCOPED_GITCONFIG struct gitconfig settings = {0};
    SCOPED char *file = text_format("%s/config", rebuild->destination);
    gitconfig_read_file(&settings, file);
    for (size_t i = 0; i < settings.count; i++) {
        const char *key = settings.items[i].key;
        const char *value = settings.items[i].value;
        bool wanted = text_after(key, "submodule.")
                          ? text_ends_with(key, ".url") || text_ends_with(key, ".active") ||
                                text_equal(value, "none")
                          : text_equal(key, "user.name") || text_equal(key, "user.email");
        if (wanted && value &&
            !run_git(&rebuild->fresh, GIT_ARGS("config", "--", key, value), error))
            return false;
    }
    return true;
}

/* Uses relative paths, which work both on the host and in a container. */
static bool link_work_tree(const struct rebuild *rebuild, const struct checkout *checkout,
                           struct error *error)
{
    const char *path = rebuild->finding->path;
    SCOPED char *entry = text_format("%s/.git", path);
    if (text_equal(entry, rebuild->destination))
        return true;
    SCOPED char *to_repository = path_relative(rebuild->destination, path);
    SCOPED char *to_work_tree = path_relative(path, rebuild->destination);
    SCOPED char *pointer = text_format("gitdir: %s\n", to_repository);
    SCOPED char *config = text_format("%s/config", rebuild->destination);
    if (!writer_may_write(rebuild->writer, config, error) ||
        !writer_write(rebuild->writer, entry, pointer, error) ||
        !run_git(checkout, GIT_ARGS("config", "--file", config, "core.worktree", to_work_tree),
                 error))
        return false;
    writer_restore_owner(config);
    return true;
}

/* Happens when a container wrote its own path into .git. The repair then needs no mirror. */
static bool only_link_is_broken(const struct rebuild *rebuild)
{
    const struct finding *finding = rebuild->finding;
    struct checkout linked = rebuild->old;
    struct diagnosis ignored;
    linked.path = finding->path;
    return finding->diagnosis.fault == FAULT_DANGLING && finding->acceptable_head &&
           text_equal(linked.head, finding->acceptable_head) &&
           checkout_is_intact(&linked, &ignored);
}

static bool unlock(const struct rebuild *rebuild, struct error *error)
{
    SCOPED char *lock = checkout_stale_lock(&rebuild->old);
    return !lock || writer_back_up(rebuild->writer, lock, "index.lock", error);
}

/* Without this, `git submodule` would treat the submodule as uninitialised, and skip it. */
static void register_with_parent(const struct rebuild *rebuild)
{
    const struct finding *finding = rebuild->finding;
    SCOPED char *config = git_settings_config_path(finding->parent_git_directory);
    SCOPED char *section = text_format("submodule.%s", finding->module);
    SCOPED char *key = text_format("%s.url", section);
    SCOPED_GITCONFIG struct gitconfig settings = {0};
    SCOPED char *shown = check_display_url(rebuild->url);
    struct error error;
    if (finding->url_changed)
        writer_note(rebuild->writer, "its URL is now %s, as in .gitmodules", shown);
    gitconfig_read_file(&settings, config);
    if (gitconfig_last_value(&settings, section, "url") && !finding->url_changed)
        return;
    if (writer_may_write(rebuild->writer, config, &error) &&
        run_git(&rebuild->fresh, GIT_ARGS("config", "--file", config, "--", key, rebuild->url),
                &error))
        writer_restore_owner(config);
    else
        writer_note(rebuild->writer, "run `git submodule %s` to register it: %s",
                    finding->url_changed ? "sync" : "init", error.cause);
}

/* Moves a directory back from the old repository: modules/ holds the repositories of nested
 * submodules, worktrees/ the state of the user's linked work trees, and lfs/ their large files. */
static bool keep_directory(const struct rebuild *rebuild, const char *name, struct error *error)
{
    SCOPED char *old = text_format("%s/repository/%s", rebuild->writer->backup, name);
    SCOPED char *target = text_format("%s/%s", rebuild->destination, name);
    SCOPED char *real = path_resolve(old);
    return !text_equal(real, old) || !path_is_directory(old) ||
           writer_move(rebuild->writer, old, target, error);
}

static bool install(struct rebuild *rebuild, struct error *error)
{
    struct writer *writer = rebuild->writer;
    const char *path = rebuild->finding->path;

    if (!writer_back_up(writer, rebuild->destination, "repository", error) ||
        ((writer->pristine || !path_is_directory(path)) &&
         !writer_back_up(writer, path, "files", error)) ||
        !writer_move(writer, rebuild->fresh.git_directory, rebuild->destination, error))
        return false;
    text_replace(&rebuild->fresh.git_directory, rebuild->destination);
    text_replace(&rebuild->fresh.path, path);
    return keep_directory(rebuild, "modules", error) &&
           keep_directory(rebuild, "worktrees", error) && keep_directory(rebuild, "lfs", error) &&
           link_work_tree(rebuild, &rebuild->fresh, error);
}

bool repair_checkout(struct writer *writer, const struct finding *finding, struct error *error)
{
    CLEANUP(rebuild_free)
    struct rebuild rebuild = {writer, finding,
                              finding->external ? finding->external->remote : "origin",
                              finding->url_changed ? finding->declared_url : finding->url,
                              .destination = repair_git_directory(writer, finding)};
    find_old(&rebuild);
    if (finding->diagnosis.fault == FAULT_LOCKED)
        return unlock(&rebuild, error);
    writer->files_kept = only_link_is_broken(&rebuild);
    if (writer->files_kept)
        return link_work_tree(&rebuild, &rebuild.old, error) && unlock(&rebuild, error);
    if (own_objects_restore_files(writer, finding))
        return true;
    if (!create_repository(&rebuild, error))
        return false;
    const char *base = copy_local_work(&rebuild);
    if (base && text_equal(base, finding->acceptable_head) && !writer->pristine)
        text_replace(&rebuild.fetched.commit, base);
    else if (base && !save_head(&rebuild, error))
        return false;
    bool had_files = !path_is_empty(finding->path);
    if (!set_head(&rebuild, error) || !copy_settings(&rebuild, error) || !install(&rebuild, error))
        return false;
    if (writer->pristine && had_files)
        writer_note(writer,
                    "all of its old files are set aside, so that the build can patch it again");

    /* The files of an unfinished checkout may be truncated, whatever HEAD says. */
    bool finished = finding->diagnosis.fault != FAULT_HALF_CLONED;
    bool done = work_tree_check_out(writer, &rebuild.fresh, rebuild.fetched.commit,
                                    finished ? base : NULL, error);
    if (!finding->external)
        register_with_parent(&rebuild);
    writer_restore_owner(finding->path);
    writer_restore_owner(rebuild.destination);
    return done;
}
