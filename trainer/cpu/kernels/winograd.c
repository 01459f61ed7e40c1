/* 3 x 3 convolutions of stride 1 by Winograd's algorithm, with up to four times fewer multiplications.
 *
 * At each point of the transform the convolution is a plain matrix product. Transformed data is four times as
 * large as the filters and twice as large as the images, so only the smaller of the two is transformed ahead
 * and shared; the other is transformed piece by piece, and used while it is still in the cache.
 *
 * A 3 x 3 x 3 filter is three such layers. Each plane of a clip is transformed once, and meets each layer at
 * the points. */
#include <stdlib.h>

#include "trainer/cpu/kernels/convolvers.h"
#include "trainer/cpu/kernels/gemm.h"
#include "trainer/cpu/kernels/transform.h"

/* Below these the transforms cost more than they save. */
enum { MIN_CHANNELS = 16, MIN_TILES = 8 };

/* Pieces are sized for what a task touches at all points to stay within an L2 cache of 512 KiB. */
enum {
    FEW_TILES = 256,                        /* at most so many are transformed ahead */
    TASK_TILES = 4 * TILE_ROWS,             /* in a task, if the filters are transformed ahead */
    CHANNEL_BLOCK = 64,                     /* channels in a block of whatever is transformed ahead */
    NARROW_BLOCK = PANEL > 32 ? PANEL : 32, /* columns of a product, if the images are transformed ahead */
    TRANSPOSED_ROWS = 16,                   /* input channels of the filters that are transposed at a time */
    /* For the weight gradient. */
    FILTER_BLOCK = 8 * TILE_ROWS, /* channels of dy in a task, if the images are transformed ahead */
    WIDE_BLOCK = 128,             /* channels of dy and of x, if they are not */
    STEP_TILES = 32,              /* in one product */
    SLICE_TILES = 256,            /* summed by one task, unless that makes more than MAX_SLICES */
    MAX_SLICES = 32,
    /* For filters with depth: the rows of a spectrum, over all planes, that a task aims at. */
    DEEP_ROWS = 8 * TILE_ROWS,
};

static int64_t spectrum_size(const Tiling *tiling, int64_t rows, int64_t columns)
{
    return tiling->points * spectrum_stride(rows, columns);
}

bool winograd_applies(const Convolution *conv)
{
    static const Window flat = {{1, FILTER_SIDE, FILTER_SIDE}, {1, 1, 1}, {0, 1, 1}};
    static const Window deep = {{FILTER_SIDE, FILTER_SIDE, FILTER_SIDE}, {1, 1, 1}, {1, 1, 1}};
    return (memcmp(&conv->window, &flat, sizeof flat) == 0 ||
            memcmp(&conv->window, &deep, sizeof deep) == 0) &&
           conv->groups == 1 && conv->x.channels % LANES == 0 && conv->y.channels % LANES == 0 &&
           lesser(conv->x.channels, conv->y.channels) >= MIN_CHANNELS &&
           tiling_of(&conv->x).count >= MIN_TILES;
}

static bool images_are_smaller(const Convolution *conv, const Tiling *tiling)
{
    return conv->window.kernel[AXIS_DEPTH] == 1 && tiling->count <= FEW_TILES &&
           tiling->count <= lesser(conv->x.channels, conv->y.channels);
}

/* The lines of the images that those tiles lie on. */
static Prefetch region_of_tiles(const Tiling *tiling, Part tiles, Pixels images)
{
    int64_t lines[2];
    for (int i = 0; i < 2; i++) {
        int64_t strip = divide_up(lesser(tiles.first + i * tiles.count, tiling->count), tiling->across);
        lines[i] = strip / tiling->down * tiling->height + strip % tiling->down * tiling->side;
    }
    int64_t line_size = (int64_t)tiling->width * images.stride;
    return prefetch_between(pixels_from(images, lines[0] * line_size).values,
                            pixels_from(images, lines[1] * line_size).values);
}

static Pixels x_of(const Convolution *conv, const ConvolutionData *data)
{
    return (Pixels){data->x, conv->x.channels, data->x_is_bf16};
}

static Pixels y_of(const Convolution *conv, const ConvolutionData *data)
{
    return (Pixels){data->y, conv->y.channels, data->y_is_bf16};
}

/* ---- Stacks: the planes that a filter's layers join. For a flat filter, the batch is one plane. ---- */

