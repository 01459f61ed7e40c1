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

/* For these oneDNN has nothing better than a matrix product for each channel, in any precision. */
static inline bool convolution_is_deep_depthwise(const Convolution *conv)
{
    return !convolution_is_flat(conv) && conv->groups > 1 && conv->groups == conv->x.channels;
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
