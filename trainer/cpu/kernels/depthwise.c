/* Depthwise convolutions of any window, in fp32 or straight from and to bf16.
 *
 * Each lane is a channel. A few pixels of a line are held in registers while the taps pass by in combs: taps
 * so far apart that the next pixel meets the same neighbours, but for one. So a neighbour is loaded once for
 * all the comb's teeth, and one within the padding is left out. */
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/scratch.h"
#include "trainer/cpu/kernels/windows.h"

enum {
    BLOCK = 2 * LANES, /* channels at a time */
    /* These three fill the registers. */
    MOST_PIXELS = LANES == 16 ? 8 : 4,
    FEW_PIXELS = MOST_PIXELS / 2,
    MOST_TEETH = LANES == 16 ? 5 : 3,
    MOST_COMBS = 16,
    MOST_ROWS = 64, /* of a filter, over its depth and height */
    /* For the weight gradient: a slice of the lines has sums of its own. */
    SLICE_PIXELS = 256,
    MOST_SLICES = 32,
    TASK_BLOCKS = 8,
};

/* A block of channels. From bf16 they are the even ones and the odd ones, which takes no shuffle. */
typedef struct {
    Vector of[2];
} Twin;

INLINE Twin twin_load(DType type, const char *from, int count)
{
    if (type == DTYPE_BF16) {
        Vector pairs = pairs_load((const uint16_t *)from, count);
        return (Twin){{pairs_first(pairs), pairs_second(pairs)}};
    }
    return (Twin){{floats_load((const float *)from, (int)lesser(count, LANES)),
                   floats_load((const float *)from + LANES, (int)greater(count - LANES, 0))}};
}

INLINE void twin_store(DType type, char *to, int count, Twin twin)
{
    if (type == DTYPE_BF16) {
        pairs_store((uint16_t *)to, count, pairs_across(twin.of[0], twin.of[1]));
        return;
    }
    floats_store((float *)to, (int)lesser(count, LANES), twin.of[0]);
    floats_store((float *)to + LANES, (int)greater(count - LANES, 0), twin.of[1]);
}

INLINE void twin_add_product(Twin *sum, Twin a, Twin b)
{
    sum->of[0] += a.of[0] * b.of[0];
    sum->of[1] += a.of[1] * b.of[1];
}

/* Walks the lines of the `centre` image, which is x for the data gradient and otherwise y. */
typedef struct {
    const Call *call;
    Convolution conv;
    Tensor centre;
    Tensor other;
    Volume centre_volume;
    Volume other_volume;
    int64_t pixel_bytes;
    int blocks;
    int task_blocks;
    int64_t task_lines;
    /* [blocks, taps + 1], with the bias last. For the weight gradient, such sums for each slice. */
    Twin *weights;
} Walk;

static bool is_backward(const Walk *walk)
{
    return walk->conv.kind == CALL_CONV_BACKWARD_DATA;
}

static int64_t block_size(const Walk *walk)
{
    return convolution_taps(&walk->conv) + 1;
}

/* The last block overlaps the one before, so as to be whole. */
static int first_channel(const Walk *walk, int block)
{
    return (int)greater(0, lesser(block * BLOCK, walk->centre_volume.channels - BLOCK));
}

/* ---- What a stretch of pixels meets ---- */

/* A line of the other image, and the first of the taps that join it to the centre's. */
typedef struct {
    const char *pixels;
    int tap;
} Row;

/* Tooth t joins pixel i of the stretch to neighbour i + t. */
typedef struct {
    int teeth;
    int tap;
    int first;        /* neighbour, as a pixel of its line; may be negative */
    unsigned present; /* a bit for each neighbour that is no padding */
} Comb;

typedef struct {
    char *centre;
    int pixels;
    int64_t centre_step; /* these three in bytes */
    int64_t other_step;
    int64_t pixel_bytes;
    int tap_step;
    int row_count;
    int comb_count;
    Comb combs[MOST_COMBS];
    Row rows[MOST_ROWS];
} Stretch;

