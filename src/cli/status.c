/* `depmirror status`: prints the store's inventory. */
#include "depmirror/cli/output.h"

#include "depmirror/base/log.h"
#include "depmirror/jobs/inventory.h"

#include <stdio.h>

static json_t *common_json(const struct inventory_entry *entry)
{
    json_t *locks = json_array();
    for (size_t i = 0; i < entry->locks.count; i++)
        json_array_append_new(locks, json_text(entry->locks.items[i]));
    return json_pack("{so sI so sI sI so sb sb sb sb}", "url", json_text(entry->url), "size",
                     (json_int_t)entry->size, "age",
                     entry->age < 0 ? json_null() : json_integer(entry->age / 1000), "idle",
                     (json_int_t)(entry->idle / 1000), "pins", (json_int_t)entry->pins, "locks",
                     locks, "configured", entry->configured, "private", entry->is_private,
                     "adopted", entry->is_adopted, "shared", entry->is_shared);
}

static void print_json(const struct inventory *inventory)
{
    json_t *repositories = json_array();
    json_t *files = json_array();
    for (size_t i = 0; i < inventory->repositories.count; i++) {
        const struct inventory_entry *entry = &inventory->repositories.items[i];
        json_t *object = common_json(entry);
        json_object_set_new(object, "path", json_text(entry->path));
        json_object_set_new(object, "complete", json_boolean(entry->complete));
        json_object_set_new(object, "refs", json_integer((json_int_t)entry->refs));
        json_array_append_new(repositories, object);
    }
    for (size_t i = 0; i < inventory->files.count; i++) {
        json_t *object = common_json(&inventory->files.items[i]);
        json_object_set_new(object, "sha256", json_string(inventory->files.items[i].hash.hex));
        json_array_append_new(files, object);
    }
    json_t *locks = json_array();
    for (size_t i = 0; i < inventory->locks.count; i++) {
        const struct inventory_lock *lock = &inventory->locks.items[i];
        json_array_append_new(locks, json_pack("{so sb}", "path", json_text(lock->path),
                                               "reachable", lock->reachable));
    }
    output_json(
        json_pack("{so so so}", "repositories", repositories, "files", files, "locks", locks));
}

static uint64_t print_rows(const struct inventory_entries *entries, const char *kind)
{
    uint64_t total = 0;
    for (size_t i = 0; i < entries->count; i++) {
        const struct inventory_entry *entry = &entries->items[i];
        SCOPED char *url = text_copy(entry->url);
        text_sanitize(url);
        printf("%-4s  %10s  %5s  %5s  %4zu  %s%s%s%s%s\n", kind, text_size(entry->size).text,
               entry->age < 0 ? "-" : text_duration(MAX(entry->age, 1000)).text,
               text_duration(MAX(entry->idle, 1000)).text, entry->pins, url,
               entry->path && !entry->complete ? "  (partial)" : "",
               entry->configured ? "  (configured)" : "", entry->is_private ? "  (private)" : "",
               !entry->is_adopted ? ""
               : entry->is_shared ? "  (adopted, public)"
                                  : "  (adopted)");
        total += entry->size;
    }
    return total;
}

static void print_table(const struct inventory *inventory, const struct store *store)
{
    size_t repositories = inventory->repositories.count;
    size_t files = inventory->files.count;
    if (repositories || files)
        printf("%-4s  %10s  %5s  %5s  %4s  %s\n", "KIND", "SIZE", "AGE", "IDLE", "PINS", "URL");
    uint64_t total = print_rows(&inventory->repositories, "git");
    total += print_rows(&inventory->files, "file");
    for (size_t i = 0; i < inventory->locks.count; i++) {
        const struct inventory_lock *lock = &inventory->locks.items[i];
        printf("lock  %s%s\n", lock->path,
               lock->reachable ? "" : "  (unreachable; its pins are still protected)");
    }
    printf("%s and %s, %s, in %s\n", text_count(repositories, "repository", "repositories").text,
           text_count(files, "file", "files").text, text_size(total).text, store->root);
}

enum exit_status command_status(const struct invocation *invocation)
{
    CLEANUP(store_close) struct store store = {0};
    CLEANUP(inventory_free) struct inventory inventory = {0};
    struct error error;
    log_enable(LOG_WARNINGS);
    if (!store_open_to_read(&store, invocation->config.store.data, &error))
        return output_failure(&error);
    if (!inventory_take_all(&inventory, &store, invocation->private, &invocation->config, &error))
        return output_failure(&error);
    if (invocation->json)
        print_json(&inventory);
    else
        print_table(&inventory, &store);
    return EXIT_OK;
}
