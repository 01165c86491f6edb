/* Checks the store's copies of locks, and that the mirror has everything that the locks pin. */
#include "depmirror/jobs/verify/verify.h"

#include "depmirror/files/stored.h"
#include "depmirror/git/update/adopted.h"
#include "depmirror/git/update/update.h"
#include "depmirror/jobs/pin_store.h"
#include "depmirror/jobs/sync/item.h"
#include "depmirror/packages/lfs/pointers.h"
#include "depmirror/store/lock_record.h"
#include "depmirror/store/quarantine.h"

static bool repair_copy(const struct store *store, const char *name, const char *path,
                        struct error *error)
{
    SCOPED char *copy = store_path(store, LOCK_RECORDS "/%s", name);
    CLEANUP(lock_free) struct lock lock = {0};
    bool reachable = path && lock_record_is_of(name, path) && lock_load(&lock, path, error);
    if (!quarantine_move(store, copy, error))
        return false;
    if (reachable)
        lock_record_save(store, path, &lock);
    return reachable || error_set(error, ERROR_UPSTREAM,
                                  "its pins are not protected until that lock is used again");
}

static void verify_copy(struct verification *verification, const char *name)
{
    const struct store *store = &verification->policy.mirror->store;
    SCOPED char *path = NULL;
    CLEANUP(lock_free) struct lock lock = {0};
    struct error damage;
    struct error error;
    if (lock_record_load(store, name, &path, &lock, &damage))
        return;
    struct problem problem = {"lock", path ? path : name, .cause = damage.cause};
    if (verification->repair) {
        problem.remedy = "copied again from the lock";
        verify_report_repair(verification, problem,
                             repair_copy(store, name, path, &error) ? NULL : &error);
    } else {
        verify_report(verification, &problem);
    }
}

static bool holds_pins(const struct mirror *mirror, const struct repo_pins *pins,
                       struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_WALK struct walk walk = {0};
    SCOPED_OIDS struct oids targets = {0};
    const struct policy policy = policy_default(mirror);
    update_resolve(&repository, mirror, &pins->repo);
    update_overlay_adopted(&repository, &policy);
    repo_pins_targets(pins, &targets);
    if (!walk_begin(&walk, &repository, error))
        return false;
    for (size_t i = 0; i < targets.count; i++)
        if (!repository_exists(&repository) || !walk_holds(&walk, &targets.items[i], 1, NULL))
            return error_set(error, ERROR_LOCAL, "the mirror lacks %s",
                             oid_text(&targets.items[i]).hex);
    const struct ref_pin *pin = pin_store_find_mismatch(walk.objects, pins);
    return !pin || error_set(error, ERROR_INPUT, "%s does not lead to its pinned commit %s",
                             pin->name, oid_text(&pin->commit).hex);
}

static bool holds_file(const struct mirror *mirror, const struct file_pin *pin, struct error *error)
{
    SCOPED_STORED_FILE struct stored_file file = {0};
    return pin_store_find_file(&file, mirror, pin) ||
           error_set(error, ERROR_LOCAL, "the mirror lacks sha256:%s", pin->hash.hex);
}

struct subject {
    enum sync_kind kind;
    const struct repo_pins *repository;
    const struct file_pin *file;
};

static bool holds_lfs_objects(const struct mirror *mirror, const struct mirror *source,
                              const struct repo_pins *pins, struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_LFS_POINTERS struct lfs_pointers pointers = {0};
    SCOPED_OIDS struct oids targets = {0};
    const struct policy policy = policy_default(source);
    update_resolve(&repository, source, &pins->repo);
    update_overlay_adopted(&repository, &policy);
    if (mirror->config->sync.lfs != LFS_OFF)
        repo_pins_targets(pins, &targets);
    if (!lfs_pointers_find(&pointers, &repository, &targets, error))
        return false;
    for (size_t i = 0; i < pointers.count; i++)
        if (!holds_file(pin_store_for_file(mirror, &pointers.items[i]), &pointers.items[i], error))
            return error_prefix(error, "an LFS object");
    return true;
}

static bool holds(const struct mirror *mirror, struct subject subject, struct error *error)
{
    if (subject.kind == SYNC_FILE)
        return holds_file(pin_store_for_file(mirror, subject.file), subject.file, error);
    const struct mirror *source = pin_store_for_repository(mirror, subject.repository);
    return holds_pins(source, subject.repository, error) &&
           holds_lfs_objects(mirror, source, subject.repository, error);
}

