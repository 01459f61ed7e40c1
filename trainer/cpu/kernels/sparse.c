/* Sparse convolution. For each tap, the rows that have a neighbour there are copied side by side and go
 * through one dense product, so the work follows the pairs of occupied sites. */
#include "base/memory.h"
#include "trainer/calls/points_maths.h"
#include "trainer/cpu/kernels/gemm.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/scratch.h"
#include "trainer/cpu/kernels/span.h"

/* A band's rows stay in the L2 cache. The weights' gradient is cut into about WEIGHT_TASKS sums. */
enum { BAND_ROWS = 192, WEIGHT_TASKS = 48 };

typedef struct {
    int count;
    int32_t outputs[BAND_ROWS];
    int32_t inputs[BAND_ROWS];
} Pairs;

/* What both directions know. `x` is the side that the table points into. */
typedef struct {
    SparseFilter filter;
    const Tensor *x;
    const Tensor *y;
    const int32_t *table;
    int64_t rows;
    int x_stride; /* the channels, in whole vectors */
    int y_stride;
    PerThread x_band;
    PerThread y_band;
} Sparse;

static Sparse sparse_of(const Call *call, const Tensor *y, Scratch *scratch)
{
    _Static_assert((int)SPARSE_CONV_X == SPARSE_WEIGHTS_X && (int)SPARSE_CONV_TABLE == SPARSE_WEIGHTS_TABLE,
                   "both directions have these in one place");
    const Tensor *x = &call->operands[SPARSE_CONV_X];
    const Tensor *table = &call->operands[SPARSE_CONV_TABLE];
    Sparse sparse = {.filter = {(int)tensor_channels(x), (int)tensor_channels(y),
                                tensor_present(table) ? (int)tensor_channels(table) : 1, call->params.sparse},
                     .x = x,
                     .y = y,
                     .table = table->data,
                     .rows = tensor_rows(y),
                     .x_stride = (int)round_up((size_t)tensor_channels(x), LANES),
                     .y_stride = (int)round_up((size_t)tensor_channels(y), LANES)};
    sparse.x_band = scratch_per_thread(scratch, BAND_ROWS * sparse.x_stride);
    sparse.y_band = scratch_per_thread(scratch, BAND_ROWS * sparse.y_stride);
    return sparse;
}

/* Lists a tap's pairs from `*row` on, until they fill a band or the rows end. */
static void find_pairs(const Sparse *sparse, int tap, int64_t *row, int64_t end, Pairs *pairs)
{
    int count = 0;
    int64_t at = *row;
    for (; at < end && count < BAND_ROWS; at++) {
        int32_t source = sparse_source(sparse->table, sparse->filter.taps, at, tap);
        pairs->outputs[count] = (int32_t)at;
        pairs->inputs[count] = source;
        count += source >= 0;
    }
    pairs->count = count;
    *row = at;
}

/* Copies rows to `band`, `stride` apart. What lies between them ends up only in columns that are dropped. */
static void pick_rows(const Tensor *tensor, const int32_t *rows, int count, int stride, float *band)
{
    int channels = (int)tensor_channels(tensor);
    /* Whole vectors reach into the next row, which only the last rows lack. */
    int64_t last_whole = tensor->type == DTYPE_F16 ? -1 : tensor_count(tensor) - stride;
    bool wide = tensor->type == DTYPE_F32;
    for (int i = 0; i < count; i++, band += stride) {
        int64_t offset = (int64_t)rows[i] * channels;
        if (offset <= last_whole) {
            for (int c = 0; c < stride; c += LANES)
                vector_store(band + c, wide ? vector_load((const float *)tensor->data + offset + c)
                                            : vector_read(DTYPE_BF16, tensor->data, offset + c, LANES));
            continue;
        }
        vector_store(band + stride - LANES, (Vector){0});
        if (wide)
            memcpy(band, (const float *)tensor->data + offset, (size_t)channels * sizeof(float));
        else
            span_widen(tensor, (Span){offset, channels}, band);
    }
}

/* ---- Forward, and backward to the data ---- */

