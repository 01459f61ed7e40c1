/* What follows the sums of a product, on their way to memory. */
#ifndef TRAINER_CUDA_TAIL_CUH
#define TRAINER_CUDA_TAIL_CUH

#include "trainer/cuda/launch.cuh"

/* The operands of one pack. */
template <typename P> struct TailRow {
    P residual;
    P activated;
};

/* Any operand may be absent. */
struct Tail {
    const float *bias;
    const void *residual;
    const void *activated; /* given the activation's output, the tail applies its slope instead */
    Activation activation;

    bool empty() const
    {
        return !bias && !residual && !activated && activation == ACTIVATION_NONE;
    }

    template <typename P> DEVICE TailRow<P> read(int64_t at) const
    {
        return {fetch_optional<P>(residual, at), fetch_optional<P>(activated, at)};
    }

    /* Of sums that have their bias. */
    template <typename P> DEVICE Values<P> finish(Values<P> sums, const TailRow<P> &row) const
    {
        sums = sums + unpack(row.residual);
        return activated ? slope_from_output(activation, sums, unpack(row.activated))
                         : activate(activation, sums);
    }
};

/* Of a CALL_CONV or a CALL_CONV_BACKWARD_DATA. */
inline Tail tail_of(const Call *call)
{
    const Tensor *operands = call->operands;
    Activation activation = call->params.conv.activation;
    if (call->kind == CALL_CONV)
        return {static_cast<const float *>(operands[CONV_BIAS].data), operands[CONV_RESIDUAL].data, nullptr,
                activation};
    return {static_cast<const float *>(operands[CONV_BACKWARD_DATA_BIAS].data),
            operands[CONV_BACKWARD_DATA_RESIDUAL].data, operands[CONV_BACKWARD_DATA_ACTIVATED].data,
            activation};
}

#endif
