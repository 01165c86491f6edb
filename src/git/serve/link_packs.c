#include "depmirror/git/serve/link_packs.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const extensions[] = {"pack", "idx"};

/* Returns 0 if Linux or its headers are older than 5.8. */
static uint64_t mount_id(const char *path)
{
#ifdef STATX_MNT_ID
    struct statx status;
    if (statx(AT_FDCWD, path, 0, STATX_MNT_ID, &status) == 0 && (status.stx_mask & STATX_MNT_ID))
        return status.stx_mnt_id;
#endif
    return 0;
}

/* A hard link cannot cross between two mounts, even of one file system. */
static bool can_link_to_here(const char *path)
{
    struct stat here;
    struct stat there;
    return stat(".", &here) == 0 && stat(path, &there) == 0 && here.st_dev == there.st_dev &&
           mount_id(".") == mount_id(path);
}

/* Tries $TMPDIR, then each directory above the working directory. It never uses the working
 * directory itself, because a build may clean it, or need it to be empty. */
static char *place_near_the_build(const struct workdir *scratch)
{
    SCOPED_STRINGS struct strings places = {0};
    const char *temporary = getenv("TMPDIR");
    strings_add(&places, temporary && *temporary == '/' ? temporary : "/tmp");
    SCOPED char *here = getcwd(NULL, 0);
    for (const char *slash = here; slash && (slash = strchr(slash + 1, '/'));)
        strings_add_owned(&places, text_slice(here, (size_t)(slash - here)));

    char *external = NULL;
    for (size_t i = 0; !external && i < places.count; i++)
        if (!text_equal(places.items[i], here) && can_link_to_here(places.items[i]))
            external = workdir_add_external(scratch, places.items[i]);
    return external;
}

void link_packs_open(struct link_packs *link_packs, const struct workdir *scratch)
{
    char *external = can_link_to_here(scratch->path) ? NULL : place_near_the_build(scratch);
    *link_packs =
        (struct link_packs){external ? external : workdir_path(scratch, "copies"), time(NULL) - 2};
}

void link_packs_close(struct link_packs *link_packs)
{
    free(link_packs->directory);
    *link_packs = (struct link_packs){0};
}

static bool check_pinned(const struct git_client *client, const struct oids *wants,
                         struct error *error)
{
    SCOPED_OIDS struct oids named = {0};
    repo_pins_ids(client->pins, &named);
    for (size_t i = 0; i < wants->count; i++)
        if (!oids_contain(&named, &wants->items[i]))
            return error_set(error, ERROR_FORBIDDEN, "no pin names %s",
                             oid_text(&wants->items[i]).hex);
    return true;
}

/* The order of `wants` does not affect the result. */
static char *directory_for(const struct link_packs *link_packs, const struct git_client *client,
                           const struct oids *wants)
{
    SCOPED_STRINGS struct strings ids = {0};
    for (size_t i = 0; i < wants->count; i++)
        strings_add(&ids, oid_text(&wants->items[i]).hex);
    strings_sort(&ids);
    SCOPED_BUFFER struct buffer key = {0};
    buffer_add_text(&key, client->repository.key);
    for (size_t i = 0; i < ids.count; i++)
        buffer_format(&key, " %s", ids.items[i]);
    return text_format("%s/%s", link_packs->directory, digest_of(key.data, key.length).hex);
}

static char *find_pack(const char *directory)
{
    SCOPED_STRINGS struct strings packs = {0};
    objects_list_packs(directory, &packs, IGNORE_ERROR);
    return packs.count == 1 ? text_copy(packs.items[0]) : NULL;
}

/* Any clone can write to a pack through its hard link. The next clone must not get that damage. */
static bool is_untouched(const struct link_packs *link_packs, const char *pack)
{
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        SCOPED char *path = text_format("%s.%s", pack, extensions[i]);
        struct stat status;
        if (stat(path, &status) != 0 || status.st_mtime != link_packs->stamp)
            return false;
    }
    return true;
}

static void stamp(const struct link_packs *link_packs, const char *pack)
{
    const struct timespec times[] = {{.tv_sec = link_packs->stamp}, {.tv_sec = link_packs->stamp}};
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        SCOPED char *path = text_format("%s.%s", pack, extensions[i]);
        utimensat(AT_FDCWD, path, times, 0);
    }
}

