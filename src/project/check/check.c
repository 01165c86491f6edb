#include "depmirror/project/check/check.h"

#include "build_files.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/repo_name.h"
#include "depmirror/base/table.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/paths.h"
#include "downloads.h"
#include "submodules.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct checker {
    struct check *check;
    const struct lock *lock;
    struct table seen; /* the paths that were checked */
};

/* A checkout whose submodules are being checked. */
struct superproject {
    const struct checkout *checkout;
    const char *url;
    struct build_files *outer;
    const struct external *owner;
    bool cloned_by_command; /* the build cloned it, and chose which submodules to fetch */
};

static void finding_free(struct finding *finding)
{
    free(finding->path);
    free(finding->url);
    free(finding->ref);
    free(finding->acceptable_head);
    free(finding->module);
    free(finding->parent_git_directory);
}

void check_free(struct check *check)
{
    for (size_t i = 0; i < check->findings.count; i++)
        finding_free(&check->findings.items[i]);
    free(check->findings.items);
    build_tree_free(&check->tree);
    free(check->top);
    *check = (struct check){0};
}

const char *check_fault_name(enum fault fault)
{
    static const char *const names[] = {
        [FAULT_NONE] = "healthy",
        [FAULT_MISSING] = "missing",
        [FAULT_EMPTY] = "empty",
        [FAULT_DANGLING] = "dangling",
        [FAULT_HALF_CLONED] = "half-cloned",
        [FAULT_WRONG_COMMIT] = "wrong-commit",
        [FAULT_CORRUPT] = "corrupt",
        [FAULT_TRUNCATED] = "truncated",
        [FAULT_LOCKED] = "locked",
        [FAULT_UNREADABLE] = "unreadable",
    };
    return names[fault];
}

char *check_display_path(const struct check *check, const char *path)
{
    const char *rest = path_within(path, check->top);
    char *shown = text_copy(rest && *rest ? rest : path);
    text_sanitize(shown);
    return shown;
}

char *check_display_url(const char *url)
{
    SCOPED_URL struct url parsed = {0};
    SCOPED char *https = repo_name_https_spelling(url);
    char *shown = url_parse(&parsed, https ? https : url, IGNORE_ERROR) ? url_display(&parsed)
                                                                        : url_redact(url);
    text_sanitize(shown);
    return shown;
}

static bool first_visit(struct checker *checker, const char *path)
{
    if (table_get(&checker->seen, path))
        return false;
    table_set(&checker->seen, path, checker);
    return true;
}

/* Takes ownership of the finding, and keeps it if it has a fault. */
static void record_result(struct check *check, struct finding *finding)
{
    check->checked++;
    if (finding->diagnosis.fault)
        ARRAY_PUSH(&check->findings, *finding);
    else
        finding_free(finding);
}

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
    if (intact && at_wanted && stale)
        diagnose(&finding->diagnosis, FAULT_LOCKED,
                 "an interrupted git left its index.lock behind");
    if (intact && at_wanted)
        check_submodules(
            checker,
            &(struct superproject){&checkout, finding->url, build_files,
                                   finding->external ? finding->external : finding->owner, false});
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
                            const struct submodule *submodule, struct build_files *build_files)
{
    SCOPED char *path = text_format("%s/%s", parent->checkout->path, submodule->path);
    SCOPED char *real = path_resolve(path);
    SCOPED char *entry = text_format("%s/.git", path);
    /* Skip a symbolic link to a copy elsewhere. The user chose that. */
    if (!text_equal(real, path) || !first_visit(checker, path))
        return;
    bool cloned = submodule->commit && path_entry_exists(entry);
    bool requested = submodule->registered && !submodule->disabled;
    /* If an unregistered submodule has files but no repository, the user unpacked them there. */
    if (!cloned && !requested &&
        (submodule->disabled || !path_is_empty(path) ||
         !is_needed(parent, submodule, path, build_files)))
        return;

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
    record_result(checker->check, &finding);
}

static void check_submodules(struct checker *checker, const struct superproject *parent)
{
    CLEANUP(submodule_list_free) struct submodule_list submodules = {0};
    CLEANUP(build_files_free)
    struct build_files build_files = {parent->checkout->path, .outer = parent->outer};
    submodule_list_read(&submodules, parent->checkout, parent->url);
    for (size_t i = 0; i < submodules.count; i++)
        check_submodule(checker, parent, &submodules.items[i], &build_files);
}

