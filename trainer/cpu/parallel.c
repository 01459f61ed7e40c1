/* Sharing work among the compute threads, which are OpenMP's because oneDNN's are.
 *
 * Each thread begins with its own stretch of the tasks, so that it streams through memory, and finds in its
 * cache what it wrote in the call before. Then it helps the others, since the loader takes turns on the same
 * cores. */
#include "trainer/cpu/parallel.h"

#include <omp.h>
#include <stdatomic.h>

enum { MOST_SHARES = 256, SHARE_ALIGNMENT = 128 };

/* One thread's stretch, on cache lines of its own. */
typedef struct {
    _Alignas(SHARE_ALIGNMENT) _Atomic int64_t next;
    int64_t end;
} Share;

void parallel_for(int64_t count, ParallelTask *task, const void *context)
{
    if (count == 1 || parallel_threads() == 1) {
        for (int64_t i = 0; i < count; i++)
            task(context, i);
        return;
    }
    Share shares[MOST_SHARES];
    const int share_count = (int)lesser(lesser(parallel_threads(), count), MOST_SHARES);
    for (int i = 0; i < share_count; i++) {
        atomic_init(&shares[i].next, count * i / share_count);
        shares[i].end = count * (i + 1) / share_count;
    }
    /* Always the whole team: libgomp ends the threads that a smaller one leaves out. */
#pragma omp parallel
    for (int turn = 0; turn < share_count; turn++) {
        Share *share = &shares[(parallel_thread() + turn) % share_count];
        for (int64_t i; share->next < share->end && (i = share->next++) < share->end;)
            task(context, i);
    }
}

int parallel_threads(void)
{
    return omp_get_max_threads();
}

int parallel_thread(void)
{
    return omp_get_thread_num();
}
