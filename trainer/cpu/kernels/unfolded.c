/* Convolutions as matrix products over the unfolded input, whose rows are the windows of the output pixels.
 *
 * Only a few rows are unfolded at a time, and none for a 1 x 1 filter. The weights [K, taps * C] are the
 * other factor as they are, or transposed. */
#include "base/memory.h"
#include "trainer/cpu/kernels/convolvers.h"
#include "trainer/cpu/kernels/gemm.h"

/* Pieces are sized for an L1 cache of 32 KiB and an L2 cache of 512 KiB. */
enum {
    STEP_ROWS = 16 * TILE_ROWS, /* unfolded at a time */
    FEW_ROWS = 2048,            /* fewer are shared out in half steps */
    BLOCK_DEPTH = 512,          /* of a block of the weights, at most */
    BLOCK_WEIGHTS = 32768,      /* elements in one */
    /* For the weight gradient. */
    BLOCK_SIDE = 256,    /* filters, and columns, in a task */
    GRADIENT_ROWS = 128, /* in one product */
    SLICE_ROWS = 1024,   /* summed by one task, unless that makes more than about GRADIENT_TASKS */
    GRADIENT_TASKS = 32,
};

/* Folding gives each sample to one thread. */
enum { MIN_FOLDED_SAMPLES = 8 };
/* A 3 x 3 stem takes as long to unfold as to multiply. */
enum { MIN_WINDOW = 32 };

static int window_size(const Convolution *conv)
{
    return convolution_taps(conv) * conv->x.channels;
}

static bool is_pointwise(const Convolution *conv)
{
    static const Window pointwise = {{1, 1, 1}, {1, 1, 1}, {0, 0, 0}};
    return memcmp(&conv->window, &pointwise, sizeof pointwise) == 0;
}

/* The part of x or y that belongs, roughly, to the `rows.count` rows of y after `rows`. */
static Prefetch region_after(const Convolution *conv, const Volume *volume, const float *values, Part rows)
{
    int64_t total = volume_rows(&conv->y);
    int64_t first = rows.first + rows.count;
    int64_t end = lesser(first + rows.count, total);
    double row_size = (double)(volume_rows(volume) * volume->channels) / (double)total;
    return (Prefetch){values + (int64_t)((double)first * row_size),
                      (int64_t)((double)(end - first) * row_size)};
}

/* ---- Unfolding, and its transpose, which adds the rows back into the image ---- */

/* Some rows and columns of the unfolded input. */
typedef struct {
    float *values;
    int64_t stride;
    Part rows;
    Part columns;
} Unfolded;

/* Copies the pixels to the unfolded row, or adds that to them. */
INLINE void move_run(bool folding, float *pixels, float *unfolded, int count)
{
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        if (folding)
            vector_store(pixels + i, vector_load(pixels + i) + vector_load(unfolded + i));
        else
            vector_store(unfolded + i, vector_load(pixels + i));
        __asm__(""); /* or the loop would become a call of memcpy, which is slow for so little */
    }
    if (!folding && i < count && count >= LANES) {
        vector_store(unfolded + count - LANES, vector_load(pixels + count - LANES));
        return;
    }
    for (; i < count; i++) {
        if (folding)
            pixels[i] += unfolded[i];
        else
            unfolded[i] = pixels[i];
        __asm__("");
    }
}

enum { SHORT_RUN = 4 * LANES };

/* One line of the image against `rows` successive windows, each of which takes `count` elements of it. */
typedef struct {
    float *line; /* NULL within the padding */
    int64_t length;
    int64_t from; /* where the first window starts; may be negative */
    int64_t step;
    int count;
    int rows;
} Runs;

/* For a run that reaches into the padding. */
INLINE void move_clipped(bool folding, const Runs *runs, int row, float *unfolded)
{
    int64_t from = runs->from + row * runs->step;
    int64_t first = greater(from, 0);
    int64_t end = lesser(from + runs->count, runs->length);
    if (!folding)
        memset(unfolded, 0, (size_t)runs->count * sizeof(float));
    if (runs->line && first < end)
        move_run(folding, runs->line + first, unfolded + (first - from), (int)(end - first));
}

INLINE void move_runs(bool folding, Runs runs, float *unfolded, int64_t stride)
{
    int first = 0;
    int end = runs.rows;
    for (; first < end && (!runs.line || runs.from + first * runs.step < 0); first++)
        move_clipped(folding, &runs, first, unfolded + first * stride);
    for (; first < end && runs.from + (end - 1) * runs.step + runs.count > runs.length; end--)
        move_clipped(folding, &runs, end - 1, unfolded + (end - 1) * stride);
    if (folding || runs.count < LANES || runs.count > SHORT_RUN) {
        for (int row = first; row < end; row++)
            move_run(folding, runs.line + runs.from + row * runs.step, unfolded + row * stride, runs.count);
        return;
    }
    /* The runs of a stem are so short that the inner loop had better go over the windows. */
    for (int i = 0; i < runs.count; i += LANES) {
        int64_t at = lesser(i, runs.count - LANES);
#pragma GCC unroll 4
        for (int64_t row = first; row < end; row++)
            vector_store(unfolded + at + row * stride,
                         vector_load(runs.line + (runs.from + at + row * runs.step)));
    }
}

