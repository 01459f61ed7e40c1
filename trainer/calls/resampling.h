/* The weights with which PyTorch resizes one axis, for the filters that have no call of their own. */
#ifndef TRAINER_CALLS_RESAMPLING_H
#define TRAINER_CALLS_RESAMPLING_H

#include "trainer/calls/common.h"

typedef enum {
    RESAMPLE_NEAREST,
    RESAMPLE_NEAREST_CENTRE, /* "nearest-exact" */
    RESAMPLE_LINEAR,
    RESAMPLE_CUBIC,
    RESAMPLE_AREA, /* adaptive average pooling */
} ResamplingFilter;

typedef struct {
    ResamplingFilter filter;
    bool corners;   /* align_corners */
    bool antialias; /* of the linear and the cubic filter */
    float factor;   /* a scale_factor; 0: the ratio of the sizes */
} ResamplingParams;

/* weights is fp32 [outputs, inputs]. */
enum { RESAMPLING_WEIGHTS };

#define RESAMPLING_PARAMS ResamplingParams resampling;
#define RESAMPLING_CALLS(ROW, PORTABLE_ROW) PORTABLE_ROW(CALL_RESAMPLING, resampling, OUT("weights"))

#endif

#ifdef PORTABLE_KERNELS

#include "trainer/calls/resampling_maths.h"

PORTABLE int64_t resampling_items(const Call *call)
{
    return tensor_rows(&call->operands[RESAMPLING_WEIGHTS]);
}

PORTABLE void resampling_item(const Call *call, int64_t item)
{
    int64_t inputs = tensor_channels(&call->operands[RESAMPLING_WEIGHTS]);
    resampling_row(&call->params.resampling, (int)inputs, (int)resampling_items(call), (int)item,
                   operand_floats(call, RESAMPLING_WEIGHTS) + item * inputs);
}

#endif
