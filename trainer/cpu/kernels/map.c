/* Functions of one or two tensors, element by element, and the small operations of entropy models. */
#include <assert.h>

#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"
#include "trainer/ops/map.h"

INLINE void map_values(MapKind kind, MapParams params, const float *a, const float *b, float *y, int count)
{
    FOR_EACH (i, count)
        y[i] = map_apply(kind, params, a[i], b[i]);
}

static void map_span(const void *context, Span span)
{
    const Call *call = context;
    SpanBuffer buffers[2];
    const float *a = span_read(&call->operands[MAP_A], span, &buffers[0]);
    const float *b = span_read(&call->operands[MAP_B], span, &buffers[1]);
    float *y = span_target(&call->operands[MAP_Y], span, &buffers[0]);
    switch (call->params.map.kind) {
#define CASE(kind)                                                       \
    case kind:                                                           \
        map_values(kind, call->params.map, a, b ? b : a, y, span.count); \
        break;
        FOR_MAP_KINDS(CASE)
#undef CASE
    }
    span_write(&call->operands[MAP_Y], span, y);
}

Status run_map(const Job *job)
{
    span_for_all(tensor_count(&job->call.operands[MAP_Y]), map_span, &job->call);
    return STATUS_OK;
}

typedef struct {
    const float *dy;
    const float *a;
    const float *b;
    float *da;
    float *db;
} BackwardSpans;

INLINE void map_backward_values(MapKind kind, MapParams params, BackwardSpans spans, int count)
{
    FOR_EACH (i, count) {
        MapSlopes slopes = map_backward(kind, params, spans.dy[i], spans.a[i], spans.b[i]);
        spans.da[i] = slopes.a;
        if (map_is_binary(kind))
            spans.db[i] = slopes.b;
    }
}

static void map_backward_span(const void *context, Span span)
{
    const Call *call = context;
    const Tensor *operands = call->operands;
    SpanBuffer buffers[3];
    BackwardSpans spans = {.dy = span_read(&operands[MAP_BACKWARD_DY], span, &buffers[0]),
                           .a = span_read(&operands[MAP_BACKWARD_A], span, &buffers[1]),
                           .b = span_read(&operands[MAP_BACKWARD_B], span, &buffers[2]),
                           .da = span_target(&operands[MAP_BACKWARD_DA], span, &buffers[1]),
                           .db = span_target(&operands[MAP_BACKWARD_DB], span, &buffers[2])};
    assert(spans.dy && spans.a);
    spans.b = spans.b ? spans.b : spans.a;
    switch (call->params.map.kind) {
#define CASE(kind)                                                      \
    case kind:                                                          \
        map_backward_values(kind, call->params.map, spans, span.count); \
        break;
        FOR_MAP_KINDS(CASE)
#undef CASE
    }
    span_write(&operands[MAP_BACKWARD_DA], span, spans.da);
    span_write(&operands[MAP_BACKWARD_DB], span, spans.db);
}

Status run_map_backward(const Job *job)
{
    span_for_all(tensor_count(&job->call.operands[MAP_BACKWARD_DY]), map_backward_span, &job->call);
    return STATUS_OK;
}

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
