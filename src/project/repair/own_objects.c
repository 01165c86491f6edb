#include "own_objects.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool copy_file(const char *from, const char *to)
{
    SCOPED_FD int input = path_open_file(from);
    SCOPED_FD int output =
        input >= 0 ? open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    return output >= 0 && fs_copy_content(input, output);
}

static bool copy_from_repository(const struct checkout *from, const struct checkout *to,
                                 const char *name)
{
    SCOPED char *source = text_format("%s/%s", from->git_directory, name);
    SCOPED char *target = text_format("%s/%s", to->git_directory, name);
    return !path_entry_exists(source) || copy_file(source, target);
}

static bool write_lost_files(const struct checkout *old, const char *temporary)
{
    SCOPED_CHECKOUT struct checkout scratch = {text_copy(temporary),
                                               .git_directory = text_format("%s/.git", temporary)};
    SCOPED_BUFFER struct buffer lost = {0};
    if (!fs_make_directory(temporary, IGNORE_ERROR) ||
        !checkout_git(&scratch, GIT_ARGS("init", "-q"), NULL, NULL, NULL) ||
        !copy_from_repository(old, &scratch, "index"))
        return false;
    text_replace(&scratch.path, old->path);
    scratch.alternate = text_format("%s/objects", old->git_directory);
    return checkout_git(&scratch, GIT_ARGS("ls-files", "-z", "--deleted"), NULL, &lost, NULL) &&
           lost.length &&
           checkout_git(&scratch, GIT_ARGS("checkout-index", "-z", "--stdin"), &lost, NULL, NULL);
}

bool own_objects_restore_files(struct writer *writer, const struct finding *finding)
{
    SCOPED_CHECKOUT struct checkout old = {0};
    struct diagnosis diagnosis;
    enum fault fault = finding->diagnosis.fault;
    if ((fault != FAULT_EMPTY && fault != FAULT_HALF_CLONED && fault != FAULT_INCOMPLETE) ||
        !finding->acceptable_head || writer->pristine ||
        !checkout_open(&old, finding->path, &diagnosis))
        return false;
    /* A git that was killed may also have left a file half written. */
    SCOPED char *lock = text_format("%s/index.lock", old.git_directory);
    SCOPED char *temporary = writer_temporary_path(writer);
    bool written = !path_entry_exists(lock) && write_lost_files(&old, temporary);
    fs_remove_tree(temporary);
    writer_restore_owner(finding->path);
    if (!written || !checkout_is_intact(&old, &diagnosis))
        return false;
    writer_note(writer, "its files came back from its own repository");
    return true;
}

struct linker {
    const char *from;
    const char *to;
    bool failed;
};

/* Objects never change, so the new repository and the backup may share them. */
static bool link_object_file(void *context, const char *path, bool is_directory)
{
    struct linker *linker = context;
    SCOPED char *target = text_format("%s/%s", linker->to, path_within(path, linker->from));
    const char *name = path_basename(path);
    struct stat status;
    if (is_directory)
        return fs_make_directory(target, IGNORE_ERROR);
    if (!text_after(name, "tmp_") && !text_ends_with(name, ".keep") &&
        !text_ends_with(name, ".lock") && lstat(path, &status) == 0 && S_ISREG(status.st_mode))
        linker->failed |= link(path, target) != 0 && !copy_file(path, target);
    return false;
}

static bool copy_published_refs(const struct checkout *old, const struct checkout *clone)
{
    const char *format =
        "--format=%(if)%(symref)%(then)%(else)update %(refname) %(objectname)%(end)";
    SCOPED_BUFFER struct buffer listing = {0};
    SCOPED_BUFFER struct buffer updates = {0};
    SCOPED_STRINGS struct strings lines = {0};
    if (!checkout_git(old, GIT_ARGS("for-each-ref", format, "refs/remotes", "refs/tags"), NULL,
                      &listing, NULL))
        return false;
    strings_split(&lines, buffer_text(&listing), "\n");
    for (size_t i = 0; i < lines.count; i++)
        buffer_format(&updates, "%s\n", lines.items[i]);
    return !lines.count ||
           checkout_git(clone, GIT_ARGS("update-ref", "--stdin"), &updates, NULL, NULL);
}

/* As in a new clone, a tag comes before a branch of the remote. Local branches do not count. */
static void resolve(struct fetched *fetched, const struct checkout *old, const char *ref,
                    const char *remote)
{
    SCOPED char *tag = text_format("refs/tags/%s", ref);
    SCOPED char *branch = text_format("refs/remotes/%s/%s", remote, ref);
    SCOPED char *qualified = text_format("refs/remotes/%s", ref);
    bool is_id = !ref[strspn(ref, "0123456789abcdefABCDEF")];
    fetched->commit = checkout_commit(old, tag);
    if (!fetched->commit && !text_equal(ref, "HEAD") &&
        (fetched->commit = checkout_commit(old, branch)))
        fetched->branch = text_copy(ref);
    if (!fetched->commit)
        fetched->commit = checkout_commit(old, is_id ? ref : qualified);
}

bool own_objects_fetch(struct fetched *fetched, const struct mirror *mirror,
                       const struct finding *finding, const struct checkout *old,
                       const struct checkout *clone, const char *remote)
{
    if (!old->git_directory || checkout_is_partial(old))
        return false;
    resolve(fetched, old, finding->ref, remote);
    if (!fetched->commit ||
        !fetch_lock_allows(mirror, finding->url, finding->ref, remote, fetched->commit))
        return false;
    SCOPED char *from = text_format("%s/objects", old->git_directory);
    SCOPED char *to = text_format("%s/objects", clone->git_directory);
    struct linker linker = {from, to, false};
    struct checkout at_commit = *clone;
    struct diagnosis ignored;
    at_commit.head = fetched->commit;
    path_walk(from, link_object_file, &linker);
    return !linker.failed && copy_from_repository(old, clone, "shallow") &&
           checkout_objects_are_intact(&at_commit, &ignored) && copy_published_refs(old, clone);
}
