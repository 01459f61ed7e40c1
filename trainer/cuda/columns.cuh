/* Kernels over a [samples, rows, channels] tensor in which a thread keeps to one pack of channels, so that
 * what it knows about them stays in registers while it walks down the rows.
 *
 * A block is a tile of neighbouring packs (x) by some rows (y). The grid is samples times tiles (x) by slices
 * (y), which take turns at the rows, and is no larger than the device holds at once. A reduction leaves one
 * partial total for each slice and channel. Those are merged in a fixed order, by a second launch or by the
 * last of a tile's blocks to end. */
#ifndef TRAINER_CUDA_COLUMNS_CUH
#define TRAINER_CUDA_COLUMNS_CUH

#include "trainer/cuda/launch.cuh"

constexpr int TILE_PACKS = 32;  /* the widest tile */
constexpr int NARROW_PACKS = 4; /* a tile that is merged by one block, which should find few partials */
constexpr int MERGE_ROWS = 32;  /* the most threads that share one channel's slices in the second launch */
constexpr int MERGE_DEPTH = 4;  /* the slices that each of those reads before it merges any */

/* A kernel is compiled so that RESIDENT blocks fit a multiprocessor, and a thread has the loads of DEPTH rows
 * in flight. Full bandwidth takes about 32 KiB in flight per multiprocessor. */
template <int resident, int depth, int threads = THREADS> struct Pace {
    static constexpr int BLOCK = threads;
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

    /* The threads that share a pack of channels. */
    int64_t walkers() const
    {
        return int64_t{grid.blocks.y} * grid.threads.y;
    }

    int64_t partials() const
    {
        return grid.blocks.y * columns.samples * columns.channels;
    }
};

template <typename P, typename Speed>
Tiling tile(Backend *backend, int64_t samples, int64_t rows, int64_t channels, int widest = TILE_PACKS)
{
    int64_t packs = channels / P::WIDTH;
    int64_t tiles = divide_up(packs, widest);
    int64_t width = divide_up(packs, tiles);
    int64_t height = Speed::BLOCK / width;
    int64_t room =
        int64_t{gpu_of(backend)->multiprocessors} * Speed::RESIDENT / std::max<int64_t>(samples * tiles, 1);
    int64_t slices = std::max<int64_t>(std::min(room, divide_up(rows, height * Speed::DEPTH)), 1);
    return {{samples, rows, channels, static_cast<unsigned>(tiles)},
            {dim3(static_cast<unsigned>(samples * tiles), static_cast<unsigned>(slices)),
             dim3(static_cast<unsigned>(width), static_cast<unsigned>(height))}};
}

template <typename P, typename Speed>
Tiling tile(Backend *backend, const Tensor *tensor, const int32_t *live = nullptr, int widest = TILE_PACKS)
{
    Tiling tiling = tile<P, Speed>(backend, 1, tensor_rows(tensor), tensor_channels(tensor), widest);
    tiling.columns.live = live;
    return tiling;
}

/* Reductions go up and the passes that follow them come down, so each starts on what the L2 cache holds. */
enum Heading { DOWN, UP };

/* Merges the block's totals, pair by pair, and gives that of place i in the pack to the threads of row i.
 * Every thread must call it. */
template <typename Total, int WIDTH> DEVICE Total merge_rows(const Total (&own)[WIDTH])
{
    __shared__ Total totals[WIDTH * THREADS];
    unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    EACH (i, WIDTH)
        totals[i * THREADS + thread] = own[i];
    __syncthreads();
    for (unsigned left = blockDim.y; left > 1; left -= left / 2) {
        unsigned partner = thread + (left - left / 2) * blockDim.x;
        if (threadIdx.y < left / 2) {
            Total merged[WIDTH];
            EACH (i, WIDTH)
                merged[i] = merge(totals[i * THREADS + thread], totals[i * THREADS + partner]);
            EACH (i, WIDTH)
                totals[i * THREADS + thread] = merged[i];
        }
        __syncthreads();
    }
    return totals[threadIdx.y % WIDTH * THREADS + threadIdx.x];
}

/* Whether all other blocks of this tile have been here. The ticket is then back at 0. */
DEVICE bool is_last_of_tile(int *tickets)
{
    __shared__ bool last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0 && threadIdx.y == 0) {
        last = atomicAdd(&tickets[blockIdx.x], 1) == static_cast<int>(gridDim.y) - 1;
        if (last)
            tickets[blockIdx.x] = 0;
        __threadfence();
    }
    __syncthreads();
    return last;
}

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
        Total total = merge_rows(own);
        if (threadIdx.y < P::WIDTH && exists())
            partials[(blockIdx.y * all.samples + sample) * all.channels + channel + threadIdx.y] = total;
    }

    /* After that, does what merge_slices would, if there are tickets to tell the last block by. */
    template <typename Total, typename Finish>
    DEVICE void conclude(const Total *partials, int *tickets, const Finish &finish) const
    {
        if (!tickets || !is_last_of_tile(tickets))
            return;
        Total own[P::WIDTH] = {};
        int64_t first = sample * all.channels + channel;
        for (unsigned slice = threadIdx.y; exists() && slice < gridDim.y; slice += blockDim.y)
            EACH (i, P::WIDTH)
                own[i] = merge(own[i], partials[slice * all.samples * all.channels + first + i]);
        Total total = merge_rows(own);
        if (threadIdx.y < P::WIDTH && exists())
            finish(first + threadIdx.y, total);
    }
};

template <typename Total, typename Finish>
__global__ void __launch_bounds__(THREADS)
    merge_slices_kernel(const Total *partials, unsigned slices, int64_t count,
                        const __grid_constant__ Finish finish)
{
    int64_t index = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
    Total total = {};
    for (unsigned slice = threadIdx.y; index < count && slice < slices; slice += MERGE_DEPTH * blockDim.y) {
        Total some[MERGE_DEPTH] = {};
        EACH (i, MERGE_DEPTH)
            if (slice + i * blockDim.y < slices)
                some[i] = partials[(slice + i * blockDim.y) * count + index];
        total = merge(total, merge(merge(some[0], some[1]), merge(some[2], some[3])));
    }
    total = merge_rows({total});
    if (threadIdx.y == 0 && index < count)
        finish(index, total);
}

/* Calls finish(i, total) for each of `count` totals, whose partials are [slices, count]. */
template <typename Total, typename Finish>
Status merge_slices(Backend *backend, int64_t slices, int64_t count, const Total *partials, Finish finish)
{
    auto height = static_cast<unsigned>(std::min<int64_t>(divide_up(slices, MERGE_DEPTH), MERGE_ROWS));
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

/* The tickets for a reduction in one launch, and the widest tile that suits them or their absence. */
struct Ending {
    int *tickets;

    int widest() const
    {
        return tickets ? NARROW_PACKS : TILE_PACKS;
    }
};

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
