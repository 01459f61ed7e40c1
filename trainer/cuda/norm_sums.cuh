/* The two sums that the gradient of any norm layer needs. */
#ifndef TRAINER_CUDA_NORM_SUMS_CUH
#define TRAINER_CUDA_NORM_SUMS_CUH

#include "trainer/cuda/columns.cuh"

struct NormSums {
    float dz;
    float dz_xhat;
};

DEVICE NormSums merge(NormSums a, NormSums b)
{
    return {a.dz + b.dz, a.dz_xhat + b.dz_xhat};
}

/* A Finish for those of a channel. Either gradient may be absent. */
struct StoreNormGradients {
    float *dgamma;
    float *dbeta;
    bool accumulate;

    DEVICE void operator()(int64_t channel, NormSums total) const
    {
        if (dgamma)
            dgamma[channel] = total.dz_xhat + (accumulate ? dgamma[channel] : 0);
        if (dbeta)
            dbeta[channel] = total.dz + (accumulate ? dbeta[channel] : 0);
    }
};

#endif
