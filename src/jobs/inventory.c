#include "depmirror/jobs/inventory.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/jobs/known_locks.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/file_record.h"
#include "depmirror/store/lock_record.h"
#include "depmirror/store/repository.h"
#include "depmirror/store/usage.h"

#include "depmirror/store/adopted.h"
#include <stdlib.h>
#include <string.h>

struct builder {
    struct inventory *inventory;
    const struct store *store;
    const struct store *public;
    struct usage usage;
    struct known_locks locks;
    struct table configured; /* repositories by name, files by URL */
};

static int64_t idle_time(const struct builder *builder, const char *key, int64_t arrived)
{
    return MAX(clock_wall() - usage_last(&builder->usage, key, arrived), 0);
}

static void add_pins(struct inventory_entry *entry, const struct known_lock *lock, size_t count)
{
    entry->pins = MAX(entry->pins, count);
    if (!strings_contain(&entry->locks, lock->path))
        strings_add(&entry->locks, lock->path);
}

static void add_repository(struct builder *builder, const char *url)
{
    const struct store *store = builder->store;
    SCOPED_REPO_NAME struct repo_name name = {0};
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    if (!repo_name_parse(&name, url, IGNORE_ERROR))
        return;
    repository_init(&repository, store, &name);
    if (!repository_load_view(&repository, &view, IGNORE_ERROR) ||
        (store->is_adopted &&
         adopted_repository_is_confirmed(store, builder->public, repository.key)))
        return;
    bool is_adopted = store->is_adopted || view.source == VIEW_ADOPTED;
    struct inventory_entry entry = {
        .url = text_copy(repository.display),
        .size = fs_tree_size(repository.bare) + fs_tree_size(repository.staging),
        .age = view.checked && !is_adopted ? clock_age(view.checked) : -1,
        .idle = idle_time(builder, repository.key, repository_created_at(&repository)),
        .configured = table_get(&builder->configured, name.name) != NULL,
        .is_private = store->is_private,
        .is_adopted = is_adopted,
        .is_shared = store == builder->public,
        .path = text_copy(repository.bare),
        .complete = view_is_complete(&view),
    };
    for (size_t i = 0; i < view.refs.count; i++)
        entry.refs += view.refs.items[i].held_depth && !text_equal(view.refs.items[i].name, "HEAD");
    for (size_t i = 0; i < builder->locks.count; i++) {
        const struct repo_pins *pins = lock_find_repo(&builder->locks.items[i].lock, &name);
        if (pins)
            add_pins(&entry, &builder->locks.items[i],
                     MAX(pins->refs.count + pins->commits.count, 1));
    }
    ARRAY_PUSH(&builder->inventory->repositories, entry);
}

static void add_file(void *context, const struct file_record *record)
{
    struct builder *builder = context;
    SCOPED_URL struct url url = {0};
    if (record->status != 200 || !record->hash.hex[0] ||
        !url_parse(&url, record->url, IGNORE_ERROR))
        return;
    SCOPED char *blob = blob_path(builder->store, &record->hash);
    int64_t arrived = fs_modified(blob);
    SCOPED_FILE_RECORD struct file_record confirmed = {0};
    if (!arrived ||
        (builder->store->is_adopted &&
         file_record_load_version(&confirmed, builder->public, record->url, &record->hash, NULL)))
        return;
    bool is_adopted = record->checked == FILE_RECORD_UNCONFIRMED;
    struct inventory_entry entry = {
        .url = url_display(&url),
        .size = (uint64_t)record->size,
        .age = is_adopted ? -1 : clock_age(record->checked),
        .idle = idle_time(builder, record->hash.hex, arrived),
        .configured = table_get(&builder->configured, record->url) != NULL,
        .is_private = builder->store->is_private,
        .is_adopted = is_adopted,
        .is_shared = builder->store == builder->public,
        .hash = record->hash,
    };
    for (size_t i = 0; i < builder->locks.count; i++) {
        const struct file_pin *pin =
            table_get(&builder->locks.items[i].lock.files_by_url, record->url);
        if (pin && text_equal(pin->hash.hex, record->hash.hex))
            add_pins(&entry, &builder->locks.items[i], 1);
    }
    ARRAY_PUSH(&builder->inventory->files, entry);
}

/* A pinned version is listed even if upstream now has other content at its URL. */
static void add_pinned_files(struct builder *builder, const struct lock *lock)
{
    for (size_t i = 0; i < lock->files.count; i++) {
        const struct file_pin *pin = lock->files.items[i];
        SCOPED_FILE_RECORD struct file_record record = {0};
        if (file_record_load_version(&record, builder->store, pin->url, &pin->hash, NULL))
            add_file(builder, &record);
    }
}

