/*
 * A bounded, thread-safe cache in memory, from string keys to texts or to copies of plain structs.
 * When the cache is full, a new key evicts the entry that was written longest ago.
 *
 *     static struct memo tokens = MEMO_INITIALIZER(1024);
 *     memo_set(&tokens, host, token, 60000);
 *     SCOPED char *token = memo_get(&tokens, host);
 *
 * Values are copied byte by byte, so they must not own memory. All values in one memo have one
 * type. Lifetimes are in milliseconds.
 */
#pragma once

#include "depmirror/base/table.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct memo {
    pthread_mutex_t mutex;
    size_t limit; /* The largest number of entries. */
    struct table entries;
    TAILQ_HEAD(, memo_entry) by_age; /* The oldest entry comes first. */
};

#define MEMO_INITIALIZER(entry_limit)                                                              \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, .limit = (entry_limit)                                          \
    }
#define MEMO_FOREVER (INT64_MAX / 2)

void memo_set(struct memo *memo, const char *key, const char *text, int64_t lifetime);
/* Returns a copy of the text, or NULL if the key is absent or has expired. */
char *memo_get(struct memo *memo, const char *key);

void memo_set_value(struct memo *memo, const char *key, const void *value, size_t size,
                    int64_t lifetime);
/* Copies the value out. Returns false and leaves `value` alone if the key is absent or expired. */
bool memo_get_value(struct memo *memo, const char *key, void *value, size_t size);
/*
 * Does memo_get_value() into `previous`, then stores `value` for ever, as one atomic step.
 * A NULL `value` removes the key.
 */
bool memo_swap_value(struct memo *memo, const char *key, const void *value, void *previous,
                     size_t size);
void memo_remove(struct memo *memo, const char *key);
/* Visits the entries that have not expired. The visitor must not use the memo. */
void memo_each(struct memo *memo, void (*visit)(void *context, const char *key, void *value),
               void *context);
