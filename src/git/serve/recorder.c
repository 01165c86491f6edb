#include "depmirror/git/serve/recorder.h"

#include "depmirror/base/log.h"
#include "depmirror/base/task.h"
#include "depmirror/git/graph/history.h"
#include "depmirror/store/fetch_depths.h"

#define CLONE_ATTEMPT "clone"
#define MISSING_REF_ATTEMPT "missing ref"

/* The journal's name for a fetch. Only a success with the same wants clears a failure. */
static struct sha256 attempt_of(const struct git_request *request)
{
    SCOPED_BUFFER struct buffer wants = {0};
    if (request)
        oids_format(&request->wants, &wants);
    return digest_of_text(buffer_text(&wants));
}

/* Returns how much history the fetch takes of each commit that it wants, or 0 if it wants none. */
static uint32_t depth_of(const struct git_client *client, const struct git_request *request)
{
    if (request->complex_deepen || (!request->depth && !request->shallows.count))
        return DEPTH_FULL;
    if (request->depth)
        return MIN(request->depth, DEPTH_FULL);
    /* A plain fetch into a shallow clone ends at that clone's oldest commits. */
    SCOPED_OBJECTS struct objects *objects = objects_open(&client->repository, IGNORE_ERROR);
    SCOPED_OIDS struct oids commits = {0};
    uint32_t depth = objects ? 0 : DEPTH_FULL;
    for (size_t i = 0; objects && i < request->wants.count; i++) {
        uint32_t reached = history_list(objects, &request->wants.items[i], DEPTH_FULL,
                                        &request->shallows, &commits);
        depth = MAX(depth, reached);
    }
    return depth;
}

static void record_depth(const struct git_client *client, const struct git_request *request)
{
    const struct mirror *mirror = client->policy->mirror;
    struct fetch_depths_key key = {&mirror->store, mirror->lock_path, &client->repository.name};
    uint32_t depth = mirror->store.read_only || !mirror->lock_path ? 0 : depth_of(client, request);
    struct error error;
    if (depth && !fetch_depths_add(key, &request->wants, depth, mirror->journal->began,
                                   !client->pins, &error))
        log_warning("`export --shallow` may leave out too much of %s: %s",
                    client->repository.display, error.cause);
}

void record_success(const struct git_client *client, const struct git_request *request,
                    enum provenance provenance)
{
    if (!client->policy->mirror->journal)
        return;
    SCOPED char *subject = draft_repo_subject(&client->repository.name);
    journal_note(client->policy->mirror->journal, subject, attempt_of(request).hex, provenance);
    if (!request)
        return;
    journal_note(client->policy->mirror->journal, subject, CLONE_ATTEMPT, provenance);
    journal_cancel_failure(client->policy->mirror->journal, subject, MISSING_REF_ATTEMPT);
    journal_note_arrival(client->policy->mirror->journal, subject);
    if (provenance != PASSED_THROUGH)
        record_depth(client, request);
}

void record_failure(const struct git_client *client, const struct git_request *request,
                    const struct error *error)
{
    if (!client->policy->mirror->journal || !client->repository.key)
        return;
    SCOPED char *subject = draft_repo_subject(&client->repository.name);
    journal_note_failure(client->policy->mirror->journal, subject, attempt_of(request).hex, error);
}

void record_unpinned_fetch(const struct git_client *client, const struct error *error)
{
    if (!client->policy->mirror->journal)
        return;
    struct error failure = *error;
    error_what(&failure, "cannot pin %s", client->repository.display);
    SCOPED char *subject = draft_repo_subject(&client->repository.name);
    journal_note_failure(client->policy->mirror->journal, subject, "pin", &failure);
}

static void pin_ref(struct draft *pins, const struct repo_name *repo, const struct view_ref *ref)
{
    bool annotated = !oid_is_zero(&ref->peeled);
    draft_pin_ref(pins, repo, ref->name, annotated ? &ref->peeled : &ref->oid,
                  annotated ? &ref->oid : NULL);
}

