#include "depmirror/base/memo.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/text.h"

#include <stdlib.h>
#include <string.h>

struct note {
    int64_t until;
    char text[];
};

void memo_set(struct memo *memo, const char *key, const char *text, int64_t lifetime)
{
    size_t size = strlen(text) + 1;
    struct note *note = memory_alloc(sizeof(*note) + size);
    note->until = clock_now() + lifetime;
    memcpy(note->text, text, size);
    pthread_mutex_lock(&memo->mutex);
    if (memo->recent.count >= memo->limit / 2) {
        table_free(&memo->older, free);
        memo->older = memo->recent;
        memo->recent = (struct table){0};
    }
    free(table_get(&memo->recent, key));
    table_set(&memo->recent, key, note);
    pthread_mutex_unlock(&memo->mutex);
}

char *memo_get(struct memo *memo, const char *key)
{
    pthread_mutex_lock(&memo->mutex);
    const struct note *note = table_get(&memo->recent, key);
    note = note ? note : table_get(&memo->older, key);
    char *text = note && clock_now() < note->until ? text_copy(note->text) : NULL;
    pthread_mutex_unlock(&memo->mutex);
    return text;
}
