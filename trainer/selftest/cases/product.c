/* Cases of convolutions and matrix products. */
#include "trainer/selftest/cases.h"

/* Libraries may use Winograd's or Fourier's method, which round more than a plain sum does. This still tells
 * fp32 from tensor cores' TF32. */
#define LIBRARY_TOLERANCE 5e-5

/* clang-format off */
static const Size conv_sizes[] = {
    /* n  d   h   w    c    k  groups */
    {  2, 0,  5,  7,   5,   7,  1, WINDOW_2D(3, 1, 1)},
    {  2, 0,  4,  6,  16,  16,  1, WINDOW_2D(3, 1, 1)},
    {  1, 0,  1,  1,   1,   1,  1, WINDOW_2D(1, 1, 0)},
    {  2, 0, 17, 15,   3,  16,  1, WINDOW_2D(7, 2, 3)}, /* a stem */
    {  2, 0, 12, 16,   3,  16,  1, WINDOW_2D(5, 2, 2)}, /* the two ends of a codec, and its middle */
    {  1, 0,  8, 12,  16,  24,  1, WINDOW_2D(5, 2, 2)},
    {  3, 0,  9,  9,   1,   8,  1, WINDOW_2D(3, 1, 1)},
    {  2, 0,  8,  7,  24,  40,  1, WINDOW_2D(3, 2, 1)},
    {  3, 0,  5,  5,  67,  37,  1, WINDOW_2D(1, 1, 0)},
    {  2, 0,  8,  6,  16,  32,  1, WINDOW_2D(1, 2, 0)}, /* most inputs get no gradient */
    {  5, 0,  1,  1,  48,  12,  1, WINDOW_2D(1, 1, 0)}, /* a channel gate */
    {  3, 0,  2,  1,  32,  32,  1, WINDOW_2D(3, 1, 1)}, /* smaller than the kernel */
    {  3, 0,  7,  6,  64,  64,  1, WINDOW_2D(3, 1, 1)},
    {  4, 0, 23, 21,   8,   8,  1, WINDOW_2D(3, 1, 0)},
    {  2, 0,  6,  5,  32,  32,  8, WINDOW_2D(3, 1, 1)},
    {  2, 0,  7,  7,   9,  15,  3, WINDOW_2D(3, 2, 1)},
    {  2, 0,  7,  9,  40,  40, 40, WINDOW_2D(3, 1, 1)}, /* depthwise */
    {  3, 0, 10,  9,  24,  24, 24, WINDOW_2D(5, 2, 2)},
    {  2, 0,  6,  8,  13,  13, 13, WINDOW_2D(3, 2, 1)},
    {  1, 0,  4, 11,  36,  36, 36, WINDOW_2D(7, 1, 3)},
    {  1, 0,  5,  6,  33,  35,  1, {{1, 2, 3}, {1, 3, 2}, {0, 1, 1}}}, /* some phases have no tap */
    {  1, 0,  4,  3,  64,  66,  2, WINDOW_2D(3, 2, 1)}, /* wide groups */
    {  2, 0,  7,  9,   4,   6,  1, {{1, 1, 3}, {1, 2, 1}, {0, 0, 1}}},
    {  2, 4,  5,  6,   8,  16,  1, {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}}},
    {  1, 3,  9,  8,   3,   5,  1, {{1, 3, 3}, {1, 2, 2}, {0, 1, 1}}},
    {  2, 5,  4,  5,  16,  16, 16, {{3, 3, 3}, {2, 2, 2}, {1, 1, 1}}},
    {  2, 3,  4,  5,   5,   5,  5, {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}}},
    {  2, 4,  9,  3, 264, 264, 264, {{3, 3, 3}, {1, 2, 1}, {1, 1, 1}}},
    {  2, 1,  7,  6,  16,  16,  1, {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}}}, /* two layers meet only padding */
    {  2, 3,  6,  9,  16,   1,  1, {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}}}, /* one logit a pixel */
    {  1, 2,  3,  4,  24,   8,  1, {{1, 7, 1}, {1, 1, 1}, {0, 3, 0}}},
    {  2, 0,  9, 11,   3,   8,  1, WINDOW_2D(4, 2, 0)}, /* no window reaches the last pixels */
    {  2, 3,  5,  6,  24,  24, 24, {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}}},
    {  2, 0, 16, 24,   3,  24,  1, WINDOW_2D(8, 8, 0)}, /* patches */
    {  3, 0,  6,  9,   5,   7,  1, {{1, 2, 3}, {1, 2, 3}, {0, 0, 0}}},
    {  1, 4,  5,  7,   6,   6,  6, {{3, 3, 3}, {1, 1, 1}, {1, 0, 0}}},
    {0},
};
/* clang-format on */

