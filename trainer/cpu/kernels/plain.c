/* The plain convolution and matrix product, which take every shape.
 *
 * A task owns some of the results, and adds up their terms one by one in double precision. There the product
 * of two floats is exact, so neither the number of threads nor the instruction set can change a bit of a sum.
 */
#include "trainer/cpu/kernels/convolvers.h"

/* Filters whose gradients one task sums. */
enum { TASK_FILTERS = 32 };

static PerThread room_for_sums(Scratch *scratch, int64_t count)
{
    return scratch_per_thread(scratch, count * (int64_t)(sizeof(double) / sizeof(float)));
}

static double *cleared_sums(PerThread room, int64_t count)
{
    return memset(per_thread_own(room), 0, (size_t)count * sizeof(double));
}

INLINE void add_multiple(double *restrict sums, double factor, const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * values[i];
}

INLINE void round_sums(const double *sums, float *results, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        results[i] = (float)sums[i];
}

/* to [columns, middle, rows] = from [rows, middle, columns] */
static void swap_outer_axes(const float *from, int64_t rows, int64_t middle, int64_t columns, float *to)
{
    for (int64_t column = 0; column < columns; column++)
        for (int64_t between = 0; between < middle; between++)
            for (int64_t row = 0; row < rows; row++)
                *to++ = from[(row * middle + between) * columns + column];
}

/* ---- Convolutions ---- */

typedef struct {
    const Convolution *conv;
    const Volume *source; /* what a pass reads, beside the weights */
    const Volume *result;
    const float *source_values;
    float *result_values;
    const float *weights; /* [the source's channels, taps, the result's channels of one group] */
    PerThread sums;
} Pass;

/* The row that a tap joins to `place`, or -1 if there is none: one of x for a place in y if `from_y`, and
 * otherwise the reverse. */
static int64_t joined_row(const Convolution *conv, bool from_y, Place place, int tap)
{
    const Window *window = &conv->window;
    const Volume *other = from_y ? &conv->x : &conv->y;
    int at[SPATIAL_AXES];
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        int shift = tap % window->kernel[axis] - window->padding[axis];
        int stride = window->stride[axis];
        if (!from_y && (place.at[axis] - shift) % stride != 0)
            return -1;
        at[axis] = from_y ? place.at[axis] * stride + shift : (place.at[axis] - shift) / stride;
        if (at[axis] < 0 || at[axis] >= other->size[axis])
            return -1;
        tap /= window->kernel[axis];
    }
    return volume_row(other, place.sample, at[AXIS_DEPTH], at[AXIS_HEIGHT], at[AXIS_WIDTH]);
}

static void pass_row(const Pass *pass, int64_t row)
{
    const Convolution *conv = pass->conv;
    int64_t taps = convolution_taps(conv);
    int64_t inputs = pass->source->channels / conv->groups;
    int64_t outputs = pass->result->channels / conv->groups;
    Place place = volume_place(pass->result, row);
    double *sums = cleared_sums(pass->sums, pass->result->channels);
    for (int tap = 0; tap < taps; tap++) {
        int64_t joined = joined_row(conv, conv->kind == CALL_CONV, place, tap);
        if (joined < 0)
            continue;
        const float *source = pass->source_values + joined * pass->source->channels;
        for (int group = 0; group < conv->groups; group++)
            for (int64_t c = group * inputs; c < (group + 1) * inputs; c++)
                add_multiple(sums + group * outputs, source[c], pass->weights + (c * taps + tap) * outputs,
                             outputs);
    }
    round_sums(sums, pass->result_values + row * pass->result->channels, pass->result->channels);
}

static void pass_task(const void *context, int64_t line)
{
    const Pass *pass = context;
    int width = pass->result->size[AXIS_WIDTH];
    for (int64_t row = line * width; row < (line + 1) * width; row++)
        pass_row(pass, row);
}

static void backward_data(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    Pass pass = {
        conv, &conv->y, &conv->x, data->y, data->x, data->w, room_for_sums(scratch, conv->x.channels)};
    if (scratch->memory)
        parallel_for(volume_lines(&conv->x), pass_task, &pass);
}