static void find_rows(const Walk *walk, int64_t line, Stretch *stretch)
{
    const Window *window = &walk->conv.window;
    Place place = volume_place(&walk->centre_volume, line * walk->centre_volume.size[AXIS_WIDTH]);
    Reach reach[AXIS_WIDTH];
    for (int axis = 0; axis < AXIS_WIDTH; axis++)
        reach[axis] = (is_backward(walk) ? window_outputs : window_inputs)(window, axis, place.at[axis],
                                                                           walk->other_volume.size[axis]);
    stretch->row_count = 0;
    int at[AXIS_WIDTH];
    for (at[0] = reach[0].first; at[0] < reach[0].end; at[0]++)
        for (at[1] = reach[1].first; at[1] < reach[1].end; at[1]++) {
            const int *x = is_backward(walk) ? place.at : at;
            const int *y = is_backward(walk) ? at : place.at;
            int64_t pixel = volume_row(&walk->other_volume, place.sample, at[0], at[1], 0);
            stretch->rows[stretch->row_count++] =
                (Row){(const char *)walk->other.data + pixel * walk->pixel_bytes,
                      window_tap(window, x[0] - window_origin(window, 0, y[0]),
                                 x[1] - window_origin(window, 1, y[1]), 0)};
        }
}

static void add_combs(Comb whole, int spacing, Stretch *stretch)
{
    int most = whole.teeth > 0 ? (int)even_part(whole.teeth, divide_up(whole.teeth, MOST_TEETH), 1) : 0;
    for (int done = 0; done < whole.teeth; done += most)
        stretch->combs[stretch->comb_count++] =
            (Comb){(int)lesser(most, whole.teeth - done), .tap = whole.tap + done * stretch->tap_step,
                   .first = whole.first + done * spacing};
}

/* Those of a line's first stretch. The data gradient takes the pixels of one phase at a time. */
static void find_combs(const Walk *walk, int phase_index, Stretch *stretch)
{
    const Window *window = &walk->conv.window;
    const int stride = window->stride[AXIS_WIDTH];
    stretch->comb_count = 0;
    stretch->pixel_bytes = walk->pixel_bytes;
    stretch->tap_step = is_backward(walk) ? -stride : stride;
    stretch->centre_step = walk->pixel_bytes * (is_backward(walk) ? stride : 1);
    stretch->other_step = walk->pixel_bytes * (is_backward(walk) ? 1 : stride);
    if (is_backward(walk)) {
        Phase phase = phase_of(&walk->conv, phase_index);
        add_combs((Comb){phase.dy.window.kernel[AXIS_WIDTH], .tap = phase.first_tap[AXIS_WIDTH],
                         .first = -phase.dy.window.padding[AXIS_WIDTH]},
                  1, stretch);
        return;
    }
    for (int tap = 0; tap < stride; tap++)
        add_combs((Comb){(window->kernel[AXIS_WIDTH] - tap + stride - 1) / stride, .tap = tap,
                         .first = tap - window->padding[AXIS_WIDTH]},
                  stride, stretch);
}

/* ---- One block of a stretch. All arguments before the stretch are constants. ---- */

typedef struct {
    bool gradient;
    DType type;
    int pixels;
    int channels; /* a constant only for whole blocks */
} Form;

/* `held` is the stretch's sums, or for the weight gradient its dy. */
INLINE void pass_comb(Form form, int teeth, const Stretch *stretch, const Comb *comb, int64_t offset,
                      Twin *weights, Twin held[MOST_PIXELS])
{
    const unsigned present = comb->present;
    const int64_t step = stretch->other_step;
    const int64_t tap_step = stretch->tap_step;
    offset += comb->first * stretch->pixel_bytes;
    weights += comb->tap;
    for (const Row *row = stretch->rows, *end = row + stretch->row_count; row < end; row++) {
        Twin *first_tap = weights + row->tap;
        Twin taps[MOST_TEETH];
        FOR_UNROLLED (int t = 0; t < teeth; t++)
            taps[t] = first_tap[t * tap_step];
        int64_t at = offset;
        const char *pixels = row->pixels;
        FOR_UNROLLED (int j = 0; j < form.pixels + teeth - 1; j++, at += step) {
            __asm__("" : "+r"(at)); /* or all addresses would be worked out ahead, and spilt */
            if (__builtin_expect(!(present >> j & 1), false))
                continue;
            Twin neighbour = twin_load(form.type, pixels + at, form.channels);
            FOR_UNROLLED (int t = 0; t < teeth; t++) {
                if (j < t || j - t >= form.pixels)
                    continue;
                if (form.gradient)
                    twin_add_product(&taps[t], neighbour, held[j - t]);
                else
                    twin_add_product(&held[j - t], neighbour, taps[t]);
            }
        }
        FOR_UNROLLED (int t = 0; t < teeth; t++)
            if (form.gradient)
                first_tap[t * tap_step] = taps[t];
    }
}