/* On success the walk stays open, so that the mirror's packs cannot be removed. */
static bool check_held(const struct git_client *client, const struct oids *wants, struct walk *walk,
                       struct error *error)
{
    if (!walk_begin(walk, &client->repository, error))
        return false;
    for (size_t i = 0; i < wants->count; i++) {
        if (!walk_holds(walk, &wants->items[i], DEPTH_FULL, NULL)) {
            walk_end(walk);
            return error_set(error, ERROR_OFFLINE, "the mirror lacks some history of %s",
                             oid_text(&wants->items[i]).hex);
        }
    }
    return true;
}

static bool fill_mirror(const struct git_client *client, const struct oids *wants,
                        struct error *error)
{
    if (!policy_allows_upstream(client->policy, error))
        return false;
    struct update update = {.need.depth = DEPTH_FULL};
    oids_add_all(&update.need.wants, wants);
    SCOPED_FLIGHT struct flight *flight = update_join(client->policy, &client->repository, &update);
    return flight_wait(flight, (struct flight_wait){0}, error);
}

/* Lists the pinned refs whose objects are present. pack-objects needs them for --include-tag. */
static bool list_present_refs(const struct git_client *client, struct objects *objects,
                              struct view *shown, struct error *error)
{
    git_client_visible_refs(client, false, NULL, shown);
    for (size_t i = 0; i < shown->refs.count; i++) {
        struct view_ref *ref = &shown->refs.items[i];
        struct oid peeled;
        enum object_type type;
        ref->held_depth = objects_peel(objects, &ref->oid, &peeled, &type);
        if (ref->held_depth &&
            !oid_equal(&peeled, oid_is_zero(&ref->peeled) ? &ref->oid : &ref->peeled))
            return error_set(error, ERROR_INPUT, "the pin of %s does not name the commit",
                             ref->name);
    }
    return true;
}

/* git writes a pack in its object directory and then renames it. So `directory` is used as that. */
static bool write_pack(const struct git_client *client, const struct view *shown,
                       const struct oids *wants, const char *directory, struct error *error)
{
    SCOPED_WORKDIR struct workdir workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    if (!repository_workspace(&client->repository, shown, &workspace, &environment, error))
        return false;
    strings_add_owned(&environment, text_format("GIT_OBJECT_DIRECTORY=%s", directory));
    SCOPED char *info = text_format("%s/info", directory);
    SCOPED char *alternates = text_format("%s/alternates", info);
    SCOPED char *source = workdir_path(&workspace, "objects\n");
    SCOPED char *packs = text_format("%s/pack", directory);
    SCOPED char *stem = text_format("%s/pack", packs);
    SCOPED_BUFFER struct buffer revisions = {0};
    oids_format(wants, &revisions);

    /* --window=0 reuses the mirror's deltas, and searches for no new ones. */
    const char *arguments[] = {"git",
                               "pack-objects",
                               "-q",
                               "--revs",
                               "--window=0",
                               "--include-tag",
                               "--delta-base-offset",
                               "--use-bitmap-index",
                               stem,
                               NULL};
    return fs_make_directory(info, error) && fs_make_directory(packs, error) &&
           fs_write(alternates, source, error) &&
           child_run(&(struct command){arguments, environment.items, .input = &revisions}, NULL,
                     NULL, error) == 0;
}

static char *make(const struct link_packs *link_packs, const struct git_client *client,
                  const struct oids *wants, bool fill, const char *directory, struct error *error)
{
    SCOPED_WALK struct walk walk = {0};
    SCOPED_VIEW struct view shown = {0};
    bool held =
        check_held(client, wants, &walk, error) ||
        (fill && fill_mirror(client, wants, error) && check_held(client, wants, &walk, error));
    fs_remove_tree(directory);
    if (!held || !list_present_refs(client, walk.objects, &shown, error) ||
        !write_pack(client, &shown, wants, directory, error)) {
        fs_remove_tree(directory);
        return NULL;
    }
    char *pack = find_pack(directory);
    if (pack)
        stamp(link_packs, pack);
    else
        error_set(error, ERROR_LOCAL, "git left no pack in %s", directory);
    return pack;
}

char *link_packs_get(const struct link_packs *link_packs, const struct git_client *client,
                     const struct oids *wants, bool fill, struct error *error)
{
    SCOPED char *directory = directory_for(link_packs, client, wants);
    SCOPED_WORKDIR struct workdir lock = {0};
    if (!check_pinned(client, wants, error) ||
        !workdir_lock(&lock, &client->policy->mirror->store, WORKDIR_SCRATCH, directory, error))
        return NULL;
    SCOPED char *pack = find_pack(directory);
    if (pack && is_untouched(link_packs, pack))
        return text_copy(pack);
    return make(link_packs, client, wants, fill, directory, error);
}
