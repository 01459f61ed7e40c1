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

/* A call's run of those operands. They are all NULL if it has none. */
typedef struct {
    const float *gamma;
    const float *beta;
    float *running_mean;
    float *running_var;
    int64_t *batches;
    float *coefficients;
    int64_t channels;
    NormParams params;
} NormLayer;

PORTABLE NormLayer norm_layer(const Call *call, int first, NormParams params)
{
    const Tensor *operands = call->operands + first;
    NormLayer layer = {
        (const float *)operands[LAYER_GAMMA].data,  (const float *)operands[LAYER_BETA].data,
        (float *)operands[LAYER_RUNNING_MEAN].data, (float *)operands[LAYER_RUNNING_VAR].data,
        (int64_t *)operands[LAYER_BATCHES].data,    (float *)operands[LAYER_COEFFICIENTS].data,
        tensor_count(&operands[LAYER_GAMMA]),       params,
    };
    return layer;
}

/* Sets the coefficients of channel c, and returns its scale. */
PORTABLE float norm_settle(const NormLayer *layer, int64_t c, float mean, float variance, float inverse_count)
{
    int64_t channels = layer->channels;
    float inverse_std = 1 / sqrtf(variance + layer->params.epsilon);
    float scale = layer->gamma[c] * inverse_std;
    float shift = layer->beta[c] - mean * scale;
    layer->coefficients[COEFFICIENT_MEAN * channels + c] = mean;
    layer->coefficients[COEFFICIENT_INVERSE_STD * channels + c] = inverse_std;
    layer->coefficients[COEFFICIENT_SCALE * channels + c] = scale;
    layer->coefficients[COEFFICIENT_SHIFT * channels + c] = shift;
    layer->coefficients[COEFFICIENT_INVERSE_COUNT * channels + c] = inverse_count;
    return scale;
}

/* The same from a batch's moments, which the running statistics follow. Channel 0 counts the batch. */
PORTABLE float norm_follow_batch(const NormLayer *layer, int64_t c, Moments all)
{
    float momentum = layer->params.momentum;
    float unbiased = all.m2 / (all.count > 1 ? all.count - 1 : 1);
    float mean = layer->running_mean[c];
    float variance = layer->running_var[c];
    float scale = norm_settle(layer, c, all.mean, all.m2 / all.count, 1 / all.count);
    layer->running_mean[c] = (1 - momentum) * mean + momentum * all.mean;
    layer->running_var[c] = (1 - momentum) * variance + momentum * unbiased;
    if (c == 0 && layer->batches)
        ++*layer->batches;
    return scale;
}

/* The operands of CALL_NORM_COEFFICIENTS. */
typedef struct {
    const float *moments; /* NULL: use the running statistics */
    int64_t ranks;
    int64_t channels;
    NormLayer layer;
} NormTables;

PORTABLE NormTables norm_tables(const Call *call)
{
    const Tensor *moments = &call->operands[NORM_COEFFICIENTS_MOMENTS];
    NormLayer layer = norm_layer(call, NORM_COEFFICIENTS_GAMMA, call->params.norm);
    NormTables tables = {(const float *)moments->data, tensor_count(moments) / (MOMENT_ROWS * layer.channels),
                         layer.channels, layer};
    return tables;
}

/* All of CALL_NORM_COEFFICIENTS for channel c. */
PORTABLE void norm_coefficients(const NormTables *tables, int64_t c)
{
    const NormLayer *layer = &tables->layer;
    int64_t channels = tables->channels;
    if (!tables->moments) {
        norm_settle(layer, c, layer->running_mean[c], layer->running_var[c], 0);
        return;
    }
    Moments all = moments_load(tables->moments, channels, c);
    for (int64_t rank = 1; rank < tables->ranks; rank++)
        all = moments_merge(all, moments_load(tables->moments + rank * MOMENT_ROWS * channels, channels, c));
    norm_follow_batch(layer, c, all);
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