static void add_locks(struct builder *builder, const struct config *config)
{
    struct inventory *inventory = builder->inventory;
    /* Failures of these two are ignored: `verify` reports the locks that cannot be read. */
    known_locks_add_named(&builder->locks, config, IGNORE_ERROR);
    known_locks_add_remembered(&builder->locks, builder->store, IGNORE_ERROR);
    for (size_t i = 0; i < builder->locks.count; i++) {
        struct known_lock *lock = &builder->locks.items[i];
        SCOPED char *identity = lock_record_canonical_path(lock->path);
        text_replace(&lock->path, identity);
        size_t at = 0;
        while (at < inventory->locks.count &&
               !text_equal(inventory->locks.items[at].path, identity))
            at++;
        if (at == inventory->locks.count)
            ARRAY_PUSH(&inventory->locks,
                       (struct inventory_lock){text_copy(identity), lock->reachable});
    }
}

static void add_configured(struct table *configured, const struct config *config)
{
    for (size_t i = 0; i < config->sync.git.count; i++) {
        SCOPED_REPO_NAME struct repo_name name = {0};
        if (repo_name_parse(&name, config->sync.git.items[i], IGNORE_ERROR))
            table_set(configured, name.name, configured);
    }
    for (size_t i = 0; i < config->sync.file.count; i++) {
        SCOPED_URL struct url url = {0};
        SCOPED char *text =
            url_parse(&url, config->sync.file.items[i], IGNORE_ERROR) ? url_unsigned(&url) : NULL;
        if (text)
            table_set(configured, text, configured);
    }
}

static int compare(const void *left, const void *right)
{
    const struct inventory_entry *a = left;
    const struct inventory_entry *b = right;
    int order = strcmp(a->url, b->url);
    order = order ? order : a->is_private - b->is_private;
    order = order ? order : b->is_shared - a->is_shared;
    order = order ? order : strcmp(a->hash.hex, b->hash.hex);
    return order ? order : (a->age > b->age) - (a->age < b->age);
}

static void entry_free(struct inventory_entry *entry)
{
    free(entry->url);
    free(entry->path);
    strings_free(&entry->locks);
}

/* The same content may have been fetched under many signed URLs. */
static void sort_and_merge(struct inventory_entries *entries)
{
    if (!entries->count)
        return;
    qsort(entries->items, entries->count, sizeof(*entries->items), compare);
    struct inventory_entry *last = entries->items;
    for (size_t i = 1; i < entries->count; i++) {
        struct inventory_entry *entry = &entries->items[i];
        if (entry->is_private == last->is_private && entry->is_shared == last->is_shared &&
            text_equal(entry->url, last->url) && text_equal(entry->hash.hex, last->hash.hex))
            entry_free(entry);
        else
            *++last = *entry;
    }
    entries->count = (size_t)(last - entries->items) + 1;
}

static void add_store(struct builder *builder, const struct store *store)
{
    SCOPED_STRINGS struct strings urls = {0};
    builder->store = store;
    builder->usage = (struct usage){0};
    usage_load(&builder->usage, store);
    struct error error;
    bool listed = repository_list(store, &urls, &error);
    for (size_t i = 0; i < urls.count; i++)
        add_repository(builder, urls.items[i]);
    if (!file_record_each(store, add_file, builder, &error) || !listed)
        log_warning("the list of what is mirrored is incomplete: %s", error.cause);
    for (size_t i = 0; i < builder->locks.count; i++)
        add_pinned_files(builder, &builder->locks.items[i].lock);
    usage_free(&builder->usage);
}

static void build(struct inventory *inventory, const struct store *store,
                  const struct store *private, const struct store *adopted,
                  const struct config *config)
{
    *inventory = (struct inventory){0};
    struct builder builder = {inventory, .store = store, .public = store};
    add_locks(&builder, config);
    add_configured(&builder.configured, config);
    add_store(&builder, store);
    if (private)
        add_store(&builder, private);
    if (adopted)
        add_store(&builder, adopted);
    known_locks_free(&builder.locks);
    table_free(&builder.configured, NULL);
    sort_and_merge(&inventory->repositories);
    sort_and_merge(&inventory->files);
}

void inventory_take(struct inventory *inventory, const struct store *store,
                    const struct config *config)
{
    build(inventory, store, NULL, NULL, config);
}

bool inventory_take_all(struct inventory *inventory, const struct store *store, bool with_private,
                        const struct config *config, struct error *error)
{
    CLEANUP(store_close) struct store private = {0};
    CLEANUP(store_close) struct store adopted = {0};
    if ((with_private && store_has_private(store) &&
         !store_open_private(&private, store, false, error)) ||
        (adopted_store_exists(store) && !adopted_store_open(&adopted, store, false, error)))
        return false;
    build(inventory, store, private.root ? &private : NULL, adopted.root ? &adopted : NULL, config);
    return true;
}

static void entries_free(struct inventory_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        entry_free(&entries->items[i]);
    free(entries->items);
}

void inventory_free(struct inventory *inventory)
{
    entries_free(&inventory->repositories);
    entries_free(&inventory->files);
    for (size_t i = 0; i < inventory->locks.count; i++)
        free(inventory->locks.items[i].path);
    free(inventory->locks.items);
}
