/* Ends a fill: moves complete history from staging to the bare repository, and writes the view. */
#include "depmirror/git/fill/fill.h"

#include "depmirror/base/clock.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/reserve.h"

/* A branch that moved by more commits counts as force-pushed. That only costs a hidden ref. */
#define FAST_FORWARD_LIMIT 5000

static bool is_shallow(const struct view_ref *ref)
{
    return ref->held_depth && ref->held_depth < DEPTH_FULL - 1;
}

/* Returns whether any staged tip has its full history. Adds those objects to `walk->connected`. */
static bool check_connectivity(struct walk *walk, const struct view_refs *refs, bool skip_shallow)
{
    bool any = false;
    for (size_t i = 0; i < refs->count; i++) {
        const struct view_ref *tip = &refs->items[i];
        if (!(skip_shallow && is_shallow(tip)) &&
            objects_find(walk->objects, &tip->oid) == OBJECT_STAGED)
            any |= walk_holds(walk, &tip->oid, DEPTH_FULL, NULL);
    }
    return any;
}

static bool are_all_shallow(const struct view_refs *refs)
{
    for (size_t i = 0; i < refs->count; i++)
        if (!is_shallow(&refs->items[i]))
            return false;
    return refs->count > 0;
}

static bool promote(struct fill *fill, const struct view *listing, struct error *error)
{
    struct walk *walk = &fill->walk;
    SCOPED_VIEW struct view view = {0};
    if (!repository_load_view(fill->repository, &view, error) ||
        !walk_begin(walk, fill->repository, error))
        return false;
    bool any = check_connectivity(walk, &fill->fetched, false);
    /* Shallow tips pile up, and each check reads a whole tree. A shallow fetch that did not
     * complete its own history hardly ever completes theirs. If it does, they are served from
     * staging. */
    bool skip_shallow = !any && are_all_shallow(&fill->fetched);
    any |= check_connectivity(walk, &view.refs, skip_shallow);
    any |= check_connectivity(walk, &view.kept, skip_shallow);
    any |= listing && check_connectivity(walk, &listing->refs, false);

    /* Newest first, as in git's packs. Skip objects that another process has already promoted. */
    SCOPED_OIDS struct oids ids = {0};
    for (size_t i = walk->connected.count; any && i-- > 0;)
        if (objects_find(walk->objects, &walk->connected.items[i]) == OBJECT_STAGED)
            oids_add(&ids, &walk->connected.items[i]);
    walk_end(walk);
    return !any || (packs_promote(fill->repository, &ids, error) &&
                    packs_consolidate(fill->repository, error));
}

/* Sets `ref->held_depth` from the objects, the old view, and what this fill fetched. */
static void set_held_depth(struct fill *fill, const struct view *old, struct view_ref *ref)
{
    enum object_place place = objects_find(fill->walk.objects, &ref->oid);
    if (place != OBJECT_STAGED) {
        ref->held_depth = place == OBJECT_COMPLETE ? DEPTH_FULL : 0;
        return;
    }
    struct oid_text id = oid_text(&ref->oid);
    const struct view_ref *known[] = {view_refs_find(&old->refs, ref->name),
                                      view_refs_find(&old->kept, id.hex),
                                      view_refs_find(&fill->fetched, id.hex)};
    ref->held_depth = 0;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i] && oid_equal(&known[i]->oid, &ref->oid))
            ref->held_depth = MAX(ref->held_depth, MIN(known[i]->held_depth, DEPTH_FULL - 1));
    if (!ref->held_depth)
        ref->held_depth = walk_holds(&fill->walk, &ref->oid, 1, NULL);
}

static bool is_reachable_from(struct objects *objects, const struct oid *start,
                              const struct oid *target)
{
    SCOPED_OIDS struct oids starts = {0};
    SCOPED_OIDS struct oids targets = {0};
    oids_add(&starts, start);
    oids_add(&targets, target);
    return !reach_find_unreached(objects, &starts, &targets, FAST_FORWARD_LIMIT);
}

/* Returns the version of a listed ref that goes into the view, or NULL to leave it out. */
static const struct view_ref *choose_ref(struct fill *fill, const struct view_ref *before,
                                         const struct view_ref *listed, bool is_older)
{
    if (!before)
        return listed->held_depth || !fill->incomplete ? listed : NULL;
    /* Keep the old tip if only it can be served, or if an outdated copy would rewind the ref. */
    bool unservable = !listed->held_depth && before->held_depth &&
                      (fill->incomplete || !text_equal(listed->name, "HEAD"));
    bool behind = fill->from_copy && !oid_equal(&before->oid, &listed->oid) &&
                  ((is_older && before->held_depth) ||
                   is_reachable_from(fill->walk.objects, &before->oid, &listed->oid));
    return unservable || behind ? before : listed;
}

