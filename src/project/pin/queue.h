/*
 * The dependencies that `depmirror lock` has yet to pin, and the failures so far. A failure is
 * judged only at the end, because a later scan may show that the build does without the dependency.
 */
#pragma once

#include "contents.h"
#include "depmirror/project/pin/pinning.h"

/* Here the entry's `conditional` means that a failure is forgiven. */
struct pending {
    struct dependency entry;
    struct placement placement;
};

struct pending_list {
    ARRAY_MEMBERS(struct pending);
};

struct queue {
    struct pending_list next;
    ARRAY(struct failure) failures;
    struct contents contents;
    struct table seen;
    struct table replaced; /* the URLs for which a spare URL was pinned */
};

void pending_list_free(struct pending_list *list);

/* Whether `key` is new for a dependency that is needed as much as this one. */
bool queue_first_time(struct queue *queue, const char *key, const struct pending *pending);
/* `parent` is NULL for the user's own tree. `name` tells its content from that of others. */
void queue_add_scan(struct queue *queue, const struct scan *scan, const struct pending *parent,
                    const char *name);
/* `scan` and `name` are those of the parent. */
void queue_add_submodule(struct queue *queue, const struct pending *parent, const struct scan *scan,
                         const char *name, const struct dependency *submodule);

void queue_note_success(struct queue *queue, const struct pending *pending);
void queue_note_failure(struct queue *queue, const struct pending *pending,
                        const struct error *error);
/* Moves the failures to the pinning's problems, and frees the queue. */
void queue_finish(struct queue *queue, struct pinning *pinning);