INLINE void pass_block(Form form, const Stretch *stretch, int64_t offset, Twin *weights, const Twin *bias)
{
    const int pixels = stretch->pixels;
    const int64_t step = stretch->centre_step;
    char *centre = stretch->centre + offset;
    Twin held[MOST_PIXELS];
    FOR_UNROLLED (int i = 0; i < form.pixels; i++)
        held[i] = !form.gradient ? *bias
                  : i < pixels   ? twin_load(form.type, centre + i * step, form.channels)
                                 : (Twin){0};
    for (const Comb *comb = stretch->combs; comb < stretch->combs + stretch->comb_count; comb++)
        FOR_UNROLLED (int teeth = 1; teeth <= MOST_TEETH; teeth++)
            if (comb->teeth == teeth)
                pass_comb(form, teeth, stretch, comb, offset, weights, held);
    FOR_UNROLLED (int i = 0; i < form.pixels; i++)
        if (!form.gradient && i < pixels)
            twin_store(form.type, centre + i * step, form.channels, held[i]);
}

/* The pixels are read across their channels, which the processor cannot foresee. So as each block is worked
 * on, its share of the lines to come is fetched in order. */
typedef struct {
    const char *next[2];
    int lines[2]; /* of the cache, for a block */
} Ahead;

INLINE void pass_blocks(Form form, const Walk *walk, const Stretch *stretch, Part blocks, Twin *weights,
                        Ahead *ahead)
{
    const int64_t size = block_size(walk);
    for (int block = (int)blocks.first; block < blocks.first + blocks.count; block++) {
        FOR_UNROLLED (int i = 0; i < 2; i++) {
            const char *line = ahead->next[i];
            ahead->next[i] += ahead->lines[i] * CACHE_LINE_BYTES;
            for (const char *end = ahead->next[i]; line < end; line += CACHE_LINE_BYTES)
                __builtin_prefetch(line, 0, 2);
        }
        pass_block(form, stretch, first_channel(walk, block) * (int64_t)dtype_bytes(form.type),
                   weights + block * size, weights + (block + 1) * size - 1);
    }
}

INLINE void pass_sized(bool gradient, DType type, const Walk *walk, const Stretch *stretch, Part blocks,
                       Twin *weights, Ahead *ahead)
{
    const int channels = walk->centre_volume.channels;
    if (channels < BLOCK)
        pass_blocks((Form){gradient, type, MOST_PIXELS, channels}, walk, stretch, blocks, weights, ahead);
    else if (stretch->pixels > FEW_PIXELS)
        pass_blocks((Form){gradient, type, MOST_PIXELS, BLOCK}, walk, stretch, blocks, weights, ahead);
    else
        pass_blocks((Form){gradient, type, FEW_PIXELS, BLOCK}, walk, stretch, blocks, weights, ahead);
}

static __attribute__((noinline)) void pass_stretch(const Walk *walk, const Stretch *stretch, Part blocks,
                                                   Twin *weights, Ahead *ahead)
{
    bool narrow = walk->centre.type == DTYPE_BF16;
    if (walk->conv.kind == CALL_CONV_BACKWARD_WEIGHTS && narrow)
        pass_sized(true, DTYPE_BF16, walk, stretch, blocks, weights, ahead);
    else if (walk->conv.kind == CALL_CONV_BACKWARD_WEIGHTS)
        pass_sized(true, DTYPE_F32, walk, stretch, blocks, weights, ahead);
    else if (narrow)
        pass_sized(false, DTYPE_BF16, walk, stretch, blocks, weights, ahead);
    else
        pass_sized(false, DTYPE_F32, walk, stretch, blocks, weights, ahead);
}

/* ---- Lines ---- */

static Ahead ahead_of(const Walk *walk, const Stretch *stretch, int64_t line, int64_t passes)
{
    int64_t centre_bytes = walk->centre_volume.size[AXIS_WIDTH] * walk->pixel_bytes;
    int64_t other_bytes = walk->other_volume.size[AXIS_WIDTH] * walk->pixel_bytes;
    int64_t other_lines = is_backward(walk) ? 1 : walk->conv.window.stride[AXIS_HEIGHT];
    if (stretch->row_count == 0 || walk->task_blocks < walk->blocks)
        return (Ahead){0};
    return (Ahead){{(const char *)walk->centre.data + (line + 1) * centre_bytes,
                    stretch->rows[stretch->row_count - 1].pixels + other_bytes},
                   {(int)divide_up(centre_bytes, passes * CACHE_LINE_BYTES),
                    (int)divide_up(other_lines * other_bytes, passes * CACHE_LINE_BYTES)}};
}

