#include "depmirror/store/objects.h"

#include "depmirror/base/fs.h"
#include "pack_ids.h"

#include <errno.h>
#include <fcntl.h>
#include <git2.h>
#include <git2/sys/odb_backend.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#if LIBGIT2_VER_MAJOR == 0 && LIBGIT2_VER_MINOR < 28 /* as in Kylin V10 and UOS 20 */
#define git_error_last giterr_last
#define git_object_t git_otype
#define GIT_OBJECT_BLOB GIT_OBJ_BLOB
#endif

#define TAG_CHAIN_LIMIT 64
/* In a pack's index, the count of objects ends the header, and their ids follow. */
#define INDEX_COUNT_OFFSET (8 + 255 * 4)

/* Most handles are for a few look-ups, which do not pay for mapping each index. */
#define LOOKUPS_BEFORE_MAPPING 256

struct pack {
    char *index;
    enum object_place place;
    git_odb *database;
    git_odb_backend *backend; /* belongs to its database */
    struct pack_ids ids;
};

struct objects {
    ARRAY(int) locks;
    ARRAY(struct pack) packs;
    size_t lookups;
};

static void start_library(void)
{
    INVARIANT(git_libgit2_init() > 0);
    /* index-pack has hashed every object, and a walk reads each once. */
    git_libgit2_opts(GIT_OPT_ENABLE_STRICT_HASH_VERIFICATION, 0);
    git_libgit2_opts(GIT_OPT_ENABLE_CACHING, 0);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_SIZE, (size_t)16 << 20);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_MAPPED_LIMIT, (size_t)256 << 20);
}

static git_odb *new_database(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    git_odb *database;
    INVARIANT(git_odb_new(&database) == 0);
    return database;
}

static bool library_failure(const char *subject, struct error *error)
{
    const git_error *last = git_error_last();
    error_set(error, ERROR_LOCAL, "cannot read %s: %s", subject, last ? last->message : "unknown");
    return error_hint(error, "the mirror may be damaged; " STORE_REPAIR_HINT);
}

static git_oid library_id(const struct oid *oid)
{
    git_oid id = {0};
    memcpy(id.id, oid->bytes, OID_SIZE);
    return id;
}

bool objects_list_packs(const char *directory, struct strings *packs, struct error *error)
{
    SCOPED char *path = text_format("%s/pack", directory);
    SCOPED_STRINGS struct strings names = {0};
    if (!fs_list_checked(path, &names, error))
        return false;
    /* The .idx file is added last and removed first, so it marks a complete pack. */
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (text_after(name, "pack-") && text_ends_with(name, ".idx"))
            strings_add_owned(packs, text_format("%s/%.*s", path, (int)strlen(name) - 4, name));
    }
    return true;
}

/* Each pack gets its own backend. libgit2's directory backend would rescan at every miss. */
static git_odb_backend *add_pack(git_odb *database, const char *index, struct error *error)
{
    git_odb_backend *backend;
    if (git_odb_backend_one_pack(&backend, index) != 0) {
        library_failure(index, error);
        return NULL;
    }
    INVARIANT(git_odb_add_backend(database, backend, 1) == 0);
    return backend;
}

static bool add_packs(struct objects *objects, enum object_place place, const char *directory,
                      struct error *error)
{
    SCOPED_STRINGS struct strings packs = {0};
    bool added = objects_list_packs(directory, &packs, error);
    for (size_t i = 0; added && i < packs.count; i++) {
        char *index = text_format("%s.idx", packs.items[i]);
        struct pack pack = {index, place, .database = new_database()};
        pack.backend = add_pack(pack.database, index, error);
        ARRAY_PUSH(&objects->packs, pack);
        added = pack.backend != NULL;
    }
    return added;
}

/* The staging directory serves as the lock: it exists before the first pack does, and it stays. */
int objects_exclude_readers(const struct repository *repository, struct error *error)
{
    /* A copy of the store may lack its empty directories. */
    return fs_exists(repository->staging) || fs_make_directory(repository->staging, error)
               ? fs_lock_directory(repository->staging, LOCK_EX, error)
               : -1;
}