INLINE void move_windows(bool folding, const Convolution *conv, float *x, const Unfolded *unfolded)
{
    const Window *window = &conv->window;
    const int *size = conv->x.size;
    const int channels = conv->x.channels;
    const int run = window->kernel[AXIS_WIDTH] * channels;
    const int first_column = (int)unfolded->columns.first;
    const int end_column = first_column + unfolded->columns.count;
    Runs runs = {.length = (int64_t)size[AXIS_WIDTH] * channels,
                 .step = window->stride[AXIS_WIDTH] * channels};
    Place place = volume_place(&conv->y, unfolded->rows.first);
    for (int row = 0; row < unfolded->rows.count; row += runs.rows) {
        runs.rows = (int)lesser(conv->y.size[AXIS_WIDTH] - place.at[AXIS_WIDTH], unfolded->rows.count - row);
        for (int index = first_column / run; index * run < end_column; index++) {
            int d =
                window_origin(window, AXIS_DEPTH, place.at[AXIS_DEPTH]) + index / window->kernel[AXIS_HEIGHT];
            int h = window_origin(window, AXIS_HEIGHT, place.at[AXIS_HEIGHT]) +
                    index % window->kernel[AXIS_HEIGHT];
            int column = (int)greater(index * run, first_column);
            bool inside = d >= 0 && d < size[AXIS_DEPTH] && h >= 0 && h < size[AXIS_HEIGHT];
            runs.line = inside ? x + volume_row(&conv->x, place.sample, d, h, 0) * channels : NULL;
            runs.from =
                window_origin(window, AXIS_WIDTH, place.at[AXIS_WIDTH]) * channels + column - index * run;
            runs.count = (int)lesser((index + 1) * run, end_column) - column;
            move_runs(folding, runs, unfolded->values + row * unfolded->stride + column - first_column,
                      unfolded->stride);
        }
        place.at[AXIS_WIDTH] += runs.rows - 1;
        place_advance(&conv->y, &place);
    }
}

static void unfold(const Convolution *conv, float *x, const Unfolded *unfolded)
{
    move_windows(false, conv, x, unfolded);
}

static void fold(const Convolution *conv, float *x, const Unfolded *unfolded)
{
    move_windows(true, conv, x, unfolded);
}

/* ---- Forward, and the data gradient ---- */

typedef struct {
    const Convolution *conv;
    const ConvolutionData *data;
    int depth;
    int columns;
    float *panels; /* the weights as [columns / PANEL, depth, PANEL] */
    int64_t task_rows;
    PerThread own_unfolded;
} Work;

static void panel_task(const void *context, int64_t index)
{
    const Work *work = context;
    Part columns = part_of(work->columns, PANEL, index);
    float *panel = work->panels + columns.first * work->depth;
    if (work->conv->kind == CALL_CONV) {
        transpose(work->data->w + columns.first * work->depth, work->depth, columns.count, work->depth, panel,
                  PANEL);
        return;
    }
    for (int64_t k = 0; k < work->depth; k++)
        move_run(false, work->data->w + k * work->columns + columns.first, panel + k * PANEL, columns.count);
}

/* c = a times the weights, which are taken in blocks that stay in the L2 cache. */
static void multiply(const Work *work, Part rows, const float *a, int64_t a_row, float *c, int64_t c_row)
{
    const Convolution *conv = work->conv;
    Prefetch upcoming[PREFETCHES] = {region_after(conv, &conv->x, work->data->x, rows),
                                     region_after(conv, &conv->y, work->data->y, rows)};
    int block_depth = (int)divide_up(work->depth, divide_up(work->depth, BLOCK_DEPTH));
    int block_columns = BLOCK_WEIGHTS / block_depth / PANEL * PANEL;
    for (int column = 0; column < work->columns; column += block_columns)
        for (int k = 0; k < work->depth; k += block_depth)
            gemm(&(Gemm){.rows = rows.count,
                         .upcoming = upcoming,
                         .columns = (int)lesser(block_columns, work->columns - column),
                         .depth = (int)lesser(block_depth, work->depth - k),
                         .a = a + k,
                         .a_row = a_row,
                         .a_depth = 1,
                         .a_tile = TILE_ROWS * a_row,
                         .b = work->panels + (int64_t)column * work->depth + k * PANEL,
                         .b_depth = PANEL,
                         .b_panel = (int64_t)work->depth * PANEL,
                         .c = c + column,
                         .c_row = c_row,
                         .accumulate = k > 0});
}

