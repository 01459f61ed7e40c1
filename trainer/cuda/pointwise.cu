/* Convolutions of one tap, as matrix products that finish their results before they store them.
 *
 * With up to some hundred channels such a product waits for memory and not for the tensor cores, so what it
 * saves in passes counts for more than the speed of its sums. */
#include "trainer/cuda/convolution.cuh"
#include "trainer/cuda/panels.cuh"
#include "trainer/cuda/tail.cuh"

namespace
{

/* A block computes a tile of 2 x 2 panels, and a warp one half of a panel, side by side with another. */
constexpr int TILE = 2 * PANEL;
constexpr int WARP_SQUARES = PANEL_SQUARES / 2;
constexpr int STAGES = 3;

/* A panel's depth of both factors. */
struct Stage {
    Panel left[2];
    Panel right[2];
};

/* One warp's part of a tile. If the tile is half empty, the warps that are left use all of the cores. */
struct Part {
    Square squares[PANEL_SQUARES][WARP_SQUARES];

    DEVICE static int down()
    {
        return warp() % 2;
    }
    /* In squares of the tile. */
    DEVICE static int across(int j)
    {
        return warp() / 2 * WARP_SQUARES + j;
    }
};

template <Depth DEPTH> DEVICE void start_panels(Panel (&panels)[2], const Matrix &factor, int depth)
{
    EACH (i, 2)
        panels[i].start_loading<THREADS>(DEPTH == ALONG_ROWS ? factor.from(i * PANEL, depth)
                                                             : factor.from(depth, i * PANEL));
}

/* Adds to each warp's part the product of two factors, which begin at the tile's corner. Calls also(i, left)
 * with each square of the left one that the warp takes. */
template <DType T, Depth LEFT_DEPTH, Depth RIGHT_DEPTH, typename Also>
DEVICE void multiply(Part &part, const Matrix &left, const Matrix &right, Also also)
{
    Stage *stages = &shared_room<Stage>();
    int depth = LEFT_DEPTH == ALONG_ROWS ? left.columns : left.rows;
    bool idle = Part::down() * PANEL >= (LEFT_DEPTH == ALONG_ROWS ? left.rows : left.columns) ||
                Part::across(0) * SQUARE >= (RIGHT_DEPTH == ALONG_ROWS ? right.rows : right.columns);
    auto start_stage = [&](int turn) {
        if (turn * PANEL < depth) {
            start_panels<LEFT_DEPTH>(stages[turn % STAGES].left, left, turn * PANEL);
            start_panels<RIGHT_DEPTH>(stages[turn % STAGES].right, right, turn * PANEL);
        }
        copies_close();
    };
    EACH (turn, STAGES - 1)
        start_stage(turn);
    for (int turn = 0; turn * PANEL < depth; turn++) {
        copies_await<STAGES - 2>();
        __syncthreads();
        start_stage(turn + STAGES - 1);
        if (idle)
            continue;
        Stage &stage = stages[turn % STAGES];
        EACH (inner, PANEL_SQUARES) {
            Factor rights[WARP_SQUARES];
            EACH (j, WARP_SQUARES)
                rights[j] = stage.right[Part::across(0) / PANEL_SQUARES].factor<RIGHT, RIGHT_DEPTH>(
                    Part::across(j) % PANEL_SQUARES, inner);
            EACH (i, PANEL_SQUARES) {
                Factor factor = stage.left[Part::down()].factor<LEFT, LEFT_DEPTH>(i, inner);
                EACH (j, WARP_SQUARES)
                    part.squares[i][j].add_product<T>(factor, rights[j]);
                also(i, factor);
            }
        }
    }
}

Grid grid_of(dim3 blocks, int64_t depth)
{
    return {blocks, dim3(THREADS), std::min<size_t>(divide_up(depth, PANEL), STAGES) * sizeof(Stage)};
}

Matrix matrix_of(const Tensor *tensor)
{
    auto columns = static_cast<int>(tensor_channels(tensor));
    return {static_cast<uint16_t *>(tensor->data), columns, static_cast<int>(tensor_rows(tensor)), columns};
}

/* ---- Images: the convolution, and the gradient of its input ---- */

struct Images {
    Matrix source;
    Matrix weights;
    Matrix result;
    Tail tail;
};

/* A thread finishes one chunk in each of so many rows of the tile. */
constexpr int ROW_CHUNKS = TILE / CHUNK;
constexpr int ROW_HOP = THREADS / ROW_CHUNKS;
constexpr int OWN_ROWS = TILE / ROW_HOP;

/* Calls visit(i, row, column, at) for those that exist, with their places in the tile and in the result. */
template <typename Visit> DEVICE void visit_own(const Matrix &result, int top, int side, Visit visit)
{
    auto column = static_cast<int>(threadIdx.x % ROW_CHUNKS * CHUNK);
    EACH (i, OWN_ROWS) {
        int row = static_cast<int>(threadIdx.x / ROW_CHUNKS) + i * ROW_HOP;
        if (result.has(top + row, side + column))
            visit(i, row, column, int64_t{top + row} * result.stride + side + column);
    }
}

template <DType T, Depth WEIGHTS_DEPTH>
__global__ void __launch_bounds__(THREADS, 2) images_kernel(const __grid_constant__ Images images)
{
    using P = Pack<T>;
    const Tail &tail = images.tail;
    unsigned across = (images.result.columns + TILE - 1) / TILE;
    auto top = static_cast<int>(blockIdx.x / across * TILE);
    auto side = static_cast<int>(blockIdx.x % across * TILE);
    if (threadIdx.x % 4 == 0) /* one for each 64 bytes */
        visit_own(images.result, top, side, [&](int, int, int, int64_t at) {
            if (tail.residual)
                prefetch(static_cast<const uint16_t *>(tail.residual) + at);
            if (tail.activated)
                prefetch(static_cast<const uint16_t *>(tail.activated) + at);
        });

    Part part;
    EACH (j, WARP_SQUARES)
        EACH (value, Square::OWN) {
            int column = side + Part::across(j) * SQUARE + Square::column(value);
            float bias = tail.bias && column < images.result.columns ? tail.bias[column] : 0;
            EACH (i, PANEL_SQUARES)
                part.squares[i][j][value] = bias;
        }
    multiply<T, ALONG_ROWS, WEIGHTS_DEPTH>(part, images.source.from(top, 0),
                                           WEIGHTS_DEPTH == ALONG_ROWS ? images.weights.from(side, 0)
                                                                       : images.weights.from(0, side),
                                           [](int, const Factor &) {});

    /* By way of shared memory, so that whole rows are read and written together. */
    auto &tile = shared_room<Panel[2][2]>();
    __syncthreads();
    EACH (i, PANEL_SQUARES)
        EACH (j, WARP_SQUARES)
            tile[Part::down()][Part::across(0) / PANEL_SQUARES].put<T>(i, Part::across(j) % PANEL_SQUARES,
                                                                       part.squares[i][j]);
    TailRow<P> rows[OWN_ROWS] = {};
    visit_own(images.result, top, side, [&](int i, int, int, int64_t at) { rows[i] = tail.read<P>(at); });
    __syncthreads();
    visit_own(images.result, top, side, [&](int i, int row, int column, int64_t at) {
        Chunk sums = tile[row / PANEL][column / PANEL].chunk(row % PANEL, column % PANEL);
        store<P>(images.result.data, at, tail.finish(unpack_as<T>(sums), rows[i]));
    });
}

template <DType T> Status convolve_images(Backend *backend, const Call *call)
{
    bool forward = call->kind == CALL_CONV;
    Images images = {matrix_of(conv_operand(call, forward ? SIDE_X : SIDE_Y)),
                     matrix_of(conv_operand(call, SIDE_W)),
                     matrix_of(conv_operand(call, conv_result(call->kind))), tail_of(call)};
    int64_t tiles = divide_up(images.result.rows, TILE) * divide_up(images.result.columns, TILE);
    return launch(backend, forward ? images_kernel<T, ALONG_ROWS> : images_kernel<T, DOWN_COLUMNS>,
                  grid_of(dim3(static_cast<unsigned>(tiles)), images.source.columns), images);
}

/* ---- The gradient of the weights. Each slice of the rows leaves its part of dw and then of dbias. ---- */

struct Weights {
    Matrix dy;
    Matrix x;
    bool sums_dy;
    int slice_rows;
    float *partials;

