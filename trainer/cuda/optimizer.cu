/* The update: the gradient's norm, the decision that follows from it, and one launch over all weights. */
#include "trainer/cuda/launch.cuh"

#include "trainer/calls/optimizer_maths.h"

namespace
{

using Quad = Pack<DTYPE_F32>;

constexpr int64_t MAX_PARTIALS = 1024;
constexpr int64_t ELEMENTS_PER_BLOCK = THREADS * Quad::WIDTH * 8; /* at the least */

int64_t partial_count(const Job *job)
{
    int64_t blocks = divide_up(tensor_count(&job->call.operands[SUM_SQUARES_X]), ELEMENTS_PER_BLOCK);
    return std::clamp<int64_t>(blocks, 1, MAX_PARTIALS);
}

/* Leaves each block's sum of the elements, or of their squares. */
template <bool SQUARE>
__global__ void __launch_bounds__(THREADS) sum_kernel(const float *x, int64_t count, float *sums)
{
    int64_t stride = static_cast<int64_t>(gridDim.x) * THREADS * Quad::WIDTH;
    int64_t at = thread_index() * Quad::WIDTH;
    Values<Quad> lanes = {};
    for (; at + Quad::WIDTH <= count; at += stride) {
        Values<Quad> values = load<Quad>(x, at);
        lanes = lanes + (SQUARE ? values * values : values);
    }
    for (; at < count; at++) /* one thread meets the last, incomplete pack */
        lanes[0] += SQUARE ? x[at] * x[at] : x[at];
    float total = merge_block((lanes[0] + lanes[1]) + (lanes[2] + lanes[3]));
    if (threadIdx.x == 0)
        sums[blockIdx.x] = total;
}

__global__ void control_kernel(const __grid_constant__ OptimizerParams params, StepState state)
{
    step_control(&params, state);
}

struct Optimize {
    const float *gradients;
    const uint8_t *groups;
    const float *terms;
    const float *control;
    float *weights;
    float *slot_1;
    float *slot_2;
    float *ema;
    OptimizerParams params;

    template <typename P> DEVICE void at(int64_t i) const
    {
        if (control[CONTROL_SKIP] != 0)
            return;
        Values<P> gradient = load<P>(gradients, i);
        Values<P> weight = load<P>(weights, i);
        Values<P> first = unpack(fetch_optional<P>(slot_1, i));
        Values<P> second = unpack(fetch_optional<P>(slot_2, i));
        Values<P> average = unpack(fetch_optional<P>(ema, i));
        Update update = update_for_group(&params, control, terms, groups[i / OPTIMIZER_CHUNK]);
        EACH (j, P::WIDTH) {
            if (params.kind != OPTIMIZER_SGD)
                weight[j] = update_adam(update, weight[j], gradient[j], &first[j], &second[j]);
            else if (slot_1)
                weight[j] = update_momentum(update, weight[j], gradient[j], &first[j]);
            else
                weight[j] = update_sgd(update, weight[j], gradient[j]);
            average[j] = update_average(average[j], weight[j], params.ema_decay);
        }
        store<P>(weights, i, weight);
        if (slot_1)
            store<P>(slot_1, i, first);
        if (slot_2)
            store<P>(slot_2, i, second);
        if (ema)
            store<P>(ema, i, average);
    }
};

} // namespace

Status gpu_sum_squares_prepare(Backend *, Job *job)
{
    job->scratch_bytes = partial_count(job) * sizeof(float);
    return STATUS_OK;
}

Status gpu_sum_squares(Backend *backend, const Job *job)
{
    auto *partials = static_cast<float *>(job->scratch);
    int64_t blocks = partial_count(job);
    TRY(launch(backend, sum_kernel<true>, blocks_for(blocks), operand<float>(job, SUM_SQUARES_X),
               tensor_count(&job->call.operands[SUM_SQUARES_X]), partials));
    return launch(backend, sum_kernel<false>, blocks_for(1), partials, blocks,
                  operand<float>(job, SUM_SQUARES_Y));
}

Status gpu_step_control(Backend *backend, const Job *job)
{
    return launch(backend, control_kernel, {dim3(1), dim3(1)}, job->call.params.optimizer,
                  step_state(&job->call));
}

Status gpu_optimize(Backend *backend, const Job *job)
{
    return launch_each<Quad>(
        backend, tensor_count(&job->call.operands[OPTIMIZE_WEIGHTS]),
        Optimize{operand<float>(job, OPTIMIZE_GRADIENTS), operand<uint8_t>(job, OPTIMIZE_GROUPS),
                 operand<float>(job, OPTIMIZE_TERMS), operand<float>(job, OPTIMIZE_CONTROL),
                 operand<float>(job, OPTIMIZE_WEIGHTS), operand<float>(job, OPTIMIZE_SLOT_1),
                 operand<float>(job, OPTIMIZE_SLOT_2), operand<float>(job, OPTIMIZE_EMA),
                 job->call.params.optimizer});
}
