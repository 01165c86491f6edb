#include "depmirror/base/memo.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/text.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

struct memo_entry {
    TAILQ_ENTRY(memo_entry) link;
    const char *key; /* The table owns it. */
    int64_t expires;
    size_t size;
    alignas(int64_t) char value[];
};

static void remove_entry(struct memo *memo, struct memo_entry *entry)
{
    TAILQ_REMOVE(&memo->by_age, entry, link);
    table_remove(&memo->entries, entry->key);
    free(entry);
}

static void replace(struct memo *memo, const char *key, const void *value, size_t size,
                    int64_t lifetime)
{
    struct memo_entry *old = table_get(&memo->entries, key);
    if (old)
        remove_entry(memo, old);
    if (!value)
        return;
    if (memo->entries.count >= memo->limit)
        remove_entry(memo, TAILQ_FIRST(&memo->by_age));
    if (!memo->entries.count)
        TAILQ_INIT(&memo->by_age);
    struct memo_entry *entry = memory_alloc(sizeof(*entry) + size);
    entry->key = table_set(&memo->entries, key, entry);
    entry->expires = clock_now() + lifetime;
    entry->size = size;
    memcpy(entry->value, value, size);
    TAILQ_INSERT_TAIL(&memo->by_age, entry, link);
}

static const struct memo_entry *find(const struct memo *memo, const char *key)
{
    const struct memo_entry *entry = table_get(&memo->entries, key);
    return entry && clock_now() < entry->expires ? entry : NULL;
}

static bool copy_value(const struct memo_entry *entry, void *value, size_t size)
{
    if (!entry)
        return false;
    INVARIANT(entry->size == size);
    memcpy(value, entry->value, size);
    return true;
}

void memo_set(struct memo *memo, const char *key, const char *text, int64_t lifetime)
{
    memo_set_value(memo, key, text, strlen(text) + 1, lifetime);
}

char *memo_get(struct memo *memo, const char *key)
{
    pthread_mutex_lock(&memo->mutex);
    const struct memo_entry *entry = find(memo, key);
    char *text = entry ? text_copy(entry->value) : NULL;
    pthread_mutex_unlock(&memo->mutex);
    return text;
}

void memo_set_value(struct memo *memo, const char *key, const void *value, size_t size,
                    int64_t lifetime)
{
    pthread_mutex_lock(&memo->mutex);
    replace(memo, key, value, size, lifetime);
    pthread_mutex_unlock(&memo->mutex);
}

bool memo_get_value(struct memo *memo, const char *key, void *value, size_t size)
{
    pthread_mutex_lock(&memo->mutex);
    bool found = copy_value(find(memo, key), value, size);
    pthread_mutex_unlock(&memo->mutex);
    return found;
}

bool memo_swap_value(struct memo *memo, const char *key, const void *value, void *previous,
                     size_t size)
{
    pthread_mutex_lock(&memo->mutex);
    bool found = copy_value(find(memo, key), previous, size);
    replace(memo, key, value, size, MEMO_FOREVER);
    pthread_mutex_unlock(&memo->mutex);
    return found;
}

void memo_remove(struct memo *memo, const char *key)
{
    pthread_mutex_lock(&memo->mutex);
    replace(memo, key, NULL, 0, 0);
    pthread_mutex_unlock(&memo->mutex);
}

void memo_each(struct memo *memo, void (*visit)(void *context, const char *key, void *value),
               void *context)
{
    pthread_mutex_lock(&memo->mutex);
    for (struct memo_entry *at = TAILQ_FIRST(&memo->by_age); at; at = TAILQ_NEXT(at, link))
        if (clock_now() < at->expires)
            visit(context, at->key, at->value);
    pthread_mutex_unlock(&memo->mutex);
}
