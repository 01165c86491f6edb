#include "depmirror/git/graph/partial.h"

#include <stdlib.h>

static bool read_as(struct objects *objects, const struct oid *oid, enum object_type type,
                    struct object *object)
{
    struct error ignored;
    return objects_find(objects, oid) != OBJECT_ABSENT &&
           objects_read(objects, oid, object, &ignored) && object->type == type;
}

void partial_add_parents(struct objects *objects, const struct oid *oid, struct oids *parents)
{
    SCOPED_OBJECT struct object commit = {0};
    if (read_as(objects, oid, OBJECT_COMMIT, &commit))
        object_parents(&commit, parents);
}

static bool find_top_tree(struct objects *objects, const struct oid *oid, struct oid *tree)
{
    SCOPED_OBJECT struct object commit = {0};
    return read_as(objects, oid, OBJECT_COMMIT, &commit) && object_target(&commit, tree);
}

/* A commit is on the stack twice: to push its parents, and to be listed after them. */
struct frame {
    struct oid oid;
    bool parents_done;
};

void partial_list_commits(struct walk *walk, const struct oids *tips, struct oids *commits,
                          struct oids *absent)
{
    SCOPED_OIDS struct oids visited = {0};
    ARRAY(struct frame) stack = {0};
    for (size_t i = tips->count; i-- > 0;)
        ARRAY_PUSH(&stack, (struct frame){tips->items[i], false});
    while (stack.count) {
        struct frame frame = stack.items[--stack.count];
        if (frame.parents_done)
            oids_add(commits, &frame.oid);
        if (!oids_add(&visited, &frame.oid) || oids_contain(&walk->connected, &frame.oid))
            continue;
        enum object_place place = objects_find(walk->objects, &frame.oid);
        if (place == OBJECT_ABSENT)
            oids_add(absent, &frame.oid);
        if (place != OBJECT_STAGED)
            continue;
        SCOPED_OIDS struct oids parents = {0};
        partial_add_parents(walk->objects, &frame.oid, &parents);
        ARRAY_PUSH(&stack, (struct frame){frame.oid, true});
        for (size_t i = parents.count; i-- > 0;)
            ARRAY_PUSH(&stack, (struct frame){parents.items[i], false});
    }
    free(stack.items);
}

/* Adds the entries of a tree that are not in `seen` to it, and to `trees` or `blobs`. */
static void add_entries(struct objects *objects, struct oid oid, struct oids *seen,
                        struct oids *trees, struct oids *blobs)
{
    SCOPED_OBJECT struct object tree = {0};
    struct tree_entry entry;
    if (!read_as(objects, &oid, OBJECT_TREE, &tree))
        return;
    for (size_t at = 0; object_next_entry(&tree, &at, &entry);)
        if (entry.type != OBJECT_COMMIT && oids_add(seen, &entry.oid))
            oids_add(entry.type == OBJECT_TREE ? trees : blobs, &entry.oid);
}

static void add_top_trees(struct objects *objects, const struct oids *commits, struct oids *seen,
                          struct oids *trees)
{
    struct oid tree;
    for (size_t i = 0; i < commits->count; i++)
        if (find_top_tree(objects, &commits->items[i], &tree) && oids_add(seen, &tree))
            oids_add(trees, &tree);
}

static void add_all_content(struct objects *objects, const struct oids *commits, struct oids *seen)
{
    SCOPED_OIDS struct oids trees = {0};
    add_top_trees(objects, commits, seen, &trees);
    for (size_t i = 0; i < trees.count; i++)
        add_entries(objects, trees.items[i], seen, &trees, seen);
}

void partial_list_content(struct walk *walk, const struct oids *commits, const struct oids *known,
                          struct partial_content *content)
{
    SCOPED_OIDS struct oids seen = {0};
    SCOPED_OIDS struct oids trees = {0};
    SCOPED_OIDS struct oids blobs = {0};
    add_all_content(walk->objects, known, &seen);
    add_top_trees(walk->objects, commits, &seen, &trees);
    for (size_t i = 0; i < trees.count; i++) {
        struct oid tree = trees.items[i];
        if (objects_find(walk->objects, &tree) == OBJECT_ABSENT) {
            oids_add(&content->missing, &tree);
            content->lacks_trees = true;
        } else if (walk_holds(walk, &tree, DEPTH_FULL, NULL)) {
            oids_add(&content->complete, &tree);
        } else {
            content->incomplete_trees++;
            add_entries(walk->objects, tree, &seen, &trees, &blobs);
        }
    }
    for (size_t i = 0; i < blobs.count; i++) {
        bool absent = objects_find(walk->objects, &blobs.items[i]) == OBJECT_ABSENT;
        oids_add(absent ? &content->missing : &content->complete, &blobs.items[i]);
    }
}

void partial_content_free(struct partial_content *content)
{
    oids_free(&content->complete);
    oids_free(&content->missing);
}

/* A deeper path would not fit in a message. */
#define PATH_DEPTH_LIMIT 128

/* Returns the path of `target` below a tree that is not in `searched`, or NULL. */
static char *find_path(struct objects *objects, const struct oid *oid, const struct oid *target,
                       struct oids *searched, unsigned depth)
{
    SCOPED_OBJECT struct object tree = {0};
    struct tree_entry entry;
    if (depth > PATH_DEPTH_LIMIT || !oids_add(searched, oid) ||
        !read_as(objects, oid, OBJECT_TREE, &tree))
        return NULL;
    for (size_t at = 0; object_next_entry(&tree, &at, &entry);) {
        if (oid_equal(&entry.oid, target))
            return text_format("%s%s", entry.name, entry.type == OBJECT_TREE ? "/" : "");
        SCOPED char *rest = entry.type == OBJECT_TREE
                                ? find_path(objects, &entry.oid, target, searched, depth + 1)
                                : NULL;
        if (rest)
            return text_format("%s/%s", entry.name, rest);
    }
    return NULL;
}

bool partial_locate(struct objects *objects, const struct oids *tips, const struct oid *target,
                    struct location *location)
{
    SCOPED_OIDS struct oids commits = {0};
    SCOPED_OIDS struct oids searched = {0};
    for (size_t i = 0; i < tips->count; i++) {
        struct oid peeled;
        enum object_type type;
        if (objects_peel(objects, &tips->items[i], &peeled, &type))
            oids_add(&commits, &peeled);
    }
    *location = (struct location){0};
    for (size_t i = 0, level_end = 0; i < commits.count && !location->path; i++) {
        if (i == level_end) {
            level_end = commits.count;
            location->depth++;
        }
        struct oid tree;
        location->commit = commits.items[i];
        if (!find_top_tree(objects, &location->commit, &tree))
            continue;
        location->path = oid_equal(&tree, target) ? text_copy("")
                                                  : find_path(objects, &tree, target, &searched, 0);
        partial_add_parents(objects, &location->commit, &commits);
    }
    return location->path != NULL;
}
