/* Tells what an operand of `adopt` is, and runs the steps for that kind. */
#include "depmirror/project/adopt/adopt.h"

#include "downloads.h"
#include "search.h"
#include "unpack.h"

#include "depmirror/base/fs.h"
#include "depmirror/mirror/adopted.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/gateway_url.h"
#include "depmirror/project/paths.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define AS_HINT "name the URL that it came from with `depmirror adopt PATH --as URL`"

/* With such a URL, an archive is a packed repository, and no download. */
static bool names_a_repository(const char *url)
{
    SCOPED char *https = repo_name_https_spelling(url);
    return https || text_ends_with(url, ".git") || text_ends_with(url, ".git/");
}

/* As a download, a packed clone would be stored with all its local work. */
static bool is_a_download(const struct place *place, int fd)
{
    const char *as = place->adoption->as;
    SCOPED_URL struct url url = {0};
    return !names_a_repository(as) && (archive_has_extension(as) || strchr(as, '?') ||
                                       (url_parse(&url, as, IGNORE_ERROR) &&
                                        lock_find_file(&place->adoption->mirror->lock, &url)) ||
                                       !unpack_has_repository(fd));
}

bool adopt_check(const char *path, const char *as, struct error *error)
{
    struct stat status;
    SCOPED_URL struct url url = {0};
    SCOPED_REPO_NAME struct repo_name name = {0};
    bool valid = (stat(path, &status) == 0 && access(path, R_OK) == 0) ||
                 error_errno(error, "it cannot be read");
    if (valid && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        valid = error_set(error, ERROR_INPUT, "it is neither a directory nor a regular file");
    if (!valid)
        error_hint(error, "name a directory, an archive, a git bundle or a downloaded file");
    else if (as && !(S_ISDIR(status.st_mode) || clone_is_bundle(path) || names_a_repository(as)
                         ? repo_name_parse(&name, as, error)
                         : url_parse(&url, as, error)))
        valid = error_prefix(error, "the URL of --as") ||
                error_hint(error, "write it as https://host/path");
    if (valid)
        return true;
    SCOPED char *shown = url_redact(path);
    error->kind = ERROR_INPUT;
    return error_what(error, "cannot adopt %s", shown);
}

static void claim_pins(struct claims *claims, const struct lock *lock)
{
    for (size_t i = 0; i < lock->repos.count; i++) {
        SCOPED_OIDS struct oids targets = {0};
        repo_pins_targets(lock->repos.items[i], &targets);
        for (size_t j = 0; j < targets.count; j++)
            claims_add(claims, lock->repos.items[i]->repo.url, &targets.items[j], false);
    }
}

static void claim_build_commits(struct claims *claims, const struct place *place,
                                const struct build_tree *tree)
{
    for (size_t i = 0; i < tree->externals.count; i++) {
        const struct external *external = &tree->externals.items[i];
        struct oid commit;
        if (external->kind != EXTERNAL_GIT || !external->urls.count || !external->ref ||
            !oid_parse(&commit, external->ref))
            continue;
        SCOPED char *url =
            gateway_url_to_upstream(place->adoption->mirror->config, external->urls.items[0]);
        claims_add(claims, url, &commit, false);
    }
}

static void adopt_as_repository(const struct place *place, struct clones *clones)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    CLEANUP(claims_free) struct claims claims = {0};
    struct error error;
    if (clones->count != 1) {
        error_set(&error, ERROR_UPSTREAM, "--as names one repository, but there are %zu here",
                  clones->count);
        error_hint(&error, "name the repository's own directory, or leave out --as");
    }
    if (clones->count != 1 || !repo_name_parse(&name, place->adoption->as, &error)) {
        place_fail(place, place->root, NULL, &error);
        return;
    }
    clone_set_url(clones->items, &name);
    claim_pins(&claims, &place->adoption->mirror->lock);
    repositories_adopt(place, clones, &claims);
}

/* As in CMake, a single top-level directory is the root of an archive's project. */
static char *find_project(const struct place *place)
{
    SCOPED_STRINGS struct strings names = {0};
    if (place->is_archive)
        fs_list(place->root, &names);
    SCOPED char *inner = names.count == 1 ? text_format("%s/%s", place->root, *names.items) : NULL;
    return text_copy(inner && path_is_directory(inner) ? inner : place->root);
}

static void read_declared(struct downloads *downloads, const struct build_tree *tree)
{
    const struct place *place = downloads->place;
    SCOPED_STRINGS struct strings projects = {0};
    strings_add_owned(&projects, find_project(place));
    for (size_t i = 0; i < tree->builds.count; i++) {
        const struct build *build = &tree->builds.items[i];
        if (!build->nested && build->source && place_allows(place, build->source) &&
            !strings_contain(&projects, build->source))
            strings_add(&projects, build->source);
    }
    for (size_t i = 0; i < projects.count; i++)
        downloads_read_declared(downloads, projects.items[i]);
}

static bool is_in_a_build(const struct build_tree *tree, const char *path)
{
    for (size_t i = 0; i < tree->builds.count; i++)
        if (path_within(path, tree->builds.items[i].directory))
            return true;
    return false;
}

/* The scan reads a checkout's index, wherever its .git leads. */
static bool remove_dot_git(void *unused, const char *path, bool is_directory)
{
    if (!text_equal(path_basename(path), ".git"))
        return true;
    fs_remove_tree(path);
    return false;
}

