/* The kernels of trainer/calls/legacy.h. */
#include <assert.h>

#include "trainer/calls/legacy_maths.h"
#include "trainer/cpu/kernels/grid.h"
#include "trainer/cpu/kernels/kernels.h"

/* Covers the call's operand `output` with spans. */
static Status sweep(const Job *job, int output, SpanFunction *function)
{
    span_for_all(tensor_count(&job->call.operands[output]), function, &job->call);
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

static int64_t task_rows(const Tensor *y)
{
    return divide_up(PARALLEL_GRAIN, tensor_channels(y));
}

static void splice_task(const void *context, int64_t task)
{
    const Call *call = context;
    const Tensor *y = &call->operands[SPLICE_Y];
    int64_t bytes = (int64_t)dtype_bytes(y->type);
    int64_t width = tensor_channels(y) * bytes;
    int64_t first = task * task_rows(y);
    int64_t rows = lesser(task_rows(y), tensor_rows(y) - first);
    char *out = (char *)y->data + first * width;

    int64_t joined = 0;
    for (int part = 0; part < SPLICE_PARTS; part++)
        joined += tensor_present(&call->operands[part]) ? tensor_channels(&call->operands[part]) * bytes : 0;
    int64_t start = -call->params.first_channel * bytes; /* of each part in turn, within a row of y */
    if (start > 0 || start + joined < width)
        memset(out, 0, (size_t)(rows * width));

    for (const Tensor *x = call->operands; x < y; x++) {
        int64_t stride = tensor_present(x) ? tensor_channels(x) * bytes : 0;
        int64_t low = greater(start, 0);
        int64_t high = lesser(start + stride, width);
        for (int64_t row = 0; low < high && row < rows; row++)
            memcpy(out + row * width + low, (const char *)x->data + (first + row) * stride + low - start,
                   (size_t)(high - low));
        start += stride;
    }
}

Status run_splice(const Job *job)
{
    const Tensor *y = &job->call.operands[SPLICE_Y];
    parallel_for(divide_up(tensor_rows(y), task_rows(y)), splice_task, &job->call);
    return STATUS_OK;
}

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

static Grid spatial_grid(const Call *call)
{
    return grid_of(call->params.spatial.n, call->params.spatial.s, call->params.spatial.c);
}

/* Leaves the block's sums in scratch memory, which is [samples, bands, channels]. */
static void spatial_sum_block(const void *context, const Block *block)
{
    const Job *job = context;
    SpanBuffer sums;
    SpanBuffer buffers[2];
    block_clear(block, &sums);
    FOR_SPANS (span, block) {
        const float *x = span_read(&job->call.operands[SPATIAL_SUM_X], span, &buffers[0]);
        const float *other = span_read(&job->call.operands[SPATIAL_SUM_OTHER], span, &buffers[1]);
        if (other) {
            FOR_EACH (i, span.count)
                sums.values[i] += x[i] * other[i];
        } else {
            FOR_EACH (i, span.count)
                sums.values[i] += x[i];
        }
    }
    block_fold(block, &sums);
    memcpy((float *)job->scratch + block->band * job->call.params.spatial.c + block->first_channel,
           sums.values, (size_t)block->channels * sizeof(float));
}

static void spatial_total_block(const void *context, const Block *block)
{
    const Job *job = context;
    const Tensor *tensor = &job->call.operands[SPATIAL_SUM_Y];
    SpatialParams params = job->call.params.spatial;
    int64_t bands = spatial_grid(&job->call).bands;
    SpanBuffer totals;
    SpanBuffer buffer;
    sum_rows((const float *)job->scratch + block->sample * bands * params.c + block->first_channel, bands,
             params.c, block->channels, totals.values);
    Span span = block_span(block, block->begin);
    const float *before = params.accumulate ? span_read(tensor, span, &buffer) : NULL;
    FOR_EACH (i, span.count)
        totals.values[i] = params.scale * totals.values[i] + (before ? before[i] : 0);
    span_write(tensor, span, totals.values);
}

size_t measure_spatial_sum(const Call *call)
{
    Grid grid = spatial_grid(call);
    return (size_t)(grid.samples * grid.bands * grid.channels) * sizeof(float);
}

Status run_spatial_sum(const Job *job)
{
    Grid grid = spatial_grid(&job->call);
    grid_for_all(grid, spatial_sum_block, job);
    grid_for_all(grid_of(grid.samples, 1, grid.channels), spatial_total_block, job);
    return STATUS_OK;
}

static void spatial_scale_block(const void *context, const Block *block)
{
    const Call *call = context;
    SpatialParams params = call->params.spatial;
    SpanBuffer factors;
    SpanBuffer buffer;
    Span own = {block->sample * params.c + block->first_channel, block->channels};
    const float *factor = span_read(&call->operands[SPATIAL_SCALE_FACTOR], own, &buffer);
    FOR_EACH (c, block->channels)
        factors.values[c] = params.scale * factor[c];
    block_repeat(block, &factors);
    FOR_SPANS (span, block) {
        const float *x = span_read(&call->operands[SPATIAL_SCALE_X], span, &buffer);
        float *y = span_target(&call->operands[SPATIAL_SCALE_Y], span, &buffer);
        if (x) {
            FOR_EACH (i, span.count)
                y[i] = factors.values[i] * x[i];
        }
        span_write(&call->operands[SPATIAL_SCALE_Y], span, x ? y : factors.values);
    }
}

Status run_spatial_scale(const Job *job)
{
    grid_for_all(spatial_grid(&job->call), spatial_scale_block, &job->call);
    return STATUS_OK;
}

static void bce_span(const void *context, Span span)
{
    const Tensor *operands = context;
    const float *logits = (const float *)operands[BCE_LOSS_LOGITS].data + span.offset;
    const float *targets = (const float *)operands[BCE_LOSS_TARGETS].data + span.offset;
    float *loss = (float *)operands[BCE_LOSS_LOSS].data + span.offset;
    float *slope = operands[BCE_LOSS_SLOPE].data;
    for (int i = 0; i < span.count; i++)
        loss[i] = bce_loss(logits[i], targets[i]);
    if (slope) {
        FOR_EACH (i, span.count)
            slope[span.offset + i] = bce_slope(logits[i], targets[i]);
    }
}

Status run_bce_loss(const Job *job)
{
    span_for_all(tensor_count(&job->call.operands[BCE_LOSS_LOGITS]), bce_span, job->call.operands);
    return STATUS_OK;
}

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
