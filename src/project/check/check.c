#include "depmirror/project/check/check.h"

#include "build_files.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/repo_name.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/paths.h"
#include "downloads.h"

#include "checker.h"
#include "clones.h"
#include "lost_files.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void check_free(struct check *check)
{
    for (size_t i = 0; i < check->findings.count; i++)
        finding_free(&check->findings.items[i]);
    free(check->findings.items);
    for (size_t i = 0; i < check->unjudged.count; i++) {
        free(check->unjudged.items[i].path);
        free(check->unjudged.items[i].reason);
    }
    free(check->unjudged.items);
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
        [FAULT_INCOMPLETE] = "incomplete",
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

/* An extracted archive need not exist. It is often deleted to save space. */
static bool check_download(struct checker *checker, struct finding *finding,
                           struct build_files *build_files)
{
    const struct external *external = finding->external;
    struct diagnosis *diagnosis = &finding->diagnosis;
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
    if (external->copy && !fs_exists(external->copy))
        return diagnose(diagnosis, FAULT_EMPTY, "its copy in the source directory is gone");
    if (source && path_is_empty(source))
        return diagnose(diagnosis, FAULT_EMPTY, "CMake marked it as extracted, but it is empty");
    if (source && fd >= 0)
        lost_files_check_archive(checker, finding, fd, build_files);
    else if (source)
        checker_cannot_judge(checker, source, false,
                             "it has files, but the archive to compare them with is gone");
    return !diagnosis->fault;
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
    bool reached = external_is_reached(external);
    checker->check->skipped += !reached && !external->preexisting;
    if (external->kind == EXTERNAL_OTHER || !reached || has_finding(checker->check, external) ||
        !checker_first_visit(checker, path))
        return;
    struct finding finding = {
        .path = text_copy(path),
        .url = text_copy(external->urls.count ? external->urls.items[0] : NULL),
        .ref = text_copy(external->ref),
        .external = external,
    };
    if (external->kind == EXTERNAL_GIT)
        clones_check_external(checker, external, &finding, build_files);
    else
        check_download(checker, &finding, build_files);
    checker_record(checker, &finding);
}

/* Runs last, because the source may be a submodule or a clone, whose own check says more. */
static void check_other(struct checker *checker, const struct external *external)
{
    const struct check *check = checker->check;
    const char *source = external->source;
    bool downloads = external->command || external_has_known_method(external) || !external->method;
    bool stamped = external_has_stamp(external, "download");
    if (external->kind != EXTERNAL_OTHER || !external_is_reached(external) ||
        has_finding(check, external) || checker_is_inside_broken(checker, source))
        return;
    if (stamped && path_is_empty(source) && !path_is_forbidden(source) &&
        external_needs_source(&check->tree, external)) {
        struct finding finding = {.path = text_copy(source), .refetch = true, .external = external};
        bool exists = fs_exists(source);
        diagnose(&finding.diagnosis, exists ? FAULT_EMPTY : FAULT_MISSING,
                 "CMake marked it as downloaded, but it is %s", exists ? "empty" : "not there");
        checker_record(checker, &finding);
    } else if (!checker_first_visit(checker, source)) {
        return;
    } else if (!downloads) {
        checker->check->skipped++;
    } else if (!stamped) {
        checker_cannot_judge(checker, source, false,
                             "its download has not finished; the next build starts it again");
    } else if (external_has_known_method(external)) {
        checker_cannot_judge(
            checker, source, false,
            "it has files, but depmirror does not understand CMake's record of this %s download",
            external->method);
    } else {
        checker_cannot_judge(
            checker, source, false,
            "it %s, but CMake does not record what its download step should leave there",
            path_is_empty(source) ? "is empty" : "has files");
    }
}

/* A project whose download is not extracted has a source directory too, which may stay empty. */
static bool belongs_to_external(const struct build_tree *tree, const char *path)
{
    SCOPED char *usual_stamps = text_format("%s-stamp", path);
    SCOPED char *subbuild =
        text_ends_with(path, "-src")
            ? text_format("%.*ssubbuild", (int)(strlen(path) - strlen("src")), path)
            : NULL;
    for (size_t i = 0; i < tree->externals.count; i++) {
        const struct external *external = &tree->externals.items[i];
        if (text_equal(external->source, path) ||
            text_equal(external->stamp_directory, usual_stamps) ||
            (subbuild && path_within(external->stamp_directory, subbuild)) ||
            (external->copy && path_within(external->copy, path)))
            return true;
    }
    return false;
}

/* Reports what looks like a dependency, but was not explained by anything that CMake or git
 * records. */
static void report_the_rest(struct checker *checker)
{
    const struct build_tree *tree = &checker->check->tree;
    for (size_t i = 0; i < tree->unreadable.count; i++)
        if (!checker_is_inside_broken(checker, tree->unreadable.items[i]))
            checker_cannot_judge(checker, tree->unreadable.items[i], false,
                                 "this user may not read it");
    for (size_t i = 0; i < tree->unparsed.count; i++)
        checker_cannot_judge(
            checker, tree->unparsed.items[i], false,
            "it belongs to an external project whose source directory is not known");
    for (size_t i = 0; i < tree->candidates.count; i++) {
        const char *path = tree->candidates.items[i];
        if (table_get(&checker->seen, path) || belongs_to_external(tree, path) ||
            checker_is_inside_broken(checker, path))
            continue;
        bool empty = path_is_empty(path);
        /* Many external projects with a DOWNLOAD_COMMAND leave their source directory empty. */
        SCOPED char *stamps = text_format("%s-stamp", path);
        checker_cannot_judge(checker, path, empty && !fs_exists(stamps),
                             "it %s, and no record says where it came from",
                             empty ? "is empty" : "has files");
    }
}

static int compare_unjudged(const void *a, const void *b)
{
    return strcmp(((const struct unjudged *)a)->path, ((const struct unjudged *)b)->path);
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

/* The build files of `top`, chained to those of each build's source, which may be elsewhere. */
static struct build_files *chain_build_files(const struct check *check)
{
    struct build_files *chain = memory_alloc((check->tree.builds.count + 1) * sizeof(*chain));
    struct build_files *last = chain;
    last->directory = check->top;
    for (size_t i = 0; i < check->tree.builds.count; i++) {
        const struct build *build = &check->tree.builds.items[i];
        if (build->nested || !build->source || text_equal(build->source, check->top) ||
            text_equal(build->source, last->directory))
            continue;
        last->outer = last + 1;
        (++last)->directory = build->source;
    }
    return chain;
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
    SCOPED struct build_files *build_files = chain_build_files(check);
    downloads_check(&checker);
    for (size_t i = 0; i < check->tree.externals.count; i++)
        check_external(&checker, &check->tree.externals.items[i], build_files);
    clones_check_above(&checker);
    clones_check_directory(&checker, check->top);
    for (size_t i = 0; i < check->tree.repositories.count; i++)
        clones_check_directory(&checker, check->tree.repositories.items[i]);
    for (size_t i = 0; i < check->tree.externals.count; i++)
        check_other(&checker, &check->tree.externals.items[i]);
    report_the_rest(&checker);
    table_free(&checker.seen, NULL);
    for (struct build_files *each = build_files; each; each = each->outer)
        build_files_free(each);
    if (check->findings.count)
        qsort(check->findings.items, check->findings.count, sizeof(struct finding),
              compare_findings);
    if (check->unjudged.count)
        qsort(check->unjudged.items, check->unjudged.count, sizeof(struct unjudged),
              compare_unjudged);
    return true;
}
