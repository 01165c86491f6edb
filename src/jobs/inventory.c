#include "depmirror/jobs/inventory.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/store/file_record.h"
#include "depmirror/store/repository.h"

#include <stdlib.h>
#include <string.h>

static void add_repository(struct inventory_entries *entries, const struct store *store,
                           const char *url)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    struct error ignored;
    if (!repo_name_parse(&name, url, &ignored))
        return;
    repository_init(&repository, store, &name);
    if (!repository_load_view(&repository, &view, &ignored))
        return;
    struct inventory_entry entry = {
        .url = text_copy(repository.display),
        .size = fs_tree_size(repository.bare) + fs_tree_size(repository.staging),
        .age = view.checked ? clock_age(view.checked) : -1,
        .path = text_copy(repository.bare),
        .complete = view_is_complete(&view),
    };
    for (size_t i = 0; i < view.refs.count; i++)
        entry.refs += view.refs.items[i].held && !text_equal(view.refs.items[i].name, "HEAD");
    ARRAY_PUSH(entries, entry);
}

static void add_file(void *context, const struct file_record *record)
{
    struct inventory_entries *entries = context;
    SCOPED_URL struct url url = {0};
    struct error ignored;
    if (record->status == 200 && record->hash.hex[0] && url_parse(&url, record->url, &ignored))
        ARRAY_PUSH(entries,
                   (struct inventory_entry){url_display(&url), (uint64_t)record->size,
                                            clock_age(record->checked), .hash = record->hash});
}

static int compare(const void *left, const void *right)
{
    const struct inventory_entry *a = left;
    const struct inventory_entry *b = right;
    int order = strcmp(a->url, b->url);
    order = order ? order : strcmp(a->hash.hex, b->hash.hex);
    return order ? order : (a->age > b->age) - (a->age < b->age);
}

static void entry_free(struct inventory_entry *entry)
{
    free(entry->url);
    free(entry->path);
}

/* One content may have been fetched under many signatures. */
static void sort_and_merge(struct inventory_entries *entries)
{
    if (!entries->count)
        return;
    qsort(entries->items, entries->count, sizeof(*entries->items), compare);
    struct inventory_entry *last = entries->items;
    for (size_t i = 1; i < entries->count; i++) {
        struct inventory_entry *entry = &entries->items[i];
        if (text_equal(entry->url, last->url) && text_equal(entry->hash.hex, last->hash.hex))
            entry_free(entry);
        else
            *++last = *entry;
    }
    entries->count = (size_t)(last - entries->items) + 1;
}

void inventory_take(struct inventory *inventory, const struct store *store)
{
    *inventory = (struct inventory){0};
    SCOPED_STRINGS struct strings urls = {0};
    repository_list(store, &urls);
    for (size_t i = 0; i < urls.count; i++)
        add_repository(&inventory->repositories, store, urls.items[i]);
    file_record_each(store, add_file, &inventory->files);
    sort_and_merge(&inventory->repositories);
    sort_and_merge(&inventory->files);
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
}
