/* Texts that are kept in memory for a while, such as tokens. Any thread may use one. */
#pragma once

#include "depmirror/base/table.h"

#include <pthread.h>
#include <stdint.h>

struct memo {
    pthread_mutex_t mutex;
    size_t limit; /* past it, the older half is forgotten */
    struct table recent;
    struct table older;
};

#define MEMO_INITIALIZER(most)                                                                     \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, .limit = (most)                                                 \
    }

void memo_set(struct memo *memo, const char *key, const char *text, int64_t lifetime);
/* A copy, or NULL. */
char *memo_get(struct memo *memo, const char *key);
