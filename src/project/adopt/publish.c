#include "publish.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/git/graph/extract.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/reserve.h"

#include <stdlib.h>
#include <string.h>

bool publish_is_needless(const struct mirror *mirror, const struct repo_name *name,
                         const struct choice *choice)
{
    SCOPED_REPOSITORY struct repository public = {0};
    SCOPED_VIEW struct view view = {0};
    SCOPED_WALK struct walk walk = {0};
    CLEANUP(view_refs_free) struct view_refs tips = {0};
    repository_init(&public, &mirror->store, name);
    view_list_tips(&choice->view, &tips);
    if (!tips.count || !repository_load_view(&public, &view, IGNORE_ERROR) ||
        view.source == VIEW_ADOPTED || !view.checked || !walk_begin(&walk, &public, IGNORE_ERROR))
        return false;
    for (size_t i = 0; i < choice->view.refs.count; i++)
        if (!view_refs_find(&view.refs, choice->view.refs.items[i].name))
            return false;
    for (size_t i = 0; i < tips.count; i++)
        if (!walk_holds(&walk, &tips.items[i].oid, tips.items[i].held_depth, NULL))
            return false;
    return true;
}

static void add_if_present(struct objects *objects, const struct oid *id, struct oids *found)
{
    if (!oids_contain(found, id) && objects_find(objects, id) != OBJECT_ABSENT)
        oids_add(found, id);
}

/* Lists all that the tips reach, also past objects that are missing elsewhere in a tree. */
static bool list_reachable(const struct repository *verified, const struct oids *tips,
                           struct oids *ids, struct error *error)
{
    SCOPED_OBJECTS struct objects *objects = objects_open(verified, error);
    SCOPED_OIDS struct oids queue = {0};
    if (!objects)
        return false;
    for (size_t i = 0; i < tips->count; i++)
        add_if_present(objects, &tips->items[i], &queue);
    for (size_t next = 0; next < queue.count; next++) {
        SCOPED_OBJECT struct object object = {0};
        SCOPED_OIDS struct oids linked = {0};
        struct oid id = queue.items[next];
        struct tree_entry entry;
        if (!objects_read(objects, &id, &object, error))
            return false;
        oids_add(ids, &id);
        if ((object.type == OBJECT_COMMIT || object.type == OBJECT_TAG) &&
            object_target(&object, &id))
            oids_add(&linked, &id);
        if (object.type == OBJECT_COMMIT)
            object_parents(&object, &linked);
        for (size_t i = 0; i < linked.count; i++)
            add_if_present(objects, &linked.items[i], &queue);
        for (size_t at = 0; object.type == OBJECT_TREE && object_next_entry(&object, &at, &entry);)
            if (entry.type != OBJECT_COMMIT)
                add_if_present(objects, &entry.oid, entry.type == OBJECT_TREE ? &queue : ids);
    }
    return true;
}

static bool list_absent(const struct repository *repository, const struct oids *ids,
                        struct oids *absent, struct error *error)
{
    SCOPED_OBJECTS struct objects *objects = objects_open(repository, error);
    oids_free(absent);
    for (size_t i = 0; objects && i < ids->count; i++)
        if (objects_find(objects, &ids->items[i]) == OBJECT_ABSENT)
            oids_add(absent, &ids->items[i]);
    return objects != NULL;
}

/* A pack with nothing but wanted objects, as that of a fresh clone, need not be indexed again. */
static bool link_whole_packs(const struct repository *repository, const struct repository *verified,
                             const struct oids *ids, struct error *error)
{
    SCOPED_STRINGS struct strings packs = {0};
    bool linked = objects_list_packs(verified->staging, &packs, error);
    for (size_t i = 0; linked && i < packs.count; i++) {
        SCOPED_OIDS struct oids content = {0};
        linked = objects_list_pack(packs.items[i], &content, error);
        size_t wanted = 0;
        while (wanted < content.count && oids_contain(ids, &content.items[wanted]))
            wanted++;
        if (linked && wanted == content.count)
            linked = packs_link(repository, packs.items[i], error);
    }
    return linked;
}

static bool copy_objects(const struct repository *repository, const struct repository *verified,
                         const struct oids *ids, struct error *error)
{
    SCOPED_OIDS struct oids absent = {0};
    if (!list_absent(repository, ids, &absent, error) ||
        !link_whole_packs(repository, verified, &absent, error) ||
        !list_absent(repository, ids, &absent, error))
        return false;
    if (!absent.count)
        return true;
    SCOPED_WORKDIR struct workdir scratch = {0};
    SCOPED_BUFFER struct buffer list = {0};
    if (!workdir_scratch(&scratch, verified->store, error))
        return false;
    SCOPED char *pack = workdir_path(&scratch, "chosen.pack");
    bool intact = true;
    oids_format(&absent, &list);
    return extract_pack(verified, &list, false, pack, error) &&
           reserve_check(repository->store, NULL, fs_tree_size(pack), error) &&
           packs_stage(repository, pack, &intact, error) &&
           (intact || error_set(error, ERROR_LOCAL, "git does not accept the copy of its objects"));
}