typedef struct {
    int layers; /* of the filter: 1 or 3 */
    int planes; /* in a stack */
    int64_t plane_tiles;
    int step;           /* tiles of each plane that are worked on together */
    int64_t steps_each; /* in one stack */
    int64_t steps;
} Stacks;

static Stacks stacks_of(const Convolution *conv, const Tiling *tiling, int flat_step)
{
    Stacks stacks = {conv->window.kernel[AXIS_DEPTH], 1, tiling->count, .step = flat_step};
    if (stacks.layers > 1) {
        stacks.planes = conv->x.size[AXIS_DEPTH];
        stacks.plane_tiles = (int64_t)tiling->down * tiling->across;
        stacks.step = (int)divide_up(DEEP_ROWS, stacks.planes);
    }
    stacks.steps_each = divide_up(stacks.plane_tiles, stacks.step);
    stacks.steps = tiling->count / (stacks.planes * stacks.plane_tiles) * stacks.steps_each;
    return stacks;
}

/* A step's tiles in the first of its planes. */
static Part step_tiles(const Stacks *stacks, int64_t index)
{
    Part tiles = part_of(stacks->plane_tiles, stacks->step, index % stacks->steps_each);
    tiles.first += index / stacks->steps_each * stacks->planes * stacks->plane_tiles;
    return tiles;
}

/* The rows of a step's spectra that one layer joins: `count` of them, from these two on. */
typedef struct {
    int layer;
    int input;
    int output;
    int count;
} Meeting;

/* The middle layer, which meets every row, has the first turn. */
static Meeting meeting_of(const Stacks *stacks, int rows, int turn)
{
    int layer = (turn + stacks->layers / 2) % stacks->layers;
    int shift = (layer - stacks->layers / 2) * (rows / stacks->planes);
    return (Meeting){layer, (int)greater(shift, 0), (int)greater(-shift, 0), rows - abs(shift)};
}

/* ---- Images transformed ahead: all tiles, in blocks of channels ---- */

typedef struct {
    const Tiling *tiling;
    Transform transform;
    Pixels images;
    int channels;
    int block;
    float *values;
} Ahead;

static Ahead ahead_plan(const Tiling *tiling, Transform transform, Pixels images, int block, Scratch *scratch)
{
    int channels = (int)images.stride;
    float *values =
        scratch_take(scratch, divide_up(channels, block) * spectrum_size(tiling, tiling->count, block));
    return (Ahead){tiling, transform, images, channels, block, values};
}

static Spectrum ahead_block(const Ahead *ahead, int64_t index)
{
    return (Spectrum){ahead->values +
                          index * spectrum_size(ahead->tiling, ahead->tiling->count, ahead->block),
                      (int)ahead->tiling->count, part_of(ahead->channels, ahead->block, index).count};
}

static void ahead_task(const void *context, int64_t index)
{
    const Ahead *ahead = context;
    transform_tiles(ahead->transform, ahead->tiling, 0, 1, pixels_from(ahead->images, index * ahead->block),
                    ahead_block(ahead, index));
}

static void ahead_run(const Ahead *ahead)
{
    parallel_for(divide_up(ahead->channels, ahead->block), ahead_task, ahead);
}

/* ---- Forward, and the data gradient, which is the same with the filters flipped and transposed ---- */

typedef struct {
    Tiling tiling;
    Stacks stacks;
    bool forward;
    Pixels in;
    Pixels out;
    float *w;
    int depth;      /* channels of `in` */
    int columns;    /* channels of `out` */
    int block;      /* of columns */
    float *filters; /* transformed ahead, in blocks of columns */
    Ahead images;
    PerThread own_factor; /* whichever of the two is not transformed ahead */
    PerThread own_product;
} Work;

/* Fills one layer of a spectrum [layers * depth, columns] that starts at those two channels. */
static void layer_to_points(const Work *work, int layer, int64_t depth, int64_t column, Spectrum spectrum)
{
    int taps = work->stacks.layers * FILTER_TAPS;
    int layer_rows = spectrum.rows / work->stacks.layers;
    if (!work->forward) {
        int64_t tap = work->columns;
        Filters flipped = {work->w + (depth * taps + taps - 1 - layer * FILTER_TAPS) * tap + column,
                           taps * tap, -tap};
        transform_filters(TRANSFORM_FILTER, &work->tiling, flipped, spectrum, layer * layer_rows, layer_rows);
        return;
    }
    _Alignas(Vector) float transposed[FILTER_TAPS * TRANSPOSED_ROWS * CHANNEL_BLOCK];
    Filters filters = {transposed, spectrum.columns, TRANSPOSED_ROWS * spectrum.columns};
    for (int row = 0; row < layer_rows; row += TRANSPOSED_ROWS) {
        int rows = (int)lesser(TRANSPOSED_ROWS, layer_rows - row);
        for (int tap = 0; tap < FILTER_TAPS; tap++)
            transpose(work->w + (column * taps + layer * FILTER_TAPS + tap) * work->depth + depth + row,
                      taps * work->depth, spectrum.columns, rows, transposed + tap * filters.tap_stride,
                      filters.row_stride);
        transform_filters(TRANSFORM_FILTER, &work->tiling, filters, spectrum, layer * layer_rows + row, rows);
    }
}

