/* Layer norm. A warp makes all the passes over its row, which stays in the cache. The gradients of gamma and
 * beta are sums down the columns, and take a pass of their own. */
#include "trainer/cuda/layer_norm.cuh"

namespace
{

using SumsPace = Pace<4, 4>;

template <int N> using WidePack = Pack<DTYPE_F32, N>;

/* Calls `function` with an empty fp32 pack of the width in which rows are read. */
template <typename Function> Status with_width(const Job *job, Function function)
{
    using P = Pack<DTYPE_F32>;
    return tensor_channels(&job->call.operands[0]) % P::WIDTH == 0 ? function(P{}) : function(Single<P>{});
}

template <int N> DEVICE Floats<N> read_vector(const float *vector, int64_t column, float otherwise)
{
    return vector ? load<WidePack<N>>(vector, column) : repeat<N>(otherwise);
}

template <int N> struct Forward : LayerNormOperands {
    int64_t width;

    /* A lane reads only what it has written itself. */
    DEVICE Floats<N> read(int64_t at) const
    {
        return (sum.data ? sum : x).template read<N>(at);
    }

    /* Of function(element), over the row. */
    template <typename Function> DEVICE float mean_of(int64_t row, Function function) const
    {
        float total = 0;
        FOR_OWN (column, width, N) {
            Floats<N> values = read(row * width + column);
            EACH (i, N)
                total += function(values[i]);
        }
        return warp_total(total) / static_cast<float>(width);
    }

    DEVICE void operator()(int64_t row) const
    {
        FOR_OWN (column, sum.data ? width : 0, N) {
            int64_t at = row * width + column;
            sum.write(at, x.read<N>(at) + addend.read<N>(at));
        }
        float mean = mean_of(row, [](float value) { return value; });
        float variance = mean_of(row, [=](float value) { return (value - mean) * (value - mean); });
        float inverse_std = 1 / sqrtf(variance + epsilon);
        FOR_OWN (column, width, N) {
            Floats<N> values = read(row * width + column);
            Floats<N> scale = read_vector<N>(gamma, column, 1);
            Floats<N> shift = read_vector<N>(beta, column, 0);
            EACH (i, N)
                values[i] = norm_affine(norm_standardize(values[i], mean, inverse_std), scale[i], shift[i]);
            y.write(row * width + column, values);
        }
        if (statistics && lane() == 0) {
            statistics[row * ROW_STATISTICS + ROW_MEAN] = mean;
            statistics[row * ROW_STATISTICS + ROW_INVERSE_STD] = inverse_std;
        }
    }
};

/* ---- Backward ---- */

struct BackwardInputs : LayerNormGradientOperands {
    int64_t width;

    DEVICE float inverse_std(int64_t row) const
    {
        return statistics[row * ROW_STATISTICS + ROW_INVERSE_STD];
    }

    template <int N> DEVICE Floats<N> xhat(int64_t row, int64_t column) const
    {
        Floats<N> values = x.read<N>(row * width + column);
        EACH (i, N)
            values[i] =
                norm_standardize(values[i], statistics[row * ROW_STATISTICS + ROW_MEAN], inverse_std(row));
        return values;
    }
};

template <int N> struct InputGradient {
    BackwardInputs in;

    DEVICE Floats<N> dz(int64_t row, int64_t column) const
    {
        return in.dy.read<N>(row * in.width + column) * read_vector<N>(in.gamma, column, 1);
    }

    DEVICE void operator()(int64_t row) const
    {
        NormSums sums = {};
        FOR_OWN (column, in.width, N) {
            Floats<N> slopes = dz(row, column);
            Floats<N> xhat = in.xhat<N>(row, column);
            EACH (i, N)
                sums = merge(sums, {slopes[i], slopes[i] * xhat[i]});
        }
        float mean_dz = warp_total(sums.dz) / static_cast<float>(in.width);
        float mean_dz_xhat = warp_total(sums.dz_xhat) / static_cast<float>(in.width);
        FOR_OWN (column, in.width, N) {
            Floats<N> slopes = dz(row, column);
            Floats<N> xhat = in.xhat<N>(row, column);
            EACH (i, N)
                slopes[i] = norm_backward(slopes[i], xhat[i], in.inverse_std(row), mean_dz, mean_dz_xhat);
            int64_t at = row * in.width + column;
            in.dx.write(at, in.addend.data ? slopes + in.addend.read<N>(at) : slopes);
        }
    }
};

template <typename P>
__global__ void __launch_bounds__(THREADS, SumsPace::RESIDENT)
    sums_kernel(Columns columns, BackwardInputs in, NormSums *partials)
{
    Column<P> column(columns);
    NormSums own[P::WIDTH] = {};
    int64_t step = int64_t{gridDim.y} * blockDim.y;
    for (int64_t row = column.first_step(); column.exists() && row < columns.rows; row += step) {
        Values<P> dy = in.dy.read<P::WIDTH>(row * in.width + column.channel);
        Values<P> xhat = in.xhat<P::WIDTH>(row, column.channel);
        EACH (i, P::WIDTH)
            own[i] = merge(own[i], {dy[i], dy[i] * xhat[i]});
    }
    column.contribute(own, partials);
}

template <typename P> Tiling sums_tiling(Backend *backend, const Job *job)
{
    return tile<P, SumsPace>(backend, &job->call.operands[LAYER_NORM_BACKWARD_X]);
}

template <typename P> Status sum_columns(Backend *backend, const Job *job, const BackwardInputs &in)
{
    if (!in.sums.dgamma && !in.sums.dbeta)
        return STATUS_OK;
    Tiling tiling = sums_tiling<P>(backend, job);
    auto *partials = static_cast<NormSums *>(job->scratch);
    TRY(launch(backend, sums_kernel<P>, tiling.grid, tiling.columns, in, partials));
    return merge_slices(backend, tiling, partials, in.sums);
}

} // namespace

Status gpu_layer_norm(Backend *backend, const Job *job)
{
    const Tensor *x = &job->call.operands[LAYER_NORM_X];
    return with_width(job, [&](auto pack) {
        return launch_warps(backend, tensor_rows(x),
                            Forward<decltype(pack)::WIDTH>{layer_norm_operands(job), tensor_channels(x)});
    });
}

Status gpu_layer_norm_backward_prepare(Backend *backend, Job *job)
{
    return with_width(job, [&](auto pack) {
        job->scratch_bytes = sums_tiling<decltype(pack)>(backend, job).partials() * sizeof(NormSums);
        return STATUS_OK;
    });
}

/* The sums come first, as dx may lie over dy. */
Status gpu_layer_norm_backward(Backend *backend, const Job *job)
{
    const Tensor *x = &job->call.operands[LAYER_NORM_BACKWARD_X];
    BackwardInputs in = {layer_norm_gradient_operands(job), tensor_channels(x)};
    return with_width(job, [&](auto pack) {
        using P = decltype(pack);
        TRY(sum_columns<P>(backend, job, in));
        return launch_warps(backend, in.dx.data ? tensor_rows(x) : 0, InputGradient<P::WIDTH>{in});
    });
}
