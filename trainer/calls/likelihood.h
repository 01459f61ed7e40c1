/* What it costs to code one rounded latent, under a Gaussian or under a learned density. */
#ifndef TRAINER_CALLS_LIKELIHOOD_H
#define TRAINER_CALLS_LIKELIHOOD_H

#include "base/random.h"
#include "trainer/calls/calls.h"
#include "trainer/calls/elementary.h"

/* Added to every probability, so that no latent costs more than 20 bits. */
#define LIKELIHOOD_FLOOR 1e-6F

PORTABLE float likelihood_bits(float mass)
{
    return float_is_finite(mass) ? -LOG2_E * logarithm(mass + LIKELIHOOD_FLOOR) : mass;
}

PORTABLE float likelihood_bits_slope(float mass)
{
    return -LOG2_E / (mass + LIKELIHOOD_FLOOR);
}

/* ---- A Gaussian of mean 0 ---- */

PORTABLE float normal_density(float x)
{
    return 0.398942280F * exponential(-0.5F * x * x);
}

/* Of the unit interval around y. It is taken in the lower tail, where the difference does not cancel. */
PORTABLE float gaussian_mass(float y, float deviation)
{
    float scale = 0.707106781F / deviation;
    return 0.5F * (error_complement((fabsf(y) - 0.5F) * scale) - error_complement((fabsf(y) + 0.5F) * scale));
}

/* The slopes of likelihood_bits(gaussian_mass(y, deviation)), which is `bits`. */
PORTABLE float gaussian_bits_by_value(float y, float deviation, float bits)
{
    float rise = normal_density((0.5F - y) / deviation) - normal_density((-0.5F - y) / deviation);
    return LOG2_E * exponential(bits / LOG2_E) * rise / deviation;
}

PORTABLE float gaussian_bits_by_scale(float y, float deviation, float bits)
{
    float upper = (0.5F - y) / deviation;
    float lower = (-0.5F - y) / deviation;
    float rise = upper * normal_density(upper) - lower * normal_density(lower);
    return LOG2_E * exponential(bits / LOG2_E) * rise / deviation;
}

/* ---- A learned density: its distribution function is the sigmoid of a small rising network ---- */

/* One channel's part of each table, or of its gradient. */
typedef struct {
    float *matrices;
    float *biases;
    float *factors;
} Density;

/* What each hidden layer gave, and the tanh within that. */
typedef struct {
    float outputs[DENSITY_DEPTH][DENSITY_WIDTH];
    float bends[DENSITY_DEPTH][DENSITY_WIDTH];
} DensityTrace;

PORTABLE Density density_at(Density tables, int64_t index)
{
    Density part = {tables.matrices + index * DENSITY_MATRICES, tables.biases + index * DENSITY_BIASES,
                    tables.factors + index * DENSITY_FACTORS};
    return part;
}

/* Where a unit's weights start among the matrices. The output is unit 0 of layer DENSITY_DEPTH. */
PORTABLE int density_row(int layer, int unit)
{
    return layer == 0 ? unit : (1 + (layer - 1) * DENSITY_WIDTH + unit) * DENSITY_WIDTH;
}

PORTABLE float density_unit(Density density, const DensityTrace *trace, float x, int layer, int unit)
{
    const float *row = density.matrices + density_row(layer, unit);
    float sum = density.biases[layer * DENSITY_WIDTH + unit];
    if (layer == 0)
        return sum + row[0] * x;
    for (int i = 0; i < DENSITY_WIDTH; i++)
        sum += row[i] * trace->outputs[layer - 1][i];
    return sum;
}

PORTABLE float density_logit(Density density, float x, DensityTrace *trace)
{
    for (int layer = 0; layer < DENSITY_DEPTH; layer++) {
        for (int unit = 0; unit < DENSITY_WIDTH; unit++) {
            float sum = density_unit(density, trace, x, layer, unit);
            float bend = trace->bends[layer][unit] = hyperbolic_tangent(sum);
            trace->outputs[layer][unit] = sum + density.factors[layer * DENSITY_WIDTH + unit] * bend;
        }
    }
    return density_unit(density, trace, x, DENSITY_DEPTH, 0);
}

/* Adds `slope` times the logit's derivatives to `gradient`, and returns the same by x. */
PORTABLE float density_logit_backward(Density density, float x, const DensityTrace *trace, float slope,
                                      Density gradient)
{
    float above[DENSITY_WIDTH] = {slope}; /* by the sums of the layer at hand */
    for (int layer = DENSITY_DEPTH; layer > 0; layer--) {
        float below[DENSITY_WIDTH] = {0};
        for (int unit = 0; unit < (layer == DENSITY_DEPTH ? 1 : DENSITY_WIDTH); unit++) {
            int row = density_row(layer, unit);
            gradient.biases[layer * DENSITY_WIDTH + unit] += above[unit];
            for (int i = 0; i < DENSITY_WIDTH; i++) {
                gradient.matrices[row + i] += above[unit] * trace->outputs[layer - 1][i];
                below[i] += above[unit] * density.matrices[row + i];
            }
        }
        for (int i = 0; i < DENSITY_WIDTH; i++) {
            int at = (layer - 1) * DENSITY_WIDTH + i;
            float bend = trace->bends[layer - 1][i];
            gradient.factors[at] += below[i] * bend;
            above[i] = below[i] * (1 + density.factors[at] * (1 - bend * bend));
        }
    }
    float by_x = 0;
    for (int unit = 0; unit < DENSITY_WIDTH; unit++) {
        gradient.biases[unit] += above[unit];
        gradient.matrices[unit] += above[unit] * x;
        by_x += above[unit] * density.matrices[unit];
    }
    return by_x;
}

/* sigmoid(upper) - sigmoid(lower), taken in the lower tail. */
PORTABLE float density_mass(float lower, float upper)
{
    return lower + upper > 0 ? sigmoid(-lower) - sigmoid(-upper) : sigmoid(upper) - sigmoid(lower);
}

PORTABLE float density_bits(Density density, float z)
{
    DensityTrace trace;
    float lower = density_logit(density, z - 0.5F, &trace);
    return likelihood_bits(density_mass(lower, density_logit(density, z + 0.5F, &trace)));
}

/* Sets `gradient` to dy times the derivatives of density_bits, and returns the same by z. */
PORTABLE float density_bits_backward(Density density, float z, float dy, Density gradient)
{
    for (int i = 0; i < DENSITY_MATRICES; i++)
        gradient.matrices[i] = 0;
    for (int i = 0; i < DENSITY_BIASES; i++)
        gradient.biases[i] = 0;
    for (int i = 0; i < DENSITY_FACTORS; i++)
        gradient.factors[i] = 0;
    DensityTrace below;
    DensityTrace above;
    float lower = density_logit(density, z - 0.5F, &below);
    float upper = density_logit(density, z + 0.5F, &above);
    float by_mass = dy * likelihood_bits_slope(density_mass(lower, upper));
    float by_lower = -by_mass * sigmoid(lower) * sigmoid(-lower);
    float by_upper = by_mass * sigmoid(upper) * sigmoid(-upper);
    float by_z = density_logit_backward(density, z - 0.5F, &below, by_lower, gradient);
    return by_z + density_logit_backward(density, z + 0.5F, &above, by_upper, gradient);
}

#endif