static void pass_rows(const Work *work, Part rows)
{
    const Convolution *conv = work->conv;
    float *x = work->data->x;
    float *y = (float *)work->data->y + rows.first * conv->y.channels;
    bool pointwise = is_pointwise(conv);
    Unfolded unfolded = {.values = pointwise ? x + rows.first * conv->x.channels
                                             : per_thread_own(work->own_unfolded),
                         .stride = pointwise ? conv->x.channels : padded_stride(window_size(conv)),
                         .rows = rows,
                         .columns = {0, window_size(conv)}};
    if (conv->kind == CALL_CONV) {
        if (!pointwise)
            unfold(conv, x, &unfolded);
        multiply(work, rows, unfolded.values, unfolded.stride, y, conv->y.channels);
    } else {
        multiply(work, rows, y, conv->y.channels, unfolded.values, unfolded.stride);
        if (!pointwise)
            fold(conv, x, &unfolded);
    }
}

static bool folds(const Convolution *conv)
{
    return conv->kind == CALL_CONV_BACKWARD_DATA && !is_pointwise(conv);
}

static void pass_task(const void *context, int64_t task)
{
    const Work *work = context;
    const Convolution *conv = work->conv;
    Part rows = part_of(volume_rows(&conv->y), work->task_rows, task);
    if (folds(conv)) {
        int64_t sample_rows = volume_rows(&conv->y) / conv->y.samples;
        int64_t sample_size = volume_rows(&conv->x) / conv->x.samples * conv->x.channels;
        memset((float *)work->data->x + rows.first / sample_rows * sample_size, 0,
               (size_t)(rows.count / sample_rows * sample_size) * sizeof(float));
    }
    for (int done = 0; done < rows.count; done += STEP_ROWS)
        pass_rows(work, (Part){rows.first + done, (int)lesser(STEP_ROWS, rows.count - done)});
}

static void pass_run(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    bool forward = conv->kind == CALL_CONV;
    Work work = {.conv = conv,
                 .data = data,
                 .depth = forward ? window_size(conv) : conv->y.channels,
                 .columns = forward ? conv->y.channels : window_size(conv)};
    /* Windows overlap, so a task that folds has whole samples to itself. */
    int64_t unit = folds(conv) ? volume_rows(&conv->y) / conv->y.samples : TILE_ROWS;
    work.task_rows = greater(1, (volume_rows(&conv->y) < FEW_ROWS ? STEP_ROWS / 2 : STEP_ROWS) / unit) * unit;
    int64_t panels = divide_up(work.columns, PANEL);
    work.panels = scratch_take(scratch, panels * work.depth * PANEL);
    work.own_unfolded = scratch_per_thread(scratch, STEP_ROWS * padded_stride(window_size(conv)));
    if (!scratch->memory)
        return;
    parallel_for(panels, panel_task, &work);
    parallel_for(divide_up(volume_rows(&conv->y), work.task_rows), pass_task, &work);
}

/* ---- The weight gradient: dy's transpose times the unfolded input, summed over slices of rows ---- */

typedef struct {
    const Convolution *conv;
    const ConvolutionData *data;
    int block_filters;
    int block_columns;
    int64_t slice_rows;
    float *slices; /* a whole gradient for each */
    PerThread own_dy;
    PerThread own_unfolded;
    PerThread own_sums;
} Gradient;

/* Copies some filters of dy to [filters / TILE_ROWS, rows, TILE_ROWS]. */
static void pack_dy(const float *dy, int64_t stride, int rows, int filters, float *packed,
                    int64_t tile_stride)
{
    for (int row = 0; row < rows; row++, dy += stride, packed += TILE_ROWS) {
        float *to = packed;
        int k = 0;
        for (; k + TILE_ROWS <= filters; k += TILE_ROWS, to += tile_stride)
            memcpy(to, dy + k, TILE_ROWS * sizeof(float));
        move_run(false, (float *)dy + k, to, filters - k);
    }
}

