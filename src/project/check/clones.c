#include "clones.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/repo_name.h"
#include "depmirror/project/git_settings.h"
#include "depmirror/project/paths.h"
#include "lost_files.h"
#include "submodules.h"

#include <string.h>

/* A checkout whose submodules are being checked. */
struct superproject {
    const struct checkout *checkout;
    const char *url;
    struct build_files *outer;
    const struct external *owner;
    bool cloned_by_command; /* the build cloned it, and chose which submodules to fetch */
    const char *only_under; /* if not NULL, submodules outside this directory are left out */
};

static void check_submodules(struct checker *checker, const struct superproject *parent);

/* For a branch, CMake accepts either the local branch or the remote-tracking one. */
static bool is_at_wanted_commit(const struct checkout *checkout, const struct finding *finding,
                                struct build_files *build_files)
{
    const struct external *external = finding->external;
    if (!external)
        return build_files_accept_head(checkout, finding->ref, path_basename(finding->path),
                                       build_files);
    SCOPED char *local = checkout_commit(checkout, finding->ref);
    if (build_files_accept_head(checkout, local, external->name, build_files))
        return true;
    SCOPED char *tracking = text_format("refs/remotes/%s/%s", external->remote, finding->ref);
    SCOPED char *remote = checkout_commit(checkout, tracking);
    return remote && build_files_accept_head(checkout, remote, external->name, build_files);
}

/* A patch step may copy another clone over this one, with its .git. PaddlePaddle's cryptopp does.
 */
static bool has_other_repository(const struct build_tree *tree, const struct checkout *checkout,
                                 const struct external *external)
{
    SCOPED_GITCONFIG struct gitconfig config = {0};
    SCOPED char *path = git_settings_config_path(checkout->git_directory);
    SCOPED char *section = text_format("remote.%s", external->remote);
    gitconfig_read_file(&config, path);
    return !text_equal(gitconfig_get(&config, section, "url"), external->urls.items[0]) &&
           external_may_patch(tree, external);
}

/* Returns the lock's pin for GIT_TAG, if the clone's tag of that name points to another commit. */
static const struct ref_pin *find_broken_pin(const struct lock *lock,
                                             const struct checkout *checkout,
                                             const struct finding *finding)
{
    SCOPED_REPO_NAME struct repo_name repo = {0};
    if (!finding->external || !repo_name_parse(&repo, finding->url, IGNORE_ERROR))
        return NULL;
    const struct repo_pins *pins = lock_find_repo(lock, &repo);
    SCOPED char *tag = text_format("refs/tags/%s", finding->ref);
    for (size_t i = 0; pins && i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        if (!text_equal(pin->name, tag))
            continue;
        SCOPED char *local = checkout_commit(checkout, tag);
        return local && !text_equal(local, oid_text(&pin->commit).hex) ? pin : NULL;
    }
    return NULL;
}

/* Skips the submodules of a broken checkout, because their list depends on the right commit. */
static void check_checkout(struct checker *checker, struct finding *finding,
                           struct build_files *build_files)
{
    SCOPED_CHECKOUT struct checkout checkout = {0};
    if (!checkout_open(&checkout, finding->path, &finding->diagnosis))
        return;
    bool intact = checkout_is_intact(&checkout, &finding->diagnosis);
    const struct ref_pin *pin = find_broken_pin(checker->lock, &checkout, finding);
    if (pin && has_other_repository(&checker->check->tree, &checkout, finding->external))
        pin = NULL;
    bool at_wanted = !pin && is_at_wanted_commit(&checkout, finding, build_files);
    if (at_wanted)
        finding->acceptable_head = text_copy(checkout.head);
    if (intact && pin)
        diagnose(&finding->diagnosis, FAULT_WRONG_COMMIT,
                 "its tag %s is not at %.12s, where the lock pins it", finding->ref,
                 oid_text(&pin->commit).hex);
    else if (intact && !at_wanted)
        diagnose(&finding->diagnosis, FAULT_WRONG_COMMIT, "it is at %.12s, not at %s",
                 checkout.head, finding->ref);
    SCOPED char *stale = checkout_stale_lock(&checkout);
    if (intact && at_wanted && !stale)
        lost_files_check_checkout(checker, finding, &checkout, build_files);
    if (intact && at_wanted && stale)
        diagnose(&finding->diagnosis, FAULT_LOCKED,
                 "an interrupted git left its index.lock behind");
    if (intact && at_wanted)
        check_submodules(
            checker, &(struct superproject){&checkout, finding->url, build_files,
                                            finding->external ? finding->external : finding->owner,
                                            .cloned_by_command = false});
}

