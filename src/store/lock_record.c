#include "depmirror/store/lock_record.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/store/checksum.h"
#include "depmirror/store/in_use.h"
#include "lock_lineage.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A copy is named by the hashes of the lock's path and of its pins, each cut to this length. */
#define HASH_DIGITS 32
#define PATH_LINE "\n# path "
#define PROJECT_LINE "\n# project "

/* Like realpath(), but the last components of the path need not exist. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    const char *slash = strrchr(path, '/');
    if (real || !slash || slash == path)
        return real ? real : text_copy(path);
    SCOPED char *parent = fs_parent(path);
    SCOPED char *real_parent = resolve(parent);
    return text_format("%s%s", real_parent, slash);
}

/* A final symlink is not followed, so retargeting it makes a new version of the same lock. */
char *lock_record_canonical_path(const char *path)
{
    SCOPED char *absolute = fs_absolute(path, NULL);
    SCOPED char *parent = fs_parent(absolute);
    SCOPED char *real_parent = resolve(parent);
    char *identity = text_format("%s%s", text_equal(real_parent, "/") ? "" : real_parent,
                                 strrchr(absolute, '/'));
    text_sanitize(identity);
    return identity;
}

bool lock_record_is_of(const char *name, const char *path)
{
    SCOPED char *identity = lock_record_canonical_path(path);
    return strncmp(name, digest_of_text(identity).hex, HASH_DIGITS) == 0;
}

static char *path_of(const struct store *store, const char *name)
{
    return store_path(store, LOCK_RECORDS "/%s", name);
}

static void format_repository(const struct repo_pins *pins, struct buffer *text)
{
    SCOPED char *url = repo_name_display(&pins->repo);
    if (pins->head)
        buffer_format(text, "git %s HEAD %s\n", url, pins->head);
    for (size_t i = 0; i < pins->commits.count; i++)
        buffer_format(text, "git %s commit %s\n", url, oid_text(&pins->commits.items[i]).hex);
    for (size_t i = 0; i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        buffer_format(text, "git %s %s %s", url, pin->name, oid_text(&pin->commit).hex);
        if (!oid_is_zero(&pin->tag))
            buffer_format(text, " tag:%s", oid_text(&pin->tag).hex);
        buffer_add_text(text, "\n");
    }
}

static void format(const struct lock *lock, const char *identity, struct buffer *text)
{
    SCOPED char *project = lock_lineage_project(identity);
    buffer_format(text, "# depmirror lock 1" PATH_LINE "%s%s%s\n", identity,
                  project ? PROJECT_LINE : "", project ? project : "");
    for (size_t i = 0; i < lock->files.count; i++) {
        const struct file_pin *pin = lock->files.items[i];
        buffer_format(text, "file %s sha256:%s %" PRIu64 "\n", pin->url, pin->hash.hex, pin->size);
    }
    for (size_t i = 0; i < lock->repos.count; i++)
        format_repository(lock->repos.items[i], text);
}

bool lock_record_list(const struct store *store, struct strings *names, struct error *error)
{
    SCOPED char *directory = store_path(store, LOCK_RECORDS);
    return fs_list_checked(directory, names, error);
}

static enum exclusive_result remove_unless_used(const struct store *store, const char *name,
                                                struct error *error)
{
    SCOPED char *path = path_of(store, name);
    SCOPED_IN_USE struct in_use in_use = {0};
    enum exclusive_result result = in_use_try_exclusive(&in_use, store, name, error);
    if (result != EXCLUSIVE_TAKEN || unlink(path) == 0 || errno == ENOENT)
        return result;
    error_errno(error, "cannot remove %s", path);
    return EXCLUSIVE_FAILED;
}

static char *field_of(const struct buffer *text, const char *start)
{
    const char *line = strstr(buffer_text(text), start);
    return line ? text_slice(line + strlen(start), strcspn(line + strlen(start), "\n")) : NULL;
}

static bool load(const char *copy, char **path, char **project, struct lock *lock,
                 struct error *error)
{
    SCOPED_BUFFER struct buffer text = {0};
    *path = NULL;
    *lock = (struct lock){0};
    if (!fs_read(copy, 2 * (size_t)LOCK_SIZE_LIMIT, &text, error))
        return errno == ENOENT;
    *path = field_of(&text, PATH_LINE);
    *project = field_of(&text, PROJECT_LINE);
    if (*path && record_checksum_is_valid(&text) &&
        lock_parse(lock, copy, text.data, text.length, error))
        return true;
    error_set(error, ERROR_LOCAL, "%s is damaged", copy);
    return error_hint(error, STORE_REPAIR_HINT);
}

struct version {
    const char *name;
    int64_t used;
    struct lock_lineage lineage;
};

