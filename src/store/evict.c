#include "depmirror/store/evict.h"

#include "depmirror/base/fs.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/pack_cache.h"

#include <string.h>

/* A cached pack may still be being sent after its handler has released the repository. */
static enum exclusive_result check_cached_packs(const struct repository *repository,
                                                struct error *error)
{
    SCOPED char *directory = pack_cache_directory(repository);
    SCOPED_STRINGS struct strings names = {0};
    enum exclusive_result result =
        fs_list_checked(directory, &names, error) ? EXCLUSIVE_TAKEN : EXCLUSIVE_FAILED;
    for (size_t i = 0; result == EXCLUSIVE_TAKEN && i < names.count; i++) {
        SCOPED char *path = text_format("%s/%s", directory, names.items[i]);
        SCOPED_IN_USE struct in_use in_use = {0};
        result = in_use_try_exclusive_file(&in_use, path, error);
    }
    return result;
}

static enum exclusive_result lock_repository(struct eviction *eviction, struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    INVARIANT(repository_init_from_key(&repository, eviction->store, eviction->entry->key));
    enum exclusive_result result =
        in_use_try_exclusive(&eviction->key_lock, eviction->store, repository.name.name, error);
    return result == EXCLUSIVE_TAKEN ? check_cached_packs(&repository, error) : result;
}

static enum exclusive_result lock_blob(struct eviction *eviction, struct error *error)
{
    const struct catalog_entry *entry = eviction->entry;
    SCOPED char *path = blob_path(eviction->store, &entry->hash);
    enum exclusive_result result =
        in_use_try_exclusive(&eviction->key_lock, eviction->store, entry->key, error);
    if (result == EXCLUSIVE_TAKEN && (entry->arriving || fs_modified(path) != entry->arrived))
        return EXCLUSIVE_BUSY;
    return result == EXCLUSIVE_TAKEN ? in_use_try_exclusive_file(&eviction->file_lock, path, error)
                                     : result;
}

enum exclusive_result eviction_begin(struct eviction *eviction, const struct store *store,
                                     const struct catalog_entry *entry, struct error *error)
{
    *eviction = (struct eviction){store, .entry = entry};
    if (entry->kind == CATALOG_REPOSITORY)
        return lock_repository(eviction, error);
    if (entry->hash.hex[0])
        return lock_blob(eviction, error);
    if (entry->kind == CATALOG_FILE || entry->kind == CATALOG_QUARANTINED)
        return EXCLUSIVE_TAKEN;
    SCOPED char *path = store_path(store, "%s", entry->key);
    enum exclusive_result result = in_use_try_exclusive_file(&eviction->file_lock, path, error);
    /* A transfer that has ended may begin again under the same name. */
    return result == EXCLUSIVE_TAKEN && entry->kind == CATALOG_TRANSFER &&
                   fs_modified(path) != entry->used
               ? EXCLUSIVE_BUSY
               : result;
}

static enum exclusive_result remove_record(const struct store *store, const char *path,
                                           const struct sha256 *hash, struct error *error)
{
    SCOPED_IN_USE struct in_use in_use = {0};
    SCOPED_FILE_RECORD struct file_record record = {0};
    enum exclusive_result result = in_use_try_exclusive(&in_use, store, basename(path), error);
    if (result != EXCLUSIVE_TAKEN)
        return result;
    bool removed = file_record_examine(&record, path, error) != RECORD_UNREADABLE &&
                   (!text_equal(record.hash.hex, hash->hex) || fs_remove(path, error));
    return removed ? EXCLUSIVE_TAKEN : EXCLUSIVE_FAILED;
}

/* A record is busy while a writer replaces it. */
bool evict_record(const struct store *store, const char *path, const struct sha256 *hash,
                  struct error *error)
{
    return remove_record(store, path, hash, error) != EXCLUSIVE_FAILED;
}

static enum exclusive_result remove_file(const struct store *store,
                                         const struct catalog_entry *entry, struct error *error)
{
    for (size_t i = entry->records.count; i-- > 0;) {
        enum exclusive_result result =
            remove_record(store, entry->records.items[i].path, &entry->hash, error);
        if (result != EXCLUSIVE_TAKEN)
            return result;
    }
    SCOPED char *path = entry->hash.hex[0] ? blob_path(store, &entry->hash) : NULL;
    return !path || fs_remove(path, error) ? EXCLUSIVE_TAKEN : EXCLUSIVE_FAILED;
}

static bool remove_repository(const struct store *store, const char *key, struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    INVARIANT(repository_init_from_key(&repository, store, key));
    SCOPED char *view = repository_view_path(&repository);
    SCOPED char *cached_packs = pack_cache_directory(&repository);
    fs_remove_tree(cached_packs);
    return fs_remove(view, error) && workdir_discard(store, repository.bare, error) &&
           workdir_discard(store, repository.staging, error);
}

static bool remove_other(const struct store *store, const struct catalog_entry *entry,
                         struct error *error)
{
    if (entry->kind == CATALOG_REPOSITORY)
        return remove_repository(store, entry->key, error);
    SCOPED char *path = store_path(store, "%s", entry->key);
    if (entry->kind == CATALOG_TRANSFER)
        return workdir_discard(store, path, error);
    fs_remove_tree(path);
    return !fs_exists(path) || fs_remove(path, error);
}

enum exclusive_result eviction_remove(const struct eviction *eviction, struct error *error)
{
    if (eviction->entry->kind == CATALOG_FILE)
        return remove_file(eviction->store, eviction->entry, error);
    return remove_other(eviction->store, eviction->entry, error) ? EXCLUSIVE_TAKEN
                                                                 : EXCLUSIVE_FAILED;
}

void eviction_end(struct eviction *eviction)
{
    in_use_release(&eviction->file_lock);
    in_use_release(&eviction->key_lock);
}
