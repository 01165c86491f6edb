#include "depmirror/store/packs.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/store/indexes.h"
#include "depmirror/store/objects.h"
#include "depmirror/store/pack_recover.h"
#include "depmirror/store/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PACK_COUNT_LIMIT 16
#define GIT_DIED 128
#define REUSE_DELTAS "--window=0"
#define FIND_DELTAS "--window=10"

typedef bool publisher(const char *from, const char *to, struct error *error);

/* A git child that writes one pack into a workspace of its own. */
struct builder {
    struct workdir workspace;
    struct strings environment;
    char *pack; /* once built: its path, without the extension */
};

static void builder_free(struct builder *builder)
{
    workdir_remove(&builder->workspace);
    strings_free(&builder->environment);
    free(builder->pack);
}

static bool builder_open(struct builder *builder, const struct repository *repository,
                         struct error *error)
{
    if (!repository_workspace(repository, NULL, &builder->workspace, &builder->environment, error))
        return false;
    SCOPED char *directory = workdir_path(&builder->workspace, "objects/pack");
    return fs_make_directory(directory, error);
}

/* Returns the child's exit status, or -1. */
static int build(struct builder *builder, struct command command, struct error *error)
{
    SCOPED char *objects = workdir_path(&builder->workspace, "objects");
    command.environment = builder->environment.items;
    int status = child_run(&command, NULL, NULL, error);
    if (status != 0)
        return status;

    SCOPED_STRINGS struct strings packs = {0};
    if (!objects_list_packs(objects, &packs, error))
        return -1;
    if (packs.count != 1) {
        error_set(error, ERROR_LOCAL, "git %s wrote %zu packs", command.arguments[1], packs.count);
        return -1;
    }
    builder->pack = text_copy(packs.items[0]);
    return 0;
}

static bool build_from(struct builder *builder, const struct repository *repository,
                       const struct oids *ids, const char *window, struct error *error)
{
    if (!builder_open(builder, repository, error))
        return false;
    SCOPED_BUFFER struct buffer list = {0};
    oids_format(ids, &list);
    SCOPED char *prefix = workdir_path(&builder->workspace, "objects/pack/pack");
    const char *arguments[] = {"git",  "pack-objects", "-q", "--delta-base-offset",
                               window, prefix,         NULL};
    return build(builder, (struct command){arguments, .input = &list}, error) == 0;
}

static bool place_pack(publisher *publish, const char *pack, const char *objects,
                       struct error *error)
{
    static const char *const extensions[] = {"pack", "idx"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        SCOPED char *from = text_format("%s.%s", pack, extensions[i]);
        SCOPED char *to = text_format("%s/pack%s", objects, strrchr(from, '/'));
        if (!publish(from, to, error))
            return false;
    }
    return true;
}

/* The packs are redundant, so it is safe to leave them for a later call. */
static void remove_packs(const struct repository *repository, const struct strings *packs)
{
    static const char *const extensions[] = {"idx", "pack", "rev", "bitmap"};
    struct error error;
    if (!packs->count)
        return;
    SCOPED_FD int exclusion = objects_exclude_readers(repository, &error);
    if (exclusion < 0) {
        log_warning("keeping the redundant packs of %s: %s", repository->display, error.cause);
        return;
    }
    for (size_t i = 0; i < packs->count; i++) {
        for (size_t j = 0; j < COUNT_OF(extensions); j++) {
            SCOPED char *path = text_format("%s.%s", packs->items[i], extensions[j]);
            if (unlink(path) != 0 && errno != ENOENT)
                break; /* an index that stays must keep its pack */
        }
    }
}

/* Sets `rejected` if git failed because of the pack's content. */
static bool index_pack(const struct repository *repository, int fd, bool *rejected,
                       struct oids *staged, struct error *error)
{
    /* No --strict: old histories have malformed commits, and staged packs have missing objects. */
    static const char *const arguments[] = {"git", "index-pack", "--stdin", "--fix-thin", NULL};
    CLEANUP(builder_free) struct builder builder = {0};
    lseek(fd, 0, SEEK_SET);
    int status = builder_open(&builder, repository, error)
                     ? build(&builder, (struct command){arguments, .input_fd = fd}, error)
                     : -1;
    *rejected = status == GIT_DIED && error->kind == ERROR_LOCAL;
    return status == 0 && (!staged || objects_list_pack(builder.pack, staged, error)) &&
           place_pack(publish_move, builder.pack, repository->staging, error);
}

/* A pack that git rejects even after truncation is dropped, which counts as success. */
static bool stage(const struct repository *repository, int fd, bool *intact, struct oids *staged,
                  struct error *error)
{
    bool rejected = true;
    uint32_t count;
    if (!pack_read_object_count(fd, &count, error))
        return false;
    if (*intact && (!count || index_pack(repository, fd, &rejected, staged, error)))
        return true;
    *intact = false;
    if (!rejected || !pack_truncate(fd, &count, error))
        return false;
    if (!count || index_pack(repository, fd, &rejected, staged, error))
        return true;
    if (rejected)
        log_warning("dropped a damaged pack of %s: %s", repository->display, error->cause);
    return rejected;
}

bool packs_stage(const struct repository *repository, const char *path, bool *intact,
                 struct error *error)
{
    return packs_stage_and_list(repository, path, intact, NULL, error);
}

static bool stage_file(const struct repository *repository, const char *path, bool *intact,
                       struct oids *staged, struct error *error)
{
    SCOPED_FD int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || error_errno(error, "cannot open %s", path);
    if (!stage(repository, fd, intact, staged, error))
        return false;
    unlink(path);
    return true;
}