/*
 * Pins the listed refs that the client has written to its repository, if the mirror has their tips.
 * `fetch` is NULL right after a listing. `pinned` gets the tips.
 */
static void pin_listed(const struct git_client *client, const struct git_request *fetch,
                       struct objects *objects, struct draft *pins, struct oids *pinned)
{
    struct journal *journal = client->policy->mirror->journal;
    SCOPED char *subject = draft_repo_subject(&client->repository.name);
    SCOPED_LISTED_REFS struct listed_refs listed = {0};
    SCOPED_LISTED_REFS struct listed_refs left = {0};
    journal_take_listed(journal, subject, &listed);
    for (size_t i = 0; i < listed.count; i++) {
        const struct listed_ref *each = &listed.items[i];
        bool is_used = each->is_named ||
                       (fetch && (fetch->has_haves || oids_contain(&fetch->wants, &each->ref.oid)));
        if (each->may_be_fetch && is_used &&
            objects_find(objects, &each->ref.oid) != OBJECT_ABSENT) {
            pin_ref(pins, &client->repository.name, &each->ref);
            oids_add(pinned, &each->ref.oid);
        } else if (!fetch ||
                   (!each->is_excused_by_fetch && (fetch->has_haves || !each->may_be_clone))) {
            listed_refs_add(&left, each);
        }
    }
    journal_note_listed(journal, subject, &left);
}

static bool matches_pattern(const struct strings *prefixes, const char *name)
{
    /* Most fetches list all tags, but take only those on the history that they get. */
    for (size_t i = 0; i < prefixes->count; i++)
        if (text_after(name, prefixes->items[i]) && text_ends_with(prefixes->items[i], "/") &&
            (prefixes->count == 1 || !text_equal(prefixes->items[i], "refs/tags/")))
            return true;
    return !prefixes->count;
}

/* Adds the refs that the user named, as in `clone -b NAME` or `fetch origin NAME`. git turns each
 * name into six prefixes, and the last of them is "refs/remotes/NAME/HEAD". */
static void find_named_refs(const struct strings *prefixes, struct strings *names)
{
    for (size_t i = 1; i < prefixes->count; i++) {
        const char *name = text_after(prefixes->items[i - 1], "refs/remotes/");
        if (name && text_equal(text_after(prefixes->items[i], prefixes->items[i - 1]), "/HEAD"))
            strings_add(names, name);
    }
}

static bool is_shown(const struct view *shown, const char *name)
{
    static const char *const places[] = {"", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        SCOPED char *full = text_format("%s%s", places[i], name);
        if (view_refs_find(&shown->refs, full))
            return true;
    }
    return text_equal(name, "HEAD") || oid_parse(&(struct oid){0}, name);
}

/* git gives up if it is not shown a ref that the user named. Returns whether that is the case. */
static bool note_missing_ref(const struct git_client *client, const struct strings *names,
                             const struct view *shown, const char *subject)
{
    for (size_t i = 0; i < names->count; i++) {
        if (is_shown(shown, names->items[i]))
            continue;
        struct error error;
        error_set(&error, ERROR_UPSTREAM, "%s has no branch or tag '%s'",
                  client->policy->frozen ? "the lock" : "it", names->items[i]);
        error_hint(&error, client->policy->frozen ? "record the build again without --frozen"
                                                  : "check the name of the branch or tag");
        error_what(&error, "cannot fetch %s", client->repository.display);
        journal_note_failure(client->policy->mirror->journal, subject, MISSING_REF_ATTEMPT, &error);
        return true;
    }
    return false;
}

/* From git 2.49 on, a clone lists refs as a fetch does. With `--branch` it may leave out HEAD. */
static bool may_be_clone(const struct strings *prefixes)
{
    return strings_contain(prefixes, "HEAD") ||
           (prefixes->count > 2 && text_equal(prefixes->items[0], "refs/heads/") &&
            text_equal(prefixes->items[1], "refs/tags/"));
}

