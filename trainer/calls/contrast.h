/* Products and lengths of rows, for embeddings. */
#ifndef TRAINER_CALLS_CONTRAST_H
#define TRAINER_CALLS_CONTRAST_H

#include <math.h>
#include <stdint.h>

#include "base/portable.h"

PORTABLE float row_dot(const float *a, const float *b, int64_t count)
{
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* A row of zeros stays one, as in PyTorch. */
PORTABLE float row_inverse_length(const float *x, int64_t count)
{
    const float least = 1e-12F;
    float length = sqrtf(row_dot(x, x, count));
    return 1 / (length < least ? least : length);
}

PORTABLE void unit_row(float length, const float *x, float *y, int64_t count)
{
    float scale = length * row_inverse_length(x, count);
    for (int64_t i = 0; i < count; i++)
        y[i] = scale * x[i];
}

#endif
