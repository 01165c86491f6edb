/* `depmirror gc`: runs one garbage collection, and prints what it removed. */
#include "depmirror/cli/output.h"

#include "depmirror/base/log.h"
#include "depmirror/jobs/gc/gc.h"
#include "depmirror/jobs/known_locks.h"
#include "depmirror/store/lock_record.h"

#include <stdio.h>

static void print_removal(void *context, const struct gc_removal *removal)
{
    const struct gc *gc = context;
    SCOPED char *line = gc_removal_text(removal, gc->dry_run);
    puts(line);
}

static void list_removal(void *list, const struct gc_removal *removal)
{
    json_array_append_new(list,
                          json_pack("{ss so sI sI}", "kind", gc_removal_kind(removal), "name",
                                    json_text(removal->name), "size", (json_int_t)removal->size,
                                    "idle", (json_int_t)(removal->idle / 1000)));
}

static void print_json(const struct gc *gc, json_t *removals, bool done)
{
    output_json(json_pack("{sb sb so sI sI sI sI sI sI}", "dry_run", gc->dry_run, "met", done,
                          "collected", removals, "freed", (json_int_t)gc->freed, "size",
                          (json_int_t)gc->size, "free", (json_int_t)gc->free_space, "protected",
                          (json_int_t)gc->protected_size, "in_use", (json_int_t)gc->busy_size,
                          "unsaved", (json_int_t)gc->unsaved_size));
}

static void print_summary(const struct gc *gc)
{
    const struct config *config = gc->config;
    printf("%s %s; the mirror %s %s, with %s free\n", gc->dry_run ? "would free" : "freed",
           text_size(gc->freed).text, gc->dry_run ? "would take" : "takes",
           text_size(gc->size).text, text_size(gc->free_space).text);
    if (!config->store.quota && !config->store.floor)
        puts("Neither store.quota nor store.floor is set, so no content is deleted.");
}

/* Fails if a named lock cannot be read, because the store may have no copy of its pins. */
static bool open_store(struct store *store, const struct invocation *invocation,
                       struct error *error)
{
    const struct config *config = &invocation->config;
    SCOPED_KNOWN_LOCKS struct known_locks locks = {0};
    if (invocation->dry_run && invocation->forget.count) {
        error_set(error, ERROR_INPUT,
                  "--forget changes the mirror, so it cannot be used with --dry-run");
        return error_hint(error, "`depmirror status` shows what each lock pins");
    }
    if (!known_locks_add_named(&locks, config, error) ||
        !store_open_existing(store, config->store.data, !invocation->dry_run, error))
        return false;
    for (size_t i = 0; !invocation->dry_run && i < locks.count; i++)
        lock_record_save(store, locks.items[i].path, &locks.items[i].lock);
    for (size_t i = 0; i < invocation->forget.count; i++) {
        const char *path = invocation->forget.items[i];
        if (!lock_record_forget(store, path, error))
            return error_what(error, "cannot forget %s", path);
        if (!invocation->json)
            printf("forgot %s\n", path);
    }
    return true;
}

enum exit_status command_gc(const struct invocation *invocation)
{
    CLEANUP(store_close) struct store store = {0};
    struct error error;
    log_enable(LOG_WARNINGS);
    if (!open_store(&store, invocation, &error))
        return output_failure(&error);
    json_t *removals = invocation->json ? json_array() : NULL;
    struct gc gc = {&store, &invocation->config, invocation->dry_run,
                    .observe = removals ? list_removal : print_removal, .any_bucket = true};
    gc.context = removals ? (void *)removals : &gc;
    bool done = gc_run(&gc, &error);
    if (removals)
        print_json(&gc, removals, done);
    else if (done || gc.freed)
        print_summary(&gc);
    fflush(stdout);
    return done ? EXIT_OK : output_failure(&error);
}