static void note_listed(const struct git_client *client, const struct strings *prefixes,
                        const struct view *shown, const char *subject)
{
    bool is_clone = may_be_clone(prefixes);
    struct table pinned = {0};
    for (size_t i = 0; client->pins && i < client->pins->refs.count; i++)
        table_set(&pinned, client->pins->refs.items[i].name, &pinned);
    SCOPED_LISTED_REFS struct listed_refs listed = {0};
    for (size_t i = 0; i < shown->refs.count; i++) {
        const char *name = shown->refs.items[i].name;
        bool is_named = strings_contain(prefixes, name);
        struct listed_ref each = {shown->refs.items[i], is_named, prefixes->count > 0,
                                  !is_named && is_clone, prefixes->count == 0};
        if (!text_equal(name, "HEAD") && !table_get(&pinned, name) &&
            (is_named || matches_pattern(prefixes, name)))
            listed_refs_add(&listed, &each);
    }
    table_free(&pinned, NULL);
    journal_note_listed(client->policy->mirror->journal, subject, &listed);
}

/* The next fetch will belong to a new listing, so it says nothing about the earlier ones. */
static void close_earlier_listings(struct journal *journal, const char *subject)
{
    SCOPED_LISTED_REFS struct listed_refs listed = {0};
    journal_take_listed(journal, subject, &listed);
    for (size_t i = 0; i < listed.count; i++)
        listed.items[i].is_excused_by_fetch = false;
    journal_note_listed(journal, subject, &listed);
}

void record_v0_listing(const struct git_client *client, const struct view *shown)
{
    if (!client->policy->mirror->journal || client->policy->frozen || task_is_postponed())
        return;
    SCOPED char *subject = draft_repo_subject(&client->repository.name);
    note_listed(client, &(struct strings){0}, shown, subject);
}

void record_listing(const struct git_client *client, const struct git_request *request,
                    const struct view *shown)
{
    struct journal *journal = client->policy->mirror->journal;
    const struct strings *prefixes = &request->prefixes;
    if (!journal || task_is_postponed())
        return;
    SCOPED char *subject = draft_repo_subject(&client->repository.name);
    SCOPED_STRINGS struct strings names = {0};
    find_named_refs(prefixes, &names);
    if (note_missing_ref(client, &names, shown, subject) || !shown->refs.count)
        return;
    for (size_t i = 0; i < names.count; i++)
        journal_note_use(journal, &client->repository.name, EVIDENCE_NAMED_REF, names.items[i],
                         NULL);
    close_earlier_listings(journal,
                           subject); /* Only a clone by git before 2.49 asks for these two first. */
    if (prefixes->count >= 2 && text_equal(prefixes->items[0], "HEAD") &&
        text_equal(prefixes->items[1], "refs/heads/")) {
        record_unfinished_clone(client);
        return;
    }
    if (client->policy->frozen)
        return;
    note_listed(client, prefixes, shown, subject);
    /* No fetch may follow, if an earlier fetch of this build has brought the commits. */
    if (journal_look_up(journal, subject, &(enum error_kind){0}) == FROM_NOWHERE)
        return;
    SCOPED_OBJECTS struct objects *objects = objects_open(&client->repository, IGNORE_ERROR);
    SCOPED_DRAFT struct draft pins = {0};
    SCOPED_OIDS struct oids tips = {0};
    if (objects)
        pin_listed(client, NULL, objects, &pins, &tips);
    journal_note_pins(journal, subject, &pins, false);
}

void record_unfinished_clone(const struct git_client *client)
{
    struct error error;
    error_set(&error, ERROR_UPSTREAM, "a clone listed its refs, and then fetched nothing");
    error_hint(&error, "check that the branch or tag that it asks for %s",
               client->policy->frozen ? "is in the lock" : "exists");
    error_what(&error, "cannot fetch %s", client->repository.display);
    SCOPED char *subject = draft_repo_subject(&client->repository.name);
    journal_note_failure(client->policy->mirror->journal, subject, CLONE_ATTEMPT, &error);
}