    __host__ DEVICE int64_t weights() const
    {
        return int64_t{dy.columns} * x.columns;
    }
    __host__ DEVICE int64_t totals() const
    {
        return weights() + (sums_dy ? dy.columns : 0);
    }
    int64_t tiles() const
    {
        return divide_up(dy.columns, TILE) * divide_up(x.columns, TILE);
    }
    int64_t slices() const
    {
        return divide_up(dy.rows, slice_rows);
    }
};

template <DType T>
__global__ void __launch_bounds__(THREADS, 2) weights_kernel(const __grid_constant__ Weights in)
{
    unsigned across = (in.x.columns + TILE - 1) / TILE;
    auto top = static_cast<int>(blockIdx.x / across * TILE);
    auto side = static_cast<int>(blockIdx.x % across * TILE);
    int first = static_cast<int>(blockIdx.y) * in.slice_rows;
    Matrix dy = in.dy.from(first, top);
    Matrix x = in.x.from(first, side);
    dy.rows = x.rows = dy.rows < in.slice_rows ? dy.rows : in.slice_rows;

    /* The sums of dy are a product too. Square i goes by a factor whose column 2i is all ones. */
    Part part = {};
    Floats<4> sums = {};
    bool sums_dy = in.sums_dy && side == 0 && Part::across(0) == 0;
    multiply<T, DOWN_COLUMNS, DOWN_COLUMNS>(part, dy, x, [&](int i, const Factor &factor) {
        uint32_t ones = lane() / ROW_LANES == 2 * i ? round_pair<T>(1, 1) : 0;
        if (sums_dy)
            mma<T>(sums, factor.words, {ones, ones});
    });

    float *partials = in.partials + blockIdx.y * in.totals();
    top += Part::down() * PANEL;
    EACH (i, PANEL_SQUARES)
        EACH (j, WARP_SQUARES)
            EACH (pair, Square::OWN / 2) {
                int row = top + i * SQUARE + Square::row(2 * pair);
                int column = side + Part::across(j) * SQUARE + Square::column(2 * pair);
                Square &square = part.squares[i][j];
                if (row < in.dy.columns && column < in.x.columns)
                    store<Pack<DTYPE_F32, 2>>(partials, int64_t{row} * in.x.columns + column,
                                              {{square[2 * pair], square[2 * pair + 1]}});
            }
    EACH (half, 2) {
        int row = top + lane() % ROW_LANES * SQUARE + Square::row(2 * half);
        if (sums_dy && row < in.dy.columns)
            partials[in.weights() + row] = sums[2 * half];
    }
}

struct StoreBoth {
    StoreGradient dw;
    StoreGradient dbias;
    int64_t weights;

