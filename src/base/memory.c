#include "depmirror/base/memory.h"

#include <stdio.h>
#include <stdlib.h>

void invariant_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "depmirror: bug at %s:%d: expected %s\n", file, line, condition);
    abort();
}

static void *or_abort(void *memory)
{
    if (!memory) {
        fputs("depmirror: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void memory_release(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

void *memory_alloc(size_t size)
{
    return or_abort(calloc(1, MAX(size, 1)));
}

void *memory_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = MAX(MAX(needed, 8), *capacity * 2);
    return or_abort(reallocarray(items, *capacity, item_size));
}
