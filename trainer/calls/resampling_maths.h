/* What each input of a resized axis counts for in one output. Places are found in fp32, as PyTorch does. */
#ifndef TRAINER_CALLS_RESAMPLING_MATHS_H
#define TRAINER_CALLS_RESAMPLING_MATHS_H

#include <math.h>

#include "trainer/calls/calls.h"

/* PyTorch's cubic is softer when it antialiases, as Pillow's is. */
PORTABLE float resampling_filter(const ResamplingParams *params, float distance)
{
    float x = fabsf(distance);
    float dip = params->antialias ? -0.5F : -0.75F;
    if (params->filter == RESAMPLE_LINEAR)
        return x < 1 ? 1 - x : 0;
    return x < 1 ? ((dip + 2) * x - dip - 3) * x * x + 1 : x < 2 ? dip * (((x - 5) * x + 8) * x - 4) : 0;
}

PORTABLE int resampling_clamp(float place, int inputs)
{
    return place < 0 ? 0 : place < (float)inputs ? (int)place : inputs - 1;
}

/* Inputs for each output. */
PORTABLE float resampling_step(const ResamplingParams *params, int inputs, int outputs)
{
    if (params->corners)
        return outputs > 1 ? (float)(inputs - 1) / (float)(outputs - 1) : 0;
    return params->factor > 0 ? 1 / params->factor : (float)inputs / (float)outputs;
}

PORTABLE void resampling_area(int inputs, int outputs, int out, float *weights)
{
    int64_t first = (int64_t)out * inputs / outputs;
    int64_t end = ((int64_t)(out + 1) * inputs + outputs - 1) / outputs;
    for (int64_t in = first; in < end; in++)
        weights[in] = 1 / (float)(end - first);
}

/* The filter widens with the step, and what would lie beyond the edges is shared out. */
PORTABLE void resampling_smooth(const ResamplingParams *params, int inputs, float step, int out,
                                float *weights)
{
    float total = 0;
    for (int in = 0; in < inputs; in++) {
        float distance = (float)in + 0.5F - step * ((float)out + 0.5F);
        weights[in] = resampling_filter(params, distance / (step > 1 ? step : 1));
        total += weights[in];
    }
    for (int in = 0; in < inputs && total != 0; in++)
        weights[in] /= total;
}

/* Beyond an edge, the edge repeats. */
PORTABLE void resampling_sharp(const ResamplingParams *params, int inputs, float step, int out,
                               float *weights)
{
    float centre = params->corners ? step * (float)out : step * ((float)out + 0.5F) - 0.5F;
    for (int tap = -1; tap <= 2; tap++) {
        float place = floorf(centre) + (float)tap;
        weights[resampling_clamp(place, inputs)] += resampling_filter(params, place - centre);
    }
}

/* Fills `inputs` weights. */
PORTABLE void resampling_row(const ResamplingParams *params, int inputs, int outputs, int out, float *weights)
{
    float step = resampling_step(params, inputs, outputs);
    for (int in = 0; in < inputs; in++)
        weights[in] = 0;
    if (params->filter == RESAMPLE_NEAREST)
        weights[resampling_clamp(step * (float)out, inputs)] = 1;
    else if (params->filter == RESAMPLE_NEAREST_CENTRE)
        weights[resampling_clamp(step * ((float)out + 0.5F), inputs)] = 1;
    else if (params->filter == RESAMPLE_AREA)
        resampling_area(inputs, outputs, out, weights);
    else if (params->antialias)
        resampling_smooth(params, inputs, step, out, weights);
    else
        resampling_sharp(params, inputs, step, out, weights);
}

#endif
