/* The softmax in vectors, with one exponential for each element. */
#include "trainer/calls/elementary.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/matrix.h"
#include "trainer/cpu/kernels/scratch.h"

typedef struct {
    Matrix x;
    Matrix y;
    int64_t task_rows;
    PerThread room;
} Softmax;

static Softmax softmax_of(const Call *call, Scratch *scratch)
{
    Matrix x = matrix_of_rows(&call->operands[SOFTMAX_X]);
    return (Softmax){x, matrix_of_rows(&call->operands[SOFTMAX_Y]), divide_up(PARALLEL_GRAIN, x.columns),
                     scratch_per_thread(scratch, whole_vectors(x.columns))};
}

static void softmax_task(const void *context, int64_t task)
{
    const Softmax *softmax = context;
    const int count = (int)whole_vectors(softmax->x.columns);
    float *values = per_thread_own(softmax->room);
    Part rows = part_of(softmax->x.rows, softmax->task_rows, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        matrix_copy_row(&softmax->x, row, -INFINITY, values);
        const float greatest = row_greatest(values, count);
        FOR_EACH (i, count)
            values[i] = exponential(values[i] - greatest);
        const float inverse = 1 / row_total(values, count);
        FOR_EACH (i, count)
            values[i] *= inverse;
        matrix_write(&softmax->y, row, values);
    }
}

size_t measure_vector_softmax(const Call *call)
{
    Scratch scratch = {0};
    softmax_of(call, &scratch);
    return scratch.used;
}

Status run_vector_softmax(const Job *job)
{
    Softmax softmax = softmax_of(&job->call, &(Scratch){job->scratch, 0});
    parallel_for(divide_up(softmax.x.rows, softmax.task_rows), softmax_task, &softmax);
    return STATUS_OK;
}
