/* Embeddings of one length, and the state that follows the weights: moving averages and queues. */
#include "trainer/cuda/launch.cuh"

#include "trainer/calls/contrast.h"

namespace
{

/* A thread to a row: there are only as many as samples. */
struct UnitRows {
    const float *x;
    const float *dy; /* absent in the forward pass */
    float *result;
    int64_t channels;
    float length;

    template <typename P> DEVICE void at(int64_t row) const
    {
        int64_t first = row * channels;
        if (dy)
            unit_row_backward(length, dy + first, x + first, result + first, channels);
        else
            unit_row(length, x + first, result + first, channels);
    }
};

struct Average {
    const float *x;
    const float *skip;
    float *y;
    float momentum;

    template <typename P> DEVICE void at(int64_t i) const
    {
        if (*skip != 0)
            return;
        Values<P> averages = load<P>(y, i);
        Values<P> values = load<P>(x, i);
        EACH (j, P::WIDTH)
            averages[j] = average_step(momentum, averages[j], values[j]);
        store<P>(y, i, averages);
    }
};

struct Enqueue {
    const float *x;
    const int64_t *updates;
    const float *skip;
    float *queue;
    int64_t count;
    int64_t capacity;

    template <typename P> DEVICE void at(int64_t i) const
    {
        if (*skip == 0)
            queue[queue_place(*updates, count, capacity, i)] = x[i];
    }
};

Status launch_unit_rows(Backend *backend, const Job *job, int x, const float *dy, int result)
{
    const Tensor *rows = &job->call.operands[x];
    return launch_singly(backend, tensor_rows(rows),
                         UnitRows{operand<float>(job, x), dy, operand<float>(job, result),
                                  tensor_channels(rows), job->call.params.value});
}

} // namespace

Status gpu_unit_rows(Backend *backend, const Job *job)
{
    return launch_unit_rows(backend, job, UNIT_ROWS_X, nullptr, UNIT_ROWS_Y);
}

Status gpu_unit_rows_backward(Backend *backend, const Job *job)
{
    return launch_unit_rows(backend, job, UNIT_BACKWARD_X, operand<float>(job, UNIT_BACKWARD_DY),
                            UNIT_BACKWARD_DX);
}

Status gpu_average(Backend *backend, const Job *job)
{
    return launch_each<Pack<DTYPE_F32>>(backend, tensor_count(&job->call.operands[AVERAGE_Y]),
                                        Average{operand<float>(job, AVERAGE_X),
                                                operand<float>(job, AVERAGE_SKIP),
                                                operand<float>(job, AVERAGE_Y), job->call.params.value});
}

Status gpu_enqueue(Backend *backend, const Job *job)
{
    int64_t count = tensor_count(&job->call.operands[ENQUEUE_X]);
    return launch_singly(backend, count,
                         Enqueue{operand<float>(job, ENQUEUE_X), operand<int64_t>(job, ENQUEUE_UPDATES),
                                 operand<float>(job, ENQUEUE_SKIP), operand<float>(job, ENQUEUE_QUEUE), count,
                                 tensor_count(&job->call.operands[ENQUEUE_QUEUE])});
}
