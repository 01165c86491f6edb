#include "depmirror/git/graph/walk.h"

#include <stdlib.h>
#include <string.h>

#define TREE_DEPTH_LIMIT 4096

/* One call of walk_gap() or walk_holds(). Without a `gap`, it stops once something is missing. */
struct search {
    struct walk *walk;
    struct gap *gap;
    struct error *error;
    bool failed;
};

void need_free(struct need *need)
{
    oids_free(&need->wants);
    oids_free(&need->boundary);
}

size_t gap_size(const struct gap *gap)
{
    return gap->commits.count + gap->trees.count + gap->blobs.count;
}

const struct oid *gap_first(const struct gap *gap)
{
    if (gap->commits.count)
        return gap->commits.items;
    return gap->trees.count ? gap->trees.items : &gap->blobs.items->oid;
}

static int by_name(const void *left, const void *right)
{
    const struct named_blob *a = left;
    const struct named_blob *b = right;
    if (a->name_hash != b->name_hash)
        return a->name_hash < b->name_hash ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

void gap_sort_blobs(struct gap *gap)
{
    if (gap->blobs.count && !gap->blobs_are_sorted)
        qsort(gap->blobs.items, gap->blobs.count, sizeof(struct named_blob), by_name);
    gap->blobs_are_sorted = true;
}

void gap_free(struct gap *gap)
{
    oids_free(&gap->commits);
    oids_free(&gap->trees);
    free(gap->blobs.items);
    free(gap->staged_blobs.items);
    oids_free(&gap->seen_history);
    oids_free(&gap->seen_content);
    oids_free(&gap->haves);
    oids_free(&gap->shallows);
    oids_free(&gap->partial);
    *gap = (struct gap){0};
}

bool walk_begin(struct walk *walk, const struct repository *repository, struct error *error)
{
    walk_end(walk);
    walk->objects = objects_open(repository, error);
    return walk->objects != NULL;
}

void walk_end(struct walk *walk)
{
    objects_close(&walk->objects);
    oids_free(&walk->incomplete);
}

void walk_free(struct walk *walk)
{
    walk_end(walk);
    oids_free(&walk->connected);
    oids_free(&walk->complete);
}

/* Like objects_find(), but a connected staged object counts as complete. */
static enum object_place place_of(struct walk *walk, const struct oid *oid)
{
    if (oids_contain(&walk->connected, oid) || oids_contain(&walk->complete, oid))
        return OBJECT_COMPLETE;
    enum object_place place = objects_find(walk->objects, oid);
    if (place == OBJECT_COMPLETE)
        oids_add(&walk->complete, oid);
    return place;
}

static bool read_object(struct search *search, const struct oid *oid, struct object *object)
{
    search->failed |= !objects_read(search->walk->objects, oid, object, search->error);
    return !search->failed;
}

static bool malformed(struct search *search, const struct oid *oid)
{
    search->failed = true;
    return error_set(search->error, ERROR_UPSTREAM, "object %s is malformed", oid_text(oid).hex);
}

/* Like git's pack name hash: the last characters count most, so similar files sort together. */
static uint32_t hash_name(const char *name)
{
    uint32_t hash = 0;
    for (; *name; name++)
        hash = hash / 4 + ((uint32_t)(unsigned char)*name << 24);
    return hash;
}

static bool blob_is_present(struct search *search, const struct tree_entry *entry)
{
    struct gap *gap = search->gap;
    if (gap && oids_contain(&gap->seen_content, &entry->oid))
        return false;
    enum object_place place = place_of(search->walk, &entry->oid);
    if (place == OBJECT_STAGED)
        oids_add(&search->walk->connected, &entry->oid);
    if (place == OBJECT_STAGED && gap)
        ARRAY_PUSH(&gap->staged_blobs, (struct named_blob){hash_name(entry->name), 0, entry->oid});
    if (place == OBJECT_ABSENT && gap) {
        oids_add(&gap->seen_content, &entry->oid);
        uint32_t order = (uint32_t)gap->seen_content.count;
        ARRAY_PUSH(&gap->blobs, (struct named_blob){hash_name(entry->name), order, entry->oid});
        gap->blobs_are_sorted = false;
    }
    return place != OBJECT_ABSENT;
}

static bool tree_is_whole(struct search *search, const struct oid *oid, unsigned depth)
{
    struct walk *walk = search->walk;
    struct oids *incomplete = search->gap ? &search->gap->seen_content : &walk->incomplete;
    if (oids_contain(incomplete, oid) || (search->gap && oids_contain(&search->gap->trees, oid)))
        return false;
    enum object_place place = place_of(walk, oid);
    if (place == OBJECT_ABSENT && search->gap)
        oids_add(&search->gap->trees, oid);
    if (place != OBJECT_STAGED)
        return place == OBJECT_COMPLETE;

    SCOPED_OBJECT struct object tree = {0};
    if (!read_object(search, oid, &tree))
        return false;
    if (tree.type != OBJECT_TREE || depth > TREE_DEPTH_LIMIT)
        return malformed(search, oid);
    bool whole = true;
    size_t offset = 0;
    for (struct tree_entry entry;
         (whole || search->gap) && object_next_entry(&tree, &offset, &entry);) {
        if (entry.type == OBJECT_TREE)
            whole &= tree_is_whole(search, &entry.oid, depth + 1);
        else if (entry.type == OBJECT_BLOB)
            whole &= blob_is_present(search, &entry);
    }
    if (whole && offset != tree.size)
        return malformed(search, oid);
    oids_add(whole ? &walk->connected : incomplete, oid);
    return whole;
}

/* The edges from a staged object into history: a commit's parents, or a tag's target. */
struct edges {
    struct oids next;
    enum object_type type;
    bool whole; /* All of the object's trees and blobs are present. */
};

static void edges_free(struct edges *edges)
{
    oids_free(&edges->next);
}

static bool read_edges(struct search *search, const struct oid *oid, struct edges *edges)
{
    SCOPED_OBJECT struct object object = {0};
    struct oid target;
    if (!read_object(search, oid, &object))
        return false;
    *edges = (struct edges){.type = object.type, .whole = true};
    if (object.type == OBJECT_TREE)
        edges->whole = tree_is_whole(search, oid, 0);
    if (object.type == OBJECT_TREE || object.type == OBJECT_BLOB)
        return !search->failed;
    if (!object_target(&object, &target))
        return malformed(search, oid);
    if (object.type == OBJECT_TAG) {
        oids_add(&edges->next, &target);
    } else {
        edges->whole = tree_is_whole(search, &target, 0);
        object_parents(&object, &edges->next);
    }
    return !search->failed;
}

/* The state of a breadth-first walk through history. A level is the commits at one depth. */
struct traversal {
    const struct need *need;
    struct oids visited;
    struct oids whole; /* The commits that have all their trees and blobs. */
    struct oids next_level;
    bool lacking;
};

static void visit(struct search *search, struct traversal *traversal, struct oids *level,
                  struct oid oid, uint32_t depth)
{
    enum object_place place = place_of(search->walk, &oid);
    struct oids *visited = search->gap ? &search->gap->seen_history : &traversal->visited;
    if (place == OBJECT_COMPLETE || (place == OBJECT_STAGED && !oids_add(visited, &oid)))
        return;
    uint32_t limit = traversal->need->depth;
    if (place == OBJECT_ABSENT) {
        traversal->lacking = true;
        if (search->gap && oids_add(&search->gap->commits, &oid))
            search->gap->commit_depth =
                MAX(search->gap->commit_depth, limit == DEPTH_FULL ? limit : limit - depth + 1);
        return;
    }
    CLEANUP(edges_free) struct edges edges = {0};
    if (!read_edges(search, &oid, &edges))
        return;
    traversal->lacking |= !edges.whole;
    if (edges.type == OBJECT_TAG)
        oids_add_all(level, &edges.next);
    if (edges.type == OBJECT_COMMIT && edges.whole)
        oids_add(&traversal->whole, &oid);
    else if (edges.type == OBJECT_COMMIT && search->gap)
        oids_add(&search->gap->partial, &oid);
    if (edges.type == OBJECT_COMMIT && depth < limit &&
        !oids_contain(&traversal->need->boundary, &oid))
        oids_add_all(&traversal->next_level, &edges.next);
}

static void list_haves(struct search *search, const struct oids *whole)
{
    SCOPED_OIDS struct oids implied = {0};
    for (size_t i = 0; i < whole->count; i++) {
        SCOPED_OBJECT struct object commit = {0};
        SCOPED_OIDS struct oids parents = {0};
        if (!read_object(search, &whole->items[i], &commit))
            return;
        object_parents(&commit, &parents);
        bool shallow = false;
        for (size_t j = 0; j < parents.count; j++)
            shallow |= !oids_contain(whole, &parents.items[j]) &&
                       place_of(search->walk, &parents.items[j]) != OBJECT_COMPLETE;
        if (shallow)
            oids_add(&search->gap->shallows, &whole->items[i]);
        else
            oids_add_all(&implied, &parents);
    }
    for (size_t i = 0; i < whole->count; i++)
        if (!oids_contain(&implied, &whole->items[i]))
            oids_add(&search->gap->haves, &whole->items[i]);
}

static void descend(struct search *search, struct traversal *traversal)
{
    for (uint32_t depth = 1; traversal->next_level.count && (search->gap || !traversal->lacking);
         depth++) {
        SCOPED_OIDS struct oids level = traversal->next_level;
        traversal->next_level = (struct oids){0};
        for (size_t i = 0; i < level.count && !search->failed; i++)
            visit(search, traversal, &level, level.items[i], depth);
        if (search->gap && !traversal->lacking)
            search->gap->whole_depth = depth;
    }
}

/* Returns whether nothing is missing. */
static bool traverse(struct search *search, const struct need *need)
{
    struct traversal traversal = {.need = need};
    /*
     * Where depth does not count, one want is finished before the next. Then neighbours in the gap
     * are neighbours in history, which upstream can send as deltas against each other.
     */
    for (size_t i = 0; i < need->wants.count; i++) {
        oids_add(&traversal.next_level, &need->wants.items[i]);
        if (need->depth == DEPTH_FULL || i + 1 == need->wants.count)
            descend(search, &traversal);
    }
    if (search->gap && !search->gap->is_updated && traversal.lacking && !search->failed)
        list_haves(search, &traversal.whole);
    oids_free(&traversal.visited);
    oids_free(&traversal.whole);
    oids_free(&traversal.next_level);
    return !traversal.lacking && !search->failed;
}

bool walk_gap(struct walk *walk, const struct need *need, struct gap *gap, struct error *error)
{
    struct search search = {walk, gap, .error = error};
    gap_free(gap);
    traverse(&search, need);
    return !search.failed;
}

/* Moves the ids that have arrived from `ids` to `taken`. */
static void take_arrived(struct oids *ids, const struct oids *arrived, struct oids *taken)
{
    for (size_t i = 0; i < ids->count; i++)
        if (oids_contain(arrived, &ids->items[i]))
            oids_add(taken, &ids->items[i]);
    if (!taken->count)
        return;
    SCOPED_OIDS struct oids before = *ids;
    *ids = (struct oids){0};
    for (size_t i = 0; i < before.count; i++)
        if (!oids_contain(taken, &before.items[i]))
            oids_add(ids, &before.items[i]);
}

/* Blobs are requested from the front of the list, so the search mostly ends early. */
static size_t drop_arrived_blobs(struct gap *gap, const struct oids *arrived)
{
    struct named_blob *blobs = gap->blobs.items;
    size_t dropped = 0;
    size_t at = 0;
    for (; at < gap->blobs.count && dropped < arrived->count; at++) {
        if (oids_contain(arrived, &blobs[at].oid)) {
            ARRAY_PUSH(&gap->staged_blobs, blobs[at]);
            dropped++;
        } else {
            blobs[at - dropped] = blobs[at];
        }
    }
    if (dropped)
        memmove(blobs + at - dropped, blobs + at, (gap->blobs.count - at) * sizeof(*blobs));
    gap->blobs.count -= dropped;
    return dropped;
}

bool walk_update_gap(struct walk *walk, const struct need *need, const struct oids *arrived,
                     struct gap *gap, size_t *gained, struct error *error)
{
    SCOPED_OIDS struct oids commits = {0};
    SCOPED_OIDS struct oids trees = {0};
    take_arrived(&gap->commits, arrived, &commits);
    take_arrived(&gap->trees, arrived, &trees);
    *gained = commits.count + trees.count + drop_arrived_blobs(gap, arrived);
    /* Only a walk from the wants knows the depth of each commit. */
    if (!gap->seen_history.count || (commits.count && need->depth != DEPTH_FULL))
        return walk_gap(walk, need, gap, error);

    struct search search = {walk, gap, .error = error};
    gap->is_updated = true;
    for (size_t i = 0; i < trees.count && !search.failed; i++)
        tree_is_whole(&search, &trees.items[i], 0);
    traverse(&search, &(struct need){commits, DEPTH_FULL, need->boundary});
    return !search.failed && (gap_size(gap) || walk_gap(walk, need, gap, error));
}

/* Checks a tip's full history. Depth-first order lets it cache the result for each commit, so a
 * thousand tags cost one walk. */
static bool history_is_connected(struct search *search, const struct oid *tip)
{
    struct walk *walk = search->walk;
    ARRAY(struct oid) path = {0};
    bool connected = true;
    ARRAY_PUSH(&path, *tip);
    while (connected && path.count) {
        struct oid oid = path.items[path.count - 1];
        enum object_place place = place_of(walk, &oid);
        CLEANUP(edges_free) struct edges edges = {0};
        connected = place == OBJECT_COMPLETE ||
                    (place == OBJECT_STAGED && !oids_contain(&walk->incomplete, &oid) &&
                     read_edges(search, &oid, &edges) && edges.whole);
        size_t unchecked = 0;
        while (unchecked < edges.next.count &&
               place_of(walk, &edges.next.items[unchecked]) == OBJECT_COMPLETE)
            unchecked++;
        if (connected && unchecked < edges.next.count) {
            ARRAY_PUSH(&path, edges.next.items[unchecked]);
        } else if (connected) {
            if (place == OBJECT_STAGED)
                oids_add(&walk->connected, &oid);
            path.count--;
        }
    }
    for (size_t i = 0; i < path.count; i++)
        oids_add(&walk->incomplete, &path.items[i]);
    free(path.items);
    return connected;
}

bool walk_holds(struct walk *walk, const struct oid *want, uint32_t depth,
                const struct oids *boundary)
{
    enum object_place place = place_of(walk, want);
    if (place != OBJECT_STAGED)
        return place == OBJECT_COMPLETE;
    struct error ignored;
    struct search search = {walk, .error = &ignored};
    if (depth == DEPTH_FULL && (!boundary || !boundary->count))
        return history_is_connected(&search, want);

    struct need need = {.depth = depth, .boundary = boundary ? *boundary : (struct oids){0}};
    oids_add(&need.wants, want);
    bool held = traverse(&search, &need);
    oids_free(&need.wants);
    return held;
}
