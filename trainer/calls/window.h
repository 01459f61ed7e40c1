/* Index arithmetic of a window that slides over up to three spatial axes. */
#ifndef TRAINER_CALLS_WINDOW_H
#define TRAINER_CALLS_WINDOW_H

#include "trainer/calls/calls.h"

enum { AXIS_DEPTH, AXIS_HEIGHT, AXIS_WIDTH };

/* A channels-last tensor seen as [samples, depth, height, width, channels]. */
typedef struct {
    int samples;
    int size[SPATIAL_AXES];
    int channels;
} Volume;

/* Missing spatial axes have size 1. */
PORTABLE Volume volume_of(Shape shape)
{
    Volume volume = {(int)shape.dims[0], {1, 1, 1}, (int)shape.dims[shape.rank - 1]};
    for (int axis = 1; axis < shape.rank - 1; axis++)
        volume.size[SPATIAL_AXES + 1 - shape.rank + axis] = (int)shape.dims[axis];
    return volume;
}

/* One position of one sample: a row of the tensor. */
typedef struct {
    int sample;
    int at[SPATIAL_AXES];
} Place;

PORTABLE int64_t volume_rows(const Volume *volume)
{
    return (int64_t)volume->samples * volume->size[0] * volume->size[1] * volume->size[2];
}

/* A line is the rows along the width. */
PORTABLE int64_t volume_lines(const Volume *volume)
{
    return (int64_t)volume->samples * volume->size[AXIS_DEPTH] * volume->size[AXIS_HEIGHT];
}

PORTABLE int64_t volume_row(const Volume *volume, int sample, int d, int h, int w)
{
    return (((int64_t)sample * volume->size[0] + d) * volume->size[1] + h) * volume->size[2] + w;
}

PORTABLE Place volume_place(const Volume *volume, int64_t row)
{
    Place place;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        place.at[axis] = (int)(row % volume->size[axis]);
        row /= volume->size[axis];
    }
    place.sample = (int)row;
    return place;
}

/* Moves to the next row. */
PORTABLE void place_advance(const Volume *volume, Place *place)
{
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        if (++place->at[axis] < volume->size[axis])
            return;
        place->at[axis] = 0;
    }
    place->sample++;
}

/* The positions from `first` up to but not including `end`. */
typedef struct {
    int first;
    int end;
} Reach;

/* Where the window of output position `out` begins in the input; negative within the padding. */
PORTABLE int window_origin(const Window *window, int axis, int out)
{
    return out * window->stride[axis] - window->padding[axis];
}

/* The input positions that the window of `out` covers. */
PORTABLE Reach window_inputs(const Window *window, int axis, int out, int input_size)
{
    int first = window_origin(window, axis, out);
    int end = first + window->kernel[axis];
    Reach reach = {first < 0 ? 0 : first, end > input_size ? input_size : end};
    return reach;
}

/* The output positions whose windows cover input position `in`. */
PORTABLE Reach window_outputs(const Window *window, int axis, int in, int output_size)
{
    int padded = in + window->padding[axis];
    int first =
        padded < window->kernel[axis] ? 0 : (padded - window->kernel[axis]) / window->stride[axis] + 1;
    int end = padded / window->stride[axis] + 1;
    Reach reach = {first, end > output_size ? output_size : end};
    return reach;
}

/* The row-major place within the window of the element at these distances from its origin. */
PORTABLE int window_tap(const Window *window, int d, int h, int w)
{
    return (d * window->kernel[AXIS_HEIGHT] + h) * window->kernel[AXIS_WIDTH] + w;
}

/* Whether a later element of a pooling window displaces the best so far. The first NaN stays. */
PORTABLE bool pool_displaces(float candidate, float best)
{
    return !(candidate <= best) & (best == best);
}

#endif
