/* Checks and repairs each repository. Every step of a repair can be repeated after a crash. */
#include "depmirror/base/fs.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/git/update/update.h"
#include "depmirror/jobs/verify/verify.h"
#include "depmirror/store/indexes.h"
#include "depmirror/store/pack_recover.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/publish.h"
#include "depmirror/store/quarantine.h"

#include "fsck.h"

#include <stdlib.h>
#include <string.h>

/* Saves the tips that the mirror had, so that they are fetched again even after a crash. */
static bool save_lost_tips(const struct repository *repository, const struct view *view,
                           struct error *error)
{
    SCOPED_VIEW struct view lost = {.url = text_copy(repository->display)};
    fsck_list_lost_tips(repository, &lost.kept);
    view_list_tips(view, &lost.kept);
    SCOPED char *path = fsck_lost_tips_path(repository);
    SCOPED_BUFFER struct buffer text = {0};
    view_format(&lost, &text);
    return publish_content(repository->store, path, &text, 0666, error);
}

/* Adds every pack that has either of its two files. */
static bool list_packs(const char *objects, struct strings *packs, struct error *error)
{
    SCOPED char *directory = text_format("%s/pack", objects);
    SCOPED_STRINGS struct strings names = {0};
    if (!fs_list_checked(directory, &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        SCOPED char *pack = text_format("%s/%.*s", directory, (int)strcspn(name, "."), name);
        if (text_after(name, "pack-") && !strings_contain(packs, pack))
            strings_add(packs, pack);
    }
    return true;
}

static bool is_intact(const struct fsck *fsck, const char *pack)
{
    SCOPED char *index = text_format("%s.idx", pack);
    return fs_exists(index) && !strings_contain(&fsck->bad_packs, pack);
}

/* The index is moved first, because its presence marks a complete pack. */
static bool quarantine_pack(const struct repository *repository, const char *pack,
                            struct error *error)
{
    SCOPED char *index = text_format("%s.idx", pack);
    SCOPED char *content = text_format("%s.pack", pack);
    SCOPED_FD int exclusion = objects_exclude_readers(repository, error);
    return exclusion >= 0 && quarantine_move(repository->store, index, error) &&
           quarantine_move(repository->store, content, error);
}

/* Recovers the intact objects. git indexes them in a directory where it cannot see the damage. */
static bool recover_pack(const struct repository *repository, const char *pack, struct error *error)
{
    SCOPED_WORKDIR struct workdir scratch = {0};
    if (!workdir_scratch(&scratch, repository->store, error))
        return false;
    SCOPED char *path = workdir_path(&scratch, "rescued.pack");
    SCOPED char *staging = workdir_path(&scratch, "staging");
    SCOPED char *nowhere = workdir_path(&scratch, "nowhere");
    struct repository isolated = *repository;
    isolated.staging = staging;
    isolated.objects = nowhere;
    bool staged = text_after(pack, repository->staging) != NULL;
    return pack_recover(pack, path, error) && packs_stage(&isolated, path, &(bool){false}, error) &&
           (!staged || quarantine_pack(repository, pack, error)) &&
           packs_adopt(repository, staging, error);
}

/* The bare repository must hold everything that its objects refer to. So if any object is lost, all
 * packs go back to staging. fill_finish() promotes the complete history again. */
static bool demote(const struct repository *repository, const struct fsck *fsck,
                   struct error *error)
{
    SCOPED_STRINGS struct strings staged = {0};
    SCOPED_STRINGS struct strings complete = {0};
    bool ok = list_packs(repository->staging, &staged, error) &&
              list_packs(repository->objects, &complete, error);
    for (size_t i = 0; ok && i < staged.count; i++)
        ok = is_intact(fsck, staged.items[i]) || recover_pack(repository, staged.items[i], error);
    for (size_t i = 0; ok && i < complete.count; i++) {
        const char *pack = complete.items[i];
        SCOPED char *content = text_format("%s.pack", pack);
        bool intact = is_intact(fsck, pack);
        ok = intact ? packs_link(repository, pack, error) : recover_pack(repository, pack, error);
        if (ok && !intact)
            quarantine_copy(repository->store, content);
    }
    SCOPED_FD int exclusion = ok ? objects_exclude_readers(repository, error) : -1;
    return exclusion >= 0 && workdir_discard(repository->store, repository->bare, error);
}

/* Lowers the depth of each ref to what the mirror still has. */
static void update_depths(struct walk *walk, struct view_refs *refs)
{
    for (size_t i = 0; i < refs->count; i++) {
        struct view_ref *ref = &refs->items[i];
        if (ref->held_depth && !walk_holds(walk, &ref->oid, ref->held_depth, NULL))
            ref->held_depth = walk_holds(walk, &ref->oid, 1, NULL);
        if (objects_find(walk->objects, &ref->oid) != OBJECT_COMPLETE)
            ref->held_depth = MIN(ref->held_depth, DEPTH_FULL - 1);
    }
}

static bool publish_remaining_refs(const struct repository *repository, struct view *view,
                                   struct error *error)
{
    SCOPED_WALK struct walk walk = {0};
    if (!walk_begin(&walk, repository, error) || !objects_open_all_packs(walk.objects, error))
        return false;
    update_depths(&walk, &view->refs);
    update_depths(&walk, &view->kept);
    walk_end(&walk);
    return repository_publish(repository, view, error);
}

/*
 * Quarantines the damage, keeps every intact object, and publishes the refs that are left. The
 * caller holds WORKDIR_FILL in `fill`, and WORKDIR_PUBLISH in `publishing`, which this releases.
 */
static bool repair_locally(struct fill *fill, struct fsck *fsck, struct workdir *publishing,
                           struct error *error)
{
    const struct repository *repository = fill->repository;
    struct view *view = &fsck->view;
    SCOPED char *view_path = repository_view_path(repository);
    if (!view->url)
        view->url = text_copy(repository->display);
    if (fsck->view_damaged)
        quarantine_copy(repository->store, view_path);
    bool repaired =
        (!fsck->indexes_damaged || indexes_drop(repository, error)) &&
        (!(fsck->bad_packs.count || fsck->objects_lost) ||
         (save_lost_tips(repository, view, error) && demote(repository, fsck, error))) &&
        (!fs_exists(repository->bare) || repository_reinit(repository, error)) &&
        publish_remaining_refs(repository, view, error);
    workdir_remove(publishing);
    return repaired && fill_finish(fill, NULL, &(struct scope){0}, error);
}

static bool fetch(const struct policy *policy, const struct repository *repository,
                  const struct view_refs *tips, uint32_t depth, struct progress *progress,
                  struct error *error)
{
    SCOPED_UPDATE struct update update = {.need.depth = depth};
    for (size_t i = 0; i < tips->count; i++)
        if (tips->items[i].held_depth == depth)
            oids_add(&update.need.wants, &tips->items[i].oid);
    return !update.need.wants.count ||
           update_run(policy, &repository->name, &update, progress, error);
}

/* If one fetch of all tips fails, fetches each alone, so a lost tip blocks no other. */
static bool fetch_lost_tips(const struct policy *policy, const struct repository *repository,
                            const struct view_refs *lost, struct progress *progress,
                            struct error *error)
{
    if (!fetch(policy, repository, lost, DEPTH_FULL, progress, error) &&
        (!verify_is_final(error) || error->upstream_status))
        return false;
    CLEANUP(view_refs_free) struct view_refs rest = {0};
    fsck_list_lost_tips(repository, &rest);
    bool all = true;
    for (size_t i = 0; i < rest.count; i++) {
        struct view_refs one = {&rest.items[i], .count = 1};
        struct error failure;
        if (fetch(policy, repository, &one, one.items->held_depth, progress, &failure))
            continue;
        *error = failure;
        all = error_prefix(error, "tip %s", one.items->name);
        if (!verify_is_final(error) || error->upstream_status)
            break;
    }
    return all;
}

/* Sets `fetched` if any tip was lost. The caller must hold no workdir lock. */
static bool repair_from_upstream(const struct policy *policy, const struct repository *repository,
                                 struct progress *progress, bool *fetched, struct error *error)
{
    SCOPED char *path = fsck_lost_tips_path(repository);
    CLEANUP(view_refs_free) struct view_refs lost = {0};
    fsck_list_lost_tips(repository, &lost);
    *fetched = lost.count > 0;
    bool complete = fetch_lost_tips(policy, repository, &lost, progress, error);
    if (complete || verify_is_final(error))
        fs_remove(path, IGNORE_ERROR);
    return complete;
}

/* Locks out writers, and checks again. Fails in a read-only store, which has no writers. */
static bool recheck_and_repair(struct verification *verification,
                               const struct repository *repository, struct fsck *fsck,
                               struct error *error)
{
    CLEANUP(fill_free)
    struct fill fill = {&verification->policy, repository, &fsck->view,
                        .progress = &verification->progress};
    SCOPED_WORKDIR struct workdir publishing = {0};
    if (!workdir_lock(&fill.workdir, repository->store, WORKDIR_FILL, repository->key, error) ||
        !workdir_lock(&publishing, repository->store, WORKDIR_PUBLISH, repository->key, error))
        return false;
    fsck_run(fsck, repository);
    return !verification->repair || !fsck->causes.count ||
           repair_locally(&fill, fsck, &publishing, error);
}

static bool confirm_repair(const struct repository *repository, struct error *error)
{
    SCOPED_FSCK struct fsck after = {0};
    fsck_run(&after, repository);
    return !after.causes.count || error_set(error, ERROR_LOCAL, "%s", after.causes.items[0]);
}

static void verify_repository(struct verification *verification,
                              const struct repository *repository)
{
    const struct mirror *mirror = verification->policy.mirror;
    SCOPED_FSCK struct fsck fsck = {0};
    struct error error;
    fsck_run(&fsck, repository);
    bool rechecked =
        !fsck.causes.count || recheck_and_repair(verification, repository, &fsck, &error);
    if (!fsck.causes.count)
        return;
    SCOPED_BUFFER struct buffer cause = {0};
    for (size_t i = 0; i < fsck.causes.count; i++)
        buffer_join(&cause, i ? "; " : "", fsck.causes.items[i], NULL);
    struct problem problem = {"git", repository->display, .cause = cause.data};
    if (!verification->repair) {
        if (fsck.view_absent && fsck.causes.count == 1) {
            problem.state = PROBLEM_NOTE;
            problem.remedy = "a crash may have interrupted its first fetch or its deletion; to "
                             "serve it offline, " STORE_REPAIR_HINT;
        }
        verify_report(verification, &problem);
        return;
    }
    bool fetched = false;
    bool repaired = rechecked &&
                    repair_from_upstream(&verification->policy, repository, &verification->progress,
                                         &fetched, &error) &&
                    confirm_repair(repository, &error);
    if (repaired)
        maintenance_run(mirror, repository);
    problem.remedy =
        fetched ? "what was lost is fetched again" : "rebuilt from what the mirror still had";
    verify_report_repair(verification, problem, repaired ? NULL : &error);
}

bool verify_repositories(struct verification *verification, struct error *error)
{
    const struct store *store = &verification->policy.mirror->store;
    SCOPED_STRINGS struct strings keys = {0};
    if (!repository_list_keys(store, &keys, error))
        return false;
    for (size_t i = 0; i < keys.count; i++) {
        SCOPED_REPOSITORY struct repository repository = {0};
        if (!repository_init_from_key(&repository, store, keys.items[i]))
            continue;
        repository_mark_in_use(&repository);
        if (verification->announce)
            verification->announce(repository.display);
        verification->repositories++;
        verify_repository(verification, &repository);
    }
    return true;
}
