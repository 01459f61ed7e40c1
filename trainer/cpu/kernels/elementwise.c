/* The operations that treat each element on its own. */
#include <stdatomic.h>

#include "trainer/calls/activation.h"
#include "trainer/calls/dropout.h"
#include "trainer/calls/elementary.h"
#include "trainer/calls/input.h"
#include "trainer/cpu/kernels/grid.h"
#include "trainer/cpu/kernels/kernels.h"

/* Covers the call's operand `output` with spans. */
static Status sweep(const Job *job, int output, SpanFunction *function)
{
    span_for_all(tensor_count(&job->call.operands[output]), function, &job->call);
    return STATUS_OK;
}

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
    return sweep(job, FILL_Y, fill_span);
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

INLINE void add_values(Activation activation, const float *a, const float *b, float *y, int count)
{
    FOR_EACH (i, count)
        y[i] = activation_apply(activation, a[i] + b[i]);
}

static void add_span(const void *context, Span span)
{
    const Call *call = context;
    SpanBuffer buffers[2];
    const float *a = span_read(&call->operands[ADD_A], span, &buffers[0]);
    const float *b = span_read(&call->operands[ADD_B], span, &buffers[1]);
    float *y = span_target(&call->operands[ADD_Y], span, &buffers[0]);
    WITH_ACTIVATION(call->params.activation, add_values, a, b, y, span.count);
    span_write(&call->operands[ADD_Y], span, y);
}

Status run_add(const Job *job)
{
    return sweep(job, ADD_Y, add_span);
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

INLINE void activate_values(Activation activation, const float *x, float *y, int count)
{
    FOR_EACH (i, count)
        y[i] = activation_apply(activation, x[i]);
}

static void activate_span(const void *context, Span span)
{
    const Call *call = context;
    SpanBuffer buffer;
    const float *x = span_read(&call->operands[ACTIVATE_X], span, &buffer);
    float *y = span_target(&call->operands[ACTIVATE_Y], span, &buffer);
    WITH_ACTIVATION(call->params.activation, activate_values, x, y, span.count);
    span_write(&call->operands[ACTIVATE_Y], span, y);
}

Status run_activate(const Job *job)
{
    return sweep(job, ACTIVATE_Y, activate_span);
}

INLINE void activate_backward_values(Activation activation, const float *dy, const float *x, const float *y,
                                     float *dx, int count)
{
    if (x) {
        FOR_EACH (i, count)
            dx[i] = activation_backward_from_input(activation, dy[i], x[i]);
    } else {
        FOR_EACH (i, count)
            dx[i] = activation_backward_from_output(activation, dy[i], y[i]);
    }
}

static void activate_backward_span(const void *context, Span span)
{
    const Call *call = context;
    SpanBuffer buffers[2];
    const float *dy = span_read(&call->operands[ACTIVATE_BACKWARD_DY], span, &buffers[0]);
    const float *x = span_read(&call->operands[ACTIVATE_BACKWARD_X], span, &buffers[1]);
    const float *y = span_read(&call->operands[ACTIVATE_BACKWARD_Y], span, &buffers[1]);
    float *dx = span_target(&call->operands[ACTIVATE_BACKWARD_DX], span, &buffers[0]);
    WITH_ACTIVATION(call->params.activation, activate_backward_values, dy, x, y, dx, span.count);
    span_write(&call->operands[ACTIVATE_BACKWARD_DX], span, dx);
}

Status run_activate_backward(const Job *job)
{
    return sweep(job, ACTIVATE_BACKWARD_DX, activate_backward_span);
}

static void dropout_block(const void *context, const Block *block)
{
    const Call *call = context;
    const Tensor *keys = &call->operands[DROPOUT_KEYS];
    DropoutParams params = call->params.dropout;
    uint64_t key = dropout_key(params, ((const int64_t *)keys->data)[block->sample]);
    int64_t sample_offset = block->sample * (tensor_count(&call->operands[DROPOUT_X]) / tensor_count(keys));
    SpanBuffer buffer;
    FOR_SPANS (span, block) {
        const float *x = span_read(&call->operands[DROPOUT_X], span, &buffer);
        float *y = span_target(&call->operands[DROPOUT_Y], span, &buffer);
        if (params.whole_samples) { /* the draw is then the same throughout, and leaves the loop */
            FOR_EACH (i, span.count)
                y[i] = dropout_apply(params, key, 0, x[i]);
        } else {
            for (int i = 0; i < span.count; i++)
                y[i] = dropout_apply(params, key, span.offset - sample_offset + i, x[i]);
        }
        span_write(&call->operands[DROPOUT_Y], span, y);
    }
}

Status run_dropout(const Job *job)
{
    int64_t samples = tensor_count(&job->call.operands[DROPOUT_KEYS]);
    int64_t sample_size = tensor_count(&job->call.operands[DROPOUT_X]) / samples;
    grid_for_all(grid_of(samples, sample_size, 1), dropout_block, &job->call);
    return STATUS_OK;
}
