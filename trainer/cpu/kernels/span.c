/* Converting, summing and looping over spans. */
#include "trainer/cpu/kernels/span.h"

#include "trainer/calls/activation.h"

/* Spans mostly follow each other. What is fetched now arrives while this one is worked on. */
enum { ELEMENTS_AHEAD = 2 * SPAN_CAPACITY };

INLINE void widen(DType type, const uint16_t *halves, int length, float *values)
{
    FOR_VECTORS(i, count, length, {
        __builtin_prefetch(halves + i + ELEMENTS_AHEAD);
        floats_store(values + i, count, vector_read(type, halves, i, count));
    });
}

INLINE void narrow(DType type, uint16_t *halves, int length, const float *values)
{
    FOR_VECTORS(i, count, length, {
        __builtin_prefetch(halves + i + ELEMENTS_AHEAD, 1);
        vector_write(type, halves, i, count, floats_load(values + i, count));
    });
}

void span_widen(const Tensor *tensor, Span span, float *values)
{
    if (tensor->type == DTYPE_BF16)
        widen(DTYPE_BF16, (uint16_t *)tensor->data + span.offset, span.count, values);
    else
        widen(DTYPE_F16, (uint16_t *)tensor->data + span.offset, span.count, values);
}

void span_narrow(const Tensor *tensor, Span span, const float *values)
{
    if (tensor->type == DTYPE_BF16)
        narrow(DTYPE_BF16, (uint16_t *)tensor->data + span.offset, span.count, values);
    else
        narrow(DTYPE_F16, (uint16_t *)tensor->data + span.offset, span.count, values);
}

INLINE void activate(Activation activation, float *values, int count)
{
    FOR_EACH (i, activation == ACTIVATION_NONE ? 0 : count)
        values[i] = activation_apply(activation, values[i]);
}

INLINE void add_residual(DType type, const void *residual, Span span, float *values)
{
    FOR_VECTORS(
        i, count, span.count,
        floats_store(values + i, count,
                     floats_load(values + i, count) + vector_read(type, residual, span.offset + i, count)));
}

void span_finish(const Tensor *tensor, Span span, float *values, const Tensor *residual,
                 Activation activation)
{
    if (tensor_present(residual))
        WITH_TYPE(residual->type, add_residual, residual->data, span, values);
    WITH_ACTIVATION(activation, activate, values, span.count);
    span_write(tensor, span, values);
}

typedef struct {
    int64_t count;
    SpanFunction *function;
    const void *context;
} Sweep;

static void sweep_task(const void *context, int64_t task)
{
    const Sweep *sweep = context;
    int64_t end = lesser((task + 1) * PARALLEL_GRAIN, sweep->count);
    for (int64_t offset = task * PARALLEL_GRAIN; offset < end; offset += SPAN_CAPACITY)
        sweep->function(sweep->context, span_between(offset, end));
}

void span_for_all(int64_t count, SpanFunction *function, const void *context)
{
    parallel_for(divide_up(count, PARALLEL_GRAIN), sweep_task, &(Sweep){count, function, context});
}

void sum_rows(const float *values, int64_t rows, int64_t stride, int count, float *totals)
{
    memcpy(totals, values, (size_t)count * sizeof(float));
    for (int64_t row = 1; row < rows; row++) {
        FOR_EACH (i, count)
            totals[i] += values[row * stride + i];
    }
}

typedef struct {
    const float *values;
    int64_t parts;
    int64_t count;
    float *totals;
} Parts;

static void sum_parts_task(const void *context, int64_t task)
{
    const Parts *parts = context;
    Span span = span_between(task * SPAN_CAPACITY, parts->count);
    sum_rows(parts->values + span.offset, parts->parts, parts->count, span.count,
             parts->totals + span.offset);
}

void sum_parts(const float *values, int64_t parts, int64_t count, float *totals)
{
    if (parts * count <= PARALLEL_GRAIN)
        sum_rows(values, parts, count, (int)count, totals);
    else
        parallel_for(divide_up(count, SPAN_CAPACITY), sum_parts_task, &(Parts){values, parts, count, totals});
}

typedef struct {
    const Tensor *from;
    const Tensor *to;
} Conversion;

static void convert_span(const void *context, Span span)
{
    const Conversion *conversion = context;
    const Tensor *from = conversion->from;
    const Tensor *to = conversion->to;
    size_t bytes = dtype_bytes(to->type);
    if (from->type == to->type)
        memcpy((char *)to->data + span.offset * bytes, (char *)from->data + span.offset * bytes,
               span.count * bytes);
    else if (to->type == DTYPE_F32)
        span_widen(from, span, (float *)to->data + span.offset);
    else
        span_narrow(to, span, (const float *)from->data + span.offset);
}

void tensor_convert(const Tensor *from, const Tensor *to)
{
    if (from->data != to->data)
        span_for_all(tensor_count(to), convert_span, &(Conversion){from, to});
}
