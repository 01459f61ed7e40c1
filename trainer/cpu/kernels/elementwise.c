/* Filling, copying, and turning pixels into inputs. */
#include <stdatomic.h>

#include "trainer/calls/elementary.h"
#include "trainer/calls/input.h"
#include "trainer/cpu/kernels/grid.h"
#include "trainer/cpu/kernels/kernels.h"

static void fill_span(const void *context, Span span)
{
    const Call *call = context;
    SpanBuffer buffer;
    float *y = span_target(&call->operands[FILL_Y], span, &buffer);
    float value = call->params.value;
    FOR_EACH (i, span.count)
        y[i] = value;
    span_write(&call->operands[FILL_Y], span, y);
}

Status run_fill(const Job *job)
{
    span_for_all(tensor_count(&job->call.operands[FILL_Y]), fill_span, &job->call);
    return STATUS_OK;
}

Status run_copy(const Job *job)
{
    const Tensor *operands = job->call.operands;
    const float *when = operands[COPY_WHEN].data;
    if (!when || *when != 0)
        tensor_convert(&operands[COPY_X], &operands[COPY_Y]);
    return STATUS_OK;
}

typedef struct {
    const float *x;
    float *y;
    int64_t count;
    atomic_bool *spoilt;
} CheckedCopy;

/* The copy is a snapshot, which this process will not read again, so it goes past the cache. */
static void copy_finite_task(const void *context, int64_t task)
{
    const CheckedCopy *copy = context;
    const float *x = copy->x;
    float *y = copy->y;
    int64_t end = lesser((task + 1) * PARALLEL_GRAIN, copy->count);
    int64_t i = task * PARALLEL_GRAIN;
    Vector probe = {0}; /* 0 times a value is 0 if that is finite, and otherwise NaN */
    for (; i + LANES <= end; i += LANES) {
        Vector values = vector_load(x + i);
        probe += values * 0;
        vector_stream(y + i, values);
    }
    vector_stream_end();
    for (; i < end; i++) {
        probe[0] += x[i] * 0;
        y[i] = x[i];
    }
    for (int lane = 0; lane < LANES; lane++)
        if (!float_is_finite(probe[lane]))
            atomic_store(copy->spoilt, true);
}

Status run_copy_finite(const Job *job)
{
    const Tensor *operands = job->call.operands;
    atomic_bool spoilt = false;
    CheckedCopy copy = {operands[COPY_FINITE_X].data, operands[COPY_FINITE_Y].data,
                        tensor_count(&operands[COPY_FINITE_X]), &spoilt};
    parallel_for(divide_up(copy.count, PARALLEL_GRAIN), copy_finite_task, &copy);
    *(float *)operands[COPY_FINITE_FLAG].data = spoilt ? 1 : 0;
    return STATUS_OK;
}

static void normalize_block(const void *context, const Block *block)
{
    const Call *call = context;
    const float *shifts = call->operands[NORMALIZE_SHIFT].data;
    SpanBuffer shift;
    SpanBuffer mean;
    SpanBuffer std;
    SpanBuffer buffer;
    if (shifts)
        block_spread(block, shifts + block->sample * block->channels, &shift);
    else
        block_clear(block, &shift);
    block_spread(block, call->params.normalize.mean, &mean);
    block_spread(block, call->params.normalize.std, &std);
    FOR_SPANS (span, block) {
        const uint8_t *x = (const uint8_t *)call->operands[NORMALIZE_X].data + span.offset;
        float *y = span_target(&call->operands[NORMALIZE_Y], span, &buffer);
        FOR_EACH (i, span.count)
            y[i] = input_normalize(x[i], shift.values[i], mean.values[i], std.values[i]);
        span_write(&call->operands[NORMALIZE_Y], span, y);
    }
}

Status run_normalize_input(const Job *job)
{
    const Tensor *x = &job->call.operands[NORMALIZE_X];
    int64_t samples = x->shape.dims[0];
    grid_for_all(grid_of(samples, tensor_rows(x) / samples, tensor_channels(x)), normalize_block, &job->call);
    return STATUS_OK;
}
