#include "queue.h"

#include <stdlib.h>

struct failure {
    struct pending pending; /* the entry has no URL if that was not resolved */
    struct error *error;
};

static struct pending pending_copy(const struct pending *pending)
{
    struct pending copy = {.placement = placement_copy(&pending->placement)};
    dependency_copy(&copy.entry, &pending->entry);
    return copy;
}

static void pending_free(struct pending *pending)
{
    dependency_free(&pending->entry);
    placement_free(&pending->placement);
}

void pending_list_free(struct pending_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        pending_free(&list->items[i]);
    free(list->items);
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

bool queue_first_time(struct queue *queue, const char *key, const struct pending *pending)
{
    const struct dependency *entry = &pending->entry;
    const struct placement *placement = &pending->placement;
    SCOPED char *optional = text_format(
        "%s\n%d %d %d %s\n%s\n%s\n%s\n%s", key, entry->submodules, entry->not_configured,
        entry->entered, or_empty(entry->path ? placement->run : NULL),
        or_empty(entry->submodule_paths), or_empty(entry->subdirectory), or_empty(placement->key),
        or_empty(placement->needed_if));
    SCOPED char *required = text_format("required %s", optional);
    bool fresh = !table_get(&queue->seen, entry->conditional ? optional : required);
    table_set(&queue->seen, optional, queue);
    if (!entry->conditional)
        table_set(&queue->seen, required, queue);
    return fresh;
}

static void enqueue(struct queue *queue, const struct pending *pending)
{
    const struct dependency *entry = &pending->entry;
    SCOPED char *key = text_format(
        "%d %s %s %s %s %s", entry->kind, entry->url, or_empty(entry->ref), or_empty(entry->hash),
        or_empty(entry->spare_for), or_empty(pending->placement.declared));
    if (queue_first_time(queue, key, pending))
        ARRAY_PUSH(&queue->next, pending_copy(pending));
}

static char *source_within(const struct pending *parent, const char *source)
{
    SCOPED char *url = parent ? dependency_display(&parent->entry) : NULL;
    return parent ? text_format("%s in %s", source, url) : text_copy(source);
}

/* A submodule's own needs count only if the project is seen to run CMake on it. */
static void place_submodule(struct pending *pending, const struct placement *project,
                            const struct scan *scan, bool in_dependency)
{
    SCOPED char *top = text_format("/%s/CMakeLists.txt", pending->entry.path);
    unsigned added_at = 0;
    bool used = false;
    for (size_t i = 0; i < scan->inclusions.count; i++) {
        const struct inclusion *inclusion = &scan->inclusions.items[i];
        used |= text_ends_with(inclusion->path, top) && !(in_dependency && inclusion->conditional);
        if (!added_at && text_equal(inclusion->path, top))
            added_at = inclusion->added_at;
    }
    pending->entry.not_configured |= !used && scan->has_all_inclusions;
    if (added_at) {
        placement_free(&pending->placement);
        pending->placement = placement_of_subdirectory(project, added_at);
    }
}

static struct placement project_placement(const struct pending *parent, const char *name)
{
    return parent && parent->placement.run
               ? placement_copy(&parent->placement)
               : placement_at_top(name, parent ? parent->placement.needed_if : NULL);
}

/* A fetched project's conditions mostly guard its tests and examples, which builds leave off. */
static struct pending pending_within(const struct pending *parent, const struct placement *project,
                                     const struct scan *scan, const struct dependency *entry)
{
    struct pending pending = {.placement =
                                  placement_within(project, scan, entry->content, entry->unused)};
    SCOPED char *source = source_within(parent, entry->source);
    dependency_copy(&pending.entry, entry);
    text_replace(&pending.entry.source, source);
    pending.placement.certain &= !entry->conditional && !entry->not_configured;
    pending.entry.unused = entry->unused == NOT_POPULATED ? NULL : entry->unused;
    if (parent && parent->entry.not_configured)
        pending.entry.unused = "the build is not seen to run CMake on that project";
    pending.entry.conditional =
        pending.entry.unused || (parent && (parent->entry.conditional || entry->conditional));
    if (entry->path)
        place_submodule(&pending, project, scan, parent != NULL);
    return pending;
}

void queue_add_scan(struct queue *queue, const struct scan *scan, const struct pending *parent,
                    const char *name)
{
    CLEANUP(placement_free)
    struct placement project = project_placement(parent, name);
    contents_add_scan(&queue->contents, &project, scan,
                      !parent || !(parent->entry.conditional || parent->entry.not_configured));
    for (size_t i = 0; i < scan->dependencies.count; i++) {
        CLEANUP(pending_free)
        struct pending pending =
            pending_within(parent, &project, scan, &scan->dependencies.items[i]);
        enqueue(queue, &pending);
    }
    for (size_t i = 0; i < scan->unresolved.count; i++) {
        const struct unresolved *entry = &scan->unresolved.items[i];
        CLEANUP(pending_free)
        struct pending pending = pending_within(parent, &project, scan,
                                                &(struct dependency){.source = entry->source,
                                                                     entry->conditional,
                                                                     .unused = entry->unused,
                                                                     entry->content});
        struct error error;
        error_set(&error, ERROR_UNSUPPORTED, "%s", entry->reason);
        error_what(&error, "cannot resolve %s", *entry->text ? entry->text : "what is fetched");
        error_hint(&error, entry->needs_run ? "record the build with `depmirror run -- COMMAND`, "
                                              "or leave this out with --exclude"
                                            : "pass -DNAME=VALUE, --platform or --exclude, or "
                                              "record the build with `depmirror run`");
        queue_note_failure(queue, &pending, &error);
    }
}

void queue_add_submodule(struct queue *queue, const struct pending *parent, const struct scan *scan,
                         const char *name, const struct dependency *submodule)
{
    CLEANUP(placement_free) struct placement project = project_placement(parent, name);
    SCOPED char *source = source_within(parent, submodule->source);
    struct pending pending = {*submodule, .placement.needed_if = text_copy(project.needed_if)};
    pending.entry.source = source;
    pending.entry.conditional = parent->entry.conditional || submodule->unused;
    pending.entry.not_configured = parent->entry.not_configured;
    place_submodule(&pending, &project, scan, true);
    enqueue(queue, &pending);
    placement_free(&pending.placement);
}

void queue_note_success(struct queue *queue, const struct pending *pending)
{
    if (pending->entry.spare_for)
        table_set(&queue->replaced, pending->entry.spare_for, queue);
}

void queue_note_failure(struct queue *queue, const struct pending *pending,
                        const struct error *error)
{
    struct error *copy = NEW(struct error);
    *copy = *error;
    ARRAY_PUSH(&queue->failures, (struct failure){pending_copy(pending), copy});
}

/* Why the build does without it; or NULL. */
static const char *find_excuse(const struct queue *queue, const struct pending *pending)
{
    const struct dependency *entry = &pending->entry;
    if (entry->spare_for)
        return "it is only a spare URL";
    if (entry->url && table_get(&queue->replaced, entry->url))
        return "another of its URLs is pinned";
    return contents_is_populated(&queue->contents, &pending->placement) ? entry->unused
                                                                        : NOT_POPULATED;
}

void queue_finish(struct queue *queue, struct pinning *pinning)
{
    for (size_t i = 0; i < queue->failures.count; i++) {
        struct failure *failure = &queue->failures.items[i];
        const struct dependency *entry = &failure->pending.entry;
        const char *excuse = find_excuse(queue, &failure->pending);
        if (contents_is_overridden(&queue->contents, &failure->pending.placement))
            free(failure->error);
        else
            ARRAY_PUSH(&pinning->problems,
                       (struct pin_problem){failure->error, text_copy(entry->source),
                                            !excuse && !entry->conditional, excuse});
        pending_free(&failure->pending);
    }
    free(queue->failures.items);
    pending_list_free(&queue->next);
    contents_free(&queue->contents);
    table_free(&queue->seen, NULL);
    table_free(&queue->replaced, NULL);
}
