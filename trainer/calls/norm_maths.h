/* Batch normalisation for one channel or one element. */
#ifndef TRAINER_CALLS_NORM_MATHS_H
#define TRAINER_CALLS_NORM_MATHS_H

#include <math.h>

#include "trainer/calls/calls.h"

typedef struct {
    float mean;
    float m2;
    float count;
} Moments;

/* The moments of `count` > 0 values, from the sum of their distances to `pivot` and of the squares of those.
 * Nothing cancels as long as the pivot is within a few deviations of the mean. */
PORTABLE Moments moments_about(float pivot, float sum, float squares, float count)
{
    float offset = sum / count;
    float m2 = squares - sum * offset;
    Moments moments = {pivot + offset, m2 < 0 ? 0 : m2, count};
    return moments;
}

/* The moments of two sets together (Chan, Golub and LeVeque). Either may be empty, and is then all zero. */
PORTABLE Moments moments_merge(Moments a, Moments b)
{
    float count = a.count + b.count;
    float share = b.count / (count > 0 ? count : 1);
    float gap = b.mean - a.mean;
    Moments merged = {a.mean + gap * share, a.m2 + b.m2 + gap * (gap * a.count * share), count};
    return merged;
}

/* `table` is [MOMENT_ROWS, channels]. */
PORTABLE Moments moments_load(const float *table, int64_t channels, int64_t c)
{
    Moments moments = {table[MOMENT_MEAN * channels + c], table[MOMENT_M2 * channels + c],
                       table[MOMENT_COUNT * channels + c]};
    return moments;
}

PORTABLE void moments_store(float *table, int64_t channels, int64_t c, Moments moments)
{
    table[MOMENT_MEAN * channels + c] = moments.mean;
    table[MOMENT_M2 * channels + c] = moments.m2;
    table[MOMENT_COUNT * channels + c] = moments.count;
}

/* The operands of CALL_NORM_COEFFICIENTS, but for the batch count. */
typedef struct {
    const float *moments; /* NULL: use the running statistics */
    const float *gamma;
    const float *beta;
    float *running_mean;
    float *running_var;
    float *coefficients;
    int64_t ranks;
    int64_t channels;
    NormParams params;
} NormTables;

static inline NormTables norm_tables(const Call *call)
{
    const Tensor *operands = call->operands;
    int64_t channels = tensor_count(&operands[NORM_COEFFICIENTS_GAMMA]);
    NormTables tables = {
        (const float *)operands[NORM_COEFFICIENTS_MOMENTS].data,
        (const float *)operands[NORM_COEFFICIENTS_GAMMA].data,
        (const float *)operands[NORM_COEFFICIENTS_BETA].data,
        (float *)operands[NORM_COEFFICIENTS_RUNNING_MEAN].data,
        (float *)operands[NORM_COEFFICIENTS_RUNNING_VAR].data,
        (float *)operands[NORM_COEFFICIENTS_COEFFICIENTS].data,
        tensor_count(&operands[NORM_COEFFICIENTS_MOMENTS]) / (MOMENT_ROWS * channels),
        channels,
        call->params.norm,
    };
    return tables;
}

/* All of CALL_NORM_COEFFICIENTS for channel c. */
PORTABLE void norm_coefficients(const NormTables *tables, int64_t c)
{
    int64_t channels = tables->channels;
    float mean = tables->running_mean[c];
    float variance = tables->running_var[c];
    float inverse_count = 0;
    if (tables->moments) {
        Moments all = moments_load(tables->moments, channels, c);
        for (int64_t rank = 1; rank < tables->ranks; rank++)
            all = moments_merge(all,
                                moments_load(tables->moments + rank * MOMENT_ROWS * channels, channels, c));
        float momentum = tables->params.momentum;
        float unbiased = all.m2 / (all.count > 1 ? all.count - 1 : 1);
        tables->running_mean[c] = (1 - momentum) * mean + momentum * all.mean;
        tables->running_var[c] = (1 - momentum) * variance + momentum * unbiased;
        mean = all.mean;
        variance = all.m2 / all.count;
        inverse_count = 1 / all.count;
    }
    float inverse_std = 1 / sqrtf(variance + tables->params.epsilon);
    float scale = tables->gamma[c] * inverse_std;
    tables->coefficients[COEFFICIENT_MEAN * channels + c] = mean;
    tables->coefficients[COEFFICIENT_INVERSE_STD * channels + c] = inverse_std;
    tables->coefficients[COEFFICIENT_SCALE * channels + c] = scale;
    tables->coefficients[COEFFICIENT_SHIFT * channels + c] = tables->beta[c] - mean * scale;
    tables->coefficients[COEFFICIENT_INVERSE_COUNT * channels + c] = inverse_count;
}

/* The input of the activation. The backward pass computes it again, and must get the same sign. */
PORTABLE float norm_affine(float x, float scale, float shift)
{
    return x * scale + shift;
}

PORTABLE float norm_standardize(float x, float mean, float inverse_std)
{
    return (x - mean) * inverse_std;
}

/* dx, where mean_dz and mean_dz_xhat are the rows of `sums` times the inverse count. */
PORTABLE float norm_backward(float dz, float xhat, float scale, float mean_dz, float mean_dz_xhat)
{
    return scale * (dz - (mean_dz + xhat * mean_dz_xhat));
}

#endif
