/* Batch normalisation. Each pass reads its tensors once; the two that sum leave one partial result for each
 * band in scratch memory, and merge those in order. */
#include "trainer/calls/norm_maths.h"

#include "trainer/calls/activation.h"
#include "trainer/cpu/kernels/curve.h"
#include "trainer/cpu/kernels/grid.h"
#include "trainer/cpu/kernels/kernels.h"

/* The coefficients of a block's channels, spread over a span. */
typedef struct {
    SpanBuffer mean;
    SpanBuffer inverse_std;
    SpanBuffer scale;
    SpanBuffer shift;
} Coefficients;

static const float *table_row(const Tensor *table, int row)
{
    return (const float *)table->data + row * tensor_channels(table);
}

static void spread_coefficients(const Block *block, const Tensor *table, Coefficients *spread)
{
    block_spread(block, table_row(table, COEFFICIENT_MEAN), &spread->mean);
    block_spread(block, table_row(table, COEFFICIENT_INVERSE_STD), &spread->inverse_std);
    block_spread(block, table_row(table, COEFFICIENT_SCALE), &spread->scale);
    block_spread(block, table_row(table, COEFFICIENT_SHIFT), &spread->shift);
}

static size_t partials_bytes(const Tensor *x, int rows)
{
    return (size_t)(grid_most_bands(grid_of_tensor(x)) * rows * tensor_channels(x)) * sizeof(float);
}

/* An activation, or its slope. All but the curve are constants. */
typedef struct {
    Activation activation;
    bool is_curved;
    Curve curve;
} Bend;

INLINE Bend bend_of(Activation activation, Formula formula, DType type)
{
    Bend bend = {activation, .is_curved = HAS_CURVES && activation == ACTIVATION_SILU && type != DTYPE_F32};
    if (bend.is_curved)
        bend.curve = *curve_of(ELEMENT_SILU, formula, type);
    return bend;
}

INLINE Vector activated(const Bend *bend, Vector z)
{
    if (bend->is_curved)
        return z * curve_at(&bend->curve, z);
    FOR_LANES (lane)
        z[lane] = activation_apply(bend->activation, z[lane]);
    return z;
}

INLINE Vector affine(Vector x, const float *scale, const float *shift)
{
    FOR_LANES (lane)
        x[lane] = norm_affine(x[lane], scale[lane], shift[lane]);
    return x;
}

/* ---- Statistics ---- */

/* The mean of the block's first span: near enough to the block's own to keep sums of squares accurate. */
static void choose_pivot(const Tensor *x, const Block *block, SpanBuffer *pivot)
{
    const float *values = span_read(x, block_span(block, block->begin), pivot);
    int span_rows = block->width / block->channels;
    float share = 1 / (float)span_rows;
    FOR_EACH (i, block->width)
        pivot->values[i] = values[i] * share;
    block_fold(block, pivot);
    block_repeat(block, pivot);
}

INLINE void sum_distances(DType type, const void *x, Block block, const float *pivot, float *sum,
                          float *squares)
{
    FOR_SPANS (span, &block)
        FOR_VECTORS(i, count, span.count, {
            Vector distance =
                block_read(type, &block, x, span.offset + i, count) - floats_load(pivot + i, count);
            vector_store(sum + i, vector_load(sum + i) + distance);
            vector_store(squares + i, vector_load(squares + i) + distance * distance);
        });
}

static void moments_block(const void *context, const Block *block)
{
    const Job *job = context;
    const Tensor *tensor = &job->call.operands[NORM_MOMENTS_X];
    SpanBuffer pivot;
    SpanBuffer sum;
    SpanBuffer squares;
    choose_pivot(tensor, block, &pivot);
    block_clear(block, &sum);
    block_clear(block, &squares);
    WITH_TYPE(tensor->type, sum_distances, tensor->data, *block, pivot.values, sum.values, squares.values);
    block_fold(block, &sum);
    block_fold(block, &squares);
    int64_t channels = tensor_channels(tensor);
    float *partial = (float *)job->scratch + block->band * MOMENT_ROWS * channels + block->first_channel;
    float count = (float)block->rows;
    for (int c = 0; c < block->channels; c++)
        moments_store(partial, channels, c,
                      moments_about(pivot.values[c], sum.values[c], squares.values[c], count));
}

size_t measure_norm_moments(const Call *call)
{
    return partials_bytes(&call->operands[NORM_MOMENTS_X], MOMENT_ROWS);
}

static void merge_moments(float *into, const float *from, int64_t channels)
{
#pragma GCC ivdep
    for (int64_t c = 0; c < channels; c++)
        moments_store(into, channels, c,
                      moments_merge(moments_load(into, channels, c), moments_load(from, channels, c)));
}

