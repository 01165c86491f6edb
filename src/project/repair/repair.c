#include "depmirror/project/repair/repair.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"
#include "writer.h"

#include "own_objects.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Stops the repair of a repository that contains itself as a submodule. */
#define ROUND_LIMIT 32

struct repair {
    const struct mirror *mirror;
    repair_observer *observe;
    void *context;
    struct strings repaired; /* paths */
    struct strings failed;
};

static bool builds_from(const struct external *external, const char *path)
{
    return path_within(path, external->source ? external->source : external->archive);
}

/* Whether a project with a patch step builds from `path`. With `done`, the step must have run. */
static bool is_patched(const struct check *check, const char *path, bool done)
{
    for (size_t i = 0; i < check->tree.externals.count; i++) {
        const struct external *external = &check->tree.externals.items[i];
        if (text_equal(external->source, path) &&
            (!done || external_has_stamp(external, "patch")) &&
            external_may_patch(&check->tree, external))
            return true;
    }
    return false;
}

/* FetchContent runs at configure time. Touching CMakeCache.txt makes the build configure again. */
static void force_reconfigure(const struct writer *writer, const struct external *external)
{
    const char *subbuild = strstr(external->stamp_directory, "-subbuild/");
    if (!subbuild && !external->direct)
        return;
    SCOPED char *directory =
        external->direct
            ? text_copy(external->stamp_directory)
            : text_slice(external->stamp_directory, (size_t)(subbuild - external->stamp_directory));
    for (char *slash; (slash = strrchr(directory, '/'));) {
        *slash = '\0';
        SCOPED char *cache = text_format("%s/CMakeCache.txt", directory);
        if (!path_within(cache, writer->top) ||
            utimensat(AT_FDCWD, cache, NULL, AT_SYMLINK_NOFOLLOW) == 0)
            return;
    }
}

/* A project's CMakeLists.txt may be in a subdirectory of its repository, beside its submodules. */
static bool may_use(const struct build_tree *tree, const struct build *build, const char *path)
{
    if (!build->source)
        return false;
    for (size_t i = 0; !build->nested && i < tree->repositories.count; i++)
        if (path_within(path, tree->repositories.items[i]) &&
            path_within(build->source, tree->repositories.items[i]))
            return true;
    return path_within(path, build->source) || path_within(path, build->directory);
}

/* A build may move, patch or fetch `path` at configure time. Returns whether there is one. */
static bool reconfigure_builds(struct writer *writer, const struct check *check, const char *path)
{
    bool found = false;
    for (size_t i = 0; i < check->tree.builds.count; i++) {
        const struct build *build = &check->tree.builds.items[i];
        if (!may_use(&check->tree, build, path))
            continue;
        found = true;
        SCOPED char *cache = text_format("%s/CMakeCache.txt", build->directory);
        SCOPED char *shown = check_display_path(check, build->directory);
        if (writer->mirror && utimensat(AT_FDCWD, cache, NULL, AT_SYMLINK_NOFOLLOW) != 0)
            writer_note(writer, "run CMake again in %s", shown);
        else if (!build->nested)
            writer_note(writer, "the build in %s will configure again", shown);
    }
    return found;
}

/* Sets `found` if the step had a stamp. A dry run only looks. */
static bool remove_stamps(const struct writer *writer, const struct external *external,
                          const char *step, bool *found, struct error *error)
{
    SCOPED_STRINGS struct strings stamps = {0};
    external_stamps(external, step, &stamps);
    for (size_t i = 0; i < stamps.count; i++) {
        const char *stamp = stamps.items[i];
        SCOPED char *directory = fs_parent(stamp);
        if (!path_entry_exists(stamp))
            continue;
        *found = true;
        if (!writer_may_write(writer, directory, error))
            return false;
        if (writer->mirror && unlink(stamp) != 0)
            return error_errno(error, "cannot remove %s", stamp);
    }
    return true;
}

/* Without `all`, keeps the update and patch stamps, because the rest of the source is patched. */
static bool clear_stamps(struct writer *writer, const struct external *external, bool all,
                         struct error *error)
{
    static const char *const steps[] = {"skip-update",
                                        "update",
                                        "patch",
                                        "patch_disconnected",
                                        "update_disconnected",
                                        "configure",
                                        "build",
                                        "install",
                                        "test",
                                        "done"};
    SCOPED_BUFFER struct buffer cleared = {0};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        bool found = false;
        if (!all && (strstr(steps[i], "update") || strstr(steps[i], "patch")))
            continue;
        if (!remove_stamps(writer, external, steps[i], &found, error))
            return false;
        if (found)
            buffer_format(&cleared, "%s%s", cleared.length ? ", " : "", steps[i]);
    }
    if (cleared.length)
        writer_note(writer, "the build will repeat these steps of %s: %s", external->name,
                    cleared.data);
    if (writer->mirror)
        force_reconfigure(writer, external);
    return true;
}

