/* For kernels in which a thread gathers one pack of the result from a box of positions in another volume. */
#ifndef TRAINER_CUDA_SITE_CUH
#define TRAINER_CUDA_SITE_CUH

#include "trainer/cuda/launch.cuh"

#include "trainer/calls/window.h"

/* The pack of a volume that falls to this thread. */
template <typename P> struct Site {
    int64_t at;
    Place place;
    int channel;

    DEVICE explicit Site(const Volume &volume)
        : at(thread_index() * P::WIDTH), place(volume_place(&volume, at / volume.channels)),
          channel(static_cast<int>(at % volume.channels))
    {
    }

    /* The same sample and channels at a position of the other volume. */
    DEVICE int64_t in(const Volume &other, int d, int h, int w) const
    {
        return volume_row(&other, place.sample, d, h, w) * other.channels + channel;
    }
};

DEVICE bool volume_has_line(const Volume &volume, int d, int h)
{
    return d >= 0 && d < volume.size[AXIS_DEPTH] && h >= 0 && h < volume.size[AXIS_HEIGHT];
}

/* The place of an input position within the window of an output position. */
DEVICE uint32_t tap_of(const Window &window, const int (&in)[SPATIAL_AXES], const int (&out)[SPATIAL_AXES])
{
    int offset[SPATIAL_AXES];
    EACH (axis, SPATIAL_AXES)
        offset[axis] = in[axis] - window_origin(&window, axis, out[axis]);
    return static_cast<uint32_t>(window_tap(&window, offset[0], offset[1], offset[2]));
}

template <typename Visit> DEVICE void visit_box(const Reach (&reach)[SPATIAL_AXES], Visit visit)
{
    for (int d = reach[AXIS_DEPTH].first; d < reach[AXIS_DEPTH].end; d++)
        for (int h = reach[AXIS_HEIGHT].first; h < reach[AXIS_HEIGHT].end; h++)
            for (int w = reach[AXIS_WIDTH].first; w < reach[AXIS_WIDTH].end; w++)
                visit(d, h, w);
}

#endif
