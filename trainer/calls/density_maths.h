/* A learned density: its distribution function is the sigmoid of a small rising network. */
#ifndef TRAINER_CALLS_DENSITY_MATHS_H
#define TRAINER_CALLS_DENSITY_MATHS_H

#include "trainer/calls/calls.h"
#include "trainer/calls/likelihood.h"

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
