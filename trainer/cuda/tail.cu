/* What a library or a method leaves undone of a product, in a pass of its own. */
#include "trainer/cuda/tail.cuh"

#include "trainer/cuda/columns.cuh"

namespace
{

using TailPace = Pace<3, 2>;
using SumPace = Pace<4, 4>;

template <typename P>
__global__ void __launch_bounds__(THREADS, TailPace::RESIDENT)
    tail_kernel(Columns columns, void *y, Tail tail)
{
    struct Row {
        P sums;
        TailRow<P> rest;
    };
    Column<P> column(columns);
    if (!column.exists())
        return;
    Values<P> bias = tail.bias ? column.table_row(tail.bias, 0) : Values<P>{};
    column.template walk<TailPace>(
        UP,
        [&](int64_t at) {
            return Row{fetch<P>(y, at), tail.read<P>(at)};
        },
        [&](const Row &row, int64_t at) { store<P>(y, at, tail.finish(unpack(row.sums) + bias, row.rest)); });
}

Status apply_tail(Backend *backend, const Tensor *y, Tail tail)
{
    if (tail.empty())
        return STATUS_OK;
    return with_channels(y->type, tensor_channels(y), [&](auto pack) {
        Tiling tiling = tile<decltype(pack), TailPace>(backend, y);
        return launch(backend, tail_kernel<decltype(pack)>, tiling.grid, tiling.columns, y->data, tail);
    });
}

template <typename P>
__global__ void __launch_bounds__(THREADS, SumPace::RESIDENT)
    sum_kernel(Columns columns, const void *dy, float *partials)
{
    Column<P> column(columns);
    Values<P> sum = {};
    if (column.exists())
        column.template walk<SumPace>(
            UP, [&](int64_t at) { return fetch<P>(dy, at); },
            [&](const P &pack, int64_t) { sum = sum + unpack(pack); });
    column.contribute(sum.values, partials);
}

/* Calls function(kernel, tiling), if the gradient of a bias is wanted. */
template <typename Function> Status with_sum_kernel(Backend *backend, const Call *call, Function function)
{
    const Tensor *dy = &call->operands[CONV_BACKWARD_WEIGHTS_DY];
    if (call->kind != CALL_CONV_BACKWARD_WEIGHTS ||
        !tensor_present(&call->operands[CONV_BACKWARD_WEIGHTS_DBIAS]))
        return STATUS_OK;
    return with_channels(dy->type, tensor_channels(dy), [&](auto pack) {
        return function(sum_kernel<decltype(pack)>, tile<decltype(pack), SumPace>(backend, dy));
    });
}

} // namespace

Status gpu_finish_product(Backend *backend, const Tensor *y, const float *bias, Activation activation)
{
    return apply_tail(backend, y, {bias, nullptr, nullptr, activation});
}

Status gpu_finish_conv_prepare(Backend *backend, Job *job)
{
    return with_sum_kernel(backend, &job->call, [&](auto, const Tiling &tiling) {
        job->scratch_bytes = std::max<size_t>(job->scratch_bytes, tiling.partials() * sizeof(float));
        return STATUS_OK;
    });
}

Status gpu_finish_conv(Backend *backend, const Job *job)
{
    const Call *call = &job->call;
    if (call->kind != CALL_CONV_BACKWARD_WEIGHTS)
        return apply_tail(backend, conv_operand(call, conv_result(call->kind)), tail_of(call));
    auto *partials = static_cast<float *>(job->scratch);
    return with_sum_kernel(backend, call, [&](auto kernel, const Tiling &tiling) {
        TRY(launch(backend, kernel, tiling.grid, tiling.columns, operand(job, CONV_BACKWARD_WEIGHTS_DY),
                   partials));
        return merge_slices(
            backend, tiling, partials,
            StoreGradient{operand<float>(job, CONV_BACKWARD_WEIGHTS_DBIAS), call->params.conv.accumulate});
    });
}
