#include "run_checkouts.h"

#include "depmirror/base/fs.h"
#include "depmirror/git/update/update.h"
#include "depmirror/project/checkout.h"
#include "depmirror/project/paths.h"
#include "depmirror/store/objects.h"

#include "depmirror/git/update/adopted.h"
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The working directory may be a home directory or "/", so the search has limits. */
#define CHANGED_DIRECTORY_LIMIT 200000
#define UNCHANGED_DIRECTORY_LIMIT 20000
/* How far below HEAD we look for upstream's commit, if the build has committed patches. */
#define PATCH_LIMIT "1000"

struct queue {
    struct strings paths;
    size_t next;
};

struct search {
    struct uses *uses;
    const struct mirror *mirror;
    int64_t since;
    bool succeeded;
    struct table seen;
    struct queue changed; /* These directories are read first. */
    struct queue unchanged;
};

static char *git_path(const struct checkout *checkout, const char *name)
{
    return text_format("%s/%s", checkout->git_directory, name);
}

/* Returns NAME if the last thing that moved HEAD was `git checkout NAME`. Else NULL. */
static char *last_checked_out(const struct checkout *checkout)
{
    SCOPED char *path = git_path(checkout, "logs/HEAD");
    SCOPED char *log = path_read(path);
    const char *message = log ? strrchr(text_trim(log), '\t') : NULL;
    return message && text_after(message, "\tcheckout: moving from ") && !strchr(message, '\n')
               ? text_copy(strrchr(message, ' ') + 1)
               : NULL;
}

/* Returns the index of the first of `commits` that the store has in that repository, or their
 * count. */
static size_t find_in_store(const struct mirror *mirror, const struct repo_name *repo,
                            const struct oids *commits)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    if (!mirror)
        return commits->count;
    const struct policy policy = policy_default(mirror);
    update_resolve(&repository, mirror, repo);
    update_overlay_adopted(&repository, &policy);
    SCOPED_OBJECTS struct objects *objects =
        repository_exists(&repository) ? objects_open(&repository, IGNORE_ERROR) : NULL;
    for (size_t i = 0; objects && i < commits->count; i++)
        if (objects_find(objects, &commits->items[i]) != OBJECT_ABSENT)
            return i;
    return commits->count;
}

/* Notes the newest commit of HEAD's history that came from a remote of the checkout. */
static void note_upstream_commit(const struct search *search, const struct checkout *checkout,
                                 const char *name)
{
    SCOPED_BUFFER struct buffer listing = {0};
    SCOPED_OIDS struct oids history = {0};
    struct oid commit;
    checkout_git(checkout,
                 GIT_ARGS("rev-list", "--first-parent", "-n", PATCH_LIMIT, checkout->head, "--"),
                 NULL, &listing, NULL);
    for (const char *at = buffer_text(&listing); at && (at = oid_read(&commit, at));
         at = text_after(at, "\n"))
        oids_add(&history, &commit);

    SCOPED_STRINGS struct strings remotes = {0};
    SCOPED_REPO_NAME struct repo_name best = {0};
    size_t best_index = history.count;
    checkout_git_records(checkout, GIT_ARGS("config", "-z", "--get-regexp", "^remote\\..*\\.url$"),
                         &remotes, NULL);
    for (size_t i = 0; i < remotes.count; i++) {
        const char *url = text_after(strchrnul(remotes.items[i], '\n'), "\n");
        SCOPED_REPO_NAME struct repo_name repo = {0};
        if (!url || !repo_name_parse(&repo, url, IGNORE_ERROR))
            continue;
        size_t in_public = find_in_store(search->mirror, &repo, &history);
        size_t in_private =
            find_in_store(mirror_private(search->mirror, false, IGNORE_ERROR), &repo, &history);
        if (MIN(in_public, in_private) < best_index) {
            best_index = MIN(in_public, in_private);
            repo_name_free(&best);
            repo_name_copy(&best, &repo);
        }
    }
    if (best.name)
        uses_add(search->uses, &best, EVIDENCE_CHECKOUT, name, &history.items[best_index]);
}

