/* The activations and their slopes, for one element. Each passes a NaN on, and compiles without branches. */
#ifndef TRAINER_CALLS_ACTIVATION_H
#define TRAINER_CALLS_ACTIVATION_H

#include "trainer/calls/common.h"
#include "trainer/calls/elementary.h"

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