/* out = in times the filters at every point, summed over the layers. */
static void multiply_points(const Work *work, Spectrum in, Spectrum filters, Spectrum out, bool accumulate,
                            Prefetch *upcoming)
{
    Gemm product = {.columns = out.columns,
                    .depth = in.columns,
                    .a_row = in.columns,
                    .a_depth = 1,
                    .a_tile = TILE_ROWS * in.columns,
                    .b_depth = filters.columns,
                    .b_panel = PANEL,
                    .c_row = out.columns,
                    .upcoming = upcoming};
    Meeting meetings[FILTER_SIDE];
    for (int turn = 0; turn < work->stacks.layers; turn++)
        meetings[turn] = meeting_of(&work->stacks, in.rows, turn);
    for (int point = 0; point < work->tiling.points; point++)
        for (int turn = 0; turn < work->stacks.layers; turn++) {
            product.rows = meetings[turn].count;
            product.a = spectrum_point(in, point) + meetings[turn].input * in.columns;
            product.b = spectrum_point(filters, point) + meetings[turn].layer * in.columns * filters.columns;
            product.c = spectrum_point(out, point) + meetings[turn].output * out.columns;
            product.accumulate = accumulate || turn > 0;
            gemm(&product);
        }
}

static Spectrum filter_block(const Work *work, int64_t index)
{
    int rows = work->stacks.layers * work->depth;
    return (Spectrum){work->filters + index * spectrum_size(&work->tiling, rows, work->block), rows,
                      part_of(work->columns, work->block, index).count};
}

static void filter_task(const void *context, int64_t task)
{
    const Work *work = context;
    int64_t index = task / work->stacks.layers;
    layer_to_points(work, (int)(task % work->stacks.layers), 0, index * work->block,
                    filter_block(work, index));
}

/* A few tiles, and all their channels. */
static void tiles_task(const void *context, int64_t task)
{
    const Work *work = context;
    int planes = work->stacks.planes;
    Part tiles = step_tiles(&work->stacks, task);
    Spectrum in = {per_thread_own(work->own_factor), planes * tiles.count, work->depth};
    transform_tiles(TRANSFORM_INPUT, &work->tiling, tiles.first, planes, work->in, in);
    Part next = {tiles.first + tiles.count, tiles.count};
    Prefetch upcoming[PREFETCHES] = {region_of_tiles(&work->tiling, tiles, work->out),
                                     region_of_tiles(&work->tiling, next, work->in)};
    for (int index = 0; index * work->block < work->columns; index++) {
        Spectrum filters = filter_block(work, index);
        Spectrum out = {per_thread_own(work->own_product), in.rows, filters.columns};
        multiply_points(work, in, filters, out, false, upcoming);
        transform_tiles(TRANSFORM_OUTPUT, &work->tiling, tiles.first, planes,
                        pixels_from(work->out, index * work->block), out);
    }
}

/* A few channels of the result, and all their tiles. */
static void columns_task(const void *context, int64_t task)
{
    const Work *work = context;
    Part columns = part_of(work->columns, work->block, task);
    Spectrum out = {per_thread_own(work->own_product), (int)work->tiling.count, columns.count};
    Prefetch upcoming[PREFETCHES] = {0};
    Part next = part_of(work->columns, work->block, task + 1);
    if (work->forward && next.count > 0)
        upcoming[0] = prefetch_between(work->w + next.first * FILTER_TAPS * work->depth,
                                       work->w + (next.first + next.count) * FILTER_TAPS * work->depth);
    for (int index = 0; index * work->images.block < work->depth; index++) {
        Spectrum in = ahead_block(&work->images, index);
        Spectrum filters = {per_thread_own(work->own_factor), in.columns, columns.count};
        layer_to_points(work, 0, index * work->images.block, columns.first, filters);
        multiply_points(work, in, filters, out, index > 0, upcoming);
    }
    transform_tiles(TRANSFORM_OUTPUT, &work->tiling, 0, 1, pixels_from(work->out, columns.first), out);
}

