/* Sparse convolution on tensor cores. Most taps of most rows see nothing, so for each tile of rows and each
 * tap it first lists the pairs that exist, of a row and the row of x that it sees, and then multiplies only
 * those. Lists are in the order of their rows and taps are taken in turn, so every sum has a fixed order.
 *
 * Lanes read their operands straight from global memory, a pack at a time. That works because the terms of a
 * product may come in any order that both its factors share. */
#include "trainer/cuda/sparse.cuh"

namespace
{

/* ---- Products of packs ---- */

constexpr int WARP = 32;
constexpr int WARPS = 4;           /* in a block */
constexpr int QUAD = 4;            /* the lanes that share a row of a, or a column of b */
constexpr int QUADS = WARP / QUAD; /* and so the rows that a warp reads at once */

/* A lane's place in the layout of `mma`. */
struct Seat {
    int g;
    int t;

    DEVICE Seat() : g(static_cast<int>(threadIdx.x) % WARP / QUAD), t(static_cast<int>(threadIdx.x) % QUAD)
    {
    }
};

constexpr uint32_t TF32_BITS = ~0U << 13;

/* STRICT keeps the accuracy of fp32: each factor is the sum of two of TF32, and the three products that
 * matter are added to c outside the cores, which would round towards zero. */
template <DType T, bool STRICT> struct Cores {
    using P = Pack<T>;

    static DEVICE void step(Floats<4> &c, const uint32_t (&a)[4], const uint32_t (&b)[2])
    {
        if constexpr (T != DTYPE_F32) {
            mma<T>(c, a, b);
        } else {
            uint32_t a_high[4], a_low[4], b_high[2], b_low[2];
            split(a, a_high, a_low);
            split(b, b_high, b_low);
            Floats<4> sum = {};
            if constexpr (STRICT) {
                mma<T>(sum, a_low, b_high);
                mma<T>(sum, a_high, b_low);
            }
            mma<T>(STRICT ? sum : c, a_high, b_high);
            if constexpr (STRICT)
                c = c + sum;
        }
    }

    template <int N>
    static DEVICE void split(const uint32_t (&words)[N], uint32_t (&high)[N], uint32_t (&low)[N])
    {
        EACH (i, N) {
            high[i] = round_to_tf32(__uint_as_float(words[i]));
            low[i] = round_to_tf32(__uint_as_float(words[i]) - __uint_as_float(high[i] & TF32_BITS));
        }
    }

    /* A lane brings a pack from each of rows g and g + 8 and from column g, and a quad's packs make the
     * depth. */
    static DEVICE void multiply(Floats<4> &c, const P &upper, const P &lower, const P &b)
    {
        EACH (half, 2) {
            int i = 2 * half;
            step(c, {upper.words[i], lower.words[i], upper.words[i + 1], lower.words[i + 1]},
                 {b.words[i], b.words[i + 1]});
        }
    }
};

template <typename Function> Status with_cores(Backend *backend, DType type, Function function)
{
    if (type == DTYPE_F32 && !backend->tf32)
        return function(Cores<DTYPE_F32, true>{});
    return with_type(type, [&](auto pack) { return function(Cores<decltype(pack)::TYPE, false>{}); });
}

/* ---- The lists ---- */

constexpr int TILE_ROWS = 128;
constexpr uint32_t NO_PAIR = ~0U;

/* An entry is the row of x, times TILE_ROWS, plus the row within the tile. */
struct Pairs {
    uint32_t *entries; /* [tiles, taps, TILE_ROWS] */
    int32_t *counts;   /* [tiles, taps] */
    int64_t lists;

    Pairs(const Sparse &sparse, Scratch &scratch)
        : lists(divide_up(sparse.capacity, TILE_ROWS) * sparse.filter.taps)
    {
        entries = scratch.take<uint32_t>(lists * TILE_ROWS);
        counts = scratch.take<int32_t>(lists);
    }

    DEVICE uint32_t entry(int64_t list, int count, int i) const
    {
        return i < count ? entries[list * TILE_ROWS + i] : NO_PAIR;
    }
};

struct ListPairs {
    Sparse sparse;
    Pairs pairs;