/* [n, c] times [c, k], for each of d x h if those are given. */
static const Size matmul_sizes[] = {
    {.n = 5, .c = 19, .k = 7},
    {.n = 8, .c = 32, .k = 16},
    {.n = 1, .c = 1, .k = 1},
    {.n = 1, .c = 515, .k = 10},
    {.n = 33, .c = 1, .k = 17},
    {.n = 67, .c = 96, .k = 131},
    {.n = 9, .c = 40, .k = 1},
    {.h = 3, .n = 5, .c = 7, .k = 9},
    {.d = 2, .h = 3, .n = 17, .c = 64, .k = 17},
    {.n = 781, .c = 5, .k = 3}, /* these three: several blocks each way */
    {.n = 3, .c = 6, .k = 397},
    {.n = 53, .c = 401, .k = 21},
    {.h = 2, .n = 2, .c = 2101, .k = 3}, /* summed in slices */
    {0},
};

/* Scaled so that outputs are about as large as inputs. */
static double content_weight(Random *random, const Size *size)
{
    const int *kernel = size->window.kernel;
    return content_smooth(random, size) /
           sqrt((double)kernel[0] * kernel[1] * kernel[2] * size->c / size->groups);
}

static bool choose_conv(Call *call, const Size *size, int choice)
{
    call->params.conv = (ConvParams){
        .window = size->window,
        .groups = size->groups,
        .activation = call->kind == CALL_CONV ? (Activation)choice : ACTIVATION_NONE,
        .accumulate = call->kind == CALL_CONV_BACKWARD_WEIGHTS && choice,
    };
    return true;
}

static void swap_last_axes(Shape *shape)
{
    int64_t last = shape->dims[shape->rank - 1];
    shape->dims[shape->rank - 1] = shape->dims[shape->rank - 2];
    shape->dims[shape->rank - 2] = last;
}

/* Each way of transposing: as it is, accumulating, and with each activation. */
static bool choose_matmul(Call *call, const Size *size, int choice)
{
    (void)size;
    MatmulParams params = {.transpose_a = choice & 1,
                           .transpose_b = choice & 2,
                           .accumulate = choice / 4 == 1,
                           .activation = choice / 4 > 1 ? (Activation)(choice / 4 - 1) : ACTIVATION_NONE};
    call->params.matmul = params;
    if (params.transpose_a)
        swap_last_axes(&call->operands[MATMUL_A].shape);
    if (params.transpose_b)
        swap_last_axes(&call->operands[MATMUL_B].shape);
    return true;
}

/* clang-format off */
const Case product_cases[] = {
    {CALL_CONV, conv_sizes, .choices = ACTIVATIONS, .choose = choose_conv, .tolerance = LIBRARY_TOLERANCE,
     .rounds_midway = true, .operands = {
        [CONV_X] = {AS_T, "ndhwc"},
        [CONV_W] = {AS_WEIGHTS, "ktrsg", content_weight},
        [CONV_BIAS] = {AS_F32, "k", .optional = true},
        [CONV_RESIDUAL] = {AS_T, "nopqk", content_grid, .optional = true},
        [CONV_Y] = {AS_T, "nopqk"}}},

    {CALL_CONV_BACKWARD_DATA, conv_sizes, .choose = choose_conv, .tolerance = LIBRARY_TOLERANCE,
     .rounds_midway = true, .operands = {
        [CONV_BACKWARD_DATA_DY] = {AS_T, "nopqk"},
        [CONV_BACKWARD_DATA_W] = {AS_WEIGHTS, "ktrsg", content_weight},
        [CONV_BACKWARD_DATA_BIAS] = {AS_F32, "c", .optional = true},
        [CONV_BACKWARD_DATA_DX] = {AS_T, "ndhwc"}}},

    {CALL_CONV_BACKWARD_WEIGHTS, conv_sizes, .choices = 2, .choose = choose_conv, .tolerance = LIBRARY_TOLERANCE,
     .rounds_midway = true, .operands = {
        [CONV_BACKWARD_WEIGHTS_X] = {AS_T, "ndhwc"},
        [CONV_BACKWARD_WEIGHTS_DY] = {AS_T, "nopqk"},
        [CONV_BACKWARD_WEIGHTS_DW] = {AS_F32, "ktrsg", content_grid}}},

    {CALL_MATMUL, matmul_sizes, .choices = 4 * (ACTIVATIONS + 1), .choose = choose_matmul, .rounds_midway = true,
     .operands = {
        [MATMUL_A] = {AS_T, "dhnc"},
        [MATMUL_B] = {AS_T, "dhck"},
        [MATMUL_BIAS] = {AS_F32, "k", .optional = true},
        [MATMUL_Y] = {AS_T_OR_F32, "dhnk", content_grid}}},
    {0},
};
/* clang-format on */
