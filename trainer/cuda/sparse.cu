/* The plain method for sparse convolution: a matrix product whose operand is picked through the table while
 * it is loaded. A block computes one tile in fp32, and blocks beyond the live rows leave at once. */
#include "trainer/cuda/sparse.cuh"

namespace
{

/* A tile is SIDE x SIDE results, of which a thread holds CELL x CELL. Its sums advance by STEP terms. */
constexpr int SIDE = 64;
constexpr int CELL = 4;
constexpr int LANES = SIDE / CELL;
constexpr int STEP = 16;
static_assert(LANES * LANES == THREADS && SIDE * STEP == CELL * THREADS, "a block covers a tile exactly");

/* Enough blocks for the weights' gradient to fill the device, each with rows enough to be worth its sums. */
constexpr int WAVES = 4;
constexpr int PART_ROWS = 256;

using Panel = float[STEP][SIDE + 1];

/* Neighbouring threads read along the depth if memory runs that way, and otherwise across it. */
template <typename Read> DEVICE void fill_panel(Panel &panel, bool along_depth, int first, int end, Read read)
{
    EACH (i, CELL) {
        int at = i * THREADS + static_cast<int>(threadIdx.x);
        int depth = along_depth ? at % STEP : at / SIDE;
        int across = along_depth ? at / STEP : at % SIDE;
        panel[depth][across] = first + depth < end ? read(across, first + depth) : 0;
    }
}

/* Calls write(i, j, the sum of a[d][i] * b[d][j]), once fill(a, b, first) has loaded each STEP depths. */
template <typename Fill, typename Write> DEVICE void multiply_tile(int first, int end, Fill fill, Write write)
{
    __shared__ Panel a;
    __shared__ Panel b;
    int row = static_cast<int>(threadIdx.x) / LANES;
    int column = static_cast<int>(threadIdx.x) % LANES;
    float sums[CELL][CELL] = {};
    for (; first < end; first += STEP) {
        fill(a, b, first);
        __syncthreads();
        EACH (depth, STEP)
            EACH (i, CELL)
                EACH (j, CELL)
                    sums[i][j] += a[depth][row + i * LANES] * b[depth][column + j * LANES];
        __syncthreads();
    }
    EACH (i, CELL)
        EACH (j, CELL)
            write(row + i * LANES, column + j * LANES, sums[i][j]);
}

/* Element `at` of what an output row sees: its taps' rows of x, end to end. */
template <typename P> DEVICE float seen(const Sparse &sparse, int row, int at)
{
    int inputs = sparse.filter.inputs;
    int32_t source = sparse_source(sparse.table, sparse.filter.taps, row, at / inputs);
    return source < 0 ? 0 : load<P>(sparse.x, int64_t{source} * inputs + at % inputs)[0];
}

template <typename P> __global__ void __launch_bounds__(THREADS) forward_kernel(Sparse sparse, const float *w)
{
    const SparseFilter filter = sparse.filter;
    int rows = *sparse.live;
    int row = static_cast<int>(blockIdx.x) * SIDE;
    int k = static_cast<int>(blockIdx.y) * SIDE;
    if (row >= rows)
        return;
    auto input = [&](int i, int at) { return row + i < rows ? seen<P>(sparse, row + i, at) : 0; };
    auto weight = [&](int j, int at) {
        return k + j < filter.outputs
                   ? w[sparse_weight_at(&filter, k + j, at / filter.inputs, at % filter.inputs)]
                   : 0;
    };
    multiply_tile(
        0, sparse.window(),
        [&](Panel &a, Panel &b, int first) {
            fill_panel(a, true, first, sparse.window(), input);
            fill_panel(b, !filter.params.transposed, first, sparse.window(), weight);
        },
        [&](int i, int j, float sum) {
            if (row + i < rows && k + j < filter.outputs)
                store<P>(sparse.y, int64_t{row + i} * filter.outputs + k + j, {{sum}});
        });
}

/* Each layer of the grid sums over its part of the live rows. */
template <typename P>
__global__ void __launch_bounds__(THREADS) weights_kernel(Sparse sparse, float *partials)
{
    int outputs = sparse.filter.outputs;
    int at = static_cast<int>(blockIdx.x) * SIDE;
    int k = static_cast<int>(blockIdx.y) * SIDE;
    int start = static_cast<int>(int64_t{*sparse.live} * blockIdx.z / gridDim.z);
    int end = static_cast<int>(int64_t{*sparse.live} * (blockIdx.z + 1) / gridDim.z);
    auto gradient = [&](int i, int row) {
        return k + i < outputs ? load<P>(sparse.y, int64_t{row} * outputs + k + i)[0] : 0;
    };
    auto input = [&](int j, int row) { return at + j < sparse.window() ? seen<P>(sparse, row, at + j) : 0; };
    multiply_tile(
        start, end,
        [&](Panel &a, Panel &b, int first) {
            fill_panel(a, false, first, end, gradient);
            fill_panel(b, false, first, end, input);
        },
        [&](int i, int j, float sum) {
            if (k + i < outputs && at + j < sparse.window())
                partials[(int64_t{blockIdx.z} * outputs + k + i) * sparse.window() + at + j] = sum;
        });
}

Grid tiles_of(int64_t across, int64_t outputs)
{
    return {
        dim3(static_cast<unsigned>(divide_up(across, SIDE)), static_cast<unsigned>(divide_up(outputs, SIDE))),
        dim3(THREADS)};
}

Grid weights_grid(Backend *backend, const Sparse &sparse)
{
    Grid grid = tiles_of(sparse.window(), sparse.filter.outputs);
    int64_t room = divide_up(WAVES * gpu_of(backend)->multiprocessors, grid.blocks.x * grid.blocks.y);
    grid.blocks.z = static_cast<unsigned>(std::min(room, divide_up(sparse.capacity, PART_ROWS)));
    return grid;
}

} // namespace

Status gpu_sparse_conv(Backend *backend, const Job *job)
{
    Sparse sparse = sparse_of(&job->call);
    return with_type(sparse.type, [&](auto pack) {
        return launch(backend, forward_kernel<Single<decltype(pack)>>,
                      tiles_of(sparse.capacity, sparse.filter.outputs), sparse,
                      operand<const float>(job, SPARSE_CONV_W));
    });
}

Status gpu_sparse_conv_weights_prepare(Backend *backend, Job *job)
{
    Sparse sparse = sparse_of(&job->call);
    job->scratch_bytes = weights_grid(backend, sparse).blocks.z * sparse.weights() * sizeof(float);
    return STATUS_OK;
}

Status gpu_sparse_conv_weights(Backend *backend, const Job *job)
{
    Sparse sparse = sparse_of(&job->call);
    auto *partials = static_cast<float *>(job->scratch);
    Grid grid = weights_grid(backend, sparse);
    TRY(with_type(sparse.type, [&](auto pack) {
        return launch(backend, weights_kernel<Single<decltype(pack)>>, grid, sparse, partials);
    }));
    return join_parts(backend, job, grid.blocks.z, partials);
}