static bool lock_for_reading(struct objects *objects, const struct repository *repository,
                             struct error *error)
{
    struct error failure;
    int lock = fs_lock_directory(repository->staging, LOCK_SH, &failure);
    if (lock < 0 && errno != ENOENT) {
        *error = failure;
        return false;
    }
    ARRAY_PUSH(&objects->locks, lock);
    return true;
}

static void unlock(struct objects *objects)
{
    while (objects->locks.count)
        fs_close(&objects->locks.items[--objects->locks.count]);
}

struct objects *objects_open(const struct repository *repository, struct error *error)
{
    struct objects *objects = NEW(struct objects);
    for (; objects && repository; repository = repository->alternate)
        if (!lock_for_reading(objects, repository, error) ||
            !add_packs(objects, OBJECT_STAGED, repository->staging, error) ||
            !add_packs(objects, OBJECT_COMPLETE, repository->objects, error))
            objects_close(&objects);
    return objects;
}

struct objects *objects_open_for_fsck(const struct repository *repository, struct error *error)
{
    struct objects *objects = NEW(struct objects);
    bool opened = lock_for_reading(objects, repository, error) &&
                  add_packs(objects, OBJECT_STAGED, repository->objects, error) &&
                  objects_open_all_packs(objects, error);
    unlock(objects);
    if (!opened)
        objects_close(&objects);
    return objects;
}

/* libgit2 opens a pack and its index when it first finds an object there, and keeps them open. */
static bool open_pack(const struct pack *pack, struct error *error)
{
    SCOPED_FD int fd = open(pack->index, O_RDONLY | O_CLOEXEC);
    struct {
        uint32_t count;
        struct oid first;
    } start;
    if (fd < 0 || !fs_read_at(fd, &start, sizeof(start), INDEX_COUNT_OFFSET))
        return error_errno(error, "cannot read %s", pack->index) ||
               error_hint(error, STORE_REPAIR_HINT);
    git_oid id = library_id(&start.first);
    return !start.count || pack->backend->exists(pack->backend, &id) == 1 ||
           library_failure(pack->index, error);
}

bool objects_open_all_packs(struct objects *objects, struct error *error)
{
    for (size_t i = 0; i < objects->packs.count; i++)
        if (!open_pack(&objects->packs.items[i], error))
            return false;
    return true;
}

void objects_close(struct objects **objects)
{
    if (!*objects)
        return;

    unlock(*objects);
    free((*objects)->locks.items);
    for (size_t i = 0; i < (*objects)->packs.count; i++) {
        struct pack *pack = &(*objects)->packs.items[i];
        git_odb_free(pack->database);
        pack_ids_close(&pack->ids);
        free(pack->index);
    }
    free((*objects)->packs.items);
    free(*objects);
    *objects = NULL;
}

/* Prefers a pack of the bare repository. Returns NULL if no pack has the object. */
static const struct pack *find_pack(struct objects *objects, const struct oid *oid)
{
    static const enum object_place places[] = {OBJECT_COMPLETE, OBJECT_STAGED};
    if (++objects->lookups == LOOKUPS_BEFORE_MAPPING)
        for (size_t i = 0; i < objects->packs.count; i++)
            pack_ids_open(&objects->packs.items[i].ids, objects->packs.items[i].index);
    git_oid id = library_id(oid);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        for (size_t j = 0; j < objects->packs.count; j++) {
            const struct pack *pack = &objects->packs.items[j];
            if (pack->place == places[i] && pack_ids_may_contain(&pack->ids, oid) &&
                pack->backend->exists(pack->backend, &id) == 1)
                return pack;
        }
    }
    return NULL;
}

enum object_place objects_find(struct objects *objects, const struct oid *oid)
{
    const struct pack *pack = find_pack(objects, oid);
    return pack ? pack->place : OBJECT_ABSENT;
}

static git_odb *database_with(struct objects *objects, const struct oid *oid, struct error *error)
{
    const struct pack *pack = find_pack(objects, oid);
    if (pack)
        return pack->database;
    error_set(error, ERROR_LOCAL, "cannot read %s: no readable pack has it", oid_text(oid).hex);
    error_hint(error, "the mirror may be damaged; " STORE_REPAIR_HINT);
    return NULL;
}

