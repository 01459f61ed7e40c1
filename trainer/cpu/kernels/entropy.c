/* The small operations of entropy models. */
#include "trainer/calls/likelihood.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/parallel.h"

static void noise_task(const void *context, int64_t sample)
{
    const Call *call = context;
    const Tensor *keys = &call->operands[NOISE_KEYS];
    int64_t count = tensor_count(&call->operands[NOISE_X]) / tensor_count(keys);
    uint64_t key = random_at(((const uint64_t *)keys->data)[sample], call->params.salt);
    const float *x = (const float *)call->operands[NOISE_X].data + sample * count;
    float *y = (float *)call->operands[NOISE_Y].data + sample * count;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        y[i] = x[i] + noise_at(key, i);
}

Status run_noise(const Job *job)
{
    parallel_for(tensor_count(&job->call.operands[NOISE_KEYS]), noise_task, &job->call);
    return STATUS_OK;
}

Status run_symmetrize(const Job *job)
{
    const float *x = job->call.operands[SYMMETRIZE_X].data;
    float *y = job->call.operands[SYMMETRIZE_Y].data;
    int64_t side = tensor_channels(&job->call.operands[SYMMETRIZE_X]);
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < side; j++)
            y[i * side + j] = (x[i * side + j] + x[j * side + i]) / 2;
    return STATUS_OK;
}

/* The three tables are neighbours among the operands. */
static Density density_operands(const Call *call, int first)
{
    return (Density){call->operands[first].data, call->operands[first + 1].data,
                     call->operands[first + 2].data};
}

static void density_row_task(const void *context, int64_t row)
{
    const Call *call = context;
    int64_t channels = tensor_channels(&call->operands[DENSITY_BITS_Z]);
    const float *z = call->operands[DENSITY_BITS_Z].data;
    float *y = call->operands[DENSITY_BITS_Y].data;
    Density tables = density_operands(call, DENSITY_BITS_MATRICES);
    for (int64_t c = 0, i = row * channels; c < channels; c++, i++)
        y[i] = density_bits(density_at(tables, c), z[i]);
}

Status run_density_bits(const Job *job)
{
    parallel_for(tensor_rows(&job->call.operands[DENSITY_BITS_Z]), density_row_task, &job->call);
    return STATUS_OK;
}

static void density_backward_row_task(const void *context, int64_t row)
{
    const Call *call = context;
    int64_t channels = tensor_channels(&call->operands[DENSITY_BACKWARD_Z]);
    const float *dy = call->operands[DENSITY_BACKWARD_DY].data;
    const float *z = call->operands[DENSITY_BACKWARD_Z].data;
    float *dz = call->operands[DENSITY_BACKWARD_DZ].data;
    Density tables = density_operands(call, DENSITY_BACKWARD_MATRICES);
    Density gradients = density_operands(call, DENSITY_BACKWARD_DMATRICES);
    for (int64_t c = 0, i = row * channels; c < channels; c++, i++)
        dz[i] = density_bits_backward(density_at(tables, c), z[i], dy[i], density_at(gradients, i));
}

Status run_density_bits_backward(const Job *job)
{
    parallel_for(tensor_rows(&job->call.operands[DENSITY_BACKWARD_Z]), density_backward_row_task, &job->call);
    return STATUS_OK;
}