bool packs_stage_and_list(const struct repository *repository, const char *path, bool *intact,
                          struct oids *staged, struct error *error)
{
    bool done = stage_file(repository, path, intact, staged, error);
    /* On a full disk, free the space even though the download is lost. */
    if (!done && error->kind == ERROR_DISK_FULL)
        unlink(path);
    return done;
}

bool packs_stage_served(const struct repository *repository, const char *path, struct error *error)
{
    return stage_file(repository, path, &(bool){true}, NULL, error);
}

bool packs_adopt(const struct repository *repository, const char *objects, struct error *error)
{
    SCOPED_STRINGS struct strings packs = {0};
    bool adopted = objects_list_packs(objects, &packs, error);
    for (size_t i = 0; adopted && i < packs.count; i++)
        adopted = packs_link(repository, packs.items[i], error);
    return adopted;
}

bool packs_link(const struct repository *repository, const char *pack, struct error *error)
{
    return place_pack(publish_link, pack, repository->staging, error);
}

static bool add_to_bare(const struct repository *repository, const char *pack, struct error *error)
{
    bool exists;
    if (!fs_probe(repository->bare, &exists, error))
        return false;
    if (exists)
        return place_pack(publish_link, pack, repository->objects, error);
    SCOPED_WORKDIR struct workdir scratch = {0};
    if (!workdir_scratch(&scratch, repository->store, error))
        return false;
    SCOPED char *new_bare = workdir_path(&scratch, "bare");
    SCOPED char *objects = workdir_path(&scratch, "bare/objects");
    return place_pack(publish_link, pack, objects, error) &&
           repository_create(repository, new_bare, error);
}

/*
 * Finds the staged packs that are redundant once `ids` are in the bare repository. Sets `exact` to
 * one of them that has all of `ids`, if there is one.
 */
static bool find_redundant_packs(const struct repository *repository, const struct oids *ids,
                                 struct strings *redundant, char **exact, struct error *error)
{
    SCOPED_OBJECTS struct objects *objects = objects_open(repository, error);
    SCOPED_STRINGS struct strings packs = {0};
    if (!objects || !objects_list_packs(repository->staging, &packs, error))
        return false;
    for (size_t i = 0; i < packs.count; i++) {
        SCOPED_OIDS struct oids content = {0};
        if (!objects_list_pack(packs.items[i], &content, error))
            return false;
        size_t promoted = 0;
        size_t other = 0;
        for (size_t j = 0; j < content.count && !other; j++) {
            if (oids_contain(ids, &content.items[j]))
                promoted++;
            else
                other += objects_find(objects, &content.items[j]) != OBJECT_COMPLETE;
        }
        if (!other)
            strings_add(redundant, packs.items[i]);
        if (!other && promoted == ids->count)
            text_replace(exact, packs.items[i]);
    }
    return true;
}

bool packs_promote(const struct repository *repository, const struct oids *ids, struct error *error)
{
    SCOPED_STRINGS struct strings redundant = {0};
    SCOPED char *exact = NULL;
    if (!find_redundant_packs(repository, ids, &redundant, &exact, error))
        return false;

    CLEANUP(builder_free) struct builder builder = {0};
    if (!exact && !build_from(&builder, repository, ids, REUSE_DELTAS, error))
        return false;
    if (!add_to_bare(repository, exact ? exact : builder.pack, error))
        return false;
    remove_packs(repository, &redundant);
    return true;
}

static uint64_t pack_size(const char *pack)
{
    SCOPED char *path = text_format("%s.pack", pack);
    return fs_tree_size(path);
}

static int smallest_first(const void *a, const void *b)
{
    uint64_t left = pack_size(*(char *const *)a);
    uint64_t right = pack_size(*(char *const *)b);
    return (left > right) - (left < right);
}

static bool consolidate(const struct repository *repository, const char *objects,
                        const char *window, struct error *error)
{
    SCOPED_STRINGS struct strings packs = {0};
    if (!objects_list_packs(objects, &packs, error))
        return false;
    if (packs.count <= PACK_COUNT_LIMIT)
        return true;
    qsort(packs.items, packs.count, sizeof(char *), smallest_first);

    /* A pack that is much larger than all the smaller ones together is not worth rewriting. */
    SCOPED_OIDS struct oids ids = {0};
    size_t merged = 0;
    for (uint64_t total = 0; merged < packs.count; merged++) {
        uint64_t size = pack_size(packs.items[merged]);
        if (packs.count - merged < PACK_COUNT_LIMIT / 2 && size > 2 * total)
            break;
        if (!objects_list_pack(packs.items[merged], &ids, error))
            return false;
        total += size;
    }

    CLEANUP(builder_free) struct builder builder = {0};
    if (!build_from(&builder, repository, &ids, window, error) ||
        !place_pack(publish_move, builder.pack, objects, error))
        return false;

    SCOPED_STRINGS struct strings replaced = {0};
    for (size_t i = 0; i < merged; i++)
        if (!text_ends_with(packs.items[i], strrchr(builder.pack, '/')))
            strings_add(&replaced, packs.items[i]);
    if (text_equal(objects, repository->objects) && !indexes_drop_bitmap(repository, error))
        return false;
    remove_packs(repository, &replaced);
    return true;
}

bool packs_consolidate(const struct repository *repository, struct error *error)
{
    return consolidate(repository, repository->objects, FIND_DELTAS, error) &&
           consolidate(repository, repository->staging, REUSE_DELTAS, error);
}
