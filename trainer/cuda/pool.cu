/* Max pooling. In both directions a thread gathers one pack of the result, so nothing is added atomically. */
#include "trainer/cuda/site.cuh"

namespace
{

struct Pool {
    Volume input;
    Volume output;
    Window window;
    void *x; /* or dx */
    void *y; /* or dy */
    void *argmax;
};

template <typename P> __global__ void __launch_bounds__(THREADS, 3) forward_kernel(Pool pool)
{
    Site<P> site(pool.output);
    if (site.place.sample >= pool.output.samples)
        return;
    Reach reach[SPATIAL_AXES];
    EACH (axis, SPATIAL_AXES)
        reach[axis] = window_inputs(&pool.window, axis, site.place.at[axis], pool.input.size[axis]);

    Values<P> best = repeat<P::WIDTH>(-INFINITY);
    uint32_t taps[P::WIDTH];
    EACH (i, P::WIDTH)
        taps[i] = tap_of(pool.window, {reach[0].first, reach[1].first, reach[2].first}, site.place.at);
    visit_box(reach, [&](int d, int h, int w) {
        Values<P> values = load<P>(pool.x, site.in(pool.input, d, h, w));
        uint32_t tap = tap_of(pool.window, {d, h, w}, site.place.at);
        EACH (i, P::WIDTH) {
            bool better = pool_displaces(values[i], best[i]);
            best[i] = better ? values[i] : best[i];
            taps[i] = better ? tap : taps[i];
        }
    });
    store<P>(pool.y, site.at, best);
    if (!pool.argmax)
        return;
    Bytes<P> argmax = {};
    EACH (i, P::WIDTH)
        argmax.set_bits(i, taps[i]);
    put(pool.argmax, site.at, argmax);
}

template <typename P> __global__ void __launch_bounds__(THREADS) backward_kernel(Pool pool)
{
    Site<P> site(pool.input);
    if (site.place.sample >= pool.input.samples)
        return;
    Reach reach[SPATIAL_AXES];
    EACH (axis, SPATIAL_AXES)
        reach[axis] = window_outputs(&pool.window, axis, site.place.at[axis], pool.output.size[axis]);

    Values<P> dx = {};
    visit_box(reach, [&](int d, int h, int w) {
        int64_t at = site.in(pool.output, d, h, w);
        Bytes<P> argmax = fetch<Bytes<P>>(pool.argmax, at);
        Values<P> dy = load<P>(pool.y, at);
        uint32_t tap = tap_of(pool.window, site.place.at, {d, h, w});
        EACH (i, P::WIDTH)
            dx[i] += argmax.bits(i) == tap ? dy[i] : 0;
    });
    store<P>(pool.x, site.at, dx);
}

Pool pool_of(const Job *job, const Tensor *x, const Tensor *y, int argmax)
{
    return {volume_of(x->shape), volume_of(y->shape), job->call.params.pool, x->data, y->data,
            operand(job, argmax)};
}

} // namespace

Status gpu_max_pool(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[MAX_POOL_Y];
    Pool pool = pool_of(job, &job->call.operands[MAX_POOL_X], y, MAX_POOL_ARGMAX);
    return with_channels(y->type, tensor_channels(y), [&](auto pack) {
        using P = decltype(pack);
        return launch(backend, forward_kernel<P>, threads_for(tensor_count(y) / P::WIDTH), pool);
    });
}

Status gpu_max_pool_backward(Backend *backend, const Job *job)
{
    const Tensor *dx = &job->call.operands[MAX_POOL_BACKWARD_DX];
    Pool pool = pool_of(job, dx, &job->call.operands[MAX_POOL_BACKWARD_DY], MAX_POOL_BACKWARD_ARGMAX);
    return with_channels(dx->type, tensor_channels(dx), [&](auto pack) {
        using P = decltype(pack);
        return launch(backend, backward_kernel<P>, threads_for(tensor_count(dx) / P::WIDTH), pool);
    });
}