static void walk_line(const Walk *walk, int64_t line, Part blocks, Twin *weights)
{
    const int width = walk->centre_volume.size[AXIS_WIDTH];
    const int stride = walk->conv.window.stride[AXIS_WIDTH];
    const int phases = is_backward(walk) ? stride : 1;
    const int spacing = is_backward(walk) ? 1 : stride;
    Stretch stretch;
    find_rows(walk, line, &stretch);
    Ahead ahead =
        ahead_of(walk, &stretch, line, phases * divide_up(width, phases * MOST_PIXELS) * blocks.count);
    for (int phase = 0; phase < phases; phase++) {
        find_combs(walk, phase, &stretch);
        for (int pixel = phase; pixel < width; pixel += MOST_PIXELS * phases) {
            stretch.centre = (char *)walk->centre.data + (line * width + pixel) * walk->pixel_bytes;
            stretch.pixels = (int)lesser(MOST_PIXELS, divide_up(width - pixel, phases));
            for (Comb *comb = stretch.combs; comb < stretch.combs + stretch.comb_count; comb++) {
                int first = (int)greater(0, divide_up(-comb->first, spacing));
                int end = (int)lesser(stretch.pixels + comb->teeth - 1,
                                      divide_up(walk->other_volume.size[AXIS_WIDTH] - comb->first, spacing));
                comb->present = first < end ? (1U << end) - (1U << first) : 0;
            }
            pass_stretch(walk, &stretch, blocks, weights, &ahead);
            for (int i = 0; i < stretch.comb_count; i++)
                stretch.combs[i].first += MOST_PIXELS * spacing;
        }
    }
}

static void finish_line(const Walk *walk, int64_t line)
{
    const Tensor *residual = &walk->call->operands[CONV_RESIDUAL];
    const Activation activation = walk->call->params.conv.activation;
    const int64_t length = (int64_t)walk->centre_volume.size[AXIS_WIDTH] * walk->centre_volume.channels;
    if (walk->conv.kind != CALL_CONV || (!tensor_present(residual) && activation == ACTIVATION_NONE))
        return;
    FOR_PARTS (part, length) {
        SpanBuffer buffer;
        Span span = {line * length + part.offset, part.count};
        span_finish(&walk->centre, span, (float *)span_read(&walk->centre, span, &buffer), residual,
                    activation);
    }
}

static void walk_task(const void *context, int64_t task)
{
    const Walk *walk = context;
    int64_t columns = divide_up(walk->blocks, walk->task_blocks);
    Part blocks = part_of(walk->blocks, walk->task_blocks, task % columns);
    Part lines = part_of(volume_lines(&walk->centre_volume), walk->task_lines, task / columns);
    Twin *weights = walk->weights;
    if (walk->conv.kind == CALL_CONV_BACKWARD_WEIGHTS) {
        weights += task / columns * walk->blocks * block_size(walk);
        memset(weights + blocks.first * block_size(walk), 0,
               (size_t)(blocks.count * block_size(walk)) * sizeof(Twin));
    }
    for (int64_t line = lines.first; line < lines.first + lines.count; line++) {
        walk_line(walk, line, blocks, weights);
        finish_line(walk, line);
    }
}

/* ---- The weights, to the order of the walk and back ---- */

/* Where in a Twin, taken as floats, that channel of a block is. */
static int lane_of(const Walk *walk, int channel)
{
    return walk->centre.type == DTYPE_BF16 ? channel % 2 * LANES + channel / 2 : channel;
}

static void arrange_task(const void *context, int64_t block)
{
    const Walk *walk = context;
    const Tensor *operands = walk->call->operands;
    const float *w = operands[is_backward(walk) ? CONV_BACKWARD_DATA_W : CONV_W].data;
    const float *bias = operands[is_backward(walk) ? CONV_BACKWARD_DATA_BIAS : CONV_BIAS].data;
    const int taps = convolution_taps(&walk->conv);
    const int first = first_channel(walk, (int)block);
    float *arranged =
        memset(walk->weights + block * block_size(walk), 0, (size_t)block_size(walk) * sizeof(Twin));
    for (int c = first; c < lesser(first + BLOCK, walk->centre_volume.channels); c++) {
        float *own = arranged + lane_of(walk, c - first);
        for (int tap = 0; tap < taps; tap++)
            own[tap * BLOCK] = w[c * taps + tap];
        own[taps * BLOCK] = bias ? bias[c] : 0;
    }
}

