#include "entry.h"

#include "depmirror/base/child.h"
#include "depmirror/files/answer_record.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/git/update/adopted.h"
#include "depmirror/git/update/update.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/paths.h"
#include "depmirror/store/objects.h"
#include "depmirror/upstream/transfer.h"

#include <stdlib.h>
#include <string.h>

#define SHORTEST_ID 4

struct resolver {
    struct pinning *pinning;
    const struct repository *repository;
    const struct repo_pins *old;  /* or NULL */
    const struct repo_name *name; /* as the lock spells it */
    struct view view;
};

static const struct ref_pin *find_old_pin(const struct resolver *resolver, const char *name)
{
    for (size_t i = 0; resolver->old && i < resolver->old->refs.count; i++)
        if (text_equal(resolver->old->refs.items[i].name, name))
            return &resolver->old->refs.items[i];
    return NULL;
}

static void resolver_free(struct resolver *resolver)
{
    view_free(&resolver->view);
}

static void record_subject(struct pinning *pinning, char *subject)
{
    table_set(&pinning->subjects, subject, pinning);
    free(subject);
}

static const struct oid *pin_current(struct resolver *resolver, const struct view_ref *ref)
{
    bool annotated = !oid_is_zero(&ref->peeled);
    const struct oid *commit = annotated ? &ref->peeled : &ref->oid;
    draft_pin_ref(&resolver->pinning->pins, resolver->name, ref->name, commit,
                  annotated ? &ref->oid : &(struct oid){0});
    return commit;
}

/* An existing pin wins, even if upstream's ref has moved. */
static bool pin_named(struct resolver *resolver, const char *name, struct oid *commit)
{
    const struct ref_pin *old = find_old_pin(resolver, name);
    if (old) {
        *commit = old->commit;
        return true;
    }
    const struct view_ref *ref = view_refs_find(&resolver->view.refs, name);
    if (ref && ref->held_depth)
        *commit = *pin_current(resolver, ref);
    return ref && ref->held_depth;
}

static bool pin_head(struct resolver *resolver, struct oid *commit)
{
    const struct repo_pins *old = resolver->old;
    const char *target = old && old->head ? old->head : resolver->view.head;
    if (!target || find_old_pin(resolver, "HEAD") || !pin_named(resolver, target, commit))
        return pin_named(resolver, "HEAD", commit);
    draft_pin_head(&resolver->pinning->pins, resolver->name, target);
    return true;
}

static bool update(struct resolver *resolver, const struct update *update, struct error *error)
{
    SCOPED_PROGRESS struct progress progress = progress_new();
    const struct policy policy = policy_default(resolver->pinning->mirror);
    bool updated = update_run(&policy, &resolver->repository->name, update, &progress, error);
    return updated;
}

/* An adopted commit is pinned even if upstream cannot confirm it, or complete its history. */
static bool fetch_commit(struct resolver *resolver, const struct oid *commit, struct error *error)
{
    const struct repository *repository = resolver->repository;
    SCOPED_WALK struct walk walk = {0};
    bool opened = walk_begin(&walk, repository, error);
    bool held =
        opened && !repository->adopted && objects_find(walk.objects, commit) == OBJECT_COMPLETE;
    bool is_adopted = opened && (repository->adopted || resolver->view.source == VIEW_ADOPTED) &&
                      walk_holds(&walk, commit, 1, NULL);
    walk_end(&walk);
    SCOPED_UPDATE struct update wanted = {.need.depth = DEPTH_FULL};
    oids_add(&wanted.need.wants, commit);
    return held || update(resolver, &wanted, error) || is_adopted ||
           error_prefix(error, "commit %s", oid_text(commit).hex);
}

/* Refs such as refs/pull/1/head are mirrored only on request. */
static bool pin_nonstandard_ref(struct resolver *resolver, const char *name, struct oid *commit)
{
    SCOPED_UPDATE struct update listing = {.refresh = true};
    if (pin_named(resolver, name, commit))
        return true;
    strings_add(&listing.scope.prefixes, name);
    if (!ref_name_is_valid(name) || view_name_is_standard(name) ||
        !update(resolver, &listing, IGNORE_ERROR))
        return false;
    view_free(&resolver->view);
    const struct view_ref *ref =
        repository_load_view(resolver->repository, &resolver->view, IGNORE_ERROR)
            ? view_refs_find(&resolver->view.refs, name)
            : NULL;
    if (!ref || !fetch_commit(resolver, &ref->oid, IGNORE_ERROR))
        return false;
    *commit = *pin_current(resolver, ref);
    return true;
}