static bool has_moved(const struct checkout *checkout, int64_t since)
{
    static const char *const names[] = {"HEAD", "logs/HEAD", "reftable/tables.list"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        SCOPED char *path = git_path(checkout, names[i]);
        if (fs_modified(path) >= since)
            return true;
    }
    return false;
}

/* Tells without starting git that an ordinary clone is older than the build. */
static bool is_old_clone(const char *path, int64_t since)
{
    SCOPED char *git_directory = text_format("%s/.git", path);
    return path_is_directory(git_directory) &&
           !has_moved(&(struct checkout){.git_directory = git_directory}, since);
}

static void read_checkout(const struct search *search, const char *path)
{
    CLEANUP(checkout_free) struct checkout checkout = {0};
    if (is_old_clone(path, search->since) ||
        !checkout_open(&checkout, path, &(struct diagnosis){0}) ||
        !has_moved(&checkout, search->since))
        return;
    /* After `clone --no-checkout` there is a HEAD, but no index. */
    SCOPED char *index = git_path(&checkout, "index");
    if (!fs_exists(index))
        return;
    SCOPED char *branch = checkout_git_line(&checkout, GIT_ARGS("symbolic-ref", "-q", "HEAD"));
    SCOPED char *chosen = last_checked_out(&checkout);
    if (search->succeeded || chosen || !branch)
        note_upstream_commit(search, &checkout, branch ? branch : chosen);
}

static bool is_new(struct search *search, const struct stat *status)
{
    SCOPED char *key = text_format("%ju %ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    if (table_get(&search->seen, key))
        return false;
    table_set(&search->seen, key, search);
    return true;
}

static void read_directory(struct search *search, const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;
        struct stat status;
        if (text_equal(name, ".git")) {
            read_checkout(search, path);
        } else if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
                   !text_equal(name, ".") && !text_equal(name, "..") &&
                   fstatat(dirfd(directory), name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                   S_ISDIR(status.st_mode) && is_new(search, &status)) {
            bool is_changed = fs_milliseconds(&status.st_ctim) >= search->since;
            strings_add_owned(is_changed ? &search->changed.paths : &search->unchanged.paths,
                              text_format("%s/%s", path, name));
        }
    }
    closedir(directory);
}

/* Returns whether `path` is a directory that the search has not met yet. */
static bool visit_once(struct search *search, const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) && is_new(search, &status);
}

static void add_root(struct search *search, const char *path)
{
    char *real = visit_once(search, path) ? realpath(path, NULL) : NULL;
    if (real)
        strings_add_owned(&search->changed.paths, real);
}

static void add_named_roots(struct search *search, const struct strings *command)
{
    SCOPED_STRINGS struct strings words = {0};
    for (size_t i = 1; i < command->count; i++) {
        strings_add(&words, command->items[i]);
        strings_split(&words, command->items[i], "\"'");
        strings_split(&words, command->items[i], " \t\n;&|()=\"'");
    }
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        bool is_option = text_after(word, "-B") || text_after(word, "-S") || text_after(word, "-C");
        add_root(search, is_option ? word + 2 : word);
    }
}

static const char *take(struct queue *queue, size_t limit)
{
    return queue->next < MIN(queue->paths.count, limit) ? queue->paths.items[queue->next++] : NULL;
}

void run_checkouts_find(struct uses *uses, const struct mirror *mirror,
                        const struct strings *command, int64_t since, bool succeeded)
{
    struct search search = {uses, mirror, since, .succeeded = succeeded};
    SCOPED char *beside_lock = fs_parent(mirror->lock_path);
    const char *const skipped[] = {"/proc", "/sys", "/dev"};
    for (size_t i = 0; i < COUNT_OF(skipped); i++)
        visit_once(&search, skipped[i]);
    add_root(&search, ".");
    add_root(&search, beside_lock);
    add_named_roots(&search, command);
    SCOPED char *store = store_path(&mirror->store, ".");
    visit_once(&search, store);

    for (const char *path; (path = take(&search.changed, CHANGED_DIRECTORY_LIMIT)) ||
                           (path = take(&search.unchanged, UNCHANGED_DIRECTORY_LIMIT));)
        read_directory(&search, path);
    table_free(&search.seen, NULL);
    strings_free(&search.changed.paths);
    strings_free(&search.unchanged.paths);
}
