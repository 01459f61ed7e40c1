/* Memory that will be needed soon. Fetching it bit by bit, amid arithmetic, keeps the memory bus and the
 * multipliers busy at the same time. */
#ifndef TRAINER_CPU_KERNELS_PREFETCH_H
#define TRAINER_CPU_KERNELS_PREFETCH_H

#include "trainer/cpu/kernels/vector.h"

/* Equal runs of bytes that lie evenly apart. All zero is nothing. */
typedef struct {
    const char *run;
    int64_t runs;
    int64_t length;
    int64_t stride;
    int64_t done; /* of the first run */
} Prefetch;

static inline Prefetch prefetch_runs(const void *first, int64_t runs, int64_t length, int64_t stride)
{
    if (stride - length < CACHE_LINE_BYTES && runs > 0)
        return (Prefetch){first, 1, .length = (runs - 1) * stride + length};
    /* A run may begin anywhere in a cache line. */
    bool aligned = ((uintptr_t)first | (uintptr_t)stride) % CACHE_LINE_BYTES == 0;
    return (Prefetch){first, runs, .length = aligned ? length : length + CACHE_LINE_BYTES - 1,
                      .stride = stride};
}

static inline Prefetch prefetch_between(const void *first, const void *end)
{
    return (Prefetch){first, 1, .length = (const char *)end - (const char *)first};
}

/* Fetches up to so many cache lines into the L2 cache, and returns how many fewer there were. */
INLINE int prefetch_some(Prefetch *prefetch, int lines)
{
    Prefetch rest = *prefetch;
    for (; lines > 0 && rest.runs > 0; lines--) {
        __builtin_prefetch(rest.run + rest.done, 0, 2);
        rest.done += CACHE_LINE_BYTES;
        if (rest.done >= rest.length)
            rest = (Prefetch){rest.run + rest.stride, rest.runs - 1, rest.length, rest.stride, 0};
    }
    *prefetch = rest;
    return lines;
}

#endif
