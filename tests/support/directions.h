/* A convolution's three directions: which operands x, w and y are in each, and which of them it writes. */
#ifndef TESTS_SUPPORT_DIRECTIONS_H
#define TESTS_SUPPORT_DIRECTIONS_H

#include "trainer/calls/calls.h"

enum { X, W, Y, TENSORS };

static const struct {
    CallKind kind;
    int operands[TENSORS];
    int result;
} directions[] = {
    {CALL_CONV, {CONV_X, CONV_W, CONV_Y}, Y},
    {CALL_CONV_BACKWARD_DATA, {CONV_BACKWARD_DATA_DX, CONV_BACKWARD_DATA_W, CONV_BACKWARD_DATA_DY}, X},
    {CALL_CONV_BACKWARD_WEIGHTS,
     {CONV_BACKWARD_WEIGHTS_X, CONV_BACKWARD_WEIGHTS_DW, CONV_BACKWARD_WEIGHTS_DY},
     W},
};

#endif
