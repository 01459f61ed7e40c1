/* The operands of layer norm, as the kernels of either method take them. */
#ifndef TRAINER_CUDA_LAYER_NORM_CUH
#define TRAINER_CUDA_LAYER_NORM_CUH

#include "trainer/cuda/norm_sums.cuh"
#include "trainer/cuda/rows.cuh"

#include "trainer/calls/norm_maths.h"

struct LayerNormOperands {
    Elements x, addend, sum, y;
    const float *gamma;
    const float *beta;
    float *statistics;
    float epsilon;
};

inline LayerNormOperands layer_norm_operands(const Job *job)
{
    return {elements_of(job, LAYER_NORM_X),
            elements_of(job, LAYER_NORM_ADDEND),
            elements_of(job, LAYER_NORM_SUM),
            elements_of(job, LAYER_NORM_Y),
            operand<float>(job, LAYER_NORM_GAMMA),
            operand<float>(job, LAYER_NORM_BETA),
            operand<float>(job, LAYER_NORM_STATISTICS),
            job->call.params.layer_norm.epsilon};
}

struct LayerNormGradientOperands {
    Elements dy, x, addend, dx;
    const float *gamma;
    const float *statistics;
    StoreNormGradients sums;
};

inline LayerNormGradientOperands layer_norm_gradient_operands(const Job *job)
{
    return {elements_of(job, LAYER_NORM_BACKWARD_DY),
            elements_of(job, LAYER_NORM_BACKWARD_X),
            elements_of(job, LAYER_NORM_BACKWARD_ADDEND),
            elements_of(job, LAYER_NORM_BACKWARD_DX),
            operand<float>(job, LAYER_NORM_BACKWARD_GAMMA),
            operand<float>(job, LAYER_NORM_BACKWARD_STATISTICS),
            {operand<float>(job, LAYER_NORM_BACKWARD_DGAMMA), operand<float>(job, LAYER_NORM_BACKWARD_DBETA),
             job->call.params.layer_norm.accumulate}};
}

#endif