static void check_clone(struct checker *checker, const struct external *external,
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

/* An extracted archive need not exist. It is often deleted to save space. */
static bool check_download(const struct external *external, struct diagnosis *diagnosis)
{
    const char *source = external->source;
    if (path_is_forbidden(external->archive) || (source && path_is_forbidden(source)))
        return diagnose(diagnosis, FAULT_UNREADABLE, "this user may not read it");
    SCOPED_FD int fd = path_open_file(external->archive);
    const char *name = path_basename(external->archive);
    if (fd >= 0 && !archive_is_intact(fd, name, external->hash, diagnosis))
        return false;
    if (!external_has_stamp(external, "download"))
        return fd >= 0 || diagnose(diagnosis, FAULT_MISSING,
                                   "the build began to download %s, and failed", name);
    if (!fs_exists(source ? source : external->archive))
        return diagnose(diagnosis, FAULT_MISSING,
                        "CMake marked it as downloaded, but it is not there");
    return !source || !path_is_empty(source) ||
           diagnose(diagnosis, FAULT_EMPTY, "CMake marked it as extracted, but it is empty");
}

static void check_loose_archive(void *context, const char *path, int fd, const char *url,
                                const struct external *owner)
{
    struct finding finding = {
        .path = text_copy(path), text_copy(url), .refetch = true, .external = owner};
    archive_is_intact(fd, path_basename(path), owner ? owner->hash : NULL, &finding.diagnosis);
    record_result(context, &finding);
}

static bool has_finding(const struct check *check, const struct external *external)
{
    for (size_t i = 0; i < check->findings.count; i++)
        if (check->findings.items[i].external == external)
            return true;
    return false;
}

static void check_external(struct checker *checker, const struct external *external,
                           struct build_files *build_files)
{
    const char *path = external->source ? external->source : external->archive;
    bool reached = external_has_stamp(external, "mkdir") ||
                   external_has_stamp(external, "download") ||
                   external_has_stamp(external, "gitclone-lastrun.txt");
    if (external->kind == EXTERNAL_OTHER || !reached || has_finding(checker->check, external) ||
        !first_visit(checker, path))
        return;
    struct finding finding = {
        .path = text_copy(path),
        .url = text_copy(external->urls.count ? external->urls.items[0] : NULL),
        .ref = text_copy(external->ref),
        .external = external,
    };
    if (external->kind == EXTERNAL_GIT)
        check_clone(checker, external, &finding, build_files);
    else
        check_download(external, &finding.diagnosis);
    record_result(checker->check, &finding);
}

static bool is_inside_broken(const struct check *check, const char *path)
{
    for (size_t i = 0; i < check->findings.count; i++)
        if (path_within(path, check->findings.items[i].path))
            return true;
    return false;
}

/* Runs last, because the source may be a submodule, whose own check says more. */
static void check_other(struct check *check, const struct external *external)
{
    const char *source = external->source;
    if (external->kind != EXTERNAL_OTHER || !external_has_stamp(external, "download") ||
        has_finding(check, external) || is_inside_broken(check, source) || !path_is_empty(source) ||
        path_is_forbidden(source) || !external_needs_source(&check->tree, external))
        return;
    struct finding finding = {.path = text_copy(source), .refetch = true, .external = external};
    bool exists = fs_exists(source);
    diagnose(&finding.diagnosis, exists ? FAULT_EMPTY : FAULT_MISSING,
             "CMake marked it as downloaded, but it is %s", exists ? "empty" : "not there");
    record_result(check, &finding);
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

/* The user's own project is not a dependency, so only its submodules are checked. */
static void check_project(struct checker *checker, const char *path)
{
    const struct build_tree *tree = &checker->check->tree;
    for (size_t i = 0; i < tree->externals.count; i++)
        if (tree->externals.items[i].kind != EXTERNAL_OTHER &&
            text_equal(tree->externals.items[i].source, path))
            return;
    if (is_inside_broken(checker->check, path) || !first_visit(checker, path))
        return;
    SCOPED_CHECKOUT struct checkout checkout = {0};
    struct diagnosis ignored;
    checkout_open(&checkout, path, &ignored);
    check_submodules(checker,
                     &(struct superproject){&checkout, .cloned_by_command =
                                                           is_inside_build(checker->check, path)});
}

static int compare_findings(const void *a, const void *b)
{
    return strcmp(((const struct finding *)a)->path, ((const struct finding *)b)->path);
}

static bool find_top(struct check *check, const char *directory, struct error *error)
{
    check->top = realpath(directory, NULL);
    if (check->top && path_is_directory(check->top) && access(check->top, R_OK | X_OK) == 0)
        return true;
    if (check->top && !path_is_directory(check->top))
        errno = ENOTDIR;
    error_errno(error, "cannot read %s", directory);
    error->kind = ERROR_INPUT;
    return error_hint(error, "name the directory that holds the source, the build, or both");
}

bool check_tree(struct check *check, const char *directory, const struct lock *lock,
                struct error *error)
{
    const struct checkout nowhere = {"/", .git_directory = "/dev/null"};
    /* Without git, every checkout would seem broken. */
    if (!find_top(check, directory, error) ||
        !checkout_git(&nowhere, GIT_ARGS("version"), NULL, NULL, error))
        return error_what(error, "cannot check %s", directory);
    build_tree_read(&check->tree, check->top);

    struct checker checker = {.check = check, .lock = lock};
    CLEANUP(build_files_free) struct build_files build_files = {.directory = check->top};
    downloads_each(&check->tree, check->top, check_loose_archive, check);
    for (size_t i = 0; i < check->tree.externals.count; i++)
        check_external(&checker, &check->tree.externals.items[i], &build_files);
    check_project(&checker, check->top);
    for (size_t i = 0; i < check->tree.repositories.count; i++)
        check_project(&checker, check->tree.repositories.items[i]);
    for (size_t i = 0; i < check->tree.externals.count; i++)
        check_other(check, &check->tree.externals.items[i]);
    table_free(&checker.seen, NULL);
    if (check->findings.count)
        qsort(check->findings.items, check->findings.count, sizeof(struct finding),
              compare_findings);
    return true;
}
