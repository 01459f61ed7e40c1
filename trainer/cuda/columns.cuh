/* Kernels over a [samples, rows, channels] tensor in which a thread keeps to one pack of channels, so that
 * what it knows about them stays in registers while it walks down the rows.
 *
 * A block is a tile of neighbouring packs (x) by some rows (y). The grid is samples times tiles (x) by slices
 * (y), which take turns at the rows, and is no larger than the device holds at once. A reduction leaves one
 * partial total for each slice and channel, and a second launch merges those in order. */
#ifndef TRAINER_CUDA_COLUMNS_CUH
#define TRAINER_CUDA_COLUMNS_CUH

#include "trainer/cuda/launch.cuh"

constexpr int TILE_PACKS = 32; /* the widest tile */
constexpr int MERGE_ROWS = 32; /* the most threads that share one channel's slices in the second launch */

/* A kernel is compiled so that RESIDENT blocks fit a multiprocessor, and a thread has the loads of DEPTH rows
 * in flight. Full bandwidth takes about 32 KiB in flight per multiprocessor. */
template <int resident, int depth> struct Pace {
    static constexpr int RESIDENT = resident;
    static constexpr int DEPTH = depth;
};

struct Columns {
    int64_t samples;
    int64_t rows;
    int64_t channels;
    unsigned tiles;
    const int32_t *live = nullptr; /* of a sparse tensor, whose `rows` are its capacity */

    DEVICE int64_t live_rows() const
    {
        return live ? *live : rows;
    }
};

struct Tiling {
    Columns columns;
    Grid grid;

    int64_t partials() const
    {
        return grid.blocks.y * columns.samples * columns.channels;
    }
};

template <typename P, typename Speed>
Tiling tile(Backend *backend, int64_t samples, int64_t rows, int64_t channels)
{
    int64_t packs = channels / P::WIDTH;
    int64_t tiles = divide_up(packs, TILE_PACKS);
    int64_t width = divide_up(packs, tiles);
    int64_t height = THREADS / width;
    int64_t room =
        int64_t{gpu_of(backend)->multiprocessors} * Speed::RESIDENT / std::max<int64_t>(samples * tiles, 1);
    int64_t slices = std::max<int64_t>(std::min(room, divide_up(rows, height * Speed::DEPTH)), 1);
    return {{samples, rows, channels, static_cast<unsigned>(tiles)},
            {dim3(static_cast<unsigned>(samples * tiles), static_cast<unsigned>(slices)),
             dim3(static_cast<unsigned>(width), static_cast<unsigned>(height))}};
}

template <typename P, typename Speed>
Tiling tile(Backend *backend, const Tensor *tensor, const int32_t *live = nullptr)
{
    Tiling tiling = tile<P, Speed>(backend, 1, tensor_rows(tensor), tensor_channels(tensor));
    tiling.columns.live = live;
    return tiling;
}

/* Reductions go up and the passes that follow them come down, so each starts on what the L2 cache holds. */
enum Heading { DOWN, UP };

