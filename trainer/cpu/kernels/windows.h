/* An image seen as a matrix whose rows are windows, which makes a convolution a matrix product. */
#ifndef TRAINER_CPU_KERNELS_WINDOWS_H
#define TRAINER_CPU_KERNELS_WINDOWS_H

#include "trainer/cpu/convolution.h"
#include "trainer/cpu/kernels/matrix.h"
#include "trainer/cpu/kernels/prefetch.h"

/* The window's padding may be negative. A column is a tap, and within that one of the first `channels`. */
typedef struct {
    Volume image;
    Volume places; /* one for each row */
    Window window;
    int channels;
} Windows;

/* Those of x, for the forward direction and the weight gradient. */
static inline Windows windows_of(const Convolution *conv)
{
    return (Windows){conv->x, conv->y, conv->window, conv->x.channels / conv->groups};
}

/* Whether each row is just the pixel of its own number. */
bool windows_are_pixels(const Windows *windows);

/* The room that unfolding takes, in floats. */
int64_t windows_room(int64_t rows, int64_t columns);

/* Copies that piece into `room`, with zeros for the padding. `pixels` has a row for each pixel of the image.
 */
Matrix windows_unfold(const Windows *windows, const Matrix *pixels, Part rows, Part columns, float *room);

/* The pixels that those rows cover, and perhaps some more. */
Prefetch windows_region(const Windows *windows, const Matrix *pixels, Part rows);

typedef struct {
    int64_t first;
    int count;
    int step;
} Origins;

/* The pixels at which windows begin, from that row to the end of its line. They must be within the image. */
Origins windows_along(const Windows *windows, int64_t row);

/* The data gradient of a strided convolution falls into phases: the pixels of x that lie a stride apart meet
 * the same taps, so each phase is a convolution of dy with stride 1. */
typedef struct {
    Windows dy;
    Windows dx; /* of one tap */
    /* The filter's tap for the first of dy's. Later ones go back from there, a stride at a time. */
    int first_tap[SPATIAL_AXES];
} Phase;

static inline int convolution_phases(const Convolution *conv)
{
    return conv->window.stride[0] * conv->window.stride[1] * conv->window.stride[2];
}

/* It may have no place, or no tap. */
Phase phase_of(const Convolution *conv, int index);

static inline int phase_taps(const Phase *phase)
{
    return phase->dy.window.kernel[0] * phase->dy.window.kernel[1] * phase->dy.window.kernel[2];
}

/* The filter's tap that is the phase's `tap`. */
int phase_tap(const Convolution *conv, const Phase *phase, int tap);

#endif
