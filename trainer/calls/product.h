/* Convolutions and matrix products. */
#ifndef TRAINER_CALLS_PRODUCT_H
#define TRAINER_CALLS_PRODUCT_H

#include "trainer/calls/common.h"

/* Weights are [K, (T,) R, S, C / groups]: fp32 if the backend `casts_weights`, otherwise T. */
typedef struct {
    Window window;
    int groups;
    Activation activation; /* not of CALL_CONV_BACKWARD_WEIGHTS */
    bool accumulate;       /* of that alone: add to dw and dbias */
} ConvParams;

/* Whether it is the product of its input's rows with one matrix. */
static inline bool conv_is_pointwise(const ConvParams *params)
{
    const Window *window = &params->window;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (window->kernel[axis] != 1 || window->stride[axis] != 1 || window->padding[axis] != 0)
            return false;
    return params->groups == 1;
}

/* y = activation(conv(x, w) + bias? + residual?), with bias fp32 [K] and residual like y. */
enum { CONV_X, CONV_W, CONV_BIAS, CONV_RESIDUAL, CONV_Y };
/* With bias? (fp32 [C]) added to dx, this is also the transposed convolution. Then residual? is added, and
 * that goes back through the activation whose output was activated?. Those two are like dx. */
enum {
    CONV_BACKWARD_DATA_DY,
    CONV_BACKWARD_DATA_W,
    CONV_BACKWARD_DATA_BIAS,
    CONV_BACKWARD_DATA_DX,
    CONV_BACKWARD_DATA_RESIDUAL,
    CONV_BACKWARD_DATA_ACTIVATED,
};
/* dw is fp32, as is dbias? [K], the sum of dy's rows. Without that, dw may have been rounded to T. */
enum {
    CONV_BACKWARD_WEIGHTS_X,
    CONV_BACKWARD_WEIGHTS_DY,
    CONV_BACKWARD_WEIGHTS_DW,
    CONV_BACKWARD_WEIGHTS_DBIAS
};

/* y [M, N] = activation(a [M, K] times b [K, N] + bias?), after the transposes. a and b are both fp32 or both
 * T, y is of their type or fp32, and bias is fp32 [N]. Any earlier axes, which all three have alike, count
 * separate products. */
enum { MATMUL_A, MATMUL_B, MATMUL_BIAS, MATMUL_Y };
typedef struct {
    bool transpose_a;
    bool transpose_b;
    bool accumulate;       /* add to y */
    Activation activation; /* none if it accumulates */
} MatmulParams;

typedef struct {
    int64_t count;
    int64_t m;
    int64_t n;
    int64_t k;
} MatmulSizes;

static inline MatmulSizes matmul_sizes_of(const Tensor *operands)
{
    const Tensor *y = &operands[MATMUL_Y];
    int64_t m = y->shape.dims[y->shape.rank - 2];
    MatmulSizes sizes = {tensor_rows(y) / m, m, tensor_channels(y),
                         tensor_count(&operands[MATMUL_A]) / tensor_rows(y)};
    return sizes;
}

/* clang-format off */
#define PRODUCT_PARAMS ConvParams conv; MatmulParams matmul;

#define PRODUCT_CALLS(ROW, PORTABLE_ROW)                                                       \
    ROW(CALL_CONV, conv, IN("x"), IN("w"), IN("bias"), IN("residual"), OUT("y"))               \
    ROW(CALL_CONV_BACKWARD_DATA, conv_backward_data,                                           \
        IN("dy"), IN("w"), IN("bias"), OUT("dx"), IN("residual"), IN("activated"))             \
    ROW(CALL_CONV_BACKWARD_WEIGHTS, conv_backward_weights,                                     \
        IN("x"), IN("dy"), OUT("dw", .reads = params->conv.accumulate),                        \
        OUT("dbias", .reads = params->conv.accumulate))                                        \
    ROW(CALL_MATMUL, matmul, IN("a"), IN("b"), IN("bias"), OUT("y", .reads = params->matmul.accumulate))
/* clang-format on */

#endif