static int64_t commit_time(struct objects *objects, const struct oid *id)
{
    SCOPED_OBJECT struct object commit = {0};
    if (objects_find(objects, id) == OBJECT_ABSENT ||
        !objects_read(objects, id, &commit, IGNORE_ERROR) || commit.type != OBJECT_COMMIT)
        return 0;
    const char *line = strstr(commit.data, "\ncommitter ");
    const char *end = line ? memrchr(line + 1, '>', strcspn(line + 1, "\n")) : NULL;
    return end ? strtoll(end + 1, NULL, 10) : 0;
}

static bool reaches(struct objects *objects, const struct oid *from, const struct oid *to)
{
    SCOPED_OIDS struct oids starts = {0};
    SCOPED_OIDS struct oids targets = {0};
    oids_add(&starts, from);
    oids_add(&targets, to);
    return !reach_find_unreached(objects, &starts, &targets, SIZE_MAX);
}

/* Two clones of one repository may have been fetched at different times. */
static bool is_newer(struct objects *objects, const struct view_ref *ref, const struct oid *old)
{
    if (text_after(ref->name, "refs/tags/") || reaches(objects, &ref->oid, old))
        return true;
    return !reaches(objects, old, &ref->oid) &&
           commit_time(objects, &ref->oid) >= commit_time(objects, old);
}

static void merge_refs(struct view *listing, const struct view *chosen, struct objects *objects)
{
    CLEANUP(view_refs_free) struct view_refs added = {0};
    for (size_t i = 0; i < chosen->refs.count; i++) {
        const struct view_ref *ref = &chosen->refs.items[i];
        struct view_ref *old = view_refs_find(&listing->refs, ref->name);
        if (old && listing->source == VIEW_ADOPTED && is_newer(objects, ref, &old->oid))
            *old = (struct view_ref){old->name, ref->oid, ref->peeled, ref->held_depth};
        else if (!view_refs_clash(&listing->refs, ref->name) && !view_refs_clash(&added, ref->name))
            view_refs_add(&added, ref);
    }
    for (size_t i = 0; i < added.count; i++)
        view_refs_add(&listing->refs, &added.items[i]);
    view_refs_sort(&listing->refs);
}

static void set_head(struct view *listing, const struct view *chosen)
{
    if (chosen->head && view_refs_find(&listing->refs, chosen->head))
        text_replace(&listing->head, chosen->head);
    const struct view_ref *source =
        listing->head ? view_refs_find(&listing->refs, listing->head) : NULL;
    /* With no ref at all, git would take the repository for an empty one. */
    if (!listing->refs.count && chosen->kept.count)
        source = chosen->kept.items;
    if (!source)
        return;
    struct view_ref *head = view_refs_find(&listing->refs, "HEAD");
    struct view_ref ref = {head ? head->name : "HEAD", source->oid,
                           .held_depth = source->held_depth};
    if (head)
        *head = ref;
    else
        view_refs_add(&listing->refs, &ref);
    view_refs_sort(&listing->refs);
}

/* Starts the new listing from the refs that stay valid. */
static bool start_listing(struct view *listing, const struct place *place,
                          const struct repository *repository, const struct view *old,
                          struct error *error)
{
    bool is_public = place->adoption->public;
    SCOPED_REPOSITORY struct repository public = {0};
    SCOPED_VIEW struct view upstream = {0};
    repository_init(&public, &place->adoption->mirror->store, &repository->name);
    if (!is_public && !repository_load_view(&public, &upstream, error))
        return false;
    *listing = (struct view){.checked = old->checked, .as_of = old->as_of, .source = old->source};
    /* The adopted store notes when it took the refs. A public view must never count as fresh. */
    if (!is_public || !old->checked)
        *listing =
            (struct view){.checked = is_public ? VIEW_UNDATED : MAX(clock_wall(), old->checked),
                          .source = VIEW_ADOPTED};
    if (!is_public && view_replaces_adopted(&upstream, old))
        return true;
    listing->head = text_copy(old->head);
    for (size_t i = 0; i < old->refs.count; i++)
        view_refs_add(&listing->refs, &old->refs.items[i]);
    return true;
}

bool publish_choice(const struct place *place, const struct repo_name *name,
                    const struct repository *verified, const struct choice *choice,
                    const struct oids *more, struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_PROGRESS struct progress progress = progress_new();
    SCOPED_VIEW struct view old = {0};
    SCOPED_VIEW struct view listing = {0};
    SCOPED_OIDS struct oids ids = {0};
    repository_init(&repository, &place->target->store, name);
    repository_mark_in_use(&repository);
    const struct policy policy = policy_default(place->target);
    CLEANUP(fill_free) struct fill fill = {&policy, &repository, &old, .progress = &progress};
    if (!list_reachable(verified, &choice->tips, &ids, error))
        return false;
    oids_add_all(&ids, more);
    if (!fill_lock(&fill, error) || !repository_load_view(&repository, &old, error) ||
        !copy_objects(&repository, verified, &ids, error) ||
        !start_listing(&listing, place, &repository, &old, error))
        return false;

    struct objects *objects = objects_open(&repository, error);
    if (!objects)
        return false;
    merge_refs(&listing, &choice->view, objects);
    objects_close(&objects);
    if (listing.source == VIEW_ADOPTED)
        set_head(&listing, &choice->view);
    view_list_tips(&choice->view, &fill.fetched);
    return fill_finish(&fill, listing.refs.count ? &listing : NULL, &(struct scope){0}, error);
}
