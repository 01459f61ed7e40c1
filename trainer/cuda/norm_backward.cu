/* Batch normalisation, backward: one pass that joins gradients, undoes the activation and sums, and one for
 * dx. */
#include "trainer/cuda/norm_sums.cuh"

#include "trainer/calls/norm_maths.h"

namespace
{

/* After a residual a row has four inputs, not two, and half as many rows fit the registers. */
template <bool JOINED> using SumsPace = Pace<2, JOINED ? 2 : 4>;
using ApplyPace = Pace<2, 4>;

template <typename P> struct Coefficients {
    Values<P> mean, inverse_std, scale, shift;

    DEVICE Coefficients(const Column<P> &column, const float *table)
        : mean(column.table_row(table, COEFFICIENT_MEAN)),
          inverse_std(column.table_row(table, COEFFICIENT_INVERSE_STD)),
          scale(column.table_row(table, COEFFICIENT_SCALE)), shift(column.table_row(table, COEFFICIENT_SHIFT))
    {
    }

    DEVICE Values<P> through_activation(Activation activation, const Values<P> &dy, Values<P> x) const
    {
        EACH (i, P::WIDTH)
            x[i] = norm_affine(x[i], scale[i], shift[i]);
        return slope_from_input(activation, dy, x);
    }

    DEVICE float standardize(const Values<P> &x, int i) const
    {
        return norm_standardize(x[i], mean[i], inverse_std[i]);
    }
};

struct SumsOperands {
    const void *dy;
    const void *dy2;
    const void *x;
    const void *y;
    const float *coefficients;
    void *dz;
    Activation activation;
};

struct StoreSums {
    float *sums;
    int64_t channels;
    StoreNormGradients gradients;