bool objects_read(struct objects *objects, const struct oid *oid, struct object *object,
                  struct error *error)
{
    git_oid id = library_id(oid);
    git_odb *database = database_with(objects, oid, error);
    git_object_t type;
    git_odb_object *content = NULL;
    *object = (struct object){0};
    if (!database)
        return false;
    if (git_odb_read_header(&object->size, &type, database, &id) != 0 ||
        (type != GIT_OBJECT_BLOB && git_odb_read(&content, database, &id) != 0))
        return library_failure(oid_text(oid).hex, error);
    object->type = (enum object_type)type;
    object->data = content ? git_odb_object_data(content) : NULL;
    object->handle = content;
    return true;
}

bool objects_read_small(struct objects *objects, const struct oid *oid, size_t limit,
                        struct buffer *content, struct error *error)
{
    SCOPED_OBJECT struct object object = {0};
    if (!objects_read(objects, oid, &object, error))
        return false;
    if (object.type != OBJECT_BLOB || object.size > limit)
        return true;
    git_oid id = library_id(oid);
    git_odb_object *blob = NULL;
    git_odb *database = database_with(objects, oid, error);
    if (!database)
        return false;
    if (git_odb_read(&blob, database, &id) != 0)
        return library_failure(oid_text(oid).hex, error);
    buffer_add(content, git_odb_object_data(blob), git_odb_object_size(blob));
    git_odb_object_free(blob);
    return true;
}

void object_free(struct object *object)
{
    git_odb_object_free(object->handle);
    *object = (struct object){0};
}

/* Reads a "WORD ID" line, and returns the next. */
static const char *read_link(const char *line, const char *word, struct oid *oid)
{
    const char *rest = line ? text_after(line, word) : NULL;
    rest = rest ? oid_read(oid, rest) : NULL;
    return rest && *rest == '\n' ? rest + 1 : NULL;
}

bool object_target(const struct object *object, struct oid *target)
{
    return read_link(object->data, object->type == OBJECT_TAG ? "object " : "tree ", target);
}

void object_parents(const struct object *commit, struct oids *parents)
{
    struct oid oid;
    const char *line = read_link(commit->data, "tree ", &oid);
    while ((line = read_link(line, "parent ", &oid)))
        oids_add(parents, &oid);
}

bool object_next_entry(const struct object *tree, size_t *offset, struct tree_entry *entry)
{
    const char *at = tree->data + *offset;
    const char *end = tree->data + tree->size;
    unsigned mode = 0;
    for (; at < end && *at >= '0' && *at <= '7'; at++)
        mode = mode << 3 | (unsigned)(*at - '0');
    const char *name_end = at < end && *at == ' ' ? memchr(at, '\0', (size_t)(end - at)) : NULL;
    if (!name_end || end - name_end <= OID_SIZE)
        return false;

    unsigned kind = mode & 0170000;
    entry->type = kind == 0040000                      ? OBJECT_TREE
                  : kind == 0100000 || kind == 0120000 ? OBJECT_BLOB
                                                       : OBJECT_COMMIT;
    entry->name = at + 1;
    memcpy(entry->oid.bytes, name_end + 1, OID_SIZE);
    *offset = (size_t)(name_end + 1 + OID_SIZE - tree->data);
    return true;
}

bool objects_peel(struct objects *objects, const struct oid *oid, struct oid *peeled,
                  enum object_type *type)
{
    *peeled = *oid;
    for (int links = 0; links < TAG_CHAIN_LIMIT; links++) {
        SCOPED_OBJECT struct object object = {0};
        struct error error;
        if (objects_find(objects, peeled) == OBJECT_ABSENT ||
            !objects_read(objects, peeled, &object, &error))
            return false;
        *type = object.type;
        if (object.type != OBJECT_TAG)
            return true;
        if (!object_target(&object, peeled))
            return false;
    }
    return false;
}

static int collect_id(const git_oid *id, void *ids)
{
    struct oid oid;
    memcpy(oid.bytes, id->id, OID_SIZE);
    oids_add(ids, &oid);
    return 0;
}

bool objects_list_pack(const char *pack, struct oids *ids, struct error *error)
{
    git_odb *database = new_database();
    SCOPED char *index = text_format("%s.idx", pack);
    bool listed = add_pack(database, index, error) &&
                  (git_odb_foreach(database, collect_id, ids) == 0 || library_failure(pack, error));
    git_odb_free(database);
    return listed;
}
