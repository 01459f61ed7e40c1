/* Expressions the plain way: a thread takes one point at a time. */
#include "trainer/cuda/expression.cuh"

namespace
{

__global__ void __launch_bounds__(THREADS)
    points_kernel(const __grid_constant__ Call call, Deal deal, float *partials)
{
    __shared__ float terms[EXPRESSION_TERMS * THREADS];
    ExpressionTerms own = {terms + threadIdx.y * blockDim.x + threadIdx.x, THREADS};
    ExpressionPoint point = {deal.place(), deal.first_addend()};
    bool exists = point.place < deal.all_places;
    float total = 0;
    for (; exists && point.addend < deal.all_addends; point.addend += deal.hop())
        total += expression_evaluate(&call, point, own);

    total = deal.gather(total);
    if (!exists || deal.addend_in_block() > 0 || call.operands[EXPRESSION_SUM].type == DTYPE_NONE)
        return;
    if (deal.slices > 1)
        partials[blockIdx.y * deal.all_places + point.place] = total;
    else
        expression_close(&call, point.place, total);
}

} // namespace

Status gpu_expression_prepare(Backend *, Job *job)
{
    job->scratch_bytes =
        expression_deal(&job->call, 1).slices > 1 ? expression_partial_bytes(&job->call, 1) : 0;
    return STATUS_OK;
}

Status gpu_expression(Backend *backend, const Job *job)
{
    Deal deal = expression_deal(&job->call, 1);
    TRY(launch(backend, points_kernel, grid_of(deal), job->call, deal, static_cast<float *>(job->scratch)));
    return deal.slices > 1 ? expression_close_sum(backend, job, deal) : STATUS_OK;
}
