#include "protection.h"

#include "depmirror/jobs/known_locks.h"
#include "depmirror/jobs/submodules.h"
#include "depmirror/packages/lfs/name.h"
#include "depmirror/packages/lfs/pointers.h"
#include "depmirror/store/lock_record.h"
#include "depmirror/store/repository.h"

#include <stdlib.h>
#include <string.h>

/* A repository, and commits whose submodules are yet to be protected. */
struct pending {
    struct repo_name name;
    struct oids commits;
    bool all_refs;
};

struct search {
    struct protection *protection;
    const struct store *stores[3]; /* all but the first may be NULL */
    bool has_lfs_objects;          /* if false, no tree needs to be read for pointers */
    ARRAY(struct pending) queue;
};

static void pending_free(struct pending *pending)
{
    repo_name_free(&pending->name);
    oids_free(&pending->commits);
}

/* Adds `key` to the set. Returns whether it is new. */
static bool mark(struct table *set, const char *key)
{
    bool is_new = !table_get(set, key);
    table_set(set, key, set);
    return is_new;
}

static struct pending *enqueue(struct search *search, const struct repo_name *name)
{
    mark(&search->protection->repositories, name->name);
    for (size_t i = 0; i < search->queue.count; i++)
        if (text_equal(search->queue.items[i].name.name, name->name))
            return &search->queue.items[i];
    struct pending pending = {0};
    repo_name_copy(&pending.name, name);
    ARRAY_PUSH(&search->queue, pending);
    return &search->queue.items[search->queue.count - 1];
}

static void add_submodule(void *context, const char *url, const struct oid *commit)
{
    struct search *search = context;
    SCOPED_REPO_NAME struct repo_name name = {0};
    if (!repo_name_parse(&name, url, IGNORE_ERROR))
        return;
    SCOPED char *key = text_format("%s %s", name.name, oid_text(commit).hex);
    if (mark(&search->protection->repositories, key))
        oids_add(&enqueue(search, &name)->commits, commit);
}

static bool add_lfs_objects(struct protection *protection, const struct repository *repository,
                            const struct oids *commits, struct error *error)
{
    SCOPED_LFS_POINTERS struct lfs_pointers pointers = {0};
    bool found = lfs_pointers_find(&pointers, repository, commits, error);
    for (size_t i = 0; i < pointers.count; i++)
        mark(&protection->hashes, pointers.items[i].hash.hex);
    return found;
}

static bool scan_repository(struct search *search, const struct store *store,
                            struct pending *pending, bool tls, struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    pending->name.tls = tls;
    repository_init(&repository, store, &pending->name);
    bool read = repository_load_view(&repository, &view, error);
    if (read && !view.url)
        return true;
    for (size_t i = 0; pending->all_refs && i < view.refs.count; i++)
        oids_add(&pending->commits, &view.refs.items[i].oid);
    if (read &&
        submodules_each(&repository, pending->name.url, &pending->commits, add_submodule, search,
                        error) &&
        (!search->has_lfs_objects ||
         add_lfs_objects(search->protection, &repository, &pending->commits, error)))
        return true;
    error_hint(error, STORE_REPAIR_HINT);
    return error_prefix(error, "cannot list the submodules of %s", repository.display);
}

static bool scan_queue(struct search *search, struct error *error)
{
    bool all = true;
    while (search->queue.count) {
        CLEANUP(pending_free) struct pending pending = search->queue.items[--search->queue.count];
        for (size_t i = 0; all && i < COUNT_OF(search->stores); i++)
            all = !search->stores[i] ||
                  (scan_repository(search, search->stores[i], &pending, true, error) &&
                   scan_repository(search, search->stores[i], &pending, false, error));
    }
    free(search->queue.items);
    return all;
}

static void add_lock(struct search *search, const struct lock *lock)
{
    for (size_t i = 0; i < lock->files.count; i++)
        mark(&search->protection->hashes, lock->files.items[i]->hash.hex);
    for (size_t i = 0; i < lock->repos.count; i++) {
        const struct repo_pins *pins = lock->repos.items[i];
        repo_pins_targets(pins, &enqueue(search, &pins->repo)->commits);
    }
}

