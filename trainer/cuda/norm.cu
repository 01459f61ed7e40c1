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

template <typename P> struct StoreMoments {
    Columns columns;
    const void *x;
    float *moments;
    NormLayer layer;

    DEVICE void operator()(int64_t channel, Moments total) const
    {
        total.mean += load<Single<P>>(x, channel)[0];
        total.count = static_cast<float>(columns.live_rows());
        if (layer.gamma)
            norm_follow_batch(&layer, channel, total);
        moments_store(moments, columns.channels, channel, total);
    }
};

/* A thread measures from the first value that it meets, so that nothing cancels. Partial means are relative
 * to the channel's value in row 0, so that their differences keep their bits however large the mean is. */
template <typename P>
__global__ void __launch_bounds__(THREADS, MomentsPace::RESIDENT)
    moments_kernel(const __grid_constant__ StoreMoments<P> finish, Moments *partials, int *tickets)
{
    const void *x = finish.x;
    Column<P> column(finish.columns);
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
    column.conclude(partials, tickets, finish);
}

template <typename P> Tiling moments_tiling(Backend *backend, const Job *job, Ending ending)
{
    return tile<P, MomentsPace>(backend, &job->call.operands[NORM_MOMENTS_X], live_count(&job->call),
                                ending.widest());
}

Status find_moments(Backend *backend, const Job *job, Ending ending)
{
    const Tensor *x = &job->call.operands[NORM_MOMENTS_X];
    auto *partials = static_cast<Moments *>(job->scratch);
    return with_channels(x->type, tensor_channels(x), [&](auto pack) {
        using P = decltype(pack);
        Tiling tiling = moments_tiling<P>(backend, job, ending);
        StoreMoments<P> finish = {tiling.columns, x->data, operand<float>(job, NORM_MOMENTS_MOMENTS),
                                  norm_layer(&job->call, NORM_MOMENTS_LAYER, job->call.params.norm)};
        TRY(launch(backend, moments_kernel<P>, tiling.grid, finish, partials, ending.tickets));
        return ending.tickets ? STATUS_OK : merge_slices(backend, tiling, partials, finish);
    });
}

__global__ void __launch_bounds__(THREADS) coefficients_kernel(NormTables tables)
{
    if (thread_index() < tables.channels)
        norm_coefficients(&tables, thread_index());
}

struct Affine {
    const void *x;
    const float *scale;
    const float *shift;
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
    Values<P> scale = column.table_row(affine.scale, 0);
    Values<P> shift = column.table_row(affine.shift, 0);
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

} // namespace

/* For either method, as narrower tiles never have more slices. */
Status gpu_norm_moments_prepare(Backend *backend, Job *job)
{
    const Tensor *x = &job->call.operands[NORM_MOMENTS_X];
    return with_channels(x->type, tensor_channels(x), [&](auto pack) {
        job->scratch_bytes = moments_tiling<decltype(pack)>(backend, job, {}).partials() * sizeof(Moments);
        return STATUS_OK;
    });
}

Status gpu_norm_moments(Backend *backend, const Job *job)
{
    return find_moments(backend, job, {});
}

Status gpu_norm_moments_at_once(Backend *backend, const Job *job)
{
    return find_moments(backend, job, {gpu_of(backend)->tickets});
}

/* Of this call, and of CALL_NORM_BACKWARD_SUMS. */
bool gpu_norm_at_once_takes(const Gpu *, const Call *call)
{
    return tensor_channels(&call->operands[0]) <= GPU_TICKETS * NARROW_PACKS;
}

Status gpu_norm_coefficients(Backend *backend, const Job *job)
{
    NormTables tables = norm_tables(&job->call);
    return launch(backend, coefficients_kernel, threads_for(tables.channels), tables);
}

Status gpu_norm_apply(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[NORM_APPLY_Y];
    const float *coefficients = operand<float>(job, NORM_APPLY_COEFFICIENTS);
    int64_t channels = tensor_channels(y);
    Affine affine = {operand(job, NORM_APPLY_X),
                     coefficients + COEFFICIENT_SCALE * channels,
                     coefficients + COEFFICIENT_SHIFT * channels,
                     operand(job, NORM_APPLY_RESIDUAL),
                     y->data,
                     job->call.params.norm.activation};
    return with_channels(y->type, channels, [&](auto pack) {
        Tiling tiling = tile<decltype(pack), ApplyPace>(backend, y, live_count(&job->call));
        return launch(backend, affine_kernel<decltype(pack)>, tiling.grid, tiling.columns, affine);
    });
}
