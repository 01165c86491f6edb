#include "depmirror/git/standing.h"

#include "depmirror/base/table.h"

#include <pthread.h>
#include <stdlib.h>

/* An entry matters for a few seconds, so forgetting them all now and then does no harm. */
#define ENTRY_LIMIT 2048

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table failures;

void standing_set(const struct repository *repository, const struct error *failure)
{
    pthread_mutex_lock(&mutex);
    free(table_get(&failures, repository->key));
    table_remove(&failures, repository->key);
    if (failures.count >= ENTRY_LIMIT)
        table_free(&failures, free);
    if (failure) {
        struct error *copy = NEW(struct error);
        *copy = *failure;
        table_set(&failures, repository->key, copy);
    }
    pthread_mutex_unlock(&mutex);
}

bool standing_is_good(const struct repository *repository, struct error *failure)
{
    pthread_mutex_lock(&mutex);
    const struct error *found = table_get(&failures, repository->key);
    if (found)
        *failure = *found;
    pthread_mutex_unlock(&mutex);
    return !found;
}