static bool expand_id(struct resolver *resolver, const char *prefix, struct oid *commit)
{
    size_t length = strspn(prefix, "0123456789abcdefABCDEF");
    if (prefix[length] || length < SHORTEST_ID)
        return false;
    for (size_t i = 0; resolver->old && i < resolver->old->commits.count; i++) {
        *commit = resolver->old->commits.items[i];
        if (text_after_nocase(oid_text(commit).hex, prefix))
            return true;
    }
    SCOPED_WORKDIR struct workdir workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    SCOPED_BUFFER struct buffer output = {0};
    SCOPED char *revision = text_format("%s^{commit}", prefix);
    const char *arguments[] = {"git", "rev-parse", "--verify", "--quiet", revision, NULL};
    return repository_workspace(resolver->repository, NULL, &workspace, &environment,
                                IGNORE_ERROR) &&
           child_run(&(struct command){arguments, .environment = environment.items}, &output, NULL,
                     IGNORE_ERROR) == 0 &&
           oid_read(commit, buffer_text(&output));
}

static bool reaches(struct objects *objects, const struct oids *starts, const struct oid *commit)
{
    SCOPED_OIDS struct oids target = {0};
    oids_add(&target, commit);
    return !reach_find_unreached(objects, starts, &target, SIZE_MAX);
}

/* CMake clones first and then checks out the commit, so some pinned ref must contain the commit. */
static bool pin_containing_branch(struct resolver *resolver, const struct oid *commit,
                                  struct error *error)
{
    const struct view *view = &resolver->view;
    SCOPED_OBJECTS struct objects *objects = objects_open(resolver->repository, error);
    SCOPED_OIDS struct oids pinned = {0};
    for (size_t i = 0; resolver->old && i < resolver->old->refs.count; i++)
        oids_add(&pinned, &resolver->old->refs.items[i].commit);
    for (size_t i = 0; i < view->refs.count; i++) {
        const struct view_ref *ref = &view->refs.items[i];
        if ((text_after(ref->name, "refs/tags/") || text_equal(ref->name, view->head)) &&
            !find_old_pin(resolver, ref->name))
            oids_add(&pinned, &ref->oid);
    }
    if (!objects || reaches(objects, &pinned, commit))
        return objects != NULL;

    const char *outdated_branch = NULL;
    for (size_t i = 0; i < view->refs.count; i++) {
        const struct view_ref *ref = &view->refs.items[i];
        SCOPED_OIDS struct oids tip = {0};
        oids_add(&tip, &ref->oid);
        if (!text_after(ref->name, "refs/heads/") || !reaches(objects, &tip, commit))
            continue;
        if (!find_old_pin(resolver, ref->name)) {
            pin_current(resolver, ref);
            return true;
        }
        outdated_branch = ref->name;
    }
    if (!outdated_branch)
        return true;
    error_set(error, ERROR_UPSTREAM, "commit %s is on %s, but is newer than its pin",
              oid_text(commit).hex, outdated_branch);
    return error_hint(error, "move the pins with --update=%s", resolver->repository->display);
}

static bool pin_ref(struct resolver *resolver, const char *ref, struct oid *commit,
                    struct error *error)
{
    if (!oid_parse(commit, ref)) {
        const char *remote = text_after(ref, "origin/");
        SCOPED char *branch = text_format("refs/heads/%s", remote ? remote : ref);
        SCOPED char *tag = text_format("refs/tags/%s", ref);
        SCOPED char *full = text_format("%s%s", text_after(ref, "refs/") ? "" : "refs/", ref);
        bool is_branch = pin_named(resolver, branch, commit);
        if (pin_named(resolver, tag, commit) || is_branch ||
            (strchr(ref, '/') && !remote && pin_nonstandard_ref(resolver, full, commit)))
            return true;
        if (!expand_id(resolver, ref, commit)) {
            error_set(error, ERROR_UPSTREAM, "it has no branch, tag or commit '%s'", ref);
            return error_hint(error, "correct the name, or give a commit's full hash");
        }
    }
    if (!fetch_commit(resolver, commit, error))
        return false;
    draft_pin_commit(&resolver->pinning->pins, resolver->name, commit);
    return pin_containing_branch(resolver, commit, error);
}

bool pin_repository(struct pinning *pinning, const struct repository *repository, const char *ref,
                    struct oid *commit, struct error *error)
{
    const struct repo_pins *old = lock_find_repo(&pinning->mirror->lock, &repository->name);
    CLEANUP(resolver_free)
    struct resolver resolver = {pinning, repository, old,
                                .name = old ? &old->repo : &repository->name};
    if (!repository_load_view(repository, &resolver.view, error))
        return false;
    for (size_t i = 0; i < resolver.view.refs.count; i++) {
        const struct view_ref *each = &resolver.view.refs.items[i];
        if (text_after(each->name, "refs/tags/") && each->held_depth)
            pin_current(&resolver, each);
    }
    /* A recorded build may have pinned branches that a scan cannot find. Pin them again. */
    const struct repo_pins *before = lock_find_repo(&pinning->before, &repository->name);
    for (size_t i = 0; before && i < before->refs.count; i++)
        if (text_after(before->refs.items[i].name, "refs/heads/"))
            pin_named(&resolver, before->refs.items[i].name, &(struct oid){0});
    bool has_head = pin_head(&resolver, commit);
    record_subject(pinning, draft_repo_subject(resolver.name));
    if (ref && !text_equal(ref, "HEAD") && !text_equal(ref, "origin/HEAD"))
        return pin_ref(&resolver, ref, commit, error);
    /* ExternalProject checks out master when no GIT_TAG is given. */
    pin_named(&resolver, "refs/heads/master", has_head ? &(struct oid){0} : commit);
    return has_head || error_set(error, ERROR_UPSTREAM, "it has no default branch");
}