    template <typename P> DEVICE void at(int64_t list) const
    {
        int taps = sparse.filter.taps;
        int tap = static_cast<int>(list % taps);
        int64_t first = list / taps * TILE_ROWS;
        int64_t left = *sparse.live - first;
        int count = 0;
        for (uint32_t row = 0; row < TILE_ROWS && row < left; row++) {
            int32_t source = sparse_source(sparse.table, taps, first + row, tap);
            if (source >= 0)
                pairs.entries[list * TILE_ROWS + count++] = static_cast<uint32_t>(source) * TILE_ROWS + row;
        }
        pairs.counts[list] = count;
    }
};

/* The pack of a pair's row of x from `channel` on, or zeros. */
template <typename P> DEVICE P fetch_source(const Sparse &sparse, uint32_t pair, int channel)
{
    int inputs = sparse.filter.inputs;
    return pair != NO_PAIR && channel < inputs
               ? fetch<P>(sparse.x, int64_t{pair / TILE_ROWS} * inputs + channel)
               : P{};
}

/* ---- Forward. A warp owns some columns of a tile's rows, whose sums stay in shared memory over all taps.
 * ---- */

constexpr int WARP_COLUMNS = 16;
constexpr int LANE_PAIRS = 8; /* so a warp takes 64 pairs at a time */

/* To T [taps, outputs, inputs]. */
struct ArrangeWeights {
    SparseFilter filter;
    const float *w;
    void *arranged;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int c = static_cast<int>(i % filter.inputs);
        int k = static_cast<int>(i / filter.inputs % filter.outputs);
        int tap = static_cast<int>(i / filter.inputs / filter.outputs);
        store<P>(arranged, i, {{w[sparse_weight_at(&filter, k, tap, c)]}});
    }
};

struct Forward {
    Sparse sparse;
    Scratch scratch;
    Pairs pairs;
    void *weights;

    explicit Forward(const Job *job)
        : sparse(sparse_of(&job->call)), scratch{job->scratch}, pairs(sparse, scratch),
          weights(scratch.take<char>(sparse.weights() * static_cast<int64_t>(dtype_bytes(sparse.type))))
    {
    }

    __host__ DEVICE unsigned column_blocks() const
    {
        return (sparse.filter.outputs - 1) / (WARPS * WARP_COLUMNS) + 1;
    }
};

/* Adds the products of a list's pairs from `first` on to their rows' sums. The warp's two blocks of 8 columns
 * are interleaved, so that a lane's four results in a row are neighbours. */
template <typename Unit>
DEVICE void add_pairs(const Forward &in, int64_t list, int count, int first, int column, float *sums)
{
    using P = typename Unit::P;
    const SparseFilter &filter = in.sparse.filter;
    Seat lane;
    uint32_t pairs[LANE_PAIRS];
    EACH (i, LANE_PAIRS)
        pairs[i] = in.pairs.entry(list, count, first + i * QUADS + lane.g);
    int k = column + lane.g / 2 * QUAD + lane.g % 2;
    int64_t filters = (list % filter.taps * filter.outputs + k) * filter.inputs;

    Floats<4> products[LANE_PAIRS / 2][2] = {};
    for (int depth = 0; depth < filter.inputs; depth += QUAD * P::WIDTH) {
        int c = depth + lane.t * P::WIDTH;
        P x[LANE_PAIRS];
        P w[2];
        EACH (i, LANE_PAIRS)
            x[i] = fetch_source<P>(in.sparse, pairs[i], c);
        EACH (j, 2)
            w[j] = c < filter.inputs && k < filter.outputs
                       ? fetch<P>(in.weights, filters + 2 * j * filter.inputs + c)
                       : P{};
        EACH (i, LANE_PAIRS / 2)
            if (first + 2 * i * QUADS < count)
                EACH (j, 2)
                    Unit::multiply(products[i][j], x[2 * i], x[2 * i + 1], w[j]);
    }
    EACH (i, LANE_PAIRS) {
        const Floats<4>(&both)[2] = products[i / 2];
        int own = i % 2 * 2;
        int at = pairs[i] % TILE_ROWS * WARP_COLUMNS + lane.t * QUAD;
        Floats<4> term = {{both[0][own], both[0][own + 1], both[1][own], both[1][own + 1]}};
        if (pairs[i] != NO_PAIR)
            store<Pack<DTYPE_F32>>(sums, at, load<Pack<DTYPE_F32>>(sums, at) + term);
    }
}

