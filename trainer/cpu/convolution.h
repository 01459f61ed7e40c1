/* A convolution in any of its three directions, as the methods that compute it see it. */
#ifndef TRAINER_CPU_CONVOLUTION_H
#define TRAINER_CPU_CONVOLUTION_H

#include "trainer/calls/window.h"

/* x and y are the input and output of the forward direction, or their gradients. There is no padding between
 * the members, so memcmp compares two of these. */
typedef struct {
    CallKind kind;
    Volume x;
    Volume y;
    Window window;
    int groups;
} Convolution;

typedef enum { ROLE_X, ROLE_W, ROLE_Y, ROLES } Role;

static inline Role convolution_result(CallKind kind)
{
    return kind == CALL_CONV ? ROLE_Y : kind == CALL_CONV_BACKWARD_DATA ? ROLE_X : ROLE_W;
}

static inline const Tensor *convolution_operand(const Call *call, Role role)
{
    static const int operands[CALL_COUNT][ROLES] = {
        [CALL_CONV] = {CONV_X, CONV_W, CONV_Y},
        [CALL_CONV_BACKWARD_DATA] = {CONV_BACKWARD_DATA_DX, CONV_BACKWARD_DATA_W, CONV_BACKWARD_DATA_DY},
        [CALL_CONV_BACKWARD_WEIGHTS] = {CONV_BACKWARD_WEIGHTS_X, CONV_BACKWARD_WEIGHTS_DW,
                                        CONV_BACKWARD_WEIGHTS_DY},
    };
    return &call->operands[operands[call->kind][role]];
}

static inline Convolution convolution_of(const Call *call)
{
    return (Convolution){call->kind, volume_of(convolution_operand(call, ROLE_X)->shape),
                         volume_of(convolution_operand(call, ROLE_Y)->shape), call->params.conv.window,
                         call->params.conv.groups};
}

/* `kind` tells which one is written. w is fp32, and x and y are too unless the method takes bf16. */
typedef struct {
    void *x;
    float *w;
    void *y;
    void *scratch;
    bool x_is_bf16;
    bool y_is_bf16;
} ConvolutionData;

/* Whether it has no depth to speak of. */
static inline bool convolution_is_flat(const Convolution *conv)
{
    return conv->x.size[AXIS_DEPTH] == 1 && conv->window.kernel[AXIS_DEPTH] == 1 &&
           conv->window.padding[AXIS_DEPTH] == 0;
}

static inline bool convolution_is_depthwise(const Convolution *conv)
{
    return conv->groups > 1 && conv->groups == conv->x.channels && conv->groups == conv->y.channels;
}

static inline int convolution_taps(const Convolution *conv)
{
    return conv->window.kernel[0] * conv->window.kernel[1] * conv->window.kernel[2];
}

static inline int64_t convolution_weights(const Convolution *conv)
{
    return (int64_t)conv->y.channels * convolution_taps(conv) * (conv->x.channels / conv->groups);
}

#endif
