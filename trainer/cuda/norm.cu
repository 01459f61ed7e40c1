/* Batch normalisation, forward: one pass for the statistics, and one that also adds and activates. */
#include "trainer/cuda/columns.cuh"

#include "trainer/calls/norm_maths.h"

DEVICE Moments merge(Moments a, Moments b)
{
    return moments_merge(a, b);
}

namespace
{

using MomentsPace = Pace<3, 6>;
using ApplyPace = Pace<3, 4>;

/* A thread measures from the first value that it meets, so that nothing cancels. Partial means are relative
 * to the channel's value in row 0, so that their differences keep their bits however large the mean is. */
template <typename P>
__global__ void __launch_bounds__(THREADS, MomentsPace::RESIDENT)
    moments_kernel(Columns columns, const void *x, Moments *partials)
{
    Column<P> column(columns);
    Moments own[P::WIDTH] = {};
    if (column.exists() && column.first_step() < column.all.rows) {
        Values<P> pivot = load<P>(x, column.element(UP, column.first_step()));
        Values<P> sum = {};
        Values<P> squares = {};
        int count = 0;
        column.template walk<MomentsPace>(
            UP, [&](int64_t at) { return fetch<P>(x, at); },
            [&](const P &pack, int64_t) {
                Values<P> values = unpack(pack);
                EACH (i, P::WIDTH) {
                    float distance = values[i] - pivot[i];
                    sum[i] += distance;
                    squares[i] += distance * distance;
                }
                count++;
            });
        Values<P> origin = load<P>(x, column.channel);
        EACH (i, P::WIDTH)
            own[i] = moments_about(pivot[i] - origin[i], sum[i], squares[i], static_cast<float>(count));
    }
    column.contribute(own, partials);
}

template <typename P> struct StoreMoments {
    Columns columns;
    const void *x;
    float *moments;

    DEVICE void operator()(int64_t channel, Moments total) const
    {
        total.mean += load<P>(x, channel)[0];
        total.count = static_cast<float>(columns.live_rows());
        moments_store(moments, columns.channels, channel, total);
    }
};

__global__ void __launch_bounds__(THREADS) coefficients_kernel(NormTables tables, int64_t *batches)
{
    int64_t channel = thread_index();
    if (channel < tables.channels)
        norm_coefficients(&tables, channel);
    if (channel == 0 && batches && tables.moments)
        ++*batches;
}

struct Affine {
    const void *x;
    const float *scale; /* absent: 1 */
    const float *shift; /* absent: 0 */
    const void *residual;
    void *y;
    Activation activation;
};

template <typename P>
__global__ void __launch_bounds__(THREADS, ApplyPace::RESIDENT) affine_kernel(Columns columns, Affine affine)
{
    struct Row {
        P x, residual;
    };
    Column<P> column(columns);
    if (!column.exists())
        return;
    Values<P> scale = affine.scale ? column.table_row(affine.scale, 0) : repeat<P::WIDTH>(1);
    Values<P> shift = affine.shift ? column.table_row(affine.shift, 0) : repeat<P::WIDTH>(0);
    column.template walk<ApplyPace>(
        DOWN,
        [&](int64_t at) {
            return Row{fetch<P>(affine.x, at), fetch_optional<P>(affine.residual, at)};
        },
        [&](const Row &row, int64_t at) {
            Values<P> values = unpack(row.x);
            EACH (i, P::WIDTH)
                values[i] = norm_affine(values[i], scale[i], shift[i]);
            store<P>(affine.y, at, activate(affine.activation, values + unpack(row.residual)));
        });
}

Status launch_affine(Backend *backend, const Tensor *y, Affine affine, const int32_t *live = nullptr)
{
    return with_channels(y->type, tensor_channels(y), [&](auto pack) {
        using P = decltype(pack);
        Tiling tiling = tile<P, ApplyPace>(backend, y, live);
        return launch(backend, affine_kernel<P>, tiling.grid, tiling.columns, affine);
    });
}

} // namespace

Status gpu_norm_moments_prepare(Backend *backend, Job *job)
{
    const Tensor *x = &job->call.operands[NORM_MOMENTS_X];
    return with_channels(x->type, tensor_channels(x), [&](auto pack) {
        job->scratch_bytes = tile<decltype(pack), MomentsPace>(backend, x).partials() * sizeof(Moments);
        return STATUS_OK;
    });
}

Status gpu_norm_moments(Backend *backend, const Job *job)
{
    const Tensor *x = &job->call.operands[NORM_MOMENTS_X];
    auto *partials = static_cast<Moments *>(job->scratch);
    return with_channels(x->type, tensor_channels(x), [&](auto pack) {
        using P = decltype(pack);
        Tiling tiling = tile<P, MomentsPace>(backend, x, live_count(&job->call));
        TRY(launch(backend, moments_kernel<P>, tiling.grid, tiling.columns, x->data, partials));
        return merge_slices(
            backend, tiling, partials,
            StoreMoments<Single<P>>{tiling.columns, x->data, operand<float>(job, NORM_MOMENTS_MOMENTS)});
    });
}

Status gpu_norm_coefficients(Backend *backend, const Job *job)
{
    NormTables tables = norm_tables(&job->call);
    return launch(backend, coefficients_kernel, threads_for(tables.channels), tables,
                  operand<int64_t>(job, NORM_COEFFICIENTS_BATCHES));
}

Status gpu_norm_apply(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[NORM_APPLY_Y];
    const float *coefficients = operand<float>(job, NORM_APPLY_COEFFICIENTS);
    int64_t channels = tensor_channels(y);
    return launch_affine(backend, y,
                         {operand(job, NORM_APPLY_X), coefficients + COEFFICIENT_SCALE * channels,
                          coefficients + COEFFICIENT_SHIFT * channels, operand(job, NORM_APPLY_RESIDUAL),
                          y->data, job->call.params.norm.activation},
                         live_count(&job->call));
}

Status gpu_finish_output(Backend *backend, const Tensor *y, const Tensor *bias, const Tensor *residual,
                         Activation activation)
{
    if (!tensor_present(bias) && !tensor_present(residual) && activation == ACTIVATION_NONE)
        return STATUS_OK;
    return launch_affine(
        backend, y,
        {y->data, nullptr, static_cast<const float *>(bias->data), residual->data, y->data, activation});
}