template <typename Unit>
__global__ void __launch_bounds__(WARPS *WARP, 3) forward_kernel(const __grid_constant__ Forward in)
{
    using Four = Pack<DTYPE_F32>;
    __shared__ Four all_sums[WARPS][TILE_ROWS * WARP_COLUMNS / Four::WIDTH];
    const Sparse &sparse = in.sparse;
    int outputs = sparse.filter.outputs;
    int64_t tile = blockIdx.x / in.column_blocks();
    int64_t rows = *sparse.live - tile * TILE_ROWS;
    int column =
        static_cast<int>(blockIdx.x % in.column_blocks() * WARPS + threadIdx.x / WARP) * WARP_COLUMNS;
    if (rows <= 0 || column >= outputs)
        return;

    Seat lane;
    auto *sums = reinterpret_cast<float *>(all_sums[threadIdx.x / WARP]);
    for (int row = lane.g; row < TILE_ROWS; row += QUADS)
        store<Four>(sums, row * WARP_COLUMNS + lane.t * QUAD, {});
    for (int64_t list = tile * sparse.filter.taps; list < (tile + 1) * sparse.filter.taps; list++) {
        __syncwarp(); /* at each tap, a row falls to another quad */
        for (int first = 0, count = in.pairs.counts[list]; first < count; first += LANE_PAIRS * QUADS)
            add_pairs<Unit>(in, list, count, first, column, sums);
    }
    __syncwarp();
    int k = column + lane.t * QUAD;
    for (int row = lane.g; row < TILE_ROWS && row < rows && k < outputs; row += QUADS)
        store<Pack<Unit::P::TYPE, QUAD>>(sparse.y, (tile * TILE_ROWS + row) * outputs + k,
                                         load<Four>(sums, row * WARP_COLUMNS + lane.t * QUAD));
}

/* ---- The weight gradient. A warp sums one patch of one tap's weights over a part of the tiles. ---- */

constexpr int PATCH = QUADS * QUAD; /* a side: each quad has four channels */
constexpr int WAVES = 4;

struct Gradient {
    Sparse sparse;
    Scratch scratch;
    Pairs pairs;
    int across; /* patches */
    int down;
    int64_t parts;
    float *partials;

    Gradient(Backend *backend, const Job *job)
        : sparse(sparse_of(&job->call)), scratch{job->scratch}, pairs(sparse, scratch),
          across(static_cast<int>(divide_up(sparse.filter.inputs, PATCH))),
          down(static_cast<int>(divide_up(sparse.filter.outputs, PATCH))),
          parts(std::min(divide_up(WAVES * resident_threads(backend), WARP * warps_per_part()),
                         divide_up(sparse.capacity, TILE_ROWS))),
          partials(scratch.take<float>(parts * sparse.weights()))
    {
    }

    __host__ DEVICE int64_t warps_per_part() const
    {
        return int64_t{across} * down * sparse.filter.taps;
    }
};

/* Here the pairs are the depth, and memory runs across it. So a lane reads four channels from each of a
 * pack's worth of pairs, and turns them into a pack for each channel. */
template <typename P, typename Read> DEVICE void read_turned(P (&packs)[QUAD], Read read)
{
    Pack<P::TYPE, QUAD> rows[P::WIDTH];
    EACH (i, P::WIDTH)
        rows[i] = read(i);
    EACH (j, QUAD) {
        packs[j] = {};
        EACH (i, P::WIDTH)
            packs[j].set_bits(i, rows[i].bits(j));
    }
}

template <typename Unit>
DEVICE void add_list(const Gradient &in, int64_t tile, int tap, int k, int c,
                     Floats<4> (&sums)[QUAD / 2][QUAD])
{
    using P = typename Unit::P;
    using Four = Pack<P::TYPE, QUAD>;
    const Sparse &sparse = in.sparse;
    int outputs = sparse.filter.outputs;
    int64_t list = tile * sparse.filter.taps + tap;
    for (int first = 0, count = in.pairs.counts[list]; first < count; first += QUAD * P::WIDTH) {
        uint32_t pairs[P::WIDTH];
        EACH (i, P::WIDTH)
            pairs[i] = in.pairs.entry(list, count, first + i * QUAD + Seat().t);
        P dy[QUAD];
        P x[QUAD];
        read_turned(dy, [&](int i) {
            int64_t row = tile * TILE_ROWS + pairs[i] % TILE_ROWS;
            return pairs[i] != NO_PAIR && k < outputs ? fetch<Four>(sparse.y, row * outputs + k) : Four{};
        });
        read_turned(x, [&](int i) { return fetch_source<Four>(sparse, pairs[i], c); });
        EACH (i, QUAD / 2)
            EACH (j, QUAD)
                Unit::multiply(sums[i][j], dy[2 * i], dy[2 * i + 1], x[j]);
    }
}