static bool collect_history(struct objects *objects, const struct git_request *request,
                            struct oids *history, struct error *error)
{
    for (size_t i = 0; i < request->wants.count; i++) {
        struct oid peeled;
        enum object_type type;
        if (objects_peel(objects, &request->wants.items[i], &peeled, &type) &&
            type == OBJECT_COMMIT)
            oids_add(history, &peeled);
    }
    bool deepens = request->depth || request->complex_deepen;
    uint32_t limit = request->depth && !request->complex_deepen ? request->depth : DEPTH_FULL;
    size_t at = 0;
    for (uint32_t depth = 1; depth < limit && at < history->count; depth++) {
        for (size_t level_end = history->count; at < level_end; at++) {
            struct oid oid = history->items[at];
            SCOPED_OBJECT struct object commit = {0};
            if (objects_find(objects, &oid) == OBJECT_ABSENT ||
                (!deepens && oids_contain(&request->shallows, &oid)))
                continue;
            if (!objects_read(objects, &oid, &commit, error))
                return false;
            object_parents(&commit, history);
        }
    }
    return true;
}

/* Whether a ref such as a pull request has the tip of a standard ref. It is then not pinned,
 * because its presence in the view depends on earlier clients. */
static bool is_alias(const struct view *shown, const struct view_ref *ref)
{
    for (size_t i = 0; !view_name_is_standard(ref->name) && i < shown->refs.count; i++)
        if (oid_equal(&shown->refs.items[i].oid, &ref->oid) &&
            view_name_is_standard(shown->refs.items[i].name))
            return true;
    return false;
}

static void pin_refs(const struct git_client *client, const struct git_request *request,
                     struct objects *objects, const struct oids *history, struct draft *pins,
                     struct oids *named)
{
    const struct repo_name *repo = &client->repository.name;
    SCOPED_VIEW struct view shown = {0};
    git_client_visible_refs(client, true, NULL, &shown);
    if (shown.head)
        draft_pin_head(pins, repo, shown.head);
    for (size_t i = 0; i < shown.refs.count; i++) {
        const struct view_ref *ref = &shown.refs.items[i];
        bool annotated = !oid_is_zero(&ref->peeled);
        const struct oid *commit = annotated ? &ref->peeled : &ref->oid;
        bool included = text_after(ref->name, "refs/tags/") && oids_contain(history, commit) &&
                        objects_find(objects, &ref->oid) != OBJECT_ABSENT;
        bool wanted = oids_contain(&request->wants, &ref->oid) && !is_alias(&shown, ref);
        if ((!wanted && !included) || (shown.head && text_equal(ref->name, "HEAD")))
            continue;
        pin_ref(pins, repo, ref);
        oids_add(named, &ref->oid);
    }
}

bool record_pins(const struct git_client *client, const struct git_request *request,
                 struct error *error)
{
    if (!client->policy->mirror->journal || client->policy->frozen)
        return true;
    SCOPED_OBJECTS struct objects *objects = objects_open(&client->repository, error);
    SCOPED_OIDS struct oids history = {0};
    if (!objects || !collect_history(objects, request, &history, error))
        return false;

    SCOPED_DRAFT struct draft pins = {0};
    SCOPED_OIDS struct oids named = {0};
    pin_refs(client, request, objects, &history, &pins, &named);
    pin_listed(client, request, objects, &pins, &named);
    for (size_t i = 0; i < request->wants.count; i++) {
        const struct oid *want = &request->wants.items[i];
        if (oids_contain(&history, want) && !oids_contain(&named, want)) {
            draft_pin_commit(&pins, &client->repository.name, want);
            journal_note_use(client->policy->mirror->journal, &client->repository.name,
                             EVIDENCE_NAMED_COMMIT, NULL, want);
        }
    }
    /* A clone that is shallow already may be asking by id for a commit that has a ref too. */
    if (request->depth == 1 && history.count == 1)
        journal_note_use(client->policy->mirror->journal, &client->repository.name,
                         request->shallows.count ? EVIDENCE_NAMED_COMMIT : EVIDENCE_SHALLOW_CLONE,
                         NULL, history.items);
    SCOPED char *subject = draft_repo_subject(&client->repository.name);
    journal_note_pins(client->policy->mirror->journal, subject, &pins, !request->has_haves);
    return true;
}