static bool add_url(struct protection *protection, const struct url *url)
{
    SCOPED char *text = url_unsigned(url);
    return mark(&protection->urls, text);
}

static void add_configured(struct search *search, const struct config *config)
{
    for (size_t i = 0; i < config->sync.git.count; i++) {
        SCOPED_REPO_NAME struct repo_name name = {0};
        if (repo_name_parse(&name, config->sync.git.items[i], IGNORE_ERROR))
            enqueue(search, &name)->all_refs = true;
    }
    for (size_t i = 0; i < config->sync.file.count; i++) {
        SCOPED_URL struct url url = {0};
        if (url_parse(&url, config->sync.file.items[i], IGNORE_ERROR))
            add_url(search->protection, &url);
    }
}

static bool covers_record(const struct protection *protection, const struct catalog_record *record)
{
    return record->latest && record->url && table_get(&protection->urls, record->url);
}

/* Protects the targets of the stored redirects that are protected. Returns whether any is new. */
static bool add_redirect_targets(struct protection *protection, const struct catalog_entry *entry)
{
    bool grew = false;
    for (size_t i = 0; i < entry->records.count; i++) {
        const struct catalog_record *record = &entry->records.items[i];
        SCOPED_URL struct url from = {0};
        SCOPED_URL struct url to = {0};
        grew |= record->location && covers_record(protection, record) &&
                url_parse(&from, record->url, IGNORE_ERROR) &&
                url_resolve(&to, &from, record->location, IGNORE_ERROR) && add_url(protection, &to);
    }
    return grew;
}

static bool is_lfs_object(const struct catalog_entry *entry)
{
    for (size_t i = 0; i < entry->records.count; i++) {
        const char *url = entry->records.items[i].url;
        if (!url || strstr(url, LFS_OBJECT_PATH))
            return true;
    }
    return false;
}

bool protection_find(struct protection *protection, const struct store *const stores[3],
                     const struct config *config, const struct catalog *catalog,
                     struct error *error)
{
    const struct store *store = stores[0];
    struct search search = {protection, .stores = {store, stores[1], stores[2]}};
    SCOPED_KNOWN_LOCKS struct known_locks locks = {0};
    *protection = (struct protection){0};
    if (!lock_record_list(store, &protection->lock_records, error) ||
        !known_locks_add_remembered(&locks, store, error))
        return false;
    /* A failure is ignored: the store has a copy of a server's lock that is unreachable. */
    known_locks_add_named(&locks, config, IGNORE_ERROR);
    for (size_t i = 0; i < locks.count; i++)
        add_lock(&search, &locks.items[i].lock);
    add_configured(&search, config);
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < catalog->count; i++)
            grew |= add_redirect_targets(protection, &catalog->items[i]);
    }
    for (size_t i = 0; i < catalog->count; i++)
        search.has_lfs_objects |= is_lfs_object(&catalog->items[i]);
    return scan_queue(&search, error);
}

bool protection_is_current(const struct protection *protection, const struct store *store)
{
    SCOPED_STRINGS struct strings names = {0};
    bool current = lock_record_list(store, &names, IGNORE_ERROR) &&
                   names.count == protection->lock_records.count;
    for (size_t i = 0; current && i < names.count; i++)
        current = text_equal(names.items[i], protection->lock_records.items[i]);
    return current;
}

bool protection_covers(const struct protection *protection, const struct catalog_entry *entry)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    if (entry->kind == CATALOG_REPOSITORY)
        return repository_init_from_key(&repository, entry->store, entry->key) &&
               table_get(&protection->repositories, repository.name.name);
    for (size_t i = 0; i < entry->records.count; i++)
        if (covers_record(protection, &entry->records.items[i]))
            return true;
    return table_get(&protection->hashes, entry->hash.hex) != NULL;
}

void protection_free(struct protection *protection)
{
    table_free(&protection->repositories, NULL);
    table_free(&protection->hashes, NULL);
    table_free(&protection->urls, NULL);
    strings_free(&protection->lock_records);
}
