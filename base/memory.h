/* Heap memory for bookkeeping, and size arithmetic.
 *
 * These functions abort when the heap is exhausted: a stage that dies is restarted, and nothing useful can be
 * done without a few kilobytes. Memory whose size comes from a file or a setting is taken with malloc, and
 * its absence is an ordinary error. Release everything here with free(). */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed room for `count` items. */
void *memory_new(size_t count, size_t item_bytes) __attribute__((malloc, returns_nonnull));

/* Returns `items`, moved if need be, with room for at least `needed` items. New room is not zeroed. */
void *memory_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes)
    __attribute__((returns_nonnull));

char *string_copy(const char *text) __attribute__((malloc, returns_nonnull));
char *string_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((malloc, returns_nonnull));
char *string_vformat(const char *format, va_list arguments) VPRINTF_LIKE(1)
    __attribute__((malloc, returns_nonnull));

/* `pattern` with `filling` in place of its first "{}", if it has one. */
char *string_fill(const char *pattern, const char *filling) __attribute__((malloc, returns_nonnull));

static inline int64_t divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline size_t round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

#endif
