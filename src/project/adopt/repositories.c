#include "repositories.h"

#include "downloads.h"
#include "publish.h"

#include "depmirror/base/fs.h"
#include "depmirror/jobs/submodules.h"
#include "depmirror/mirror/adopted.h"
#include "depmirror/packages/lfs/pointers.h"
#include "depmirror/project/paths.h"

#include <stdlib.h>
#include <string.h>

#define NAMES_SHOWN 5
/* Stands in for the URL of a superproject that has none. Relative URLs then lead to no clone. */
#define NO_URL "https://unknown.invalid/"

/* The work on one clone. */
struct job {
    const struct place *place;
    const struct clones *clones;
    const struct clone *clone;
    struct claims *claims;
    struct verified verified;
    struct strings left_out; /* The refs that belong to none of its remotes. */
};

void clones_free(struct clones *clones)
{
    for (size_t i = 0; i < clones->count; i++)
        clone_free(&clones->items[i]);
    free(clones->items);
}

struct submodule_search {
    struct claims *claims;
    bool may_be_local;
};

static void claim_submodule(void *context, const char *url, const struct oid *commit)
{
    const struct submodule_search *search = context;
    if (!text_after(url, NO_URL))
        claims_add(search->claims, url, commit, search->may_be_local);
}

static void claim_submodules(const struct job *job, const char *url, const struct oids *commits,
                             bool may_be_local)
{
    struct error error;
    if (!submodules_each(&job->verified.repository, url, commits, claim_submodule,
                         &(struct submodule_search){job->claims, may_be_local}, &error))
        place_fail(job->place, job->clone->path, NULL, &error);
}

/* The mirror may know tips from upstream's listing, without having fetched them. */
static void claim_listed_tips(const struct job *job, const struct repo_name *name)
{
    SCOPED_REPOSITORY struct repository public = {0};
    SCOPED_VIEW struct view view = {0};
    repository_init(&public, &job->place->adoption->mirror->store, name);
    repository_load_view(&public, &view, IGNORE_ERROR);
    for (size_t i = 0; i < view.refs.count; i++)
        if (view.refs.items[i].held_depth != DEPTH_FULL)
            claims_add(job->claims, name->url, &view.refs.items[i].oid, false);
}

/* Returns the number of objects. */
static size_t adopt_lfs_objects(const struct job *job, const struct repo_name *name,
                                const struct oids *tips)
{
    const struct clone *clone = job->clone;
    SCOPED char *directory =
        clone->directory ? text_format("%s/lfs/objects", clone->directory) : NULL;
    SCOPED_LFS_POINTERS struct lfs_pointers pointers = {0};
    struct repository named = job->verified.repository;
    struct error error;
    named.name = *name;
    if (directory && fs_exists(directory) && !lfs_pointers_find(&pointers, &named, tips, &error))
        place_fail(job->place, clone->path, NULL, &error);
    size_t count = 0;
    for (size_t i = 0; i < pointers.count; i++) {
        const char *hex = pointers.items[i].hash.hex;
        SCOPED char *path = text_format("%s/%.2s/%.2s/%s", directory, hex, hex + 2, hex);
        if (!path_is_regular(path))
            continue;
        if (downloads_adopt_lfs(job->place, path, &pointers.items[i], &error))
            count++;
        else
            place_fail(job->place, path, NULL, &error);
    }
    return count;
}

static void count_refs(struct adopt_outcome *outcome, const struct view *view)
{
    CLEANUP(view_refs_free) struct view_refs tips = {0};
    for (size_t i = 0; i < view->refs.count; i++) {
        outcome->branches += text_after(view->refs.items[i].name, "refs/heads/") != NULL;
        outcome->tags += text_after(view->refs.items[i].name, "refs/tags/") != NULL;
    }
    view_list_tips(view, &tips);
    outcome->complete = tips.count > 0;
    for (size_t i = 0; i < tips.count; i++)
        outcome->complete &= tips.items[i].held_depth == DEPTH_FULL;
    outcome->commits = view->kept.count;
}

static bool has_any_object(struct objects *objects, const struct oids *ids)
{
    for (size_t i = 0; i < ids->count; i++)
        if (objects_find(objects, &ids->items[i]) != OBJECT_ABSENT)
            return true;
    return false;
}

