/* Convolutions as matrix products over an image's windows, one for each group.
 *
 * Only a few windows are unfolded at a time, and none for a 1 x 1 filter. */
#include "trainer/cpu/kernels/blocks.h"
#include "trainer/cpu/kernels/kernels.h"

/* The columns of each group, of `groups` that lie side by side. */
static Matrices pixels_of(const Tensor *images, int groups, const Windows *windows)
{
    Matrix first = matrix_of_rows(images);
    first.columns /= groups;
    return (Matrices){first, first.columns,
                      .windows = windows && !windows_are_pixels(windows) ? windows : NULL};
}

/* `groups` dense matrices, one after another. */
static Matrices stack_of(void *data, DType type, int64_t rows, int64_t columns, Orientation orientation)
{
    return (Matrices){{data, type, rows, columns, columns}, rows * columns, .orientation = orientation};
}

static void forward(const Call *call, const Convolution *conv, Scratch *scratch)
{
    const Tensor *operands = call->operands;
    Windows windows = windows_of(conv);
    MatmulSizes sizes = {conv->groups, volume_rows(&conv->y), conv->y.channels / conv->groups,
                         (int64_t)convolution_taps(conv) * windows.channels};
    blocks_multiply(&(Products){.sizes = sizes,
                                .precision = call_precision(call),
                                .a = pixels_of(&operands[CONV_X], conv->groups, &windows),
                                .b = stack_of(operands[CONV_W].data, DTYPE_F32, sizes.n, sizes.k, TRANSPOSED),
                                .y = pixels_of(&operands[CONV_Y], conv->groups, NULL),
                                .bias = operands[CONV_BIAS],
                                .residual = operands[CONV_RESIDUAL],
                                .activation = call->params.conv.activation},
                    scratch);
}

static void weight_gradient(const Call *call, const Convolution *conv, Scratch *scratch)
{
    const Tensor *operands = call->operands;
    Windows windows = windows_of(conv);
    MatmulSizes sizes = {conv->groups, conv->y.channels / conv->groups,
                         (int64_t)convolution_taps(conv) * windows.channels, volume_rows(&conv->y)};
    Products products = {
        .sizes = sizes,
        .precision = call_precision(call),
        .a = pixels_of(&operands[CONV_BACKWARD_WEIGHTS_DY], conv->groups, NULL),
        .b = pixels_of(&operands[CONV_BACKWARD_WEIGHTS_X], conv->groups, &windows),
        .y = stack_of(operands[CONV_BACKWARD_WEIGHTS_DW].data, DTYPE_F32, sizes.m, sizes.n, AS_IT_IS),
        .accumulate = call->params.conv.accumulate};
    products.a.orientation = TRANSPOSED;
    blocks_multiply(&products, scratch);
}

/* ---- The data gradient, phase by phase ---- */

/* A phase's part of the weights, as [groups, taps, filters of a group, channels of a group]. */
typedef struct {
    const Convolution *conv;
    const Phase *phase;
    Tensor weights;
    Tensor picked;
} Picking;

static void pick_task(const void *context, int64_t task)
{
    const Picking *picking = context;
    const int taps = phase_taps(picking->phase);
    const int filters = picking->phase->dy.channels;
    const int channels = picking->phase->dx.channels;
    const int64_t filter_size = (int64_t)convolution_taps(picking->conv) * channels;
    const float *from = (const float *)picking->weights.data + task / taps * filters * filter_size +
                        phase_tap(picking->conv, picking->phase, (int)(task % taps)) * channels;
    for (int64_t filter = 0; filter < filters; filter++)
        span_write(&picking->picked, (Span){(task * filters + filter) * channels, channels},
                   from + filter * filter_size);
}

static void phase_gradient(const Call *call, const Convolution *conv, const Phase *phase, Scratch *scratch)
{
    const Tensor *operands = call->operands;
    DType precision = call_precision(call);
    MatmulSizes sizes = {conv->groups, volume_rows(&phase->dy.places), phase->dx.channels,
                         (int64_t)phase_taps(phase) * phase->dy.channels};
    Picking picking = {conv, phase, operands[CONV_BACKWARD_DATA_W], operands[CONV_BACKWARD_DATA_W]};
    if (convolution_taps(conv) > 1) {
        picking.picked.type = factors_pair(precision) ? precision : DTYPE_F32;
        picking.picked.data = scratch_take(scratch, sizes.count * sizes.k * sizes.n);
        if (scratch->memory)
            parallel_for(sizes.count * phase_taps(phase), pick_task, &picking);
    }
    blocks_multiply(
        &(Products){.sizes = sizes,
                    .precision = precision,
                    .a = pixels_of(&operands[CONV_BACKWARD_DATA_DY], conv->groups, &phase->dy),
                    .b = stack_of(picking.picked.data, picking.picked.type, sizes.k, sizes.n, AS_IT_IS),
                    .y = pixels_of(&operands[CONV_BACKWARD_DATA_DX], conv->groups, &phase->dx),
                    .bias = operands[CONV_BACKWARD_DATA_BIAS]},
        scratch);
}

/* The phases take turns with the same memory. */
static void data_gradient(const Call *call, const Convolution *conv, Scratch *scratch)
{
    const Scratch before = *scratch;
    for (int index = 0; index < convolution_phases(conv); index++) {
        Phase phase = phase_of(conv, index);
        Scratch own = before;
        if (volume_rows(&phase.dy.places) > 0)
            phase_gradient(call, conv, &phase, &own);
        scratch->used = (size_t)greater((int64_t)scratch->used, (int64_t)own.used);
    }
}

/* ---- The method ---- */

static void convolve(const Call *call, Scratch *scratch)
{
    Convolution conv = convolution_of(call);
    (call->kind == CALL_CONV                 ? forward
     : call->kind == CALL_CONV_BACKWARD_DATA ? data_gradient
                                             : weight_gradient)(call, &conv, scratch);
}

/* Windows take longer to unfold than to multiply by a few columns, and narrow groups leave lanes empty. */
bool unfolded_takes(const Call *call)
{
    Convolution conv = convolution_of(call);
    int columns = (call->kind == CALL_CONV_BACKWARD_DATA ? conv.x.channels : conv.y.channels) / conv.groups;
    bool pays = columns >= 2 * LANES || (conv.groups == 1 && convolution_taps(&conv) == 1);
    return blocks_suit(call_precision(call)) && (pays || unfolded_gradient_takes(call));
}

bool unfolded_gradient_takes(const Call *call)
{
    return call->kind == CALL_CONV_BACKWARD_WEIGHTS && call->params.conv.groups == 1;
}

size_t measure_unfolded(const Call *call)
{
    Scratch scratch = {0};
    convolve(call, &scratch);
    return scratch.used;
}

Status run_unfolded(const Job *job)
{
    convolve(&job->call, &(Scratch){job->scratch, 0});
    return STATUS_OK;
}