/* It is the same pass, once each group's inputs and outputs have changed places in the weights. */
static void forward(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    float *weights = scratch_take(scratch, convolution_weights(conv));
    Pass pass = {
        conv, &conv->x, &conv->y, data->x, data->y, weights, room_for_sums(scratch, conv->y.channels)};
    if (!scratch->memory)
        return;
    int64_t group_size = convolution_weights(conv) / conv->groups;
    for (int group = 0; group < conv->groups; group++)
        swap_outer_axes(data->w + group * group_size, conv->y.channels / conv->groups, convolution_taps(conv),
                        conv->x.channels / conv->groups, weights + group * group_size);
    parallel_for(volume_lines(&conv->y), pass_task, &pass);
}

typedef struct {
    const Convolution *conv;
    const ConvolutionData *data;
    PerThread sums;
} Gradient;

/* One tap of a few filters. */
static void gradient_task(const void *context, int64_t task)
{
    const Gradient *gradient = context;
    const Convolution *conv = gradient->conv;
    int taps = convolution_taps(conv);
    int tap = (int)(task % taps);
    Part filters = part_of(conv->y.channels, TASK_FILTERS, task / taps);
    int64_t inputs = conv->x.channels / conv->groups;
    int64_t first_inputs[TASK_FILTERS];
    for (int k = 0; k < filters.count; k++)
        first_inputs[k] = (filters.first + k) / (conv->y.channels / conv->groups) * inputs;

    double *sums = cleared_sums(gradient->sums, filters.count * inputs);
    Place place = {0};
    for (int64_t row = 0; row < volume_rows(&conv->y); row++, place_advance(&conv->y, &place)) {
        int64_t joined = joined_row(conv, true, place, tap);
        if (joined < 0)
            continue;
        const float *x = (const float *)gradient->data->x + joined * conv->x.channels;
        const float *dy = (const float *)gradient->data->y + row * conv->y.channels + filters.first;
        for (int k = 0; k < filters.count; k++)
            add_multiple(sums + k * inputs, dy[k], x + first_inputs[k], inputs);
    }
    for (int k = 0; k < filters.count; k++)
        round_sums(sums + k * inputs, gradient->data->w + ((filters.first + k) * taps + tap) * inputs,
                   inputs);
}

static void backward_weights(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    Gradient gradient = {conv, data,
                         room_for_sums(scratch, TASK_FILTERS * (conv->x.channels / conv->groups))};
    if (scratch->memory)
        parallel_for(divide_up(conv->y.channels, TASK_FILTERS) * convolution_taps(conv), gradient_task,
                     &gradient);
}

void plain_convolve(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    if (conv->kind == CALL_CONV)
        forward(conv, data, scratch);
    else if (conv->kind == CALL_CONV_BACKWARD_DATA)
        backward_data(conv, data, scratch);
    else
        backward_weights(conv, data, scratch);
}

/* ---- Matrix products ---- */

typedef struct {
    const MatrixProduct *product;
    const float *b; /* [k, n] */
    PerThread sums;
} Multiplication;

static void multiply_task(const void *context, int64_t row)
{
    const Multiplication *work = context;
    const MatrixProduct *product = work->product;
    float *y = product->y + row * product->n;
    double *sums = cleared_sums(work->sums, product->n);
    for (int64_t k = 0; k < product->k; k++) {
        float a = product->a[product->params.transpose_a ? k * product->m + row : row * product->k + k];
        add_multiple(sums, a, work->b + k * product->n, product->n);
    }
    if (product->params.accumulate)
        add_multiple(sums, 1, y, product->n);
    round_sums(sums, y, product->n);
}

void plain_multiply(const MatrixProduct *product, Scratch *scratch)
{
    float *transposed = product->params.transpose_b ? scratch_take(scratch, product->k * product->n) : NULL;
    Multiplication work = {product, transposed ? transposed : product->b, room_for_sums(scratch, product->n)};
    if (!scratch->memory)
        return;
    if (transposed)
        swap_outer_axes(product->b, product->n, 1, product->k, transposed);
    parallel_for(product->m, multiply_task, &work);
}
