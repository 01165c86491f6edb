#include "depmirror/git/graph/history.h"

uint32_t history_list(struct objects *objects, const struct oid *tip, uint32_t depth,
                      const struct oids *boundary, struct oids *commits)
{
    SCOPED_OIDS struct oids found = {0};
    struct oid peeled;
    enum object_type type;
    if (objects_peel(objects, tip, &peeled, &type) && type == OBJECT_COMMIT)
        oids_add(&found, &peeled);
    uint32_t level = 0;
    for (size_t next = 0; level < depth && next < found.count; level++) {
        for (size_t end = found.count; next < end; next++) {
            SCOPED_OBJECT struct object commit = {0};
            struct oid oid = found.items[next];
            if (objects_find(objects, &oid) == OBJECT_ABSENT ||
                !objects_read(objects, &oid, &commit, IGNORE_ERROR))
                continue;
            oids_add(commits, &oid);
            if (!boundary || !oids_contain(boundary, &oid))
                object_parents(&commit, &found);
        }
    }
    return level;
}
