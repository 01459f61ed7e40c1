/* Which positions of a resized axis draw on which of the original, and how much. It is all in whole numbers,
 * so that the two directions, and the backends, agree on every boundary. */
#ifndef TRAINER_CALLS_RESIZE_MATHS_H
#define TRAINER_CALLS_RESIZE_MATHS_H

#include "trainer/calls/window.h"

typedef struct {
    int inputs;
    int outputs;
    bool linear;
    bool backward; /* the result is the input's gradient, and its source the output's */
} Stretch;

PORTABLE Stretch stretch_of(const Call *call, int axis)
{
    bool backward = call->kind == CALL_RESIZE_BACKWARD;
    int from = volume_of(call->operands[RESIZE_FROM].shape).size[axis];
    int to = volume_of(call->operands[RESIZE_TO].shape).size[axis];
    Stretch stretch = {backward ? to : from, backward ? from : to,
                       call->params.interpolation == INTERPOLATE_LINEAR && from != to, backward};
    return stretch;
}

/* An output lies between two neighbouring inputs. */
typedef struct {
    int lower;
    float share; /* of the upper one */
} Between;

PORTABLE Between stretch_locate(const Stretch *stretch, int out)
{
    int unit = 2 * stretch->outputs;
    int at = stretch->linear ? (2 * out + 1) * stretch->inputs - stretch->outputs : 2 * out * stretch->inputs;
    Between between = {at < 0 ? 0 : at / unit, 0};
    if (stretch->linear && at > 0 && between.lower + 1 < stretch->inputs)
        between.share = (float)(at % unit) / (float)unit;
    return between;
}

/* The first output whose lower input is `in` or later. */
PORTABLE int stretch_first_output(const Stretch *stretch, int in)
{
    int unit = 2 * stretch->inputs;
    int at = stretch->linear ? (2 * in + 1) * stretch->outputs - stretch->inputs : 2 * in * stretch->outputs;
    int out = in <= 0 ? 0 : (at + unit - 1) / unit;
    return out < stretch->outputs ? out : stretch->outputs;
}

/* The source's positions that make up one of the result's. */
PORTABLE Reach stretch_reach(const Stretch *stretch, int result)
{
    if (stretch->backward) {
        Reach outputs = {stretch_first_output(stretch, stretch->linear ? result - 1 : result),
                         stretch_first_output(stretch, result + 1)};
        return outputs;
    }
    Between between = stretch_locate(stretch, result);
    Reach inputs = {between.lower, between.lower + (between.share > 0 ? 2 : 1)};
    return inputs;
}

/* The part that one of those two inputs has in the output. */
PORTABLE float between_weight(Between between, int in)
{
    return in == between.lower ? 1 - between.share : between.share;
}

/* `source` must be within the reach of `result`. */
PORTABLE float stretch_weight(const Stretch *stretch, int result, int source)
{
    Between between = stretch_locate(stretch, stretch->backward ? source : result);
    return between_weight(between, stretch->backward ? result : source);
}

#endif