static void collect_task(const void *context, int64_t block)
{
    const Walk *walk = context;
    float *dw = walk->call->operands[CONV_BACKWARD_WEIGHTS_DW].data;
    const bool accumulate = walk->call->params.conv.accumulate;
    const int taps = convolution_taps(&walk->conv);
    const int first = first_channel(walk, (int)block);
    float *sums = (float *)(walk->weights + block * block_size(walk));
    for (int64_t slice = 1; slice * walk->task_lines < volume_lines(&walk->centre_volume); slice++) {
        const float *more = sums + slice * walk->blocks * block_size(walk) * BLOCK;
        FOR_EACH (i, taps * BLOCK)
            sums[i] += more[i];
    }
    for (int c = (int)block * BLOCK; c < lesser(first + BLOCK, walk->centre_volume.channels); c++)
        for (int tap = 0; tap < taps; tap++)
            dw[c * taps + tap] =
                sums[tap * BLOCK + lane_of(walk, c - first)] + (accumulate ? dw[c * taps + tap] : 0);
}

/* ---- The method ---- */

static Walk walk_of(const Call *call, Scratch *scratch)
{
    Walk walk = {call, .conv = convolution_of(call)};
    walk.centre = *convolution_operand(call, is_backward(&walk) ? ROLE_X : ROLE_Y);
    walk.other = *convolution_operand(call, is_backward(&walk) ? ROLE_Y : ROLE_X);
    walk.centre_volume = volume_of(walk.centre.shape);
    walk.other_volume = volume_of(walk.other.shape);
    walk.pixel_bytes = walk.conv.groups * (int64_t)dtype_bytes(walk.centre.type);
    walk.task_blocks = walk.blocks = (int)divide_up(walk.conv.groups, BLOCK);
    int64_t lines = volume_lines(&walk.centre_volume);
    int64_t width = walk.centre_volume.size[AXIS_WIDTH];
    int64_t slices = 1;
    if (call->kind == CALL_CONV_BACKWARD_WEIGHTS) {
        walk.task_lines = slice_size(lines, divide_up(SLICE_PIXELS, width), MOST_SLICES);
        slices = divide_up(lines, walk.task_lines);
        if (slices < TASK_BLOCKS)
            walk.task_blocks = (int)even_part(walk.blocks, divide_up(walk.blocks, TASK_BLOCKS), 1);
    } else {
        walk.task_lines = greater(divide_up(PARALLEL_GRAIN, width * walk.conv.groups),
                                  divide_up(lines, 16 * parallel_threads()));
    }
    walk.weights =
        scratch_take_bytes(scratch, (size_t)(slices * walk.blocks * block_size(&walk)) * sizeof(Twin));
    return walk;
}

/* Beside matrix units nothing has been timed but that oneDNN's generic kernel is slow, which it uses for
 * three axes and for the weight gradients of wide filters. */
bool depthwise_takes(const Call *call)
{
    Convolution conv = convolution_of(call);
    const int *kernel = conv.window.kernel;
    bool generic =
        !convolution_is_flat(&conv) || (call->kind == CALL_CONV_BACKWARD_WEIGHTS && kernel[AXIS_WIDTH] > 3);
    int stride = conv.window.stride[AXIS_WIDTH];
    return convolution_is_depthwise(&conv) && call_precision(call) != DTYPE_F16 &&
           kernel[AXIS_DEPTH] * kernel[AXIS_HEIGHT] <= MOST_ROWS &&
           stride * divide_up(kernel[AXIS_WIDTH], stride * MOST_TEETH) <= MOST_COMBS &&
           (generic || call_precision(call) != DTYPE_BF16 || !library_has_amx());
}

size_t measure_depthwise(const Call *call)
{
    Scratch scratch = {0};
    walk_of(call, &scratch);
    return scratch.used;
}

Status run_depthwise(const Job *job)
{
    Walk walk = walk_of(&job->call, &(Scratch){job->scratch, 0});
    bool gradient = job->call.kind == CALL_CONV_BACKWARD_WEIGHTS;
    if (!gradient)
        parallel_for(walk.blocks, arrange_task, &walk);
    parallel_for(divide_up(volume_lines(&walk.centre_volume), walk.task_lines) *
                     divide_up(walk.blocks, walk.task_blocks),
                 walk_task, &walk);
    if (gradient)
        parallel_for(walk.blocks, collect_task, &walk);
    return STATUS_OK;
}
