/* Expressions the plain way: a thread takes one point at a time. */
#include "trainer/cuda/expression.cuh"

namespace
{

__global__ void __launch_bounds__(THREADS)
    points_kernel(const __grid_constant__ Call call, Deal deal, float *partials)
{
    __shared__ float terms[EXPRESSION_TERMS * THREADS];
    ExpressionTerms own = {terms + threadIdx.y * blockDim.x + threadIdx.x, THREADS};
    ExpressionPoint point = deal.first();
    bool exists = point.place < deal.extent.place;
    float total = 0;
    for (; exists && point.addend < deal.extent.addend; point.addend += deal.hop())
        total += expression_evaluate(&call, point, own);

    total = deal.gather(total);
    if (!exists || deal.addend_in_block() > 0 || call.operands[EXPRESSION_SUM].type == DTYPE_NONE)
        return;
    if (deal.slices > 1)
        partials[blockIdx.y * deal.extent.place + point.place] = total;
    else
        expression_close(&call, point.place, total);
}

} // namespace

Status gpu_expression_prepare(Backend *, Job *job)
{
    Deal deal(&job->call, expression_extent(&job->call));
    job->scratch_bytes = deal.slices > 1 ? deal.slices * deal.extent.place * sizeof(float) : 0;
    return STATUS_OK;
}

Status gpu_expression(Backend *backend, const Job *job)
{
    Deal deal(&job->call, expression_extent(&job->call));
    auto *partials = static_cast<float *>(job->scratch);
    TRY(launch(backend, points_kernel, deal.grid(), job->call, deal, partials));
    if (deal.slices == 1)
        return STATUS_OK;
    return merge_slices(backend, deal.slices, deal.extent.place, partials, CloseSum{job->call});
}