static bool load_version(struct version *version, const struct store *store, const char *name)
{
    SCOPED char *copy = path_of(store, name);
    SCOPED char *path = NULL;
    SCOPED char *project = NULL;
    CLEANUP(lock_free) struct lock lock = {0};
    *version = (struct version){name, .used = fs_modified(copy)};
    if (!version->used || !load(copy, &path, &project, &lock, IGNORE_ERROR) || !path)
        return false;
    lock_lineage_init(&version->lineage, project, &lock);
    return true;
}

/* Prunes the copies of one path. A copy that cannot be read stays, and replaces no other. */
static void prune(const struct store *store, char *const *names, size_t count)
{
    ARRAY(struct version) versions = {0};
    for (size_t i = 0; i < count; i++) {
        struct version version;
        if (load_version(&version, store, names[i]))
            ARRAY_PUSH(&versions, version);
    }
    for (size_t i = 0; i < versions.count; i++) {
        const struct version *old = &versions.items[i];
        bool superseded = false;
        for (size_t j = 0; !superseded && j < versions.count; j++)
            superseded = versions.items[j].used > old->used &&
                         lock_lineage_continues(&versions.items[j].lineage, &old->lineage);
        if (superseded)
            remove_unless_used(store, old->name, IGNORE_ERROR);
    }
    for (size_t i = 0; i < versions.count; i++)
        lock_lineage_free(&versions.items[i].lineage);
    free(versions.items);
}

/* Prunes the copies of the same path as the copy called `only`, or of all paths if that is NULL. */
static void prune_paths(const struct store *store, const char *only)
{
    SCOPED_STRINGS struct strings names = {0};
    lock_record_list(store, &names, IGNORE_ERROR); /* What is not listed stays. */
    for (size_t first = 0, end = 0; first < names.count; first = end) {
        const char *name = names.items[first];
        while (end < names.count && strncmp(names.items[end], name, HASH_DIGITS) == 0)
            end++;
        if (end - first > 1 && (!only || strncmp(only, name, HASH_DIGITS) == 0))
            prune(store, names.items + first, end - first);
    }
}

void lock_record_prune(const struct store *store)
{
    prune_paths(store, NULL);
}

static void warn(const char *path, const struct error *error)
{
    log_warning("cannot record the lock %s, so pass it to `depmirror gc` with --lock: %s", path,
                error->cause);
}

void lock_record_save(const struct store *store, const char *path, const struct lock *lock)
{
    SCOPED char *identity = lock_record_canonical_path(path);
    SCOPED_BUFFER struct buffer text = {0};
    format(lock, identity, &text);
    SCOPED char *name = text_format("%.*s-%.*s", HASH_DIGITS, digest_of_text(identity).hex,
                                    HASH_DIGITS, digest_of(text.data, text.length).hex);
    SCOPED char *copy = path_of(store, name);
    struct error error;
    in_use_mark_until_closed(store, name);
    if (store->read_only)
        return;
    if (!record_checksum_publish(store, copy, &text, &error)) {
        warn(path, &error);
        return;
    }
    /* The copy may be an old version that is in use again, so make it the newest. */
    if (utimensat(AT_FDCWD, copy, NULL, 0) == 0)
        prune_paths(store, name);
}

void lock_record_save_file(const struct store *store, const char *path)
{
    CLEANUP(lock_free) struct lock lock = {0};
    struct error error;
    if (lock_load(&lock, path, &error))
        lock_record_save(store, path, &lock);
    else if (fs_exists(path))
        warn(path, &error);
}

bool lock_record_load(const struct store *store, const char *name, char **path, struct lock *lock,
                      struct error *error)
{
    SCOPED char *copy = path_of(store, name);
    SCOPED char *project = NULL;
    return load(copy, path, &project, lock, error);
}

bool lock_record_forget(const struct store *store, const char *path, struct error *error)
{
    SCOPED_STRINGS struct strings names = {0};
    if (!lock_record_list(store, &names, error))
        return false;
    SCOPED_STRINGS struct strings copies = {0};
    enum exclusive_result result = EXCLUSIVE_TAKEN;
    for (size_t i = 0; i < names.count; i++) {
        if (!lock_record_is_of(names.items[i], path))
            continue;
        strings_add(&copies, names.items[i]);
        if (in_use_is_marked(store, names.items[i]))
            result = EXCLUSIVE_BUSY;
    }
    for (size_t i = 0; result == EXCLUSIVE_TAKEN && i < copies.count; i++)
        result = remove_unless_used(store, copies.items[i], error);
    if (result == EXCLUSIVE_BUSY) {
        error_set(error, ERROR_LOCAL, "a running depmirror uses it");
        return error_hint(error,
                          "remove the lock from that depmirror's config, or wait until it exits");
    }
    if (copies.count)
        return result == EXCLUSIVE_TAKEN;
    error_set(error, ERROR_INPUT, "no lock at that path has been used with this mirror");
    return error_hint(error, "`depmirror status` lists the locks that the mirror knows");
}