typedef struct {
    Sparse sparse;
    const float *weights;
    float *packed; /* [taps][panels][inputs][panel_width] */
    int panel_width;
    int64_t tap_floats;
    PerThread sums;
} Forward;

static Forward forward_of(const Call *call, Scratch *scratch)
{
    Forward forward = {.sparse = sparse_of(call, &call->operands[SPARSE_CONV_Y], scratch),
                       .weights = call->operands[SPARSE_CONV_W].data};
    const Sparse *sparse = &forward.sparse;
    forward.panel_width = (int)lesser(sparse->y_stride, PANEL);
    forward.tap_floats = divide_up(sparse->y_stride, PANEL) * sparse->filter.inputs * forward.panel_width;
    forward.packed = scratch_take(scratch, sparse->filter.taps * forward.tap_floats);
    forward.sums = scratch_per_thread(scratch, BAND_ROWS * sparse->y_stride);
    return forward;
}

static void pack_tap(const void *context, int64_t tap)
{
    const Forward *forward = context;
    const SparseFilter *filter = &forward->sparse.filter;
    float *packed = forward->packed + tap * forward->tap_floats;
    int64_t step = filter->params.transposed ? 1 : (int64_t)filter->taps * filter->inputs;
    memset(packed, 0, (size_t)forward->tap_floats * sizeof(float));
    for (int first = 0; first < filter->outputs; first += PANEL) {
        int count = (int)lesser(PANEL, filter->outputs - first);
        for (int c = 0; c < filter->inputs; c++, packed += forward->panel_width) {
            const float *weights = forward->weights + sparse_weight_at(filter, first, (int)tap, c);
            for (int k = 0; k < count; k++)
                packed[k] = weights[k * step];
        }
    }
}

/* `sums` starts at the row `first`. */
static void add_tap(const Forward *forward, int tap, const Pairs *pairs, int64_t first, float *sums)
{
    const Sparse *sparse = &forward->sparse;
    const int stride = sparse->y_stride;
    float *picked = per_thread_own(sparse->x_band);
    float *product = per_thread_own(sparse->y_band);
    pick_rows(sparse->x, pairs->inputs, pairs->count, sparse->x_stride, picked);
    gemm(&(Gemm){.rows = pairs->count,
                 .columns = stride,
                 .depth = sparse->filter.inputs,
                 .a = picked,
                 .a_row = sparse->x_stride,
                 .a_depth = 1,
                 .a_tile = TILE_ROWS * sparse->x_stride,
                 .b = forward->packed + tap * forward->tap_floats,
                 .b_depth = forward->panel_width,
                 .b_panel = (int64_t)sparse->filter.inputs * PANEL,
                 .c = product,
                 .c_row = stride});
    for (int i = 0; i < pairs->count; i++, product += stride) {
        float *sum = sums + (pairs->outputs[i] - first) * stride;
        for (int k = 0; k < stride; k += LANES)
            vector_store(sum + k, vector_load(sum + k) + vector_load(product + k));
    }
}

static void forward_band(const void *context, int64_t band)
{
    const Forward *forward = context;
    const Sparse *sparse = &forward->sparse;
    int64_t first = band * BAND_ROWS;
    int64_t end = lesser(first + BAND_ROWS, sparse->rows);
    float *sums = per_thread_own(forward->sums);
    memset(sums, 0, (size_t)((end - first) * sparse->y_stride) * sizeof(float));
    for (int tap = 0; tap < sparse->filter.taps; tap++) {
        Pairs pairs;
        find_pairs(sparse, tap, &(int64_t){first}, end, &pairs);
        add_tap(forward, tap, &pairs, first, sums);
    }
    int channels = sparse->filter.outputs;
    /* Rows are short, so they are closed up and converted in one go. */
    for (int64_t row = 1; channels < sparse->y_stride && row < end - first; row++)
        memmove(sums + row * channels, sums + row * sparse->y_stride, (size_t)channels * sizeof(float));
    span_write(sparse->y, (Span){first * channels, (int)(end - first) * channels}, sums);
}