static bool check_hash(const struct stored_file *file, const char *declared, bool pinned,
                       struct error *error)
{
    SCOPED char *name = text_slice(declared, strcspn(declared, ":"));
    char *underscore = strchr(name, '_'); /* CMake writes SHA3_256 */
    if (underscore)
        *underscore = '-';
    const EVP_MD *algorithm = EVP_get_digestbyname(name);
    char hex[PATH_HASH_SIZE];
    if (!algorithm || !path_hash(file->fd, (uint64_t)file->record.size, algorithm, hex)) {
        error_set(error, ERROR_UNSUPPORTED, "cannot compute its %s hash", name);
        return error_hint(error, "declare an MD5, SHA-1, SHA-2 or SHA-3 hash");
    }
    if (text_equal(text_after(declared + strlen(name), ":"), hex))
        return true;
    error_set(error, ERROR_UPSTREAM, "the declared hash is %s, but the file has %s:%s", declared,
              name, hex);
    return error_hint(error, pinned ? "the lock pins other content; --update=URL fetches it again"
                                    : "find out why it changed before you correct the hash");
}

static bool check_not_absent(const struct lock *lock, const struct url *url, struct error *error)
{
    const struct answer_pin *answer = lock_find_answer(lock, url, false);
    if (!answer || !status_is_absence(answer->status))
        return true;
    error_set(error, ERROR_UPSTREAM, "upstream answered %d when the lock was recorded",
              answer->status);
    error->upstream_status = answer->status;
    return error_hint(error, "if the file exists now, pin it with --update=URL");
}

bool pin_file(struct pinning *pinning, const struct dependency *dependency,
              struct stored_file *file, struct error *error)
{
    SCOPED_URL struct url url = {0};
    if (!url_parse(&url, dependency->url, error))
        return false;
    text_replace(&url.user_info, NULL);
    /* Some redirects are stored as redirects. Pin each of them, and the final URL. */
    for (int redirects = 0; redirects <= REDIRECT_LIMIT; redirects++) {
        SCOPED_FILE_REQUEST struct file_request request = {0};
        const struct policy policy = policy_default(pinning->mirror);
        lock_follow_redirects(&pinning->mirror->lock, &url);
        if (!check_not_absent(&pinning->mirror->lock, &url, error))
            return false;
        file_request_init(&request, &policy, &url, &(struct headers){0});
        stored_file_free(file);
        if (!stored_file_find(file, &pinning->mirror->store, &request))
            break;
        if (file->record.status == 200) {
            SCOPED char *bare = url_unsigned(&url);
            if (dependency->hash && !check_hash(file, dependency->hash, request.pin, error))
                return false;
            draft_pin_file(&pinning->pins, request.pin ? request.pin->url : bare,
                           &file->record.hash, (uint64_t)file->record.size);
            if (archive_has_extension(bare))
                uses_add_archive(&pinning->uses, bare, true);
            record_subject(pinning, draft_file_subject(&url));
            return true;
        }
        SCOPED_ANSWER_PIN struct answer_pin redirect = {0};
        if (!answer_record_to_pin(&redirect, &request, &file->record))
            break;
        draft_pin_answer(&pinning->pins, &redirect);
        record_subject(pinning, draft_file_subject(&url));
        const char *location = headers_get(&file->record.headers, "Location");
        url_free(&url);
        if (!location || !url_resolve(&url, &request.url, location, error))
            break;
    }
    return error_set(error, ERROR_LOCAL, "it is not in the mirror");
}

bool pin_is_adopted(const struct mirror *mirror, const struct dependency *dependency)
{
    const struct policy policy = policy_default(mirror);
    SCOPED_URL struct url url = {0};
    SCOPED_REPO_NAME struct repo_name name = {0};
    if (dependency->kind == DEPENDENCY_FILE && url_parse(&url, dependency->url, IGNORE_ERROR)) {
        SCOPED_FILE_REQUEST struct file_request request = {0};
        SCOPED_STORED_FILE struct stored_file file = {0};
        file_request_init(&request, &policy, &url, &(struct headers){0});
        return stored_file_find(&file, &mirror->store, &request) &&
               file.record.checked == FILE_RECORD_UNCONFIRMED;
    }
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    if (!repo_name_parse(&name, dependency->url, IGNORE_ERROR))
        return false;
    update_resolve(&repository, mirror, &name);
    update_overlay_adopted(&repository, &policy);
    return repository.adopted ||
           (repository_load_view(&repository, &view, IGNORE_ERROR) && view.source == VIEW_ADOPTED);
}
