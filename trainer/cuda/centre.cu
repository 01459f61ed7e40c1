/* CenterNet's losses. */
#include "trainer/cuda/launch.cuh"

#include "trainer/calls/centre.h"

namespace
{

struct CentreLoss {
    const float *logits;
    const float *targets;
    const float *census;
    float *loss;
    float *slope;
    int channels;
    CentreParams params;

    template <typename P> DEVICE void at(int64_t i) const
    {
        float scale = centre_scale(census);
        CentreTerm term = i % channels < params.heat_channels
                              ? focal_term(params, logits[i], targets[i], scale)
                              : distance_term(params, logits[i], targets[i], scale);
        loss[i] = term.loss;
        if (slope)
            slope[i] = term.slope;
    }
};

} // namespace

Status gpu_centre_loss(Backend *backend, const Job *job)
{
    const Tensor *logits = &job->call.operands[CENTRE_LOSS_LOGITS];
    CentreLoss in = {operand<float>(job, CENTRE_LOSS_LOGITS),
                     operand<float>(job, CENTRE_LOSS_TARGETS),
                     operand<float>(job, CENTRE_LOSS_CENSUS),
                     operand<float>(job, CENTRE_LOSS_LOSS),
                     operand<float>(job, CENTRE_LOSS_SLOPE),
                     static_cast<int>(tensor_channels(logits)),
                     job->call.params.centre};
    return launch_singly(backend, tensor_count(logits), in);
}