    DEVICE void operator()(int64_t channel, NormSums total) const
    {
        sums[SUM_DZ * channels + channel] = total.dz;
        sums[SUM_DZ_XHAT * channels + channel] = total.dz_xhat;
        gradients(channel, total);
    }
};

template <typename P, bool JOINED>
__global__ void __launch_bounds__(THREADS, SumsPace<JOINED>::RESIDENT)
    sums_kernel(Columns columns, SumsOperands in, NormSums *partials, int *tickets, StoreSums finish)
{
    struct Row {
        P dy, x, dy2, y;
    };
    Column<P> column(columns);
    NormSums own[P::WIDTH] = {};
    if (column.exists()) {
        Coefficients<P> coefficients(column, in.coefficients);
        column.template walk<SumsPace<JOINED>>(
            UP,
            [&](int64_t at) {
                return Row{fetch<P>(in.dy, at), fetch<P>(in.x, at),
                           JOINED ? fetch_optional<P>(in.dy2, at) : P{},
                           JOINED ? fetch_optional<P>(in.y, at) : P{}};
            },
            [&](const Row &row, int64_t at) {
                Values<P> x = unpack(row.x);
                Values<P> dy = JOINED ? unpack(row.dy) + unpack(row.dy2) : unpack(row.dy);
                Values<P> dz = JOINED && in.y ? slope_from_output(in.activation, dy, unpack(row.y))
                                              : coefficients.through_activation(in.activation, dy, x);
                EACH (i, P::WIDTH)
                    own[i] = merge(own[i], {dz[i], dz[i] * coefficients.standardize(x, i)});
                if (in.dz)
                    store<P>(in.dz, at, dz);
            });
    }
    column.contribute(own, partials);
    column.conclude(partials, tickets, finish);
}

/* Calls function(kernel, tiling) for the instance that suits the job. */
template <typename Function>
Status with_sums_kernel(Backend *backend, const Job *job, Ending ending, Function function)
{
    const Tensor *operands = job->call.operands;
    const Tensor *x = &operands[NORM_SUMS_X];
    bool joined = tensor_present(&operands[NORM_SUMS_DY2]) || tensor_present(&operands[NORM_SUMS_Y]);
    return with_channels(x->type, tensor_channels(x), [&](auto pack) {
        using P = decltype(pack);
        return joined
                   ? function(sums_kernel<P, true>,
                              tile<P, SumsPace<true>>(backend, x, live_count(&job->call), ending.widest()))
                   : function(sums_kernel<P, false>,
                              tile<P, SumsPace<false>>(backend, x, live_count(&job->call), ending.widest()));
    });
}

Status find_sums(Backend *backend, const Job *job, Ending ending)
{
    const NormParams *params = &job->call.params.norm;
    SumsOperands in = {operand(job, NORM_SUMS_DY),
                       operand(job, NORM_SUMS_DY2),
                       operand(job, NORM_SUMS_X),
                       operand(job, NORM_SUMS_Y),
                       operand<float>(job, NORM_SUMS_COEFFICIENTS),
                       operand(job, NORM_SUMS_DZ),
                       params->activation};
    auto *partials = static_cast<NormSums *>(job->scratch);
    StoreSums finish = {
        operand<float>(job, NORM_SUMS_SUMS),
        tensor_channels(&job->call.operands[NORM_SUMS_X]),
        {operand<float>(job, NORM_SUMS_DGAMMA), operand<float>(job, NORM_SUMS_DBETA), params->accumulate}};
    return with_sums_kernel(backend, job, ending, [&](auto kernel, const Tiling &tiling) {
        TRY(launch(backend, kernel, tiling.grid, tiling.columns, in, partials, ending.tickets, finish));
        return ending.tickets ? STATUS_OK : merge_slices(backend, tiling, partials, finish);
    });
}

struct ApplyOperands {
    const void *dy;
    const void *x;
    const float *coefficients;
    const float *sums;
    void *dx;
    Activation activation;
};

template <typename P>
__global__ void __launch_bounds__(THREADS, ApplyPace::RESIDENT)
    apply_kernel(Columns columns, ApplyOperands in)
{
    struct Row {
        P dy, x;
    };
    Column<P> column(columns);
    if (!column.exists())
        return;
    Coefficients<P> coefficients(column, in.coefficients);
    Values<P> inverse_count = column.table_row(in.coefficients, COEFFICIENT_INVERSE_COUNT);
    Values<P> mean_dz = column.table_row(in.sums, SUM_DZ) * inverse_count;
    Values<P> mean_dz_xhat = column.table_row(in.sums, SUM_DZ_XHAT) * inverse_count;
    column.template walk<ApplyPace>(
        DOWN,
        [&](int64_t at) {
            return Row{fetch<P>(in.dy, at), fetch<P>(in.x, at)};
        },
        [&](const Row &row, int64_t at) {
            Values<P> x = unpack(row.x);
            Values<P> dx = coefficients.through_activation(in.activation, unpack(row.dy), x);
            EACH (i, P::WIDTH)
                dx[i] = norm_backward(dx[i], coefficients.standardize(x, i), coefficients.scale[i],
                                      mean_dz[i], mean_dz_xhat[i]);
            store<P>(in.dx, at, dx);
        });
}

} // namespace

Status gpu_norm_backward_sums_prepare(Backend *backend, Job *job)
{
    return with_sums_kernel(backend, job, {}, [&](auto, const Tiling &tiling) {
        job->scratch_bytes = tiling.partials() * sizeof(NormSums);
        return STATUS_OK;
    });
}

Status gpu_norm_backward_sums(Backend *backend, const Job *job)
{
    return find_sums(backend, job, {});
}

Status gpu_norm_backward_sums_at_once(Backend *backend, const Job *job)
{
    return find_sums(backend, job, {gpu_of(backend)->tickets});
}

Status gpu_norm_backward_apply(Backend *backend, const Job *job)
{
    const Tensor *dx = &job->call.operands[NORM_BACKWARD_DX];
    ApplyOperands in = {operand(job, NORM_BACKWARD_DY),
                        operand(job, NORM_BACKWARD_X),
                        operand<float>(job, NORM_BACKWARD_COEFFICIENTS),
                        operand<float>(job, NORM_BACKWARD_SUMS),
                        dx->data,
                        job->call.params.norm.activation};
    return with_channels(dx->type, tensor_channels(dx), [&](auto pack) {
        using P = decltype(pack);
        Tiling tiling = tile<P, ApplyPace>(backend, dx, live_count(&job->call));
        return launch(backend, apply_kernel<P>, tiling.grid, tiling.columns, in);
    });
}