/* Without these stamps, CMake would delete the repaired source and download it again. */
static bool stamp_as_downloaded(const struct writer *writer, const struct external *external,
                                struct error *error)
{
    SCOPED char *info_path = external_stamp(external, "gitinfo.txt");
    SCOPED char *last_run = external_stamp(external, "gitclone-lastrun.txt");
    SCOPED_STRINGS struct strings downloads = {0};
    SCOPED char *info = external->kind == EXTERNAL_GIT ? path_read(info_path) : NULL;
    bool written = !info || writer_write(writer, last_run, info, error);
    external_stamps(external, "download", &downloads);
    /* A multi-config generator uses only the stamps of its configurations. */
    for (size_t i = downloads.count > 1; written && i < downloads.count; i++)
        written = writer_write(writer, downloads.items[i], "", error);
    return written;
}

static bool update_stamps(struct writer *writer, const struct check *check, const char *path,
                          struct error *error)
{
    for (size_t i = 0; i < check->tree.externals.count; i++) {
        const struct external *external = &check->tree.externals.items[i];
        if (!builds_from(external, path))
            continue;
        bool itself = !*path_within(path, external->source ? external->source : external->archive);
        if (!clear_stamps(writer, external, itself, error) ||
            (writer->mirror && itself && external->kind != EXTERNAL_OTHER &&
             !stamp_as_downloaded(writer, external, error)))
            return false;
    }
    return true;
}

/* Checks for every obstacle that can be found before anything is changed. */
static bool check_preconditions(const struct writer *writer, const struct check *check,
                                const struct finding *finding, struct error *error)
{
    bool is_git = !finding->external || finding->external->kind == EXTERNAL_GIT;
    if (finding->diagnosis.fault == FAULT_UNREADABLE) {
        error_set(error, ERROR_LOCAL, "%s", finding->diagnosis.detail);
        return error_hint(error, "run it as the tree's owner");
    }
    if (is_git && !finding->ref) {
        error_set(error, ERROR_UNSUPPORTED,
                  "the project is not a git checkout, so no commit is recorded");
        return error_hint(error, "get the project with `git clone`");
    }
    SCOPED char *parent = fs_parent(finding->path);
    SCOPED char *repository = is_git ? repair_git_directory(writer, finding) : NULL;
    if (!writer_may_write(writer, finding->path, error) ||
        !writer_may_write(writer, parent, error) || !writer_may_write(writer, writer->top, error) ||
        (path_is_directory(repository ? repository : "") &&
         !writer_may_write(writer, repository, error)))
        return false;
    for (size_t i = 0; i < check->tree.externals.count; i++) {
        const struct external *external = &check->tree.externals.items[i];
        if (builds_from(external, finding->path) &&
            !writer_may_write(writer, external->stamp_directory, error))
            return false;
        /* The stamps would be moved to the backup along with the source. */
        if (path_within(external->stamp_directory, finding->path) &&
            (!is_git || writer->pristine)) {
            error_set(error, ERROR_UNSUPPORTED, "it holds the stamps of %s", external->name);
            return error_hint(error, "delete it, and configure again");
        }
    }
    return true;
}

/* With no stamp left, the project counts as not started, and the build starts it again. */
static bool reset_download(struct writer *writer, const struct external *external,
                           struct error *error)
{
    static const char *const steps[] = {"download", "gitclone-lastrun.txt", "hgclone-lastrun.txt",
                                        "mkdir"};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (!remove_stamps(writer, external, steps[i], &(bool){false}, error))
            return false;
    return clear_stamps(writer, external, true, error);
}

/* CMake deletes the source directory before it extracts an archive again. */
static bool back_up_extracted(struct writer *writer, const struct external *external,
                              struct error *error)
{
    return !external || external->kind != EXTERNAL_ARCHIVE || !external->source ||
           path_within(external->stamp_directory, external->source) ||
           writer_back_up(writer, external->source, "files", error);
}

/* Never runs a command from the tree. Removes the bad file and stamps, so the build refetches. */
static bool leave_to_build(struct writer *writer, const struct check *check,
                           const struct finding *finding, struct error *error)
{
    if (finding->diagnosis.fault == FAULT_UNREADABLE)
        return check_preconditions(writer, check, finding, error);
    const struct external *external = finding->external;
    const char *name = path_basename(finding->path);
    bool is_source = external && text_equal(external->source, finding->path);
    SCOPED char *parent = fs_parent(finding->path);
    if (is_source && !external->command && !external_has_known_method(external)) {
        error_set(error, ERROR_UNSUPPORTED, "the build does not say where its files come from");
        return error_hint(error, "repair a directory that holds the source too, or put them back");
    }
    bool moves = !is_source || finding->is_clone;
    if ((moves && !writer_may_write(writer, parent, error)) ||
        (external && !writer_may_write(writer, external->stamp_directory, error)))
        return false;
    SCOPED char *saved = finding->is_clone ? text_copy("files") : text_format("archive/%s", name);
    bool done = (!moves || !writer->mirror ||
                 (writer_begin(writer, name, error) && back_up_extracted(writer, external, error) &&
                  writer_back_up(writer, finding->path, saved, error))) &&
                (!external || reset_download(writer, external, error));
    writer_finish(writer);
    if (done)
        writer_note(writer,
                    "the build will fetch it again, so run the build under `depmirror run`");
    /* file(DOWNLOAD) may have fetched it, even if it is in a command's download directory. */
    if (done && !is_source)
        reconfigure_builds(writer, check, finding->path);
    return done;
}