/* One thread's share. */
template <typename P> struct Column {
    Columns all;
    int64_t sample;
    int64_t channel; /* the pack's first */

    DEVICE explicit Column(const Columns &columns)
        : all(columns), sample(blockIdx.x / columns.tiles),
          channel(static_cast<int64_t>(blockIdx.x % columns.tiles * blockDim.x + threadIdx.x) * P::WIDTH)
    {
        all.rows = columns.live_rows();
    }

    /* The last tile may reach beyond the channels. */
    DEVICE bool exists() const
    {
        return channel < all.channels;
    }

    DEVICE int64_t first_step() const
    {
        return blockIdx.y * blockDim.y + threadIdx.y;
    }

    DEVICE int64_t element(Heading heading, int64_t step) const
    {
        return (sample * all.rows + (heading == UP ? all.rows - 1 - step : step)) * all.channels + channel;
    }

    /* This pack's part of one row of an fp32 table of channels. */
    DEVICE Values<P> table_row(const float *table, int64_t row) const
    {
        return load<Wide<P>>(table, row * all.channels + channel);
    }

    /* Calls use(read(at), at) for each of its rows. Several are read before any is used, which the compiler
     * could not arrange itself, as an output may be an input. */
    template <typename Speed, typename Read, typename Use>
    DEVICE void walk(Heading heading, Read read, Use use) const
    {
        int64_t stride = gridDim.y * blockDim.y;
        int64_t hop = (heading == UP ? -stride : stride) * all.channels;
        int64_t at = element(heading, first_step());
        for (int64_t left = all.rows - first_step(); left > 0; left -= Speed::DEPTH * stride) {
            decltype(read(at)) items[Speed::DEPTH] = {};
            EACH (i, Speed::DEPTH)
                if (i * stride < left)
                    items[i] = read(at + i * hop);
            EACH (i, Speed::DEPTH)
                if (i * stride < left)
                    use(items[i], at + i * hop);
            at += Speed::DEPTH * hop;
        }
    }

    /* Merges the block's totals into its partials. Every thread must call it, once. */
    template <typename Total> DEVICE void contribute(const Total (&own)[P::WIDTH], Total *partials) const
    {
        static_assert(P::WIDTH <= THREADS / TILE_PACKS, "a row of threads merges each place in the pack");
        __shared__ Total totals[THREADS * P::WIDTH];
        EACH (i, P::WIDTH)
            totals[(threadIdx.y * P::WIDTH + i) * blockDim.x + threadIdx.x] = own[i];
        __syncthreads();
        if (threadIdx.y >= P::WIDTH || !exists())
            return;
        Total total = totals[threadIdx.y * blockDim.x + threadIdx.x];
        for (unsigned y = 1; y < blockDim.y; y++)
            total = merge(total, totals[(y * P::WIDTH + threadIdx.y) * blockDim.x + threadIdx.x]);
        partials[(blockIdx.y * all.samples + sample) * all.channels + channel + threadIdx.y] = total;
    }
};

template <typename Total, typename Finish>
__global__ void __launch_bounds__(THREADS)
    merge_slices_kernel(const Total *partials, unsigned slices, int64_t count,
                        const __grid_constant__ Finish finish)
{
    __shared__ Total totals[THREADS];
    int64_t index = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
    Total total = {};
    if (index < count)
        for (unsigned slice = threadIdx.y; slice < slices; slice += blockDim.y)
            total = merge(total, partials[slice * count + index]);
    totals[threadIdx.y * blockDim.x + threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y > 0 || index >= count)
        return;
    for (unsigned y = 1; y < blockDim.y; y++)
        total = merge(total, totals[y * blockDim.x + threadIdx.x]);
    finish(index, total);
}

/* Calls finish(i, total) for each of `count` totals, whose partials are [slices, count]. */
template <typename Total, typename Finish>
Status merge_slices(Backend *backend, int64_t slices, int64_t count, const Total *partials, Finish finish)
{
    auto height = static_cast<unsigned>(std::min<int64_t>(slices, MERGE_ROWS));
    unsigned width = THREADS / height;
    Grid grid = {dim3(static_cast<unsigned>(divide_up(count, width))), dim3(width, height)};
    return launch(backend, merge_slices_kernel<Total, Finish>, grid, partials, static_cast<unsigned>(slices),
                  count, finish);
}

/* Calls finish(sample * channels + channel, total) for each. */
template <typename Total, typename Finish>
Status merge_slices(Backend *backend, const Tiling &tiling, const Total *partials, Finish finish)
{
    return merge_slices(backend, tiling.grid.blocks.y, tiling.columns.samples * tiling.columns.channels,
                        partials, finish);
}

/* A Finish for sums that are a gradient of weights, in its own order. */
struct StoreGradient {
    float *dw;
    bool accumulate;

    DEVICE void operator()(int64_t i, float total) const
    {
        dw[i] = accumulate ? dw[i] + total : total;
    }
};

#endif
