/*
 * Allocation, and the ownership convention of the whole program.
 *
 * Out-parameters and returned non-const pointers are owned by the caller; const pointers are
 * borrowed. Allocation does not fail: whatever input can grow has a cap, and a server that runs out
 * of memory turns new work away and waits for some. If none comes free the process ends, which the
 * store is built to survive.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Checked in release builds too. For what our own code guarantees, never for input. */
#define INVARIANT(condition)                                                                       \
    ((condition) ? (void)0 : invariant_failed(#condition, __FILE__, __LINE__))
_Noreturn void invariant_failed(const char *condition, const char *file, int line);

/* Releases a local variable when it goes out of scope. */
#define CLEANUP(function) __attribute__((cleanup(function), unused))
#define SCOPED CLEANUP(memory_release)
void memory_release(void *pointer_to_pointer);

/* Sets memory aside, to be given up when an allocation fails. */
void memory_keep_reserve(void);
/* Whether that has happened, and the reserve cannot be had back yet. */
bool memory_is_short(void);

/* Like realloc(), and so also for libraries that are to share our way of running short. */
__attribute__((returns_nonnull)) void *memory_resize(void *memory, size_t size);
/* Zeroed memory. */
__attribute__((returns_nonnull)) void *memory_alloc(size_t size);
#define NEW(type) ((type *)memory_alloc(sizeof(type)))

/* Returns `items` with room for at least `needed` of them, and updates `capacity`. */
__attribute__((returns_nonnull)) void *memory_grow(void *items, size_t *capacity, size_t needed,
                                                   size_t item_size);

/* Appends to any struct that has the members `items`, `count` and `capacity`. */
#define ARRAY_PUSH(array, ...)                                                                     \
    do {                                                                                           \
        (array)->items = memory_grow((array)->items, &(array)->capacity, (array)->count + 1,       \
                                     sizeof(__typeof__(*(array)->items)));                         \
        (array)->items[(array)->count] = (__VA_ARGS__);                                            \
        (array)->count++;                                                                          \
    } while (0)

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
