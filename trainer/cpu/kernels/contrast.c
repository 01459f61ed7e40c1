/* Embeddings of one length, and the state that follows the weights: moving averages and queues. */
#include "trainer/calls/contrast.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"

static float *floats_of(const Job *job, int operand)
{
    return job->call.operands[operand].data;
}

Status run_unit_rows(const Job *job)
{
    const Tensor *x = &job->call.operands[UNIT_ROWS_X];
    for (int64_t at = 0; at < tensor_count(x); at += tensor_channels(x))
        unit_row(job->call.params.value, floats_of(job, UNIT_ROWS_X) + at, floats_of(job, UNIT_ROWS_Y) + at,
                 tensor_channels(x));
    return STATUS_OK;
}

Status run_unit_rows_backward(const Job *job)
{
    const Tensor *x = &job->call.operands[UNIT_BACKWARD_X];
    for (int64_t at = 0; at < tensor_count(x); at += tensor_channels(x))
        unit_row_backward(job->call.params.value, floats_of(job, UNIT_BACKWARD_DY) + at,
                          floats_of(job, UNIT_BACKWARD_X) + at, floats_of(job, UNIT_BACKWARD_DX) + at,
                          tensor_channels(x));
    return STATUS_OK;
}

static void average_span(const void *context, Span span)
{
    const Job *job = context;
    const float *x = floats_of(job, AVERAGE_X) + span.offset;
    float *y = floats_of(job, AVERAGE_Y) + span.offset;
    float momentum = job->call.params.value;
    FOR_EACH (i, span.count)
        y[i] = average_step(momentum, y[i], x[i]);
}

Status run_average(const Job *job)
{
    if (*floats_of(job, AVERAGE_SKIP) == 0)
        span_for_all(tensor_count(&job->call.operands[AVERAGE_Y]), average_span, job);
    return STATUS_OK;
}

Status run_enqueue(const Job *job)
{
    if (*floats_of(job, ENQUEUE_SKIP) != 0)
        return STATUS_OK;
    const Tensor *operands = job->call.operands;
    int64_t count = tensor_count(&operands[ENQUEUE_X]);
    int64_t capacity = tensor_count(&operands[ENQUEUE_QUEUE]);
    int64_t start = queue_place(*(const int64_t *)operands[ENQUEUE_UPDATES].data, count, capacity, 0);
    int64_t fitting = lesser(count, capacity - start);
    float *queue = floats_of(job, ENQUEUE_QUEUE);
    memcpy(queue + start, floats_of(job, ENQUEUE_X), (size_t)fitting * sizeof(float));
    memcpy(queue, floats_of(job, ENQUEUE_X) + fitting, (size_t)(count - fitting) * sizeof(float));
    return STATUS_OK;
}