/* Whether the build needs a submodule that has not been initialised. */
static bool is_needed(const struct superproject *parent, const struct submodule *submodule,
                      const char *path, struct build_files *build_files)
{
    const struct external *owner = parent->owner;
    if (!owner)
        return !parent->cloned_by_command && build_files_may_use(build_files, path_basename(path));
    const char *inner = path_within(path, owner->source);
    if (!owner->submodules || !inner || (!owner->recursive && !text_equal(inner, submodule->path)))
        return false;
    for (size_t i = 0; i < owner->submodule_paths.count; i++)
        if (path_within(inner, owner->submodule_paths.items[i]))
            return true;
    return !owner->submodule_paths.count;
}

/* If the .git file dangles, the repository in modules/ may still be at the wanted commit. */
static void check_unlinked_repository(struct finding *finding, struct build_files *build_files)
{
    SCOPED_CHECKOUT struct checkout unlinked = {
        text_copy(finding->path),
        .git_directory =
            text_format("%s/modules/%s", finding->parent_git_directory, finding->module)};
    unlinked.head = checkout_git_line(&unlinked, GIT_ARGS("rev-parse", "-q", "--verify", "HEAD"));
    if (unlinked.head && is_at_wanted_commit(&unlinked, finding, build_files))
        finding->acceptable_head = text_copy(unlinked.head);
}

static void check_submodule(struct checker *checker, const struct superproject *parent,
                            const struct submodule_list *submodules,
                            const struct submodule *submodule, struct build_files *build_files)
{
    SCOPED char *path = text_format("%s/%s", parent->checkout->path, submodule->path);
    SCOPED char *real = path_resolve(path);
    SCOPED char *entry = text_format("%s/.git", path);
    if (parent->only_under && !path_within(path, parent->only_under))
        return;
    if (!text_equal(real, path)) {
        checker_cannot_judge(checker, path, !fs_exists(path) && path_entry_exists(path),
                             "it is reached through a symbolic link, which is not followed");
        return;
    }
    if (!checker_first_visit(checker, path))
        return;
    bool cloned = submodule->commit && path_entry_exists(entry);
    bool requested = submodule->registered && !submodule->disabled;
    if (!cloned && !requested && !path_is_empty(path)) {
        checker_cannot_judge(
            checker, path, false,
            "it has files, but they did not come from git, so there is no commit to compare with");
        return;
    }
    if (!cloned && !requested &&
        (submodule->disabled || !is_needed(parent, submodule, path, build_files))) {
        checker->check->skipped++;
        return;
    }

    struct finding finding = {
        .path = text_copy(path),
        .url = text_copy(submodule->url),
        .ref = text_copy(submodule->commit),
        .owner = parent->owner,
        .module = text_copy(submodule->name),
        .parent_git_directory = text_copy(parent->checkout->git_directory),
    };
    check_checkout(checker, &finding, build_files);
    if (finding.diagnosis.fault == FAULT_DANGLING && finding.parent_git_directory)
        check_unlinked_repository(&finding, build_files);
    if (finding.diagnosis.fault && !text_equal(submodule->url, submodule->declared_url)) {
        finding.declared_url = text_copy(submodule->declared_url);
        finding.url_changed = submodule_url_changed(submodules, submodule, parent->checkout);
    }
    checker_record(checker, &finding);
}

static void check_submodules(struct checker *checker, const struct superproject *parent)
{
    CLEANUP(submodule_list_free) struct submodule_list submodules = {0};
    CLEANUP(build_files_free)
    struct build_files build_files = {parent->checkout->path, .outer = parent->outer};
    submodule_list_read(&submodules, parent->checkout, parent->url);
    for (size_t i = 0; i < submodules.count; i++)
        check_submodule(checker, parent, &submodules, &submodules.items[i], &build_files);
    for (size_t i = 0; i < submodules.unlisted.count; i++) {
        SCOPED char *path =
            text_format("%s/%s", parent->checkout->path, submodules.unlisted.items[i]);
        if (!parent->only_under || path_within(path, parent->only_under))
            checker_cannot_judge(
                checker, path, false,
                "git records a submodule here, but .gitmodules has no valid entry for it");
    }
}

