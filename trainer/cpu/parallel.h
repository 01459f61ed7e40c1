/* Sharing work among the compute threads. */
#ifndef TRAINER_CPU_PARALLEL_H
#define TRAINER_CPU_PARALLEL_H

#include <stdint.h>

#include "base/memory.h"

/* Elements that a pass over memory must have before waking another thread for them pays. */
enum { PARALLEL_GRAIN = 32768 };

typedef void ParallelTask(const void *context, int64_t task);

/* Runs tasks 0 to count - 1, each on whichever thread is free; a lone task runs on the caller's. Kernels cut
 * their sums into tasks by shape alone, and so give the same bits on any number of threads. */
void parallel_for(int64_t count, ParallelTask *task, const void *context);

int parallel_threads(void);

/* Within a task: which thread this is, below parallel_threads(). */
int parallel_thread(void);

static inline int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Part `index` of `total` things, cut into parts of `size`. */
typedef struct {
    int64_t first;
    int count;
} Part;

static inline Part part_of(int64_t total, int64_t size, int64_t index)
{
    return (Part){index * size, (int)lesser(size, total - index * size)};
}

/* The size of the slices that a long sum is cut into: near `wanted`, unless that would make more than
 * `most`. Their number is a power of two, which common numbers of threads share evenly. */
static inline int64_t slice_size(int64_t total, int64_t wanted, int64_t most)
{
    int64_t slices = 1;
    while (slices < most && slices * wanted < total)
        slices *= 2;
    return divide_up(total, slices);
}

/* The size that cuts it into at most `count` parts, as equal as multiples of `unit` can be. */
static inline int64_t even_part(int64_t total, int64_t count, int64_t unit)
{
    return divide_up(divide_up(total, count), unit) * unit;
}

#endif
