/* The arithmetic of legacy.h's calls, for one element or row. */
#ifndef TRAINER_CALLS_LEGACY_MATHS_H
#define TRAINER_CALLS_LEGACY_MATHS_H

#include "base/random.h"
#include "trainer/calls/calls.h"
#include "trainer/calls/contrast.h"
#include "trainer/calls/elements.h"
#include "trainer/calls/loss_maths.h"

/* For kernels that make a loop of each function. */
#define FOR_MAP_KINDS(DO)      \
    DO(MAP_AFFINE)             \
    DO(MAP_ABS)                \
    DO(MAP_SQUARE)             \
    DO(MAP_ROUND)              \
    DO(MAP_AT_LEAST)           \
    DO(MAP_SOFTPLUS)           \
    DO(MAP_TANH)               \
    DO(MAP_LEAKY_RELU)         \
    DO(MAP_NEGATIVE_PART)      \
    DO(MAP_MISH)               \
    DO(MAP_CELU)               \
    DO(MAP_SQUARED_DIFFERENCE) \
    DO(MAP_TIMES_ROOT)         \
    DO(MAP_OVER_ROOT)          \
    DO(MAP_GAUSSIAN_BITS)

#define LEAKY_SLOPE 0.01F

/* `kind` stands apart from `params` so that it can be a constant. */
PORTABLE float map_apply(MapKind kind, MapParams params, float a, float b)
{
    switch (kind) {
    case MAP_AFFINE:
        return params.scale * a + params.shift;
    case MAP_ABS:
        return fabsf(a);
    case MAP_SQUARE:
        return a * a;
    case MAP_ROUND:
        return rintf(a);
    case MAP_AT_LEAST:
        return a < params.bound ? params.bound : a;
    case MAP_SOFTPLUS:
        return softplus(a);
    case MAP_TANH:
        return hyperbolic_tangent(a);
    case MAP_LEAKY_RELU:
        return a > 0 ? a : LEAKY_SLOPE * a;
    case MAP_NEGATIVE_PART:
        return a > 0 ? 0 : a;
    case MAP_MISH:
        return a * mish_gate(a);
    case MAP_CELU:
        return a > 0 ? a : exponential(a) - 1;
    case MAP_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case MAP_TIMES_ROOT:
        return a * sqrtf(b);
    case MAP_OVER_ROOT:
        return a / sqrtf(b);
    default: /* MAP_GAUSSIAN_BITS */
        return likelihood_bits(gaussian_mass(a, b));
    }
}

typedef struct {
    float a;
    float b;
} MapSlopes;

PORTABLE MapSlopes map_slopes(float a, float b)
{
    MapSlopes slopes = {a, b};
    return slopes;
}

/* dy times the derivatives by a and by b. */
PORTABLE MapSlopes map_backward(MapKind kind, MapParams params, float dy, float a, float b)
{
    switch (kind) {
    case MAP_AFFINE:
        return map_slopes(params.scale * dy, 0);
    case MAP_ABS:
        return map_slopes(a == 0 ? 0 : copysignf(1, a) * dy, 0);
    case MAP_SQUARE:
        return map_slopes(2 * a * dy, 0);
    case MAP_ROUND:
        return map_slopes(0, 0);
    case MAP_AT_LEAST:
        return map_slopes(a < params.bound && dy > 0 ? 0 : dy, 0);
    case MAP_SOFTPLUS:
        return map_slopes(dy * sigmoid(a), 0);
    case MAP_TANH:
        return map_slopes(dy * 4 * sigmoid(2 * a) * sigmoid(-2 * a), 0);
    case MAP_LEAKY_RELU:
        return map_slopes(a > 0 ? dy : LEAKY_SLOPE * dy, 0);
    case MAP_NEGATIVE_PART:
        return map_slopes(a > 0 ? 0 : dy, 0);
    case MAP_MISH: {
        float gate = mish_gate(a);
        return map_slopes(dy * (gate + a * (1 - gate * gate) * sigmoid(a)), 0);
    }
    case MAP_CELU:
        return map_slopes(a > 0 ? dy : dy * exponential(a), 0);
    case MAP_SQUARED_DIFFERENCE:
        return map_slopes(2 * (a - b) * dy, 2 * (b - a) * dy);
    case MAP_TIMES_ROOT:
        return map_slopes(dy * sqrtf(b), dy * a / (2 * sqrtf(b)));
    case MAP_OVER_ROOT: {
        float inverse = 1 / sqrtf(b);
        return map_slopes(dy * inverse, -0.5F * dy * inverse * a * inverse * inverse);
    }
    default: { /* MAP_GAUSSIAN_BITS */
        float by_mass = dy * likelihood_bits_slope(gaussian_mass(a, b));
        float upper = (0.5F - a) / b;
        float lower = (-0.5F - a) / b;
        float at_upper = normal_density(upper) / b;
        float at_lower = normal_density(lower) / b;
        return map_slopes(by_mass * (at_lower - at_upper), by_mass * (lower * at_lower - upper * at_upper));
    }
    }
}

/* The key of one sample's draws in this layer. */
PORTABLE uint64_t dropout_key(DropoutParams params, int64_t sample_key)
{
    return random_at((uint64_t)sample_key, params.salt);
}

/* `index` counts the elements within the sample. */
PORTABLE float dropout_apply(DropoutParams params, uint64_t key, int64_t index, float x)
{
    float draw = random_unit(random_at(key, params.whole_samples ? 0 : (uint64_t)index));
    return draw >= params.rate ? x / (1 - params.rate) : 0;
}

/* What stands in for rounding in training. `key` is random_at(the sample's key, salt). */
PORTABLE float noise_at(uint64_t key, int64_t index)
{
    return random_unit(random_at(key, (uint64_t)index)) - 0.5F;
}

PORTABLE float bce_slope(float logit, float target)
{
    return target < 0 ? 0 : sigmoid(logit) - target;
}

PORTABLE void unit_row_backward(float length, const float *dy, const float *x, float *dx, int64_t count)
{
    float inverse = row_inverse_length(x, count);
    float along = row_dot(dy, x, count) * inverse * inverse;
    for (int64_t i = 0; i < count; i++)
        dx[i] = length * inverse * (dy[i] - along * x[i]);
}

#endif