static void adopt_files(const struct place *place, const struct search *search,
                        const struct build_tree *tree)
{
    CLEANUP(downloads_free) struct downloads downloads = {.place = place};
    if (place->is_archive)
        path_walk(place->root, remove_dot_git, NULL);
    read_declared(&downloads, tree);
    for (size_t i = 0; i < tree->externals.count; i++)
        downloads_adopt_external(&downloads, &tree->externals.items[i]);
    for (size_t i = 0; i < search->files.count; i++)
        downloads_adopt_by_hash(&downloads, search->files.items[i]);

    for (size_t i = 0; i < search->candidates.count; i++) {
        const char *path = search->candidates.items[i];
        if (table_get(&downloads.handled, path) || build_tree_has_extracted(tree, path) ||
            (is_in_a_build(tree, path) && downloads_adopt_by_name(&downloads, path)))
            continue;
        place_skip(place, path, NULL,
                   place->is_archive ? "unpack the outer archive, and adopt this file by itself"
                                     : AS_HINT
                       "; to search it for clones, run `depmirror adopt PATH`",
                   "no build file, pin or declared hash gives its URL");
    }
}

static void adopt_directory(const struct place *place)
{
    CLEANUP(search_free) struct search search = {0};
    CLEANUP(build_tree_free) struct build_tree tree = {0};
    CLEANUP(claims_free) struct claims claims = {0};
    place_announce(place, place->root);
    search_run(&search, place);
    if (place->adoption->as) {
        adopt_as_repository(place, &search.clones);
        return;
    }
    build_tree_read(&tree, place->root);
    claim_pins(&claims, &place->adoption->mirror->lock);
    claim_build_commits(&claims, place, &tree);
    repositories_adopt(place, &search.clones, &claims);
    adopt_files(place, &search, &tree);
}

static void adopt_archive(const struct place *outer, int fd)
{
    SCOPED_WORKDIR struct workdir scratch = {0};
    struct error error;
    if (!workdir_scratch(&scratch, outer->scratch, &error)) {
        place_fail(outer, outer->root, NULL, &error);
        return;
    }
    SCOPED char *top = path_resolve(scratch.path);
    SCOPED char *root = text_format("%s/archive", top);
    struct place place = *outer;
    place.root = root;
    place.is_archive = true;
    place_announce(&place, root);
    bool whole = fs_make_directory(root, &error) && unpack_archive(&place, fd, &error);
    if (!whole)
        place_fail(&place, root, NULL, &error);
    if (whole || error.kind == ERROR_UPSTREAM)
        adopt_directory(&place);
}

static void adopt_bundle(const struct place *place)
{
    CLEANUP(clones_free) struct clones clones = {0};
    ARRAY_PUSH(&clones, (struct clone){0});
    if (!place->adoption->as)
        place_skip(place, place->root, NULL, AS_HINT, "a git bundle does not say what its URL is");
    else if (clone_read_bundle(clones.items, place, place->root))
        adopt_as_repository(place, &clones);
}

static void adopt_file(const struct place *place)
{
    const char *as = place->adoption->as;
    CLEANUP(downloads_free) struct downloads downloads = {.place = place};
    SCOPED_FD int fd = path_open_file(place->root);
    bool is_bundle = clone_is_bundle(place->root);
    if (is_bundle && !(as && text_ends_with(as, ".bundle"))) {
        adopt_bundle(place);
        return;
    }
    downloads_read_declared(&downloads, ".");
    if (as && is_a_download(place, fd))
        downloads_adopt(&downloads, place->root, as);
    else if (!as && downloads_adopt_by_hash(&downloads, place->root))
        return;
    else if (unpack_is_archive(fd))
        adopt_archive(place, fd);
    else
        place_skip(place, place->root, NULL, as ? "give --as the file's own URL" : AS_HINT,
                   "it is not a repository, git bundle, or tar or zip archive");
}

/* Passes each outcome on, and notes whether the user has been told what became of the operand. */
struct watch {
    const struct adoption *adoption;
    const char *operand;
    bool any_outcome_counts;
    bool is_reported;
};

static void watch_outcome(void *context, const struct adopt_outcome *outcome)
{
    struct watch *watch = context;
    watch->is_reported |= watch->any_outcome_counts || outcome->state != ADOPT_SKIPPED ||
                          text_equal(outcome->path, watch->operand);
    watch->adoption->observe(watch->adoption->context, outcome);
}

bool adopt_path(const struct adoption *adoption, const char *path, struct error *error)
{
    const struct mirror *mirror = adoption->mirror;
    SCOPED char *root = path_resolve(path);
    SCOPED char *shown = text_copy(path);
    text_sanitize(shown);
    bool is_directory = path_is_directory(root);
    /* An archive may be a download itself, whatever was skipped inside it. */
    struct watch watch = {adoption, shown, .any_outcome_counts = is_directory || adoption->as};
    struct adoption watched = *adoption;
    watched.observe = watch_outcome;
    watched.context = &watch;
    struct place place = {&watched, .scratch = &mirror->store, path, root};
    if (!adoption->dry_run) {
        const struct mirror *adopted = mirror_adopted(mirror, true, error);
        if (!adopted)
            return error_what(error, "cannot adopt into %s", mirror->store.root);
        place.target = adoption->public ? mirror : adopted;
        place.scratch = &adopted->store;
    }
    if (is_directory)
        adopt_directory(&place);
    else
        adopt_file(&place);
    if (!watch.is_reported)
        place_skip(&place, root, NULL,
                   is_directory ? "for a downloaded file in it, " AS_HINT
                                : "if it is a download, " AS_HINT,
                   "it contains no clone or download whose URL is known");
    return true;
}