template <typename Unit>
__global__ void __launch_bounds__(WARPS *WARP, 3) gradient_kernel(const __grid_constant__ Gradient in)
{
    const SparseFilter &filter = in.sparse.filter;
    int64_t warp = int64_t{blockIdx.x} * WARPS + threadIdx.x / WARP;
    int64_t part = warp / in.warps_per_part();
    if (part >= in.parts)
        return;
    Seat lane;
    int left = static_cast<int>(warp % in.across) * PATCH;
    int k = static_cast<int>(warp / in.across % in.down) * PATCH + lane.g * QUAD;
    int tap = static_cast<int>(warp / in.across / in.down % filter.taps);
    int64_t tiles = (*in.sparse.live + TILE_ROWS - 1) / TILE_ROWS;

    Floats<4> sums[QUAD / 2][QUAD] = {};
    for (int64_t tile = tiles * part / in.parts, end = tiles * (part + 1) / in.parts; tile < end; tile++)
        add_list<Unit>(in, tile, tap, k, left + lane.g * QUAD, sums);

    /* Column n of product j is the channel that quad n brought as its jth. */
    EACH (i, QUAD)
        EACH (n, 2) {
            int c = left + (2 * lane.t + n) * QUAD;
            Floats<QUAD> row;
            EACH (j, QUAD)
                row[j] = sums[i / 2][j][i % 2 * 2 + n];
            int64_t at = ((part * filter.outputs + k + i) * filter.taps + tap) * filter.inputs + c;
            if (k < filter.outputs && c < filter.inputs)
                store<Pack<DTYPE_F32>>(in.partials, at, row);
        }
}

} // namespace

bool gpu_pairs_takes(const Gpu *gpu, const Call *call)
{
    Sparse sparse = sparse_of(call);
    return (sparse.type == DTYPE_F16 || gpu->architecture >= AMPERE) &&
           sparse.filter.inputs * element_bytes(sparse.type) % PACK_BYTES == 0 &&
           sparse.filter.outputs % QUAD == 0 &&
           tensor_rows(&call->operands[SPARSE_CONV_X]) < NO_PAIR / TILE_ROWS;
}

Status gpu_pairs_conv_prepare(Backend *, Job *job)
{
    job->scratch_bytes = Forward(job).scratch.bytes;
    return STATUS_OK;
}

Status gpu_pairs_conv(Backend *backend, const Job *job)
{
    Forward in(job);
    const Sparse &sparse = in.sparse;
    TRY(launch_singly(backend, in.pairs.lists, ListPairs{sparse, in.pairs}));
    TRY(launch_elements(backend, sparse.type, sparse.weights(),
                        ArrangeWeights{sparse.filter, operand<const float>(job, SPARSE_CONV_W), in.weights}));
    Grid grid = {dim3(static_cast<unsigned>(divide_up(sparse.capacity, TILE_ROWS)) * in.column_blocks()),
                 dim3(WARPS * WARP)};
    return with_cores(backend, sparse.type,
                      [&](auto unit) { return launch(backend, forward_kernel<decltype(unit)>, grid, in); });
}

Status gpu_pairs_weights_prepare(Backend *backend, Job *job)
{
    job->scratch_bytes = Gradient(backend, job).scratch.bytes;
    return STATUS_OK;
}

Status gpu_pairs_weights(Backend *backend, const Job *job)
{
    Gradient in(backend, job);
    TRY(launch_singly(backend, in.pairs.lists, ListPairs{in.sparse, in.pairs}));
    Grid grid = {dim3(static_cast<unsigned>(divide_up(in.parts * in.warps_per_part(), WARPS))),
                 dim3(WARPS * WARP)};
    TRY(with_cores(backend, in.sparse.type,
                   [&](auto unit) { return launch(backend, gradient_kernel<decltype(unit)>, grid, in); }));
    return join_parts(backend, job, in.parts, in.partials);
}
