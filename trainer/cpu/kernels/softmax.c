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
                     scratch_per_thread(scratch, matrix_room(rows_together(x.columns), x.columns))};
}

static void soften_rows(Matrix x, Matrix y, float *room)
{
    const Matrix values = matrix_in(room, x.rows, x.columns);
    const int count = (int)whole_vectors(x.columns);
    float figures[MOST_ROWS_TOGETHER];
    for (int64_t row = 0; row < x.rows; row++) {
        matrix_copy_row(&x, row, -INFINITY, matrix_floats(&values, row));
        figures[row] = row_greatest(matrix_floats(&values, row), count);
    }
    for (int64_t row = 0; row < x.rows; row++) {
        float *weights = matrix_floats(&values, row);
        const float greatest = figures[row];
        FOR_EACH (i, count)
            weights[i] = exponential(weights[i] - greatest);
    }
    for (int64_t row = 0; row < x.rows; row++)
        figures[row] = 1 / row_total(matrix_floats(&values, row), count);
    for (int64_t row = 0; row < x.rows; row++)
        matrix_write_scaled(&y, row, matrix_floats(&values, row), figures[row]);
}

static void softmax_task(const void *context, int64_t task)
{
    const Softmax *softmax = context;
    FOR_ROWS_TOGETHER (rows, part_of(softmax->x.rows, softmax->task_rows, task), softmax->x.columns)
        soften_rows(matrix_rows(softmax->x, rows), matrix_rows(softmax->y, rows),
                    per_thread_own(softmax->room));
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
