/* References of trainer/calls/legacy.h. */
#include "tests/support/reference.h"

#include <math.h>

static const double STEP = 1e-6;

static double bits_of(double mass)
{
    return -log2(mass + 1e-6);
}

static int64_t count_of(const Call *call, int operand)
{
    return tensor_count(&call->operands[operand]);
}

static double or_else(const double *values, int64_t index, double absent)
{
    return values ? values[index] : absent;
}

void reference_add(const Call *call, double *const v[])
{
    for (int64_t i = 0; i < count_of(call, ADD_Y); i++)
        v[ADD_Y][i] = reference_activate(call->params.activation, v[ADD_A][i] + v[ADD_B][i]);
}

void reference_activate_all(const Call *call, double *const v[])
{
    for (int64_t i = 0; i < count_of(call, ACTIVATE_Y); i++)
        v[ACTIVATE_Y][i] = reference_activate(call->params.activation, v[ACTIVATE_X][i]);
}

void reference_activate_backward(const Call *call, double *const v[])
{
    Activation activation = call->params.activation;
    for (int64_t i = 0; i < count_of(call, ACTIVATE_BACKWARD_DX); i++) {
        double slope = v[ACTIVATE_BACKWARD_X]
                           ? reference_slope_at_input(activation, v[ACTIVATE_BACKWARD_X][i])
                           : reference_slope_at_output(activation, v[ACTIVATE_BACKWARD_Y][i]);
        v[ACTIVATE_BACKWARD_DX][i] = v[ACTIVATE_BACKWARD_DY][i] * slope;
    }
}

void reference_dropout(const Call *call, double *const v[])
{
    const DropoutParams *params = &call->params.dropout;
    const uint64_t *keys = call->operands[DROPOUT_KEYS].data;
    int64_t per_sample = count_of(call, DROPOUT_X) / count_of(call, DROPOUT_KEYS);
    for (int64_t i = 0; i < count_of(call, DROPOUT_X); i++) {
        uint64_t key = random_at(keys[i / per_sample], params->salt);
        float draw = random_unit(random_at(key, params->whole_samples ? 0 : (uint64_t)(i % per_sample)));
        v[DROPOUT_Y][i] = draw >= params->rate ? v[DROPOUT_X][i] / (1.0 - params->rate) : 0;
    }
}

void reference_spatial_sum(const Call *call, double *const v[])
{
    const SpatialParams *p = &call->params.spatial;
    for (int64_t i = 0; i < p->n * p->s * p->c; i++)
        v[SPATIAL_SUM_Y][i / (p->s * p->c) * p->c + i % p->c] +=
            p->scale * v[SPATIAL_SUM_X][i] * or_else(v[SPATIAL_SUM_OTHER], i, 1);
}

void reference_spatial_scale(const Call *call, double *const v[])
{
    const SpatialParams *p = &call->params.spatial;
    for (int64_t i = 0; i < p->n * p->s * p->c; i++)
        v[SPATIAL_SCALE_Y][i] = p->scale * v[SPATIAL_SCALE_FACTOR][i / (p->s * p->c) * p->c + i % p->c] *
                                or_else(v[SPATIAL_SCALE_X], i, 1);
}

void reference_splice(const Call *call, double *const v[])
{
    int64_t channels = tensor_channels(&call->operands[SPLICE_Y]);
    int64_t place = -call->params.first_channel;
    for (int part = 0; part < SPLICE_PARTS; part++) {
        int64_t width = v[part] ? tensor_channels(&call->operands[part]) : 0;
        for (int64_t i = 0; width > 0 && i < count_of(call, part); i++)
            if (place + i % width >= 0 && place + i % width < channels)
                v[SPLICE_Y][i / width * channels + place + i % width] = v[part][i];
        place += width;
    }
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

void reference_bce_loss(const Call *call, double *const v[])
{
    for (int64_t i = 0; i < tensor_count(&call->operands[BCE_LOSS_LOGITS]); i++) {
        double x = v[BCE_LOSS_LOGITS][i];
        double target = v[BCE_LOSS_TARGETS][i];
        if (target < 0)
            continue;
        v[BCE_LOSS_LOSS][i] = target * log1p(exp(-x)) + (1 - target) * log1p(exp(x));
        if (v[BCE_LOSS_SLOPE])
            v[BCE_LOSS_SLOPE][i] = 1 / (1 + exp(-x)) - target;
    }
}

static double length_of(const double *row, int64_t count)
{
    double length = 0;
    for (int64_t i = 0; i < count; i++)
        length = hypot(length, row[i]);
    return length;
}

void reference_unit_rows(const Call *call, double *const v[])
{
    const Tensor *x = &call->operands[UNIT_ROWS_X];
    int64_t channels = tensor_channels(x);
    for (int64_t first = 0; first < tensor_count(x); first += channels) {
        double length = length_of(v[UNIT_ROWS_X] + first, channels);
        for (int64_t i = first; i < first + channels; i++)
            v[UNIT_ROWS_Y][i] = call->params.value * v[UNIT_ROWS_X][i] / length;
    }
}

/* Through the whole Jacobian. */
void reference_unit_rows_backward(const Call *call, double *const v[])
{
    const double *x = v[UNIT_BACKWARD_X];
    int64_t channels = tensor_channels(&call->operands[UNIT_BACKWARD_X]);
    for (int64_t first = 0; first < tensor_count(&call->operands[UNIT_BACKWARD_X]); first += channels) {
        double length = length_of(x + first, channels);
        for (int64_t i = first; i < first + channels; i++)
            for (int64_t j = first; j < first + channels; j++)
                v[UNIT_BACKWARD_DX][i] += call->params.value * v[UNIT_BACKWARD_DY][j] *
                                          ((i == j) - x[i] * x[j] / (length * length)) / length;
    }
}
