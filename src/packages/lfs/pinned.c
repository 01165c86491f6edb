/* Decides whether a lock's commits point to an LFS object, with a bounded cache of their pointers.
 */
#include "depmirror/git/update/update.h"
#include "depmirror/packages/lfs/name.h"
#include "depmirror/packages/lfs/pointers.h"

#include "depmirror/git/update/adopted.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* About 20 MB. An entry weighs as much as ENTRY_WEIGHT names, plus its own names. */
#define WEIGHT_LIMIT 500000
#define ENTRY_WEIGHT 16

/* The pointers in what one lock pins of one repository. A commit's pointers never change. */
struct entry {
    TAILQ_ENTRY(entry) link;
    const char *key;    /* The table owns it. */
    struct sha256 pins; /* A hash of the pinned commits. */
    struct oids names;  /* See short_name(). */
    bool incomplete;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table entries;
static TAILQ_HEAD(, entry) by_use = TAILQ_HEAD_INITIALIZER(by_use); /* The most recent is last. */
static size_t weight;

/* A search reads whole trees. Requests that need one take turns, and cached answers do not wait. */
static pthread_mutex_t search_mutex = PTHREAD_MUTEX_INITIALIZER;

/* The first 160 bits of a name's SHA-256, which take a tenth of its memory. */
static struct oid short_name(const char *name)
{
    struct oid id;
    INVARIANT(oid_read(&id, digest_of_text(name).hex));
    return id;
}

static void remove_entry(struct entry *entry)
{
    weight -= ENTRY_WEIGHT + entry->names.count;
    TAILQ_REMOVE(&by_use, entry, link);
    table_remove(&entries, entry->key);
    oids_free(&entry->names);
    free(entry);
}

/* Returns whether the cache knows the answer. */
static bool look_up(const char *key, const struct sha256 *pins, const struct oid *name,
                    bool *pinned)
{
    pthread_mutex_lock(&mutex);
    struct entry *entry = table_get(&entries, key);
    bool current = entry && text_equal(entry->pins.hex, pins->hex);
    *pinned = current && oids_contain(&entry->names, name);
    bool known = *pinned || (current && !entry->incomplete);
    if (known) {
        TAILQ_REMOVE(&by_use, entry, link);
        TAILQ_INSERT_TAIL(&by_use, entry, link);
    }
    pthread_mutex_unlock(&mutex);
    return known;
}

/* Takes over `entry`, which replaces that of an earlier version of the lock. */
static void remember(const char *key, struct entry *entry)
{
    pthread_mutex_lock(&mutex);
    struct entry *old = table_get(&entries, key);
    if (old)
        remove_entry(old);
    weight += ENTRY_WEIGHT + entry->names.count;
    while (weight > WEIGHT_LIMIT && entries.count)
        remove_entry(TAILQ_FIRST(&by_use));
    entry->key = table_set(&entries, key, entry);
    TAILQ_INSERT_TAIL(&by_use, entry, link);
    pthread_mutex_unlock(&mutex);
}

static struct entry *search(const struct repository *repository, const struct oids *commits)
{
    SCOPED_LFS_POINTERS struct lfs_pointers pointers = {0};
    struct entry *entry = NEW(struct entry);
    entry->incomplete =
        !lfs_pointers_find(&pointers, repository, commits, IGNORE_ERROR) || pointers.incomplete;
    for (size_t i = 0; i < pointers.count; i++) {
        struct oid name = short_name(pointers.items[i].url);
        oids_add(&entry->names, &name);
    }
    return entry;
}

static bool is_pinned_by(const struct mirror *mirror, const struct repo_pins *pins,
                         const char *name)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_OIDS struct oids commits = {0};
    const struct policy policy = policy_default(mirror);
    update_resolve(&repository, mirror, &pins->repo);
    update_overlay_adopted(&repository, &policy);
    repo_pins_targets(pins, &commits);
    if (!commits.count || !repository_exists(&repository))
        return false;
    SCOPED char *key =
        text_format("%s\n%s", repository.bare, mirror->lock_path ? mirror->lock_path : "");
    struct sha256 hash = digest_of(commits.items, commits.count * sizeof(struct oid));
    struct oid wanted = short_name(name);
    bool pinned;
    if (look_up(key, &hash, &wanted, &pinned))
        return pinned;

    pthread_mutex_lock(&search_mutex);
    if (!look_up(key, &hash, &wanted, &pinned)) {
        struct entry *entry = search(&repository, &commits);
        entry->pins = hash;
        pinned = oids_contain(&entry->names, &wanted);
        remember(key, entry);
    }
    pthread_mutex_unlock(&search_mutex);
    return pinned;
}

bool lfs_pointers_are_pinned(const struct mirror *mirror, const char *endpoint, const char *name)
{
    const struct mirror *private = mirror_private(mirror, false, IGNORE_ERROR);
    SCOPED_REPO_NAME struct repo_name repository = {0};
    const struct repo_pins *own = lfs_name_repository(&repository, endpoint)
                                      ? lock_find_repo(&mirror->lock, &repository)
                                      : NULL;
    /* Try the endpoint's own repository first. The .lfsconfig of any other may name it too. */
    for (size_t i = 0; i <= mirror->lock.repos.count; i++) {
        const struct repo_pins *pins = i ? mirror->lock.repos.items[i - 1] : own;
        if (pins &&
            (is_pinned_by(mirror, pins, name) || (private && is_pinned_by(private, pins, name))))
            return true;
    }
    return false;
}