static void merge_refs(struct fill *fill, const struct view *old, const struct view *listing,
                       const struct scope *scope, struct view *view)
{
    for (size_t i = 0; listing && i < listing->refs.count; i++) {
        struct view_ref ref = listing->refs.items[i];
        if (!scope_contains(scope, ref.name))
            continue;
        set_held_depth(fill, old, &ref);
        bool is_older =
            listing->as_of && listing->as_of < view_date(old) && view_name_is_standard(ref.name);
        const struct view_ref *chosen =
            choose_ref(fill, view_refs_find(&old->refs, ref.name), &ref, is_older);
        if (chosen)
            view_refs_add(&view->refs, chosen);
    }
    for (size_t i = 0; i < old->refs.count; i++) {
        struct view_ref ref = old->refs.items[i];
        bool covered = listing && scope_contains(scope, ref.name);
        if (covered && (!fill->from_copy || view_refs_find(&listing->refs, ref.name)))
            continue;
        set_held_depth(fill, old, &ref);
        /* A stale mirror lists all that it can serve. If we lack the tip too, drop the ref. */
        if (!covered || ref.held_depth || !listing->as_of)
            view_refs_add(&view->refs, &ref);
    }
    view_refs_sort(&view->refs);
}

static bool was_fast_forwarded(struct objects *objects, const struct view_ref *before,
                               const struct view *view)
{
    const struct view_ref *after = view_refs_find(&view->refs, before->name);
    return after && after->held_depth == DEPTH_FULL &&
           is_reachable_from(objects, &after->oid, &before->oid);
}

static void add_kept_tip(struct fill *fill, const struct view *old, const struct view_ref *tip,
                         struct view *view)
{
    struct oid_text id = oid_text(&tip->oid);
    struct view_ref ref = *tip;
    enum object_type type;
    set_held_depth(fill, old, &ref);
    ref.name = id.hex;
    /* Do not keep the trees and blobs that a partial clone fetches by id. */
    if (!ref.held_depth || !objects_peel(fill->walk.objects, &ref.oid, &ref.peeled, &type) ||
        (type != OBJECT_COMMIT && oid_equal(&ref.peeled, &ref.oid)))
        return;
    if (oid_equal(&ref.peeled, &ref.oid))
        ref.peeled = (struct oid){0};
    view_refs_add(&view->kept, &ref);
}

static void merge_kept(struct fill *fill, const struct view *old, struct view *view)
{
    SCOPED_OIDS struct oids named = {0};
    for (size_t i = 0; i < view->refs.count; i++)
        oids_add(&named, &view->refs.items[i].oid);

    for (size_t i = 0; i < old->kept.count; i++) {
        struct view_ref tip = old->kept.items[i];
        set_held_depth(fill, old, &tip);
        if (tip.held_depth)
            view_refs_add(&view->kept, &tip);
    }
    for (size_t i = 0; i < fill->fetched.count; i++)
        if (!oids_contain(&named, &fill->fetched.items[i].oid))
            add_kept_tip(fill, old, &fill->fetched.items[i], view);
    for (size_t i = 0; i < old->refs.count; i++) {
        const struct view_ref *before = &old->refs.items[i];
        if (before->held_depth && !oids_contain(&named, &before->oid) &&
            !was_fast_forwarded(fill->walk.objects, before, view))
            add_kept_tip(fill, old, before, view);
    }
    view_refs_sort(&view->kept);
}

bool fill_finish(struct fill *fill, const struct view *listing, const struct scope *scope,
                 struct error *error)
{
    const struct repository *repository = fill->repository;
    if (fill->workdir.path && !promote(fill, listing, error))
        return false;

    SCOPED_WORKDIR struct workdir publishing = {0};
    SCOPED_VIEW struct view old = {0};
    if (!workdir_lock(&publishing, repository->store, WORKDIR_PUBLISH, repository->key, error) ||
        !repository_load_view(repository, &old, error) ||
        !walk_begin(&fill->walk, repository, error) ||
        !objects_open_all_packs(fill->walk.objects, error))
        return false;
    /* A new repository's view is content too, and there is no end to them. */
    if (!old.url && !fill->workdir.path && !reserve_check(repository->store, NULL, 0, error))
        return false;
    /* Drop our listing if a newer one is already published, unless ours covers more refs. */
    bool wider = scope->all || scope->prefixes.count || old.source == VIEW_PARTIAL;
    if (listing && old.checked > listing->checked && old.checked <= clock_wall() && !wider)
        listing = NULL;
    if (listing && fill->restoring && view_date(&old) > view_date(listing))
        listing = NULL;

    const char *known_url = old.url ? old.url : repository->name.url;
    bool current = listing && !fill->incomplete;
    SCOPED_VIEW struct view view = {
        .url = text_copy(listing && listing->url ? listing->url : known_url),
        .head = text_copy(current ? listing->head : old.head),
        .checked = current ? listing->checked : old.checked,
        .checked_all = current && scope->all ? listing->checked : old.checked_all,
        .as_of = current ? listing->as_of : old.as_of,
        .source = current ? listing->source : old.source,
    };
    if (view.as_of)
        view.as_of = MAX(view.as_of, view_date(&old));
    merge_refs(fill, &old, listing, scope, &view);
    merge_kept(fill, &old, &view);
    walk_end(&fill->walk);
    return repository_publish(repository, &view, error);
}
