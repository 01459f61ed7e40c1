/* Max pooling of images with a stride of 2 and a window of 2 or 3. Its loops are unrolled, so that all of a
 * thread's loads are in flight together. */
#include "trainer/cuda/launch.cuh"

#include "trainer/calls/window.h"

namespace
{

constexpr int STRIDE = 2;

/* An image's pack, by its pixel. */
struct Spot {
    uint32_t sample;
    int h, w;
    int channel;

    DEVICE bool within(const Volume &volume) const
    {
        return h >= 0 && h < volume.size[AXIS_HEIGHT] && w >= 0 && w < volume.size[AXIS_WIDTH];
    }

    DEVICE int64_t in(const Volume &volume) const
    {
        return ((int64_t{sample} * volume.size[AXIS_HEIGHT] + h) * volume.size[AXIS_WIDTH] + w) *
                   volume.channels +
               channel;
    }
};

struct Pool {
    Volume input;
    Volume output;
    int padding;
    void *x; /* or dx */
    void *y; /* or dy */
    void *argmax;
    Divisor packs, width, height; /* of the threads */

    template <typename P> DEVICE Spot own() const
    {
        uint32_t rest = blockIdx.x * THREADS + threadIdx.x;
        int channel = packs.take_remainder(rest) * P::WIDTH;
        int w = width.take_remainder(rest);
        int h = height.take_remainder(rest);
        return {rest, h, w, channel};
    }

    /* So far from the corner of an output's window. */
    DEVICE Spot input_of(Spot out, int down, int across) const
    {
        return {out.sample, out.h * STRIDE - padding + down, out.w * STRIDE - padding + across, out.channel};
    }
};

template <typename P, int SIDE>
__global__ void __launch_bounds__(THREADS) forward_kernel(const __grid_constant__ Pool pool)
{
    Spot out = pool.own<P>();
    if (out.sample >= static_cast<uint32_t>(pool.output.samples))
        return;
    P window[SIDE * SIDE];
    EACH (tap, SIDE * SIDE) {
        Spot in = pool.input_of(out, tap / SIDE, tap % SIDE);
        window[tap] = in.within(pool.input) ? fetch<P>(pool.x, in.in(pool.input))
                                            : round_to<P>(repeat<P::WIDTH>(-INFINITY));
    }

    Spot corner = pool.input_of(out, 0, 0);
    Values<P> best = repeat<P::WIDTH>(-INFINITY);
    Bytes<P> argmax = {};
    EACH (i, P::WIDTH) {
        uint32_t winner = (corner.h < 0) * SIDE + (corner.w < 0);
        EACH (tap, SIDE * SIDE) {
            float value = unpack(window[tap])[i];
            bool better = pool_displaces(value, best[i]);
            best[i] = better ? value : best[i];
            winner = better ? tap : winner;
        }
        argmax.set_bits(i, winner);
    }
    store<P>(pool.y, out.in(pool.output), best);
    if (pool.argmax)
        put(pool.argmax, out.in(pool.output), argmax);
}

/* A thread has the 2 x 2 inputs in the corner of one window. Only the windows before that reach them too. */
template <typename P, int SIDE>
__global__ void __launch_bounds__(THREADS) backward_kernel(const __grid_constant__ Pool pool)
{
    constexpr int WINDOWS = SIDE - 1; /* each way */
    Spot own = pool.own<P>();
    if (own.sample >= static_cast<uint32_t>(pool.output.samples))
        return;
    P dy[WINDOWS * WINDOWS];
    Bytes<P> argmax[WINDOWS * WINDOWS];
    EACH (back, WINDOWS * WINDOWS) {
        Spot out = {own.sample, own.h - back / WINDOWS, own.w - back % WINDOWS, own.channel};
        dy[back] = fetch_optional<P>(out.within(pool.output) ? pool.y : nullptr, out.in(pool.output));
        argmax[back] =
            fetch_optional<Bytes<P>>(out.within(pool.output) ? pool.argmax : nullptr, out.in(pool.output));
    }
    EACH (place, STRIDE * STRIDE) {
        Values<P> dx = {};
        EACH (back, WINDOWS * WINDOWS) {
            int down = back / WINDOWS * STRIDE + place / STRIDE;
            int across = back % WINDOWS * STRIDE + place % STRIDE;
            EACH (i, P::WIDTH)
                if (down < SIDE && across < SIDE &&
                    argmax[back].bits(i) == static_cast<uint32_t>(down * SIDE + across))
                    dx[i] += unpack(dy[back])[i];
        }
        Spot in = pool.input_of(own, place / STRIDE, place % STRIDE);
        if (in.within(pool.input))
            store<P>(pool.x, in.in(pool.input), dx);
    }
}

const Tensor *input_of(const Call *call)
{
    return &call->operands[call->kind == CALL_MAX_POOL ? int{MAX_POOL_X} : int{MAX_POOL_BACKWARD_DX}];
}

} // namespace

bool gpu_halving_pool_takes(const Gpu *, const Call *call)
{
    const Tensor *x = input_of(call);
    const Window &window = call->params.pool;
    int side = window.kernel[AXIS_WIDTH];
    int padding = window.padding[AXIS_WIDTH];
    const Window square = {{1, side, side}, {1, STRIDE, STRIDE}, {0, padding, padding}};
    return x->shape.rank == 4 && memcmp(&window, &square, sizeof window) == 0 && (side == 2 || side == 3) &&
           padding <= 1 && tensor_channels(x) * dtype_bytes(x->type) % PACK_BYTES == 0 &&
           tensor_count(x) <= INT32_MAX;
}

Status gpu_halving_pool(Backend *backend, const Job *job)
{
    const Call *call = &job->call;
    bool forward = call->kind == CALL_MAX_POOL;
    const Tensor *x = input_of(call);
    const Tensor *y = &call->operands[forward ? int{MAX_POOL_Y} : int{MAX_POOL_BACKWARD_DY}];
    Volume input = volume_of(x->shape);
    Volume threads = volume_of(y->shape);
    int padding = call->params.pool.padding[AXIS_WIDTH];
    for (int axis = AXIS_HEIGHT; !forward && axis <= AXIS_WIDTH; axis++)
        threads.size[axis] = static_cast<int>(divide_up(input.size[axis] + padding, STRIDE));
    return with_type(x->type, [&](auto pack) {
        using P = decltype(pack);
        Pool pool = {input,
                     volume_of(y->shape),
                     padding,
                     x->data,
                     y->data,
                     operand(job, forward ? int{MAX_POOL_ARGMAX} : int{MAX_POOL_BACKWARD_ARGMAX}),
                     Divisor::of(input.channels / P::WIDTH),
                     Divisor::of(threads.size[AXIS_WIDTH]),
                     Divisor::of(threads.size[AXIS_HEIGHT])};
        bool wide = call->params.pool.kernel[AXIS_WIDTH] == 3;
        auto kernel = forward ? (wide ? forward_kernel<P, 3> : forward_kernel<P, 2>)
                              : (wide ? backward_kernel<P, 3> : backward_kernel<P, 2>);
        return launch(backend, kernel, threads_for(volume_rows(&threads) * pool.packs.value), pool);
    });
}