    DEVICE void operator()(int64_t i, float total) const
    {
        i < weights ? dw(i, total) : dbias(i - weights, total);
    }
};

/* As many blocks as run at once, unless each would have too little to do. */
Weights weights_of(Backend *backend, const Job *job)
{
    constexpr int64_t LEAST_PANELS = 4;
    const Call *call = &job->call;
    Weights weights = {matrix_of(conv_operand(call, SIDE_Y)), matrix_of(conv_operand(call, SIDE_X)),
                       tensor_present(&call->operands[CONV_BACKWARD_WEIGHTS_DBIAS]), 0,
                       static_cast<float *>(job->scratch)};
    int64_t slices = std::max<int64_t>(2 * gpu_of(backend)->multiprocessors / weights.tiles(), 1);
    int64_t panels = std::max(divide_up(divide_up(weights.dy.rows, PANEL), slices), LEAST_PANELS);
    weights.slice_rows = static_cast<int>(panels * PANEL);
    return weights;
}

template <DType T> Status sum_weights(Backend *backend, const Job *job)
{
    Weights weights = weights_of(backend, job);
    dim3 blocks(static_cast<unsigned>(weights.tiles()), static_cast<unsigned>(weights.slices()));
    TRY(launch(backend, weights_kernel<T>, grid_of(blocks, weights.slice_rows), weights));
    bool adds = job->call.params.conv.accumulate;
    return merge_slices(backend, weights.slices(), weights.totals(), weights.partials,
                        StoreBoth{{operand<float>(job, CONV_BACKWARD_WEIGHTS_DW), adds},
                                  {operand<float>(job, CONV_BACKWARD_WEIGHTS_DBIAS), adds},
                                  weights.weights()});
}

} // namespace

bool gpu_pointwise_takes(const Gpu *gpu, const Call *call)
{
    const Tensor *x = conv_operand(call, SIDE_X);
    return conv_is_pointwise(&call->params.conv) && has_panels(gpu, x->type) &&
           tensor_rows(x) <= INT32_MAX / 2 &&
           (tensor_channels(x) | tensor_channels(conv_operand(call, SIDE_Y))) % CHUNK == 0;
}

Status gpu_pointwise_prepare(Backend *backend, Job *job)
{
    if (job->call.kind == CALL_CONV_BACKWARD_WEIGHTS) {
        Weights weights = weights_of(backend, job);
        job->scratch_bytes = weights.slices() * weights.totals() * sizeof(float);
    }
    return STATUS_OK;
}

Status gpu_pointwise(Backend *backend, const Job *job)
{
    return with_narrow_type(conv_operand(&job->call, SIDE_X)->type, [&](auto pack) {
        constexpr DType T = decltype(pack)::TYPE;
        return job->call.kind == CALL_CONV_BACKWARD_WEIGHTS ? sum_weights<T>(backend, job)
                                                            : convolve_images<T>(backend, &job->call);
    });
}
