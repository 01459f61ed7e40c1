/* Sums over the positions of each sample and channel, and their backward. */
#include "trainer/cuda/columns.cuh"

namespace
{

using SpatialPace = Pace<3, 4>;

template <typename P>
__global__ void __launch_bounds__(THREADS, SpatialPace::RESIDENT)
    sum_kernel(Columns columns, const void *x, const void *other, float *partials)
{
    struct Row {
        P x, other;
    };
    Column<P> column(columns);
    Values<P> own = {};
    if (column.exists())
        column.template walk<SpatialPace>(
            UP,
            [&](int64_t at) {
                return Row{fetch<P>(x, at), fetch_optional<P>(other, at)};
            },
            [&](const Row &row, int64_t) {
                own = own + (other ? unpack(row.x) * unpack(row.other) : unpack(row.x));
            });
    column.contribute(own.values, partials);
}

template <typename P> struct StoreSum {
    void *y;
    SpatialParams params;

    DEVICE void operator()(int64_t index, float total) const
    {
        store<P>(y, index, {{params.scale * total + (params.accumulate ? load<P>(y, index)[0] : 0)}});
    }
};

struct ScaleOperands {
    const void *factor;
    const void *x;
    void *y;
    float scale;
    bool wide_factor;
};

template <typename P>
__global__ void __launch_bounds__(THREADS, SpatialPace::RESIDENT)
    scale_kernel(Columns columns, ScaleOperands in)
{
    Column<P> column(columns);
    if (!column.exists())
        return;
    int64_t index = column.sample * columns.channels + column.channel;
    Values<P> factor = in.wide_factor ? load<Wide<P>>(in.factor, index) : load<P>(in.factor, index);
    factor = factor * repeat<P::WIDTH>(in.scale);
    column.template walk<SpatialPace>(
        DOWN, [&](int64_t at) { return fetch_optional<P>(in.x, at); },
        [&](const P &x, int64_t at) { store<P>(in.y, at, in.x ? factor * unpack(x) : factor); });
}

/* Calls function(pack, tiling) for the job's large operand. */
template <typename Function>
Status with_tiling(Backend *backend, const Job *job, int large, Function function)
{
    const SpatialParams *params = &job->call.params.spatial;
    return with_channels(job->call.operands[large].type, params->c, [&](auto pack) {
        return function(pack, tile<decltype(pack), SpatialPace>(backend, params->n, params->s, params->c));
    });
}

} // namespace

Status gpu_spatial_sum_prepare(Backend *backend, Job *job)
{
    return with_tiling(backend, job, SPATIAL_SUM_X, [&](auto, const Tiling &tiling) {
        job->scratch_bytes = tiling.partials() * sizeof(float);
        return STATUS_OK;
    });
}

Status gpu_spatial_sum(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SPATIAL_SUM_Y];
    auto *partials = static_cast<float *>(job->scratch);
    return with_tiling(backend, job, SPATIAL_SUM_X, [&](auto pack, const Tiling &tiling) {
        TRY(launch(backend, sum_kernel<decltype(pack)>, tiling.grid, tiling.columns,
                   operand(job, SPATIAL_SUM_X), operand(job, SPATIAL_SUM_OTHER), partials));
        return with_type(y->type, [&](auto output) {
            return merge_slices(backend, tiling, partials,
                                StoreSum<Single<decltype(output)>>{y->data, job->call.params.spatial});
        });
    });
}

Status gpu_spatial_scale(Backend *backend, const Job *job)
{
    const Tensor *factor = &job->call.operands[SPATIAL_SCALE_FACTOR];
    ScaleOperands in = {factor->data, operand(job, SPATIAL_SCALE_X), operand(job, SPATIAL_SCALE_Y),
                        job->call.params.spatial.scale, factor->type == DTYPE_F32};
    return with_tiling(backend, job, SPATIAL_SCALE_Y, [&](auto pack, const Tiling &tiling) {
        return launch(backend, scale_kernel<decltype(pack)>, tiling.grid, tiling.columns, in);
    });
}