static bool holds_with_adopted(const struct mirror *mirror, struct subject subject)
{
    CLEANUP(mirror_close_derived)
    struct mirror own = mirror_derive(mirror, &mirror->lock, mirror->lock_path);
    own.uses_adopted = true;
    return holds(&own, subject, IGNORE_ERROR);
}

/* A remembered lock may never have been synced, so a missing pin of it is only a note. */
static void verify_pin(struct verification *verification, const struct policy *policy,
                       const struct known_lock *lock, struct subject subject)
{
    struct error missing;
    verification->pins++;
    if (holds(policy->mirror, subject, &missing))
        return;
    CLEANUP(sync_item_free)
    struct sync_item item = {
        subject.kind,
        text_copy(subject.kind == SYNC_FILE ? subject.file->url : subject.repository->repo.url),
        .for_pins = true};
    SCOPED char *url = sync_item_display(&item);
    SCOPED char *cause = text_format("%s, for %s", missing.cause, lock->path);
    SCOPED char *word = text_shell_quote(lock->path);
    SCOPED char *remedy = text_format("run `depmirror sync --lock %s`", word);
    struct problem problem = {"pin", url, lock->source == LOCK_NAMED ? PROBLEM_OPEN : PROBLEM_NOTE,
                              cause, missing.kind == ERROR_INPUT ? "correct the lock" : remedy};
    SCOPED char *adopted = text_format(
        "its content is adopted, and upstream has not confirmed it, for %s", lock->path);
    if (missing.kind != ERROR_INPUT && holds_with_adopted(policy->mirror, subject)) {
        problem.state = PROBLEM_NOTE;
        problem.cause = adopted;
    }
    if (!verification->repair || problem.state == PROBLEM_NOTE || missing.kind == ERROR_INPUT) {
        verify_report(verification, &problem);
        return;
    }
    struct error error;
    bool fetched =
        sync_item_run(policy, &item, &verification->progress, &(struct sync_items){0}, &error) &&
        holds(policy->mirror, subject, &error);
    problem.remedy = "fetched";
    verify_report_repair(verification, problem, fetched ? NULL : &error);
}

static void verify_lock(struct verification *verification, const struct known_lock *known)
{
    struct mirror *mirror = &verification->for_pins;
    mirror->lock = known->lock;
    mirror->lock_path = known->path;
    /* Frozen, so that a repair fetches the pins and nothing else. */
    struct policy policy = policy_default(mirror);
    policy.frozen = true;
    if (verification->announce)
        verification->announce(known->path);
    for (size_t i = 0; i < known->lock.repos.count; i++)
        verify_pin(verification, &policy, known,
                   (struct subject){SYNC_GIT, .repository = known->lock.repos.items[i]});
    for (size_t i = 0; i < known->lock.files.count; i++)
        verify_pin(verification, &policy, known,
                   (struct subject){SYNC_FILE, .file = known->lock.files.items[i]});
    mirror_close_derived(mirror);
}

static bool is_named(const struct known_locks *named, const char *path)
{
    for (size_t i = 0; i < named->count; i++) {
        SCOPED char *identity = lock_record_canonical_path(named->items[i].path);
        if (text_equal(identity, path))
            return true;
    }
    return false;
}

bool verify_pins(struct verification *verification, const struct known_locks *named,
                 struct error *error)
{
    const struct store *store = &verification->policy.mirror->store;
    SCOPED_STRINGS struct strings names = {0};
    if (!lock_record_list(store, &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++)
        verify_copy(verification, names.items[i]);
    verification->for_pins = mirror_derive(verification->policy.mirror, &(struct lock){0}, NULL);
    for (size_t i = 0; i < named->count; i++)
        verify_lock(verification, &named->items[i]);

    SCOPED_KNOWN_LOCKS struct known_locks remembered = {0};
    /* A failure is ignored: verify_copy() has reported it. */
    known_locks_add_remembered(&remembered, store, IGNORE_ERROR);
    for (size_t i = 0; i < remembered.count; i++) {
        const struct known_lock *lock = &remembered.items[i];
        if (lock->source == LOCK_REMEMBERED && !is_named(named, lock->path))
            verify_lock(verification, lock);
    }
    return true;
}