void clones_check_external(struct checker *checker, const struct external *external,
                           struct finding *finding, struct build_files *build_files)
{
    if (external_has_stamp(external, "download") ||
        external_has_stamp(external, "gitclone-lastrun.txt"))
        check_checkout(checker, finding, build_files);
    else if (path_is_empty(external->source))
        diagnose(&finding->diagnosis, FAULT_MISSING, "the build began to clone it, and failed");
    else
        diagnose(&finding->diagnosis, FAULT_HALF_CLONED, "the build never finished cloning it");
}

static bool is_inside_build(const struct check *check, const char *path)
{
    SCOPED char *directory = text_copy(path);
    for (char *slash; (slash = strrchr(directory, '/'));) {
        *slash = '\0';
        SCOPED char *cache = text_format("%s/CMakeCache.txt", directory);
        if (path_within(cache, check->top) && fs_exists(cache))
            return true;
    }
    return false;
}

/* The project whose own download command fetched to `path`, or NULL. */
static const struct external *find_commanding_project(const struct build_tree *tree,
                                                      const char *path)
{
    for (size_t i = 0; i < tree->externals.count; i++)
        if (tree->externals.items[i].command && text_equal(tree->externals.items[i].source, path))
            return &tree->externals.items[i];
    return NULL;
}

/* A command of the build made this clone. The commit that it wanted is not known. */
static bool check_unrecorded_clone(struct checker *checker, const char *path,
                                   const struct external *external)
{
    SCOPED_CHECKOUT struct checkout checkout = {0};
    SCOPED_GITCONFIG struct gitconfig config = {0};
    struct finding finding = {
        .path = text_copy(path), .refetch = true, .is_clone = true, .external = external};
    bool opened = checkout_open(&checkout, path, &finding.diagnosis);
    if (checkout.git_directory) {
        SCOPED char *config_path = text_format("%s/config", checkout.git_directory);
        gitconfig_read_file(&config, config_path);
        finding.url = text_copy(git_settings_remote_url(&config, checkout.git_directory));
    }
    /* A repository without a remote was not fetched. Test suites make many of those. */
    if (!finding.url) {
        finding_free(&finding);
        return true;
    }
    finding.acceptable_head = text_copy(checkout.head);
    if (opened && checkout_is_intact(&checkout, &finding.diagnosis))
        lost_files_check_checkout(checker, &finding, &checkout, NULL);
    bool intact = !finding.diagnosis.fault;
    checker_first_visit(checker, path);
    checker_record(checker, &finding);
    return intact;
}

/* The user's own project is not a dependency, so only its submodules are checked. */
void clones_check_directory(struct checker *checker, const char *path)
{
    const struct build_tree *tree = &checker->check->tree;
    for (size_t i = 0; i < tree->externals.count; i++)
        if (tree->externals.items[i].kind != EXTERNAL_OTHER &&
            text_equal(tree->externals.items[i].source, path))
            return;
    if (checker_is_inside_broken(checker, path) || table_get(&checker->seen, path))
        return;
    const struct external *external = find_commanding_project(tree, path);
    bool in_build = is_inside_build(checker->check, path);
    bool fetched = !text_equal(path, checker->check->top) &&
                   (in_build || external || strings_contain(&tree->candidates, path));
    if (fetched && !check_unrecorded_clone(checker, path, external))
        return;
    if (!fetched)
        checker_first_visit(checker, path);
    SCOPED_CHECKOUT struct checkout checkout = {0};
    struct diagnosis ignored;
    checkout_open(&checkout, path, &ignored);
    check_submodules(checker, &(struct superproject){&checkout, .cloned_by_command = in_build});
}

void clones_check_above(struct checker *checker)
{
    const char *top = checker->check->top;
    SCOPED char *directory = text_copy(top);
    SCOPED char *entry = text_format("%s/.git", top);
    while (!path_entry_exists(entry) && strchr(directory + 1, '/')) {
        *strrchr(directory, '/') = '\0';
        free(entry);
        entry = text_format("%s/.git", directory);
    }
    SCOPED char *modules = text_format("%s/.gitmodules", directory);
    SCOPED_CHECKOUT struct checkout checkout = {0};
    struct diagnosis ignored;
    if (!text_equal(directory, top) && path_is_regular(modules) &&
        checkout_open(&checkout, directory, &ignored))
        check_submodules(checker, &(struct superproject){&checkout, .only_under = top});
}