/*
 * An interrupted fetch has written no ref for its commits. `git gc` leaves the same kind of file,
 * so they count only if the clone has no commits of its own, and no other remote.
 */
static void add_interrupted_commits(const struct job *job, struct objects *objects,
                                    struct oids *tips)
{
    const struct clone *clone = job->clone;
    const struct oids *ids = &job->verified.interrupted;
    if (clone->remotes.count != 1 || !clone->has_reflog || clone->made_here.count)
        return;
    for (size_t i = 0; i < ids->count; i++) {
        SCOPED_OBJECT struct object object = {0};
        if (objects_read(objects, &ids->items[i], &object, IGNORE_ERROR) &&
            object.type == OBJECT_COMMIT)
            oids_add(tips, &ids->items[i]);
    }
}

static void keep_common(struct strings *names, const struct strings *others)
{
    SCOPED_STRINGS struct strings before = *names;
    *names = (struct strings){0};
    for (size_t i = 0; i < before.count; i++)
        if (strings_contain(others, before.items[i]))
            strings_add(names, before.items[i]);
}

static void explain_nothing(const struct job *job, const char *url)
{
    const struct clone *clone = job->clone;
    if (clone->has_prerequisites)
        place_skip(job->place, clone->path, url,
                   "adopt the bundle or the clone that has them first",
                   "the bundle needs earlier commits, which the mirror lacks");
    else
        place_skip(job->place, clone->path, url, NULL,
                   "it has no commit that came from this remote");
}

static void adopt_remote(struct job *job, const struct clone_remote *remote, bool is_claimed)
{
    const struct place *place = job->place;
    const struct clone *clone = job->clone;
    const struct repo_name *name = &remote->repo;
    SCOPED char *url = repo_name_display(name);
    CLEANUP(choice_free) struct choice choice = {0};
    SCOPED_WALK struct walk walk = {0};
    struct error error;
    claim_listed_tips(job, name);
    if (!walk_begin(&walk, &job->verified.repository, &error)) {
        place_fail(place, clone->path, url, &error);
        return;
    }
    choice_make(&choice, clone, remote, job->claims, &walk);
    /* Nothing proves that the objects of an unfinished transfer are public. */
    bool is_main = remote == clone->remotes.items;
    const struct oids *more = &(struct oids){0};
    if (is_main && !place->adoption->public) {
        more = &job->verified.unfinished;
        add_interrupted_commits(job, walk.objects, &choice.tips);
    }
    bool is_useful = clone->has_prerequisites
                         ? view_has_content(&choice.view)
                         : more->count || has_any_object(walk.objects, &choice.tips);
    walk_end(&walk);
    if (is_main)
        strings_add_all(&job->left_out, &choice.left_out);
    else
        keep_common(&job->left_out, &choice.left_out);
    if (!is_useful) {
        if (!is_claimed)
            explain_nothing(job, url);
        return;
    }

    claim_submodules(job, name->url, &choice.tips, false);
    struct adopt_outcome outcome = {ADOPT_TAKEN, clone->path, .url = url,
                                    .is_submodule = clone->is_submodule};
    if (!job->verified.interrupted.count &&
        publish_is_needless(place->adoption->mirror, name, &choice)) {
        outcome.state = ADOPT_PRESENT;
    } else if (place->target &&
               !publish_choice(place, name, &job->verified.repository, &choice, more, &error)) {
        place_fail(place, clone->path, url, &error);
        return;
    }
    count_refs(&outcome, &choice.view);
    outcome.lfs_objects = adopt_lfs_objects(job, name, &choice.tips);
    place_report(place, outcome);
}

static bool has_own_clone(const struct clones *clones, const struct repo_name *name)
{
    for (size_t i = 0; i < clones->count; i++)
        for (size_t j = 0; j < clones->items[i].remotes.count; j++)
            if (text_equal(clones->items[i].remotes.items[j].repo.name, name->name))
                return true;
    return false;
}

/*
 * People clone a submodule from a mirror of it. A commit is the same wherever it came from, so it
 * is adopted for the URL that the build will ask, too.
 */
