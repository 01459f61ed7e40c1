/* Sharing work among the compute threads, which are OpenMP's because oneDNN's are. */
#include "trainer/cpu/parallel.h"

#include <omp.h>

void parallel_for(int64_t count, ParallelTask *task, const void *context)
{
    if (count == 1 || parallel_threads() == 1) {
        for (int64_t i = 0; i < count; i++)
            task(context, i);
        return;
    }
    /* Always the whole team: libgomp ends the threads that a smaller one leaves out. The schedule is dynamic
     * because the loader's threads take turns on the same cores. */
#pragma omp parallel for schedule(dynamic)
    for (int64_t i = 0; i < count; i++)
        task(context, i);
}

int parallel_threads(void)
{
    return omp_get_max_threads();
}

int parallel_thread(void)
{
    return omp_get_thread_num();
}