static void gradient_task(const void *context, int64_t task)
{
    const Gradient *gradient = context;
    const Convolution *conv = gradient->conv;
    int64_t column_blocks = divide_up(window_size(conv), gradient->block_columns);
    int64_t filter_blocks = divide_up(conv->y.channels, gradient->block_filters);
    int64_t slice_index = task / column_blocks / filter_blocks;
    Part columns = part_of(window_size(conv), gradient->block_columns, task % column_blocks);
    Part filters = part_of(conv->y.channels, gradient->block_filters, task / column_blocks % filter_blocks);
    Part slice = part_of(volume_rows(&conv->y), gradient->slice_rows, slice_index);

    Unfolded unfolded = {per_thread_own(gradient->own_unfolded), padded_stride(columns.count),
                         .columns = columns};
    float *packed = per_thread_own(gradient->own_dy);
    Gemm product = {.rows = filters.count,
                    .columns = (int)round_up(columns.count, LANES),
                    .a = packed,
                    .a_row = 1,
                    .a_depth = TILE_ROWS,
                    .a_tile = padded_stride(GRADIENT_ROWS * TILE_ROWS),
                    .b = unfolded.values,
                    .b_depth = unfolded.stride,
                    .b_panel = PANEL,
                    .c = per_thread_own(gradient->own_sums),
                    .c_row = unfolded.stride};
    if (product.columns > columns.count)
        memset(unfolded.values, 0, (size_t)(GRADIENT_ROWS * unfolded.stride) * sizeof(float));
    for (int done = 0; done < slice.count; done += GRADIENT_ROWS) {
        unfolded.rows = (Part){slice.first + done, (int)lesser(GRADIENT_ROWS, slice.count - done)};
        unfold(conv, gradient->data->x, &unfolded);
        const float *dy =
            (const float *)gradient->data->y + unfolded.rows.first * conv->y.channels + filters.first;
        pack_dy(dy, conv->y.channels, unfolded.rows.count, filters.count, packed, product.a_tile);
        Prefetch upcoming[PREFETCHES] = {0};
        if (column_blocks == 1)
            upcoming[0] = region_after(conv, &conv->x, gradient->data->x, unfolded.rows);
        if (filter_blocks == 1)
            upcoming[1] = region_after(conv, &conv->y, gradient->data->y, unfolded.rows);
        product.upcoming = upcoming;
        product.depth = unfolded.rows.count;
        product.accumulate = done > 0;
        gemm(&product);
    }
    float *dw = gradient->slices + (slice_index * conv->y.channels + filters.first) * window_size(conv);
    for (int64_t k = 0; k < filters.count; k++)
        move_run(false, product.c + k * product.c_row, dw + k * window_size(conv) + columns.first,
                 columns.count);
}

/* The size, a multiple of `unit`, of the fewest equal blocks that are not much above `most`. */
static int even_block(int total, int most, int unit)
{
    return (int)round_up(divide_up(total, divide_up(total, most)), unit);
}

static void gradient_run(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    Gradient gradient = {.conv = conv,
                         .data = data,
                         .block_filters = even_block(conv->y.channels, BLOCK_SIDE, TILE_ROWS),
                         .block_columns = even_block(window_size(conv), BLOCK_SIDE, PANEL)};
    int64_t rows = volume_rows(&conv->y);
    int64_t blocks = divide_up(conv->y.channels, gradient.block_filters) *
                     divide_up(window_size(conv), gradient.block_columns);
    gradient.slice_rows = slice_size(rows, SLICE_ROWS, divide_up(GRADIENT_TASKS, blocks));
    int64_t slices = divide_up(rows, gradient.slice_rows);
    int64_t stride = padded_stride(gradient.block_columns);
    gradient.own_dy = scratch_per_thread(scratch, gradient.block_filters / TILE_ROWS *
                                                      padded_stride(GRADIENT_ROWS * TILE_ROWS));
    gradient.own_unfolded = scratch_per_thread(scratch, GRADIENT_ROWS * stride);
    gradient.own_sums = scratch_per_thread(scratch, gradient.block_filters * stride);
    gradient.slices = slices > 1 ? scratch_take(scratch, slices * convolution_weights(conv)) : data->w;
    if (!scratch->memory)
        return;
    parallel_for(slices * blocks, gradient_task, &gradient);
    if (slices > 1)
        sum_parts(gradient.slices, slices, convolution_weights(conv), data->w);
}

bool unfolded_gradient_takes(const Call *call)
{
    return call->kind == CALL_CONV_BACKWARD_WEIGHTS && call->params.conv.groups == 1;
}

bool unfolded_takes(const Call *call)
{
    Convolution conv = convolution_of(call);
    /* For the narrowest vectors the tiles are not tuned. With the widest, oneDNN is near the peak itself on
     * filters of several taps. */
    bool pays = LANES == 8 || (LANES == 16 && convolution_taps(&conv) == 1);
    if (!pays || conv.groups > 1)
        return false;
    if (conv.kind == CALL_CONV)
        return conv.y.channels % LANES == 0 && (window_size(&conv) >= MIN_WINDOW || is_pointwise(&conv));
    if (conv.kind == CALL_CONV_BACKWARD_DATA)
        return conv.x.channels % LANES == 0 && (!folds(&conv) || conv.x.samples >= MIN_FOLDED_SAMPLES);
    return true;
}

void unfolded_convolve(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    (conv->kind == CALL_CONV_BACKWARD_WEIGHTS ? gradient_run : pass_run)(conv, data, scratch);
}
