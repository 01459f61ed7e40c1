/* The activations and their slopes, for one element. Each passes a NaN on, and compiles without branches. */
#ifndef TRAINER_OPS_ACTIVATION_H
#define TRAINER_OPS_ACTIVATION_H

#include <math.h>

#include "trainer/ops/ops.h"

/* e^x to two units in the last place, with 0 below 2^-126 and infinity above 2^127. The C library's expf
 * would keep a loop on the host from being vectorised. */
PORTABLE float exponential(float x)
{
#ifdef __CUDA_ARCH__
    return expf(x);
#else
    const float log2_e = 1.44269504F;
    const float ln2_high = 0.693359375F; /* few enough bits that its multiples are exact */
    const float ln2_low = -2.12194440e-4F;
    const float rounder = 12582912.0F; /* 1.5 * 2^23: adding it leaves an integer in the low bits */

    x = x < -88.0F ? -88.0F : x;
    x = x > 89.0F ? 89.0F : x;
    float shifted = x * log2_e + rounder;
    float power = shifted - rounder;
    float r = x - power * ln2_high - power * ln2_low;
    float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
    return series * float_from_bits((float_bits(shifted) + 127) << 23);
#endif
}

PORTABLE float sigmoid(float x)
{
    return 1 / (1 + exponential(-x));
}

PORTABLE float activation_apply(Activation activation, float x)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_RELU6:
        x = x < 0 ? 0 : x;
        return x > 6 ? 6 : x;
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_SILU:
        return x * sigmoid(x);
    default:
        return x;
    }
}

/* dy times the slope, told from the activation's output. Not for SiLU. Where the slope is 0 so is the
 * result, even if dy is not finite. */
PORTABLE float activation_backward_from_output(Activation activation, float dy, float y)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return y <= 0 ? 0 : dy;
    case ACTIVATION_RELU6:
        dy = y <= 0 ? 0 : dy;
        return y >= 6 ? 0 : dy;
    case ACTIVATION_SIGMOID:
        return dy * y * (1 - y);
    default:
        return dy;
    }
}

/* dy times the slope, told from the activation's input. */
PORTABLE float activation_backward_from_input(Activation activation, float dy, float x)
{
    switch (activation) {
    case ACTIVATION_SIGMOID:
        return activation_backward_from_output(activation, dy, sigmoid(x));
    case ACTIVATION_SILU: {
        float gate = sigmoid(x);
        return dy * gate * (1 + x * (1 - gate));
    }
    default: /* linear wherever the slope is not 0, so the input serves as the output */
        return activation_backward_from_output(activation, dy, x);
    }
}

#endif