size_t measure_sparse_conv(const Call *call)
{
    Scratch scratch = {0};
    forward_of(call, &scratch);
    return scratch.used;
}

Status run_sparse_conv(const Job *job)
{
    Forward forward = forward_of(&job->call, &(Scratch){job->scratch, 0});
    parallel_for(forward.sparse.filter.taps, pack_tap, &forward);
    parallel_for(divide_up(forward.sparse.rows, BAND_ROWS), forward_band, &forward);
    return STATUS_OK;
}

/* ---- Backward to the weights ---- */

typedef struct {
    Sparse sparse;
    int64_t parts;   /* of the rows */
    float *partials; /* [parts][taps][outputs][x_stride] */
    float *dw;
} Weights;

static Weights weights_of(const Call *call, Scratch *scratch)
{
    Weights weights = {.sparse = sparse_of(call, &call->operands[SPARSE_WEIGHTS_DY], scratch),
                       .dw = call->operands[SPARSE_WEIGHTS_DW].data};
    const SparseFilter *filter = &weights.sparse.filter;
    weights.parts =
        lesser(greater(1, WEIGHT_TASKS / filter->taps), divide_up(weights.sparse.rows, BAND_ROWS));
    weights.partials =
        scratch_take(scratch, weights.parts * filter->taps * filter->outputs * weights.sparse.x_stride);
    return weights;
}

static void sum_part_of_tap(const void *context, int64_t task)
{
    const Weights *weights = context;
    const Sparse *sparse = &weights->sparse;
    int64_t part = task / sparse->filter.taps;
    int64_t floats = (int64_t)sparse->filter.outputs * sparse->x_stride;
    float *partial = weights->partials + task * floats;
    float *x = per_thread_own(sparse->x_band);
    float *dy = per_thread_own(sparse->y_band);
    memset(partial, 0, (size_t)floats * sizeof(float));
    int64_t end = sparse->rows * (part + 1) / weights->parts;
    for (int64_t row = sparse->rows * part / weights->parts; row < end;) {
        Pairs pairs;
        find_pairs(sparse, (int)(task % sparse->filter.taps), &row, end, &pairs);
        pick_rows(sparse->x, pairs.inputs, pairs.count, sparse->x_stride, x);
        pick_rows(sparse->y, pairs.outputs, pairs.count, sparse->y_stride, dy);
        gemm(&(Gemm){.rows = sparse->filter.outputs,
                     .columns = sparse->x_stride,
                     .depth = pairs.count,
                     .a = dy,
                     .a_row = 1,
                     .a_depth = sparse->y_stride,
                     .a_tile = TILE_ROWS,
                     .b = x,
                     .b_depth = sparse->x_stride,
                     .b_panel = PANEL,
                     .c = partial,
                     .c_row = sparse->x_stride,
                     .accumulate = true});
    }
}

static void join_parts_of_tap(const void *context, int64_t tap)
{
    const Weights *weights = context;
    const SparseFilter *filter = &weights->sparse.filter;
    for (int k = 0; k < filter->outputs; k++) {
        float *dw = weights->dw + sparse_weight_at(filter, k, (int)tap, 0);
        for (int64_t part = 0; part < weights->parts; part++) {
            const float *partial = weights->partials + ((part * filter->taps + tap) * filter->outputs + k) *
                                                           weights->sparse.x_stride;
            bool adds = part > 0 || filter->params.accumulate;
            FOR_EACH (c, filter->inputs)
                dw[c] = adds ? dw[c] + partial[c] : partial[c];
        }
    }
}

size_t measure_sparse_conv_weights(const Call *call)
{
    Scratch scratch = {0};
    weights_of(call, &scratch);
    return scratch.used;
}

Status run_sparse_conv_weights(const Job *job)
{
    Weights weights = weights_of(&job->call, &(Scratch){job->scratch, 0});
    parallel_for(weights.parts * weights.sparse.filter.taps, sum_part_of_tap, &weights);
    parallel_for(weights.sparse.filter.taps, join_parts_of_tap, &weights);
    return STATUS_OK;
}