Status run_norm_moments(const Job *job)
{
    Grid grid = grid_of_tensor(&job->call.operands[NORM_MOMENTS_X]);
    grid_for_all(grid, moments_block, job);
    /* In pairs, so that the mean is rounded only a few times. */
    float *partials = job->scratch;
    int64_t size = MOMENT_ROWS * grid.channels;
    for (int64_t gap = 1; gap < grid.bands; gap *= 2)
        for (int64_t band = 0; band + gap < grid.bands; band += 2 * gap)
            merge_moments(partials + band * size, partials + (band + gap) * size, grid.channels);
    memcpy(job->call.operands[NORM_MOMENTS_MOMENTS].data, partials, (size_t)size * sizeof(float));
    return STATUS_OK;
}

Status run_norm_coefficients(const Job *job)
{
    NormTables tables = norm_tables(&job->call);
    for (int64_t c = 0; c < tables.channels; c++)
        norm_coefficients(&tables, c);
    return STATUS_OK;
}

/* ---- Forward ---- */

INLINE void apply_typed(DType type, Activation activation, const Tensor *operands, Block block,
                        const float *scale, const float *shift)
{
    const void *all_x = operands[NORM_APPLY_X].data;
    const void *residual = operands[NORM_APPLY_RESIDUAL].data;
    void *all_y = operands[NORM_APPLY_Y].data;
    const Bend bend = bend_of(activation, FORMULA_Y, type);
    FOR_SPANS (span, &block)
        FOR_VECTORS(i, count, span.count, {
            Vector z = affine(block_read(type, &block, all_x, span.offset + i, count), scale + i, shift + i);
            if (residual)
                z += block_read(type, &block, residual, span.offset + i, count);
            vector_write(type, all_y, span.offset + i, count, activated(&bend, z));
        });
}

INLINE void apply_spans(Activation activation, const Tensor *operands, const Block *block)
{
    SpanBuffer scale;
    SpanBuffer shift;
    block_spread(block, table_row(&operands[NORM_APPLY_COEFFICIENTS], COEFFICIENT_SCALE), &scale);
    block_spread(block, table_row(&operands[NORM_APPLY_COEFFICIENTS], COEFFICIENT_SHIFT), &shift);
    WITH_TYPE(operands[NORM_APPLY_X].type, apply_typed, activation, operands, *block, scale.values,
              shift.values);
}

static void apply_block(const void *context, const Block *block)
{
    const Call *call = context;
    WITH_ACTIVATION(call->params.norm.activation, apply_spans, call->operands, block);
}

Status run_norm_apply(const Job *job)
{
    grid_for_all(grid_of_tensor(&job->call.operands[NORM_APPLY_X]), apply_block, &job->call);
    return STATUS_OK;
}

/* ---- Backward ---- */

/* The gradient of the activation's input, whose value is computed again from x. */
INLINE Vector gradient_before(const Bend *slope, const Coefficients *spread, int64_t i, Vector dy, Vector x)
{
    Vector z = affine(x, spread->scale.values + i, spread->shift.values + i);
    if (slope->is_curved)
        return dy * curve_at(&slope->curve, z);
    FOR_LANES (lane)
        dy[lane] = activation_backward_from_input(slope->activation, dy[lane], z[lane]);
    return dy;
}

INLINE float standardized(const Coefficients *spread, int64_t i, float x)
{
    return norm_standardize(x, spread->mean.values[i], spread->inverse_std.values[i]);
}

INLINE void sum_typed(DType type, Activation activation, const Tensor *operands, Block block,
                      const Coefficients *spread, SpanBuffer sums[SUM_ROWS])
{
    const void *all_dy = operands[NORM_SUMS_DY].data;
    const void *all_dy2 = operands[NORM_SUMS_DY2].data;
    const void *all_x = operands[NORM_SUMS_X].data;
    const void *all_y = operands[NORM_SUMS_Y].data;
    void *all_dz = operands[NORM_SUMS_DZ].data;
    const Bend slope = bend_of(activation, FORMULA_DA, type);
    FOR_SPANS (span, &block)
        FOR_VECTORS(i, count, span.count, {
            Vector x = block_read(type, &block, all_x, span.offset + i, count);
            Vector dz = block_read(type, &block, all_dy, span.offset + i, count);
            if (all_dy2)
                dz += block_read(type, &block, all_dy2, span.offset + i, count);
            if (all_y) {
                Vector y = block_read(type, &block, all_y, span.offset + i, count);
                FOR_LANES (lane)
                    dz[lane] = activation_backward_from_output(activation, dz[lane], y[lane]);
            } else {
                dz = gradient_before(&slope, spread, i, dz, x);
            }
            FOR_LANES (lane)
                x[lane] = standardized(spread, i + lane, x[lane]);
            floats_store(sums[SUM_DZ].values + i, count, vector_load(sums[SUM_DZ].values + i) + dz);
            floats_store(sums[SUM_DZ_XHAT].values + i, count,
                         vector_load(sums[SUM_DZ_XHAT].values + i) + dz * x);
            if (all_dz)
                vector_write(type, all_dz, span.offset + i, count, dz);
        });
}

