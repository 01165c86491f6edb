/*
 * Reads a repository's raw git objects, through libgit2.
 *
 * It sees the packs that were there when it was opened, and none is removed while it is open. So
 * keep it briefly, and close it before removing packs yourself.
 */
#pragma once

#include "depmirror/store/repository.h"

enum object_place {
    OBJECT_ABSENT,
    OBJECT_STAGED,   /* here, though what it refers to may not be */
    OBJECT_COMPLETE, /* here with all that it refers to */
};

enum object_type {
    OBJECT_COMMIT = 1,
    OBJECT_TREE,
    OBJECT_BLOB,
    OBJECT_TAG,
};

#define SCOPED_OBJECTS CLEANUP(objects_close)

struct objects *objects_open(const struct repository *repository, struct error *error);
/*
 * The bare repository's objects alone, each taken for staged, so that a walk looks inside them all.
 * Its packs are open from the start, so it may be kept for long.
 */
struct objects *objects_open_in_doubt(const struct repository *repository, struct error *error);
/*
 * Opens every pack now. Otherwise the objects of one that cannot be read seem absent, which is no
 * ground for giving anything up.
 */
bool objects_confirm(struct objects *objects, struct error *error);
/* Accepts a pointer to NULL. */
void objects_close(struct objects **objects);

enum object_place objects_find(struct objects *objects, const struct oid *oid);

struct object {
    enum object_type type;
    const char *data; /* NUL-terminated; NULL for a blob, whose content is never loaded */
    size_t size;
    void *handle;
};

#define SCOPED_OBJECT CLEANUP(object_free)

/* The object must be present. */
bool objects_read(struct objects *objects, const struct oid *oid, struct object *object,
                  struct error *error);
void object_free(struct object *object);
/* Adds the content of a blob that is present, unless it has more than `limit` bytes. */
bool objects_read_small(struct objects *objects, const struct oid *oid, size_t limit,
                        struct buffer *content, struct error *error);

/* What a tag points at, or a commit's tree. */
bool object_target(const struct object *object, struct oid *target);
void object_parents(const struct object *commit, struct oids *parents);

struct tree_entry {
    enum object_type type; /* OBJECT_COMMIT for a submodule */
    const char *name;
    struct oid oid;
};
/* Start with `*offset` at 0. False at the end, which is short of `tree->size` if it is malformed.
 */
bool object_next_entry(const struct object *tree, size_t *offset, struct tree_entry *entry);

/* Follows tags to what is not one. False if something on the way is absent. */
bool objects_peel(struct objects *objects, const struct oid *oid, struct oid *peeled,
                  enum object_type *type);

/* Adds the paths of the packs in an object directory, without ".pack" or ".idx". */
bool objects_list_packs(const char *directory, struct strings *packs, struct error *error);
/* Adds the ids in such a pack. */
bool objects_list_pack(const char *pack, struct oids *ids, struct error *error);
/* Waits until nobody has the objects open, and keeps them out until the descriptor is closed. */
int objects_exclude_readers(const struct repository *repository);