static void run_by_tiles(Work *work, Scratch *scratch)
{
    work->block = CHANNEL_BLOCK;
    int64_t blocks = divide_up(work->columns, work->block);
    const Stacks *stacks = &work->stacks;
    int rows = stacks->planes * stacks->step;
    work->filters = scratch_take(
        scratch, blocks * spectrum_size(&work->tiling, stacks->layers * work->depth, work->block));
    work->own_factor = scratch_per_thread(scratch, spectrum_size(&work->tiling, rows, work->depth));
    work->own_product = scratch_per_thread(scratch, spectrum_size(&work->tiling, rows, work->block));
    if (!scratch->memory)
        return;
    parallel_for(blocks * stacks->layers, filter_task, work);
    parallel_for(stacks->steps, tiles_task, work);
}

static void run_by_columns(Work *work, Scratch *scratch)
{
    work->block = NARROW_BLOCK;
    work->images = ahead_plan(&work->tiling, TRANSFORM_INPUT, work->in, CHANNEL_BLOCK, scratch);
    work->own_factor =
        scratch_per_thread(scratch, spectrum_size(&work->tiling, work->images.block, work->block));
    work->own_product =
        scratch_per_thread(scratch, spectrum_size(&work->tiling, work->tiling.count, work->block));
    if (!scratch->memory)
        return;
    ahead_run(&work->images);
    parallel_for(divide_up(work->columns, work->block), columns_task, work);
}

static void pass_run(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    bool forward = conv->kind == CALL_CONV;
    Work work = {.tiling = tiling_of(&conv->x),
                 .forward = forward,
                 .in = forward ? x_of(conv, data) : y_of(conv, data),
                 .out = forward ? y_of(conv, data) : x_of(conv, data),
                 .w = data->w,
                 .depth = forward ? conv->x.channels : conv->y.channels,
                 .columns = forward ? conv->y.channels : conv->x.channels};
    work.stacks = stacks_of(conv, &work.tiling, TASK_TILES);
    if (images_are_smaller(conv, &work.tiling))
        run_by_columns(&work, scratch);
    else
        run_by_tiles(&work, scratch);
}

/* ---- The weight gradient: at each point, dy's transpose times x, summed over slices of tiles ---- */

typedef struct {
    Tiling tiling;
    Ahead dy; /* these two have no values unless there is just one slice, of few tiles */
    Ahead x;
    Stacks stacks;
    int64_t slice_steps;
    float *slices; /* a whole gradient for each */
    PerThread own_dy;
    PerThread own_x;
    PerThread own_sums;
} Gradient;

static Spectrum spectrum_for(const Ahead *source, int64_t index, Part tiles, int planes, PerThread room)
{
    if (source->values)
        return ahead_block(source, index);
    Part channels = part_of(source->channels, source->block, index);
    Spectrum spectrum = {per_thread_own(room), planes * tiles.count, channels.count};
    transform_tiles(source->transform, source->tiling, tiles.first, planes,
                    pixels_from(source->images, channels.first), spectrum);
    return spectrum;
}

/* sums [layers * filters, channels] = dy's transpose times x at every point. */
static void correlate_points(const Gradient *gradient, Spectrum dy, Spectrum x, Spectrum sums,
                             bool accumulate, Prefetch *upcoming)
{
    Gemm product = {.rows = dy.columns,
                    .columns = x.columns,
                    .a_row = 1,
                    .a_depth = dy.columns,
                    .a_tile = TILE_ROWS,
                    .b_depth = x.columns,
                    .b_panel = PANEL,
                    .c_row = x.columns,
                    .accumulate = accumulate,
                    .upcoming = upcoming};
    for (int point = 0; point < gradient->tiling.points; point++)
        for (int turn = 0; turn < gradient->stacks.layers; turn++) {
            Meeting meeting = meeting_of(&gradient->stacks, x.rows, turn);
            product.depth = meeting.count;
            product.a = spectrum_point(dy, point) + meeting.output * dy.columns;
            product.b = spectrum_point(x, point) + meeting.input * x.columns;
            product.c = spectrum_point(sums, point) + meeting.layer * dy.columns * x.columns;
            gemm(&product);
        }
}

