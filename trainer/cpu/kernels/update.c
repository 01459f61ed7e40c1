/* The gradient's norm and the optimizer's step. */
#include "trainer/calls/optimizer_maths.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"

/* Independent sums, enough to hide the latency of an addition. */
enum { SQUARE_SUMS = 4 };

static int64_t tasks_for(const Tensor *tensor)
{
    return divide_up(tensor_count(tensor), PARALLEL_GRAIN);
}

static void squares_task(const void *context, int64_t task)
{
    const Job *job = context;
    const float *x = job->call.operands[SUM_SQUARES_X].data;
    int64_t end = lesser((task + 1) * PARALLEL_GRAIN, tensor_count(&job->call.operands[SUM_SQUARES_X]));
    int64_t i = task * PARALLEL_GRAIN;
    Vector sums[SQUARE_SUMS] = {0};
    for (; i + SQUARE_SUMS * LANES <= end; i += SQUARE_SUMS * LANES)
        for (int j = 0; j < SQUARE_SUMS; j++)
            sums[j] += vector_load(x + i + j * LANES) * vector_load(x + i + j * LANES);
    double total = 0;
    for (; i < end; i++)
        total += (double)x[i] * x[i];
    for (int j = 0; j < SQUARE_SUMS; j++)
        for (int lane = 0; lane < LANES; lane++)
            total += sums[j][lane];
    ((double *)job->scratch)[task] = total;
}

size_t measure_sum_squares(const Call *call)
{
    return (size_t)tasks_for(&call->operands[SUM_SQUARES_X]) * sizeof(double);
}

Status run_sum_squares(const Job *job)
{
    int64_t tasks = tasks_for(&job->call.operands[SUM_SQUARES_X]);
    parallel_for(tasks, squares_task, job);
    double total = 0;
    for (int64_t task = 0; task < tasks; task++)
        total += ((const double *)job->scratch)[task];
    *(float *)job->call.operands[SUM_SQUARES_Y].data = (float)total;
    return STATUS_OK;
}

Status run_step_control(const Job *job)
{
    step_control(&job->call.params.optimizer, step_state(&job->call));
    return STATUS_OK;
}

static void update_chunk(const Call *call, Update update, int64_t offset)
{
    const float *gradients = call->operands[OPTIMIZE_GRADIENTS].data;
    float *weights = call->operands[OPTIMIZE_WEIGHTS].data;
    float *first = call->operands[OPTIMIZE_SLOT_1].data;
    float *second = call->operands[OPTIMIZE_SLOT_2].data;
    int64_t end = offset + OPTIMIZER_CHUNK;
    if (call->params.optimizer.kind != OPTIMIZER_SGD) {
#pragma omp simd
        for (int64_t i = offset; i < end; i++)
            weights[i] = update_adam(update, weights[i], gradients[i], &first[i], &second[i]);
    } else if (first) {
#pragma omp simd
        for (int64_t i = offset; i < end; i++)
            weights[i] = update_momentum(update, weights[i], gradients[i], &first[i]);
    } else {
#pragma omp simd
        for (int64_t i = offset; i < end; i++)
            weights[i] = update_sgd(update, weights[i], gradients[i]);
    }
    float *ema = call->operands[OPTIMIZE_EMA].data;
    if (ema) {
        float decay = call->params.optimizer.ema_decay;
#pragma omp simd
        for (int64_t i = offset; i < end; i++)
            ema[i] = update_average(ema[i], weights[i], decay);
    }
}

static void optimize_task(const void *context, int64_t task)
{
    const Call *call = context;
    const uint8_t *groups = call->operands[OPTIMIZE_GROUPS].data;
    int64_t end = lesser((task + 1) * PARALLEL_GRAIN, tensor_count(&call->operands[OPTIMIZE_WEIGHTS]));
    for (int64_t offset = task * PARALLEL_GRAIN; offset < end;) {
        int group = groups[offset / OPTIMIZER_CHUNK];
        Update update = update_for_group(&call->params.optimizer, call->operands[OPTIMIZE_CONTROL].data,
                                         call->operands[OPTIMIZE_TERMS].data, group);
        for (; offset < end && groups[offset / OPTIMIZER_CHUNK] == group; offset += OPTIMIZER_CHUNK)
            update_chunk(call, update, offset);
    }
}

Status run_optimize(const Job *job)
{
    const float *control = job->call.operands[OPTIMIZE_CONTROL].data;
    if (control[CONTROL_SKIP] == 0)
        parallel_for(tasks_for(&job->call.operands[OPTIMIZE_WEIGHTS]), optimize_task, &job->call);
    return STATUS_OK;
}