static bool adopt_for_claims(struct job *job)
{
    SCOPED_STRINGS struct strings urls = {0};
    struct objects *objects = objects_open(&job->verified.repository, IGNORE_ERROR);
    for (size_t i = 0; objects && i < job->claims->count; i++) {
        const struct claim *claim = &job->claims->items[i];
        if (objects_find(objects, &claim->commit) != OBJECT_ABSENT &&
            !strings_contain(&urls, claim->repo.url) && !has_own_clone(job->clones, &claim->repo))
            strings_add(&urls, claim->repo.url);
    }
    objects_close(&objects);
    for (size_t i = 0; i < urls.count; i++) {
        struct clone_remote remote = {0};
        if (repo_name_parse(&remote.repo, urls.items[i], IGNORE_ERROR))
            adopt_remote(job, &remote, true);
        repo_name_free(&remote.repo);
    }
    return urls.count > 0;
}

static void report_left_out(const struct job *job)
{
    const struct strings *names = &job->left_out;
    SCOPED_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < MIN(names->count, NAMES_SHOWN); i++)
        buffer_join(&list, i ? ", " : "", names->items[i], NULL);
    if (names->count > NAMES_SHOWN)
        buffer_format(&list, " and %zu more", names->count - NAMES_SHOWN);
    if (names->count)
        place_skip(job->place, job->clone->path, NULL, NULL,
                   "local commits, or commits that are not known to be upstream's: %s", list.data);
}

static void report_damage(const struct job *job)
{
    struct error error;
    if (!job->verified.damaged)
        return;
    error_set(&error, ERROR_UPSTREAM, "%s damaged, so only the intact objects are used",
              text_count(job->verified.damaged, "object file is", "object files are").text);
    error_hint(&error, "the mirror fetches the rest when upstream is reachable");
    place_fail(job->place, job->clone->path, NULL, &error);
}

/* A public adoption must not take its prerequisites from the adopted store. */
static void open_base(struct repository *base, const struct place *place,
                      const struct repo_name *name)
{
    const struct mirror *mirror = place->adoption->mirror;
    const struct store *overlay = place->adoption->public ? NULL : mirror_overlay(mirror);
    repository_init(base, overlay ? overlay : &mirror->store, name);
    if (place->target)
        repository_mark_in_use(base);
}

static void adopt_clone(struct job *job, bool is_last)
{
    const struct place *place = job->place;
    const struct clone *clone = job->clone;
    SCOPED_REPOSITORY struct repository base = {0};
    struct error error;
    bool heeds_claims = !place->adoption->as;
    if (clone->has_prerequisites)
        open_base(&base, place, &clone->remotes.items[0].repo);
    place_announce(place, clone->path);
    /* Even without a remote, a clone may record the commits of submodules, or have them. */
    bool is_worth_reading = clone->remotes.count || job->claims->count || !is_last;
    if (is_worth_reading &&
        !verified_load(&job->verified, place, clone, base.store ? &base : NULL, &error)) {
        place_fail(place, clone->path, NULL, &error);
        return;
    }
    for (size_t i = 0; i < clone->remotes.count; i++)
        adopt_remote(job, &clone->remotes.items[i], false);
    if (!(heeds_claims && is_worth_reading && adopt_for_claims(job)) && !clone->remotes.count)
        place_skip(place, clone->path, NULL, "name the URL with `depmirror adopt PATH --as URL`",
                   "it has no remote with a network URL");
    report_left_out(job);
    report_damage(job);

    SCOPED_OIDS struct oids head = {0};
    oids_add(&head, &clone->head);
    if (!is_last)
        claim_submodules(job,
                         clone->remotes.count ? clone->remotes.items[0].repo.url : NO_URL "a/b/c",
                         &head, true);
}

void repositories_adopt(const struct place *place, const struct clones *clones,
                        struct claims *claims)
{
    for (size_t i = 0; i < clones->count; i++) {
        struct job job = {place, clones, &clones->items[i], .claims = claims};
        adopt_clone(&job, i + 1 == clones->count);
        verified_free(&job.verified);
        strings_free(&job.left_out);
    }
}