/* Returns false if the build must fetch it after all. */
static bool repair_without_build(struct writer *writer, const struct check *check,
                                 const struct finding *finding)
{
    struct error error;
    if (!writer->mirror || !(finding->replaceable || finding->is_clone) ||
        !writer_may_write(writer, finding->path, &error))
        return false;
    bool done = writer_begin(writer, path_basename(finding->path), &error) &&
                (finding->is_clone ? own_objects_restore_files(writer, finding)
                                   : repair_download(writer, finding, &error));
    writer_finish(writer);
    if (done)
        reconfigure_builds(writer, check, finding->path);
    else if (finding->replaceable)
        writer_note(writer, "the mirror cannot supply it: %s", error.cause);
    return done;
}

static bool apply_repair(struct writer *writer, const struct check *check,
                         const struct finding *finding, struct error *error)
{
    if (finding->refetch)
        return repair_without_build(writer, check, finding) ||
               leave_to_build(writer, check, finding, error);
    writer->files_kept = finding->diagnosis.fault == FAULT_LOCKED;
    writer->pristine = !writer->files_kept && is_patched(check, finding->path, false);
    if (!check_preconditions(writer, check, finding, error))
        return false;
    if (!writer->mirror) {
        if (!path_is_empty(finding->path))
            writer_note(writer, "what it replaces will be kept in " BACKUP_DIRECTORY);
        return writer->files_kept || update_stamps(writer, check, finding->path, error);
    }
    bool is_archive = finding->external && finding->external->kind == EXTERNAL_ARCHIVE;
    bool done = writer_begin(writer, path_basename(finding->path), error) &&
                (is_archive ? repair_archive : repair_checkout)(writer, finding, error) &&
                (writer->files_kept || update_stamps(writer, check, finding->path, error));
    writer_finish(writer);
    return done;
}

static void repair_and_report(struct repair *repair, const struct check *check,
                              const struct finding *finding)
{
    struct repair_outcome outcome = {check, .finding = finding};
    struct writer writer = {repair->mirror, check->top, .notes = &outcome.notes};
    struct error error;
    bool done;
    if (strings_contain(&repair->repaired, finding->path)) {
        error_set(&error, ERROR_LOCAL, "it is still broken after its repair");
        done = error_hint(&error, "move it away, and run the repair again");
    } else {
        done = apply_repair(&writer, check, finding, &error);
    }
    if (done && finding->module && !reconfigure_builds(&writer, check, finding->path) &&
        !finding->owner && !writer.files_kept)
        writer_note(&writer, "no build of it is here. A build elsewhere will not patch it again: "
                             "clean that build, or repair a directory that holds both");
    strings_add(done ? &repair->repaired : &repair->failed, finding->path);
    if (!done) {
        SCOPED char *shown = check_display_path(check, finding->path);
        error.what[0] = '\0';
        error_what(&error, "cannot repair %s", shown);
        text_sanitize(error.cause);
        text_sanitize(error.hint);
        outcome.error = &error;
    }
    repair->observe(repair->context, &outcome);
    strings_free(&outcome.notes);
}

/*
 * Repairs the whole external project, because its patches may change its submodules. The next round
 * then finds the submodules empty, and repairs them.
 */
static void repair_owner(struct repair *repair, const struct check *check,
                         const struct finding *finding)
{
    const struct external *owner = finding->owner;
    if (strings_contain(&repair->repaired, owner->source) ||
        strings_contain(&repair->failed, owner->source))
        return;
    struct finding owner_finding = {
        .path = owner->source, .url = owner->urls.items[0], .ref = owner->ref, .external = owner};
    diagnose(&owner_finding.diagnosis, finding->diagnosis.fault,
             "its submodule %s is broken, and the build patches them together", finding->module);
    repair_and_report(repair, check, &owner_finding);
}

bool repair_tree(const struct mirror *mirror, const struct lock *lock, const char *directory,
                 repair_observer *observe, void *context, struct check *last, struct error *error)
{
    struct repair repair = {mirror, observe, .context = context};
    bool readable = true;
    bool again = true;
    for (unsigned round = 0; again && readable; round++) {
        check_free(last);
        size_t before = repair.repaired.count;
        readable = check_tree(last, directory, lock, error) &&
                   (round < ROUND_LIMIT ||
                    error_set(error, ERROR_LOCAL, "the submodules of %s are nested too deeply",
                              directory));
        for (size_t i = 0; readable && i < last->findings.count; i++) {
            const struct finding *finding = &last->findings.items[i];
            if (strings_contain(&repair.failed, finding->path))
                continue;
            if (finding->owner && finding->diagnosis.fault != FAULT_LOCKED &&
                is_patched(last, finding->owner->source, true))
                repair_owner(&repair, last, finding);
            else
                repair_and_report(&repair, last, finding);
        }
        again = mirror && repair.repaired.count > before;
    }
    strings_free(&repair.repaired);
    strings_free(&repair.failed);
    return readable;
}
