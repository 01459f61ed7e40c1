/* References of the element-wise functions and of the entropy models. Smooth ones are differentiated
 * numerically. */
#include "tests/support/reference.h"

#include <math.h>

#include "base/random.h"

static const double STEP = 1e-6;

static double bits_of(double mass)
{
    return -log2(mass + 1e-6);
}

static double normal_cdf(double x)
{
    return erfc(-x / sqrt(2)) / 2;
}

static double function(MapParams params, double a, double b)
{
    switch (params.kind) {
    case MAP_AFFINE:
        return params.scale * a + params.shift;
    case MAP_ABS:
        return fabs(a);
    case MAP_SQUARE:
        return pow(a, 2);
    case MAP_ROUND:
        return nearbyint(a);
    case MAP_AT_LEAST:
        return isnan(a) ? a : fmax(a, params.bound);
    case MAP_SOFTPLUS:
        return log(1 + exp(a));
    case MAP_TANH:
        return tanh(a);
    case MAP_LEAKY_RELU:
        return a < 0 ? a / 100 : a;
    case MAP_NEGATIVE_PART:
        return (a - fabs(a)) / 2;
    case MAP_MISH:
        return a * tanh(log1p(exp(a)));
    case MAP_CELU:
        return a < 0 ? expm1(a) : a;
    case MAP_SQUARED_DIFFERENCE:
        return pow(a - b, 2);
    case MAP_TIMES_ROOT:
        return a * pow(b, 0.5);
    case MAP_OVER_ROOT:
        return a * pow(b, -0.5);
    case MAP_GAUSSIAN_BITS:
        return bits_of(normal_cdf((0.5 - fabs(a)) / b) - normal_cdf((-0.5 - fabs(a)) / b));
    }
    return NAN;
}

void reference_map(const Call *call, double *const v[])
{
    for (int64_t i = 0; i < tensor_count(&call->operands[MAP_A]); i++)
        v[MAP_Y][i] = function(call->params.map, v[MAP_A][i], v[MAP_B] ? v[MAP_B][i] : 0);
}

void reference_map_backward(const Call *call, double *const v[])
{
    MapParams params = call->params.map;
    for (int64_t i = 0; i < tensor_count(&call->operands[MAP_BACKWARD_A]); i++) {
        double dy = v[MAP_BACKWARD_DY][i];
        double a = v[MAP_BACKWARD_A][i];
        double b = v[MAP_BACKWARD_B] ? v[MAP_BACKWARD_B][i] : 0;
        double by_a = (function(params, a + STEP, b) - function(params, a - STEP, b)) / (2 * STEP);
        if (params.kind == MAP_LEAKY_RELU || params.kind == MAP_NEGATIVE_PART) /* from the left */
            by_a = (function(params, a, b) - function(params, a - STEP, b)) / STEP;
        if (params.kind == MAP_ROUND)
            by_a = 0;
        if (params.kind == MAP_AT_LEAST)
            by_a = a >= params.bound || dy < 0;
        if (v[MAP_BACKWARD_DA])
            v[MAP_BACKWARD_DA][i] = dy * by_a;
        if (v[MAP_BACKWARD_DB])
            v[MAP_BACKWARD_DB][i] =
                dy * (function(params, a, b + STEP) - function(params, a, b - STEP)) / (2 * STEP);
    }
}

void reference_noise(const Call *call, double *const v[])
{
    const uint64_t *keys = call->operands[NOISE_KEYS].data;
    int64_t count = tensor_count(&call->operands[NOISE_X]);
    int64_t per_sample = count / tensor_count(&call->operands[NOISE_KEYS]);
    for (int64_t i = 0; i < count; i++) {
        uint64_t key = random_at(keys[i / per_sample], call->params.salt);
        v[NOISE_Y][i] = v[NOISE_X][i] + random_unit(random_at(key, (uint64_t)(i % per_sample))) - 0.5;
    }
}

void reference_symmetrize(const Call *call, double *const v[])
{
    int64_t side = tensor_channels(&call->operands[SYMMETRIZE_X]);
    for (int64_t i = 0; i < side * side; i++) {
        v[SYMMETRIZE_Y][i] += v[SYMMETRIZE_X][i] / 2;
        v[SYMMETRIZE_Y][i % side * side + i / side] += v[SYMMETRIZE_X][i] / 2;
    }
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
    const double step = 100 * STEP;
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
