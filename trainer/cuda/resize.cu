/* Resizing and its gradient. A thread gathers one pack of the result, so nothing is added atomically. */
#include "trainer/cuda/site.cuh"

#include "trainer/calls/resize_maths.h"

namespace
{

/* The plain method works out each position's sources and their weights as it goes. */
struct ComputedAxis {
    Stretch stretch;

    DEVICE Reach reach(int result) const
    {
        return stretch_reach(&stretch, result);
    }
    DEVICE float weight(int result, int source) const
    {
        return stretch_weight(&stretch, result, source);
    }
};

/* The other has a first launch do that, once for each position, which leaves no division among the taps. */
struct TabledAxis {
    Stretch stretch;
    Reach *reaches;    /* for each position of the result */
    Between *betweens; /* for each output */

    __host__ DEVICE int results() const
    {
        return stretch.backward ? stretch.inputs : stretch.outputs;
    }
    DEVICE Reach reach(int result) const
    {
        return reaches[result];
    }
    DEVICE float weight(int result, int source) const
    {
        return between_weight(betweens[stretch.backward ? source : result],
                              stretch.backward ? result : source);
    }
};

template <typename Axis> struct Resize {
    Volume from;
    Volume to;
    Axis axes[SPATIAL_AXES];
    const void *source;
    void *result;
};

struct FillTables {
    Resize<TabledAxis> resize;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int position = static_cast<int>(i);
        EACH (index, SPATIAL_AXES) {
            const TabledAxis &axis = resize.axes[index];
            if (position < axis.results())
                axis.reaches[position] = stretch_reach(&axis.stretch, position);
            if (position < axis.stretch.outputs)
                axis.betweens[position] = stretch_locate(&axis.stretch, position);
        }
    }
};

template <typename P, typename Axis>
__global__ void __launch_bounds__(THREADS, 3) resize_kernel(Resize<Axis> resize)
{
    Site<P> site(resize.to);
    if (site.place.sample >= resize.to.samples)
        return;
    Reach reach[SPATIAL_AXES];
    EACH (axis, SPATIAL_AXES)
        reach[axis] = resize.axes[axis].reach(site.place.at[axis]);

    Values<P> sum = {};
    visit_box(reach, [&](int d, int h, int w) {
        const int source[SPATIAL_AXES] = {d, h, w};
        float weight = 1;
        EACH (axis, SPATIAL_AXES)
            weight *= resize.axes[axis].weight(site.place.at[axis], source[axis]);
        sum = sum + repeat<P::WIDTH>(weight) * load<P>(resize.source, site.in(resize.from, d, h, w));
    });
    store<P>(resize.result, site.at, sum);
}

template <typename Axis> Resize<Axis> resize_of(const Job *job)
{
    const Tensor *from = &job->call.operands[RESIZE_FROM];
    const Tensor *to = &job->call.operands[RESIZE_TO];
    Resize<Axis> resize = {volume_of(from->shape), volume_of(to->shape), {}, from->data, to->data};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        resize.axes[axis].stretch = stretch_of(&job->call, axis);
    return resize;
}

Resize<TabledAxis> tabled_resize_of(const Job *job, Scratch &scratch)
{
    auto resize = resize_of<TabledAxis>(job);
    for (TabledAxis &axis : resize.axes) {
        axis.reaches = scratch.take<Reach>(axis.results());
        axis.betweens = scratch.take<Between>(axis.stretch.outputs);
    }
    return resize;
}

template <typename Axis> Status run_resize(Backend *backend, const Job *job, const Resize<Axis> &resize)
{
    const Tensor *to = &job->call.operands[RESIZE_TO];
    return with_channels(to->type, tensor_channels(to), [&](auto pack) {
        using P = decltype(pack);
        return launch(backend, resize_kernel<P, Axis>, threads_for(tensor_count(to) / P::WIDTH), resize);
    });
}

} // namespace

Status gpu_resize(Backend *backend, const Job *job)
{
    return run_resize(backend, job, resize_of<ComputedAxis>(job));
}

Status gpu_tabled_resize_prepare(Backend *, Job *job)
{
    Scratch scratch = {nullptr};
    tabled_resize_of(job, scratch);
    job->scratch_bytes = scratch.bytes;
    return STATUS_OK;
}

Status gpu_tabled_resize(Backend *backend, const Job *job)
{
    Scratch scratch = {job->scratch};
    Resize<TabledAxis> resize = tabled_resize_of(job, scratch);
    int longest = 0;
    for (const TabledAxis &axis : resize.axes)
        longest = std::max({longest, axis.stretch.inputs, axis.stretch.outputs});
    TRY(launch_singly(backend, longest, FillTables{resize}));
    return run_resize(backend, job, resize);
}
