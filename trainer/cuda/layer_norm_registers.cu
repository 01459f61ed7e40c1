/* Layer norm in one pass each way. A team of lanes holds a row in its registers, and going back it keeps to
 * its columns from row to row, so that it can sum the gradients of gamma and beta too. */
#include "trainer/cuda/layer_norm.cuh"

namespace
{

using Quad = Pack<DTYPE_F32>;

constexpr int FEWEST_QUADS = 3; /* of a lane */
constexpr int MOST_QUADS = 8;

constexpr int resident_blocks(int quads)
{
    return quads <= 4 ? 2 : 1;
}

/* How the rows are shared out. */
struct Teams {
    int64_t rows;
    int width;
    int lanes; /* of a team: a power of two */

    DEVICE int column(int quad) const
    {
        return (quad * lanes + static_cast<int>(threadIdx.x & (lanes - 1))) * Quad::WIDTH;
    }

    DEVICE int64_t first_row() const
    {
        return int64_t{blockIdx.x} * (THREADS / lanes) + threadIdx.x / lanes;
    }

    DEVICE float mean(float own) const
    {
        return warp_total(own, lanes) / static_cast<float>(width);
    }
};

/* A lane's part of one row. Where the row has ended, or does not exist, it reads zeros and writes nothing. */
template <int QUADS> struct Part {
    const Teams &teams;
    int64_t row;

    DEVICE bool has(int quad) const
    {
        return row < teams.rows && teams.column(quad) < teams.width;
    }

    DEVICE int64_t at(int quad) const
    {
        return row * teams.width + teams.column(quad);
    }

    /* These two are apart so that the loads of all operands can be in flight together. */
    DEVICE void fetch(const Elements &from, Quad (&quads)[QUADS]) const
    {
        EACH (q, QUADS)
            quads[q] = from.data && has(q) ? from.fetch<Quad::WIDTH>(at(q)) : Quad{};
    }

    DEVICE void prefetch(const Elements &from) const
    {
        EACH (q, QUADS)
            if (from.data && has(q))
                ::prefetch(from.address(at(q)));
    }

    DEVICE Values<Quad> of_vector(const float *vector, int quad, float otherwise) const
    {
        return vector && has(quad) ? load<Quad>(vector, teams.column(quad)) : repeat<Quad::WIDTH>(otherwise);
    }
};

template <int QUADS>
__global__ void __launch_bounds__(THREADS, 2 * resident_blocks(QUADS))
    forward_kernel(const __grid_constant__ Teams teams, const __grid_constant__ LayerNormOperands in)
{
    Part<QUADS> part = {teams, teams.first_row()};
    Quad terms[2][QUADS];
    part.fetch(in.x, terms[0]);
    part.fetch(in.addend, terms[1]);
    Values<Quad> x[QUADS];
    float total = 0;
    EACH (q, QUADS) {
        x[q] = in.x.unpack(terms[0][q]);
        if (in.sum.data && part.has(q)) {
            x[q] = in.sum.rounded(x[q] + in.addend.unpack(terms[1][q]));
            in.sum.write(part.at(q), x[q]);
        }
        EACH (i, Quad::WIDTH)
            total += x[q][i];
    }
    float mean = teams.mean(total);
    float squares = 0;
    EACH (q, QUADS)
        EACH (i, Quad::WIDTH)
            squares += part.has(q) ? (x[q][i] - mean) * (x[q][i] - mean) : 0;
    float inverse_std = 1 / sqrtf(teams.mean(squares) + in.epsilon);

    EACH (q, QUADS) {
        Values<Quad> scale = part.of_vector(in.gamma, q, 1);
        Values<Quad> shift = part.of_vector(in.beta, q, 0);
        EACH (i, Quad::WIDTH)
            x[q][i] = norm_affine(norm_standardize(x[q][i], mean, inverse_std), scale[i], shift[i]);
        if (part.has(q))
            in.y.write(part.at(q), x[q]);
    }
    if (in.statistics && part.has(0) && teams.column(0) == 0)
        store<Pack<DTYPE_F32, ROW_STATISTICS>>(in.statistics, part.row * ROW_STATISTICS,
                                               {{mean, inverse_std}});
}

template <int QUADS>
DEVICE void take_back(Part<QUADS> part, const LayerNormGradientOperands &in,
                      NormSums (&columns)[QUADS][Quad::WIDTH])
{
    Quad fetched[3][QUADS];
    part.fetch(in.x, fetched[0]);
    part.fetch(in.dy, fetched[1]);
    part.fetch(in.addend, fetched[2]);
    Floats<ROW_STATISTICS> statistics = {};
    if (part.has(0))
        statistics = load<Pack<DTYPE_F32, ROW_STATISTICS>>(in.statistics, part.row * ROW_STATISTICS);

    Values<Quad> xhat[QUADS], dz[QUADS];
    NormSums sums = {};
    EACH (q, QUADS) {
        Values<Quad> dy = in.dy.unpack(fetched[1][q]);
        xhat[q] = in.x.unpack(fetched[0][q]);
        dz[q] = dy * part.of_vector(in.gamma, q, 1);
        EACH (i, Quad::WIDTH) {
            xhat[q][i] = norm_standardize(xhat[q][i], statistics[ROW_MEAN], statistics[ROW_INVERSE_STD]);
            columns[q][i] = merge(columns[q][i], {dy[i], dy[i] * xhat[q][i]});
            sums = merge(sums, {dz[q][i], dz[q][i] * xhat[q][i]});
        }
    }
    float mean_dz = part.teams.mean(sums.dz);
    float mean_dz_xhat = part.teams.mean(sums.dz_xhat);
    EACH (q, QUADS) {
        EACH (i, Quad::WIDTH)
            dz[q][i] =
                norm_backward(dz[q][i], xhat[q][i], statistics[ROW_INVERSE_STD], mean_dz, mean_dz_xhat);
        if (in.dx.data && part.has(q))
            in.dx.write(part.at(q), dz[q] + in.addend.unpack(fetched[2][q]));
    }
}

/* `partials` is [blocks, width], or NULL if nothing wants them. */
template <int QUADS>
__global__ void __launch_bounds__(THREADS, resident_blocks(QUADS))
    backward_kernel(const __grid_constant__ Teams teams, const __grid_constant__ LayerNormGradientOperands in,
                    NormSums *partials)
{
    NormSums columns[QUADS][Quad::WIDTH] = {};
    int64_t hop = int64_t{gridDim.x} * (THREADS / teams.lanes);
    for (int64_t passed = 0; passed < teams.rows; passed += hop) {
        Part<QUADS> next = {teams, passed + hop + teams.first_row()};
        next.prefetch(in.x);
        next.prefetch(in.dy);
        next.prefetch(in.addend);
        take_back<QUADS>({teams, passed + teams.first_row()}, in, columns);
    }
    if (!partials)
        return;

    __shared__ NormSums totals[THREADS * Quad::WIDTH];
    int run = teams.lanes * Quad::WIDTH; /* the columns that a team has of each quad */
    EACH (q, QUADS) {
        __syncthreads();
        EACH (i, Quad::WIDTH)
            totals[threadIdx.x * Quad::WIDTH + i] = columns[q][i];
        __syncthreads();
        int column = q * run + static_cast<int>(threadIdx.x);
        if (static_cast<int>(threadIdx.x) >= run || column >= teams.width)
            continue;
        NormSums total = {};
        for (unsigned i = threadIdx.x; i < THREADS * Quad::WIDTH; i += run)
            total = merge(total, totals[i]);
        partials[int64_t{blockIdx.x} * teams.width + column] = total;
    }
}

/* Calls function(teams, quads, blocks), with the blocks in which each team has one row. */
template <typename Function> Status with_teams(const Job *job, Function function)
{
    const Tensor *x = &job->call.operands[0];
    Teams teams = {tensor_rows(x), static_cast<int>(tensor_channels(x)), 1};
    auto quads = [&] { return divide_up(teams.width, teams.lanes * Quad::WIDTH); };
    while (quads() > FEWEST_QUADS + 1 && teams.lanes < LANES)
        teams.lanes *= 2;
    int64_t blocks = divide_up(teams.rows * teams.lanes, THREADS);
    return quads() <= FEWEST_QUADS ? function(teams, Constant<FEWEST_QUADS>{}, blocks)
           : quads() <= 4          ? function(teams, Constant<4>{}, blocks)
           : quads() <= 6          ? function(teams, Constant<6>{}, blocks)
                                   : function(teams, Constant<MOST_QUADS>{}, blocks);
}

int64_t walking_blocks(Backend *backend, int quads, int64_t blocks)
{
    return std::min<int64_t>(blocks, gpu_of(backend)->multiprocessors * resident_blocks(quads));
}

} // namespace

