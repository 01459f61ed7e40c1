/* References of the learned density, which is differentiated numerically. */
#include "tests/support/reference.h"

#include <math.h>

static double bits_of(double mass)
{
    return -log2(mass + 1e-6);
}

static const int table_widths[DENSITY_TABLES] = {DENSITY_MATRICES, DENSITY_BIASES, DENSITY_FACTORS};

static double learned_cdf(double *const tables[], int64_t channel, double x)
{
    static const int widths[] = {1, 3, 3, 3, 1};
    const double *matrix = tables[0] + channel * table_widths[0];
    const double *bias = tables[1] + channel * table_widths[1];
    const double *factor = tables[2] + channel * table_widths[2];
    double values[3] = {x};
    for (int layer = 1; layer <= 4; layer++) {
        double next[3] = {0};
        for (int i = 0; i < widths[layer]; i++) {
            next[i] = *bias++;
            for (int j = 0; j < widths[layer - 1]; j++)
                next[i] += *matrix++ * values[j];
            next[i] += layer < 4 ? *factor++ * tanh(next[i]) : 0;
        }
        memcpy(values, next, sizeof values);
    }
    return 1 / (1 + exp(-values[0]));
}

static double learned_cost(double *const tables[], int64_t channel, double z)
{
    return bits_of(learned_cdf(tables, channel, z + 0.5) - learned_cdf(tables, channel, z - 0.5));
}

void reference_density_bits(const Call *call, double *const v[])
{
    const Tensor *z = &call->operands[DENSITY_BITS_Z];
    for (int64_t i = 0; i < tensor_count(z); i++)
        v[DENSITY_BITS_Y][i] =
            learned_cost(v + DENSITY_BITS_MATRICES, i % tensor_channels(z), v[DENSITY_BITS_Z][i]);
}

/* By `*varied`, which is z or an element of the tables. Rounding in the upper tail asks for a wide step. */
static double learned_slope(double *const tables[], int64_t channel, const double *z, double *varied)
{
    const double step = 1e-4;
    double middle = *varied;
    *varied = middle + step;
    double above = learned_cost(tables, channel, *z);
    *varied = middle - step;
    double below = learned_cost(tables, channel, *z);
    *varied = middle;
    return (above - below) / (2 * step);
}

void reference_density_bits_backward(const Call *call, double *const v[])
{
    double *const *tables = v + DENSITY_BACKWARD_MATRICES;
    for (int64_t i = 0; i < tensor_count(&call->operands[DENSITY_BACKWARD_Z]); i++) {
        int64_t channel = i % tensor_channels(&call->operands[DENSITY_BACKWARD_Z]);
        double *z = &v[DENSITY_BACKWARD_Z][i];
        double dy = v[DENSITY_BACKWARD_DY][i];
        v[DENSITY_BACKWARD_DZ][i] = dy * learned_slope(tables, channel, z, z);
        for (int t = 0; t < DENSITY_TABLES; t++)
            for (int k = 0; k < table_widths[t]; k++)
                v[DENSITY_BACKWARD_DMATRICES + t][i * table_widths[t] + k] =
                    dy * learned_slope(tables, channel, z, &tables[t][channel * table_widths[t] + k]);
    }
}