INLINE void sum_spans(Activation activation, const Tensor *operands, const Block *block,
                      SpanBuffer sums[SUM_ROWS])
{
    Coefficients spread;
    spread_coefficients(block, &operands[NORM_SUMS_COEFFICIENTS], &spread);
    WITH_TYPE(operands[NORM_SUMS_X].type, sum_typed, activation, operands, *block, &spread, sums);
}

static void sums_block(const void *context, const Block *block)
{
    const Job *job = context;
    SpanBuffer sums[SUM_ROWS];
    for (int row = 0; row < SUM_ROWS; row++)
        block_clear(block, &sums[row]);
    WITH_ACTIVATION(job->call.params.norm.activation, sum_spans, job->call.operands, block, sums);
    int64_t channels = tensor_channels(&job->call.operands[NORM_SUMS_X]);
    for (int row = 0; row < SUM_ROWS; row++) {
        block_fold(block, &sums[row]);
        memcpy((float *)job->scratch + (block->band * SUM_ROWS + row) * channels + block->first_channel,
               sums[row].values, (size_t)block->channels * sizeof(float));
    }
}

size_t measure_norm_backward_sums(const Call *call)
{
    return partials_bytes(&call->operands[NORM_SUMS_X], SUM_ROWS);
}

static void store_gradient(const Tensor *gradient, const float *values, bool accumulate)
{
    if (!tensor_present(gradient))
        return;
    float *stored = gradient->data;
    int count = (int)tensor_count(gradient);
    FOR_EACH (c, count)
        stored[c] = accumulate ? stored[c] + values[c] : values[c];
}

Status run_norm_backward_sums(const Job *job)
{
    const Tensor *operands = job->call.operands;
    Grid grid = grid_of_tensor(&operands[NORM_SUMS_X]);
    grid_for_all(grid, sums_block, job);
    float *sums = operands[NORM_SUMS_SUMS].data;
    sum_rows(job->scratch, grid.bands, SUM_ROWS * grid.channels, (int)(SUM_ROWS * grid.channels), sums);
    bool accumulate = job->call.params.norm.accumulate;
    store_gradient(&operands[NORM_SUMS_DBETA], sums + SUM_DZ * grid.channels, accumulate);
    store_gradient(&operands[NORM_SUMS_DGAMMA], sums + SUM_DZ_XHAT * grid.channels, accumulate);
    return STATUS_OK;
}

INLINE void backward_typed(DType type, Activation activation, const Tensor *operands, Block block,
                           const Coefficients *spread, const SpanBuffer means[SUM_ROWS])
{
    const void *all_dy = operands[NORM_BACKWARD_DY].data;
    const void *all_x = operands[NORM_BACKWARD_X].data;
    void *all_dx = operands[NORM_BACKWARD_DX].data;
    const Bend slope = bend_of(activation, FORMULA_DA, type);
    FOR_SPANS (span, &block)
        FOR_VECTORS(i, count, span.count, {
            Vector dy = block_read(type, &block, all_dy, span.offset + i, count);
            Vector x = block_read(type, &block, all_x, span.offset + i, count);
            Vector dz = gradient_before(&slope, spread, i, dy, x);
            FOR_LANES (lane)
                x[lane] = norm_backward(dz[lane], standardized(spread, i + lane, x[lane]),
                                        spread->scale.values[i + lane], means[SUM_DZ].values[i + lane],
                                        means[SUM_DZ_XHAT].values[i + lane]);
            vector_write(type, all_dx, span.offset + i, count, x);
        });
}

INLINE void backward_spans(Activation activation, const Tensor *operands, const Block *block)
{
    Coefficients spread;
    SpanBuffer means[SUM_ROWS];
    spread_coefficients(block, &operands[NORM_BACKWARD_COEFFICIENTS], &spread);
    const float *inverse_count = table_row(&operands[NORM_BACKWARD_COEFFICIENTS], COEFFICIENT_INVERSE_COUNT);
    for (int row = 0; row < SUM_ROWS; row++) {
        const float *sums = table_row(&operands[NORM_BACKWARD_SUMS], row);
        FOR_EACH (c, block->channels)
            means[row].values[c] = sums[block->first_channel + c] * inverse_count[block->first_channel + c];
        block_repeat(block, &means[row]);
    }
    WITH_TYPE(operands[NORM_BACKWARD_X].type, backward_typed, activation, operands, *block, &spread, means);
}

static void backward_block(const void *context, const Block *block)
{
    const Call *call = context;
    WITH_ACTIVATION(call->params.norm.activation, backward_spans, call->operands, block);
}

Status run_norm_backward_apply(const Job *job)
{
    grid_for_all(grid_of_tensor(&job->call.operands[NORM_BACKWARD_X]), backward_block, &job->call);
    return STATUS_OK;
}