bool gpu_held_layer_norm_takes(const Gpu *, const Call *call)
{
    int64_t width = tensor_channels(&call->operands[0]);
    return width % Quad::WIDTH == 0 && width <= LANES * MOST_QUADS * Quad::WIDTH;
}

Status gpu_held_layer_norm(Backend *backend, const Job *job)
{
    return with_teams(job, [&](Teams teams, auto quads, int64_t blocks) {
        return launch(backend, forward_kernel<decltype(quads)::VALUE>, blocks_for(blocks), teams,
                      layer_norm_operands(job));
    });
}

Status gpu_held_layer_norm_backward_prepare(Backend *backend, Job *job)
{
    return with_teams(job, [&](Teams teams, auto quads, int64_t blocks) {
        job->scratch_bytes = walking_blocks(backend, quads.VALUE, blocks) * teams.width * sizeof(NormSums);
        return STATUS_OK;
    });
}

Status gpu_held_layer_norm_backward(Backend *backend, const Job *job)
{
    LayerNormGradientOperands in = layer_norm_gradient_operands(job);
    auto *partials = in.sums.dgamma || in.sums.dbeta ? static_cast<NormSums *>(job->scratch) : nullptr;
    return with_teams(job, [&](Teams teams, auto quads, int64_t all_blocks) {
        int64_t blocks = walking_blocks(backend, quads.VALUE, all_blocks);
        TRY(launch(backend, backward_kernel<decltype(quads)::VALUE>, blocks_for(blocks), teams, in,
                   partials));
        return partials ? merge_slices(backend, blocks, teams.width, partials, in.sums) : STATUS_OK;
    });
}