static void gradient_task(const void *context, int64_t task)
{
    const Gradient *gradient = context;
    int64_t x_blocks = divide_up(gradient->x.channels, gradient->x.block);
    int64_t dy_blocks = divide_up(gradient->dy.channels, gradient->dy.block);
    int64_t x_index = task % x_blocks;
    int64_t dy_index = task / x_blocks % dy_blocks;
    int64_t slice_index = task / x_blocks / dy_blocks;
    Part filters = part_of(gradient->dy.channels, gradient->dy.block, dy_index);
    Part channels = part_of(gradient->x.channels, gradient->x.block, x_index);
    const Stacks *stacks = &gradient->stacks;
    Part slice = part_of(stacks->steps, gradient->slice_steps, slice_index);

    Spectrum sums = {per_thread_own(gradient->own_sums), stacks->layers * filters.count, channels.count};
    for (int step = 0; step < slice.count; step++) {
        Part tiles = step_tiles(stacks, slice.first + step);
        Part next = {tiles.first + tiles.count, tiles.count};
        Prefetch upcoming[PREFETCHES] = {region_of_tiles(&gradient->tiling, next, gradient->dy.images),
                                         region_of_tiles(&gradient->tiling, next, gradient->x.images)};
        correlate_points(gradient,
                         spectrum_for(&gradient->dy, dy_index, tiles, stacks->planes, gradient->own_dy),
                         spectrum_for(&gradient->x, x_index, tiles, stacks->planes, gradient->own_x), sums,
                         step > 0, upcoming);
    }
    int64_t tap = gradient->x.channels;
    int64_t filter = tap * FILTER_TAPS * stacks->layers;
    float *dw =
        gradient->slices + (slice_index * gradient->dy.channels + filters.first) * filter + channels.first;
    for (int layer = 0; layer < stacks->layers; layer++, dw += FILTER_TAPS * tap)
        transform_filters(TRANSFORM_FILTER_GRADIENT, &gradient->tiling, (Filters){dw, filter, tap}, sums,
                          layer * filters.count, filters.count);
}

static void gradient_run(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    Gradient gradient = {.tiling = tiling_of(&conv->x)};
    const Tiling *tiling = &gradient.tiling;
    bool ahead = images_are_smaller(conv, tiling);
    gradient.stacks = stacks_of(conv, tiling, ahead ? (int)tiling->count : STEP_TILES);
    const Stacks *stacks = &gradient.stacks;
    int rows = stacks->planes * stacks->step;
    gradient.slice_steps = slice_size(stacks->steps, divide_up(SLICE_TILES, rows), MAX_SLICES);
    if (ahead) {
        gradient.dy = ahead_plan(tiling, TRANSFORM_OUTPUT_GRADIENT, y_of(conv, data), FILTER_BLOCK, scratch);
        gradient.x = ahead_plan(tiling, TRANSFORM_INPUT, x_of(conv, data), NARROW_BLOCK, scratch);
    } else {
        gradient.dy =
            (Ahead){tiling, TRANSFORM_OUTPUT_GRADIENT, y_of(conv, data), conv->y.channels, WIDE_BLOCK, NULL};
        gradient.x = (Ahead){tiling, TRANSFORM_INPUT, x_of(conv, data), conv->x.channels, WIDE_BLOCK, NULL};
        gradient.own_dy = scratch_per_thread(scratch, spectrum_size(tiling, rows, gradient.dy.block));
        gradient.own_x = scratch_per_thread(scratch, spectrum_size(tiling, rows, gradient.x.block));
    }
    int64_t slices = divide_up(stacks->steps, gradient.slice_steps);
    gradient.own_sums = scratch_per_thread(
        scratch, spectrum_size(tiling, stacks->layers * gradient.dy.block, gradient.x.block));
    gradient.slices = slices > 1 ? scratch_take(scratch, slices * convolution_weights(conv)) : data->w;
    if (!scratch->memory)
        return;
    if (ahead) {
        ahead_run(&gradient.dy);
        ahead_run(&gradient.x);
    }
    int64_t blocks =
        divide_up(conv->y.channels, gradient.dy.block) * divide_up(conv->x.channels, gradient.x.block);
    parallel_for(slices * blocks, gradient_task, &gradient);
    if (slices > 1)
        sum_parts(gradient.slices, slices, convolution_weights(conv), data->w);
}

bool winograd_takes(const Call *call)
{
    Convolution conv = convolution_of(call);
    return winograd_applies(&conv);
}

void winograd_convolve(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    (conv->kind == CALL_CONV_BACKWARD_WEIGHTS ? gradient_run : pass_run)(conv, data, scratch);
}
