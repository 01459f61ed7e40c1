/* The table of references, and those that work by element or by channel. */
#include "tests/support/reference.h"

#include <stdlib.h>

static int64_t count_of(const Call *call, int operand)
{
    return tensor_count(&call->operands[operand]);
}

static double or_else(const double *values, int64_t index, double absent)
{
    return values ? values[index] : absent;
}

double reference_activate(Activation activation, double x)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_RELU6:
        return x < 0 ? 0 : x > 6 ? 6 : x;
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    default:
        return x;
    }
}

/* Corners have slope 0, as in PyTorch. Smooth curves are differentiated numerically. */
double reference_slope_at_input(Activation activation, double x)
{
    const double step = 1e-5;
    if (activation == ACTIVATION_RELU || activation == ACTIVATION_RELU6)
        return x > 0 && (activation == ACTIVATION_RELU || x < 6);
    return (reference_activate(activation, x + step) - reference_activate(activation, x - step)) / (2 * step);
}

double reference_slope_at_output(Activation activation, double y)
{
    return activation == ACTIVATION_SIGMOID ? y * (1 - y) : reference_slope_at_input(activation, y);
}

static void fill(const Call *call, double *const v[])
{
    for (int64_t i = 0; i < count_of(call, FILL_Y); i++)
        v[FILL_Y][i] = call->params.value;
}

static void copy(const Call *call, double *const v[])
{
    if (or_else(v[COPY_WHEN], 0, 1) != 0)
        memcpy(v[COPY_Y], v[COPY_X], (size_t)count_of(call, COPY_X) * sizeof(double));
}

static void copy_finite(const Call *call, double *const v[])
{
    for (int64_t i = 0; i < count_of(call, COPY_FINITE_X); i++) {
        v[COPY_FINITE_Y][i] = v[COPY_FINITE_X][i];
        if (!isfinite(v[COPY_FINITE_X][i]))
            v[COPY_FINITE_FLAG][0] = 1;
    }
}

static void normalize_input(const Call *call, double *const v[])
{
    const Tensor *x = &call->operands[NORMALIZE_X];
    const NormalizeParams *params = &call->params.normalize;
    int64_t channels = tensor_channels(x);
    int64_t per_sample = tensor_count(x) / x->shape.dims[0];
    for (int64_t i = 0; i < tensor_count(x); i++) {
        int64_t c = i % channels;
        double shift = or_else(v[NORMALIZE_SHIFT], i / per_sample * channels + c, 0);
        v[NORMALIZE_Y][i] = (v[NORMALIZE_X][i] / 255 + shift - params->mean[c]) / params->std[c];
    }
}

static Reference norm_coefficients;

/* For a call that has a layer's operands from `first` on, and whose parameters begin as a layer's. */
static void follow_batch(const Call *call, double *const v[], int first, double *moments)
{
    Call own = {CALL_NORM_COEFFICIENTS, .params = call->params};
    double *values[CALL_MAX_OPERANDS] = {[NORM_COEFFICIENTS_MOMENTS] = moments};
    own.operands[NORM_COEFFICIENTS_MOMENTS].shape =
        SHAPE(1, MOMENT_ROWS, count_of(call, first + LAYER_GAMMA));
    for (int i = LAYER_GAMMA; i <= LAYER_COEFFICIENTS; i++) {
        own.operands[NORM_COEFFICIENTS_GAMMA + i] = call->operands[first + i];
        values[NORM_COEFFICIENTS_GAMMA + i] = v[first + i];
    }
    norm_coefficients(&own, values);
}

static void norm_moments(const Call *call, double *const v[])
{
    const Tensor *x = &call->operands[NORM_MOMENTS_X];
    int64_t channels = tensor_channels(x);
    double *moments = v[NORM_MOMENTS_MOMENTS];
    for (int64_t c = 0; c < channels; c++) {
        double sum = 0;
        for (int64_t i = c; i < tensor_count(x); i += channels)
            sum += v[NORM_MOMENTS_X][i];
        double mean = sum / (double)tensor_rows(x);
        for (int64_t i = c; i < tensor_count(x); i += channels)
            moments[MOMENT_M2 * channels + c] += pow(v[NORM_MOMENTS_X][i] - mean, 2);
        moments[MOMENT_MEAN * channels + c] = mean;
        moments[MOMENT_COUNT * channels + c] = (double)tensor_rows(x);
    }
    if (v[NORM_MOMENTS_LAYER])
        follow_batch(call, v, NORM_MOMENTS_LAYER, moments);
}

/* From the sums of values and of squares, which doubles can afford. */
static void pool_moments(const Call *call, const double *moments, int64_t c, double pooled[MOMENT_ROWS])
{
    const Tensor *tensor = &call->operands[NORM_COEFFICIENTS_MOMENTS];
    int64_t channels = tensor_channels(tensor);
    double count = 0;
    double sum = 0;
    double squares = 0;
    for (int64_t at = c; at < tensor_count(tensor); at += MOMENT_ROWS * channels) {
        double rows = moments[at + MOMENT_COUNT * channels];
        double mean = moments[at + MOMENT_MEAN * channels];
        count += rows;
        sum += rows * mean;
        squares += moments[at + MOMENT_M2 * channels] + rows * mean * mean;
    }
    pooled[MOMENT_MEAN] = sum / count;
    pooled[MOMENT_M2] = squares - sum * sum / count;
    pooled[MOMENT_COUNT] = count;
}

static void norm_coefficients(const Call *call, double *const v[])
{
    int64_t channels = count_of(call, NORM_COEFFICIENTS_GAMMA);
    double momentum = call->params.norm.momentum;
    for (int64_t c = 0; c < channels; c++) {
        double *out = v[NORM_COEFFICIENTS_COEFFICIENTS] + c;
        double *running_mean = v[NORM_COEFFICIENTS_RUNNING_MEAN] + c;
        double *running_var = v[NORM_COEFFICIENTS_RUNNING_VAR] + c;
        double mean = *running_mean;
        double variance = *running_var;
        if (v[NORM_COEFFICIENTS_MOMENTS]) {
            double pooled[MOMENT_ROWS];
            pool_moments(call, v[NORM_COEFFICIENTS_MOMENTS], c, pooled);
            mean = pooled[MOMENT_MEAN];
            variance = pooled[MOMENT_M2] / pooled[MOMENT_COUNT];
            *running_mean += momentum * (mean - *running_mean);
            *running_var += momentum * (pooled[MOMENT_M2] / (pooled[MOMENT_COUNT] - 1) - *running_var);
            out[COEFFICIENT_INVERSE_COUNT * channels] = 1 / pooled[MOMENT_COUNT];
        }
        double deviation = sqrt(variance + call->params.norm.epsilon);
        double scale = v[NORM_COEFFICIENTS_GAMMA][c] / deviation;
        out[COEFFICIENT_MEAN * channels] = mean;
        out[COEFFICIENT_INVERSE_STD * channels] = 1 / deviation;
        out[COEFFICIENT_SCALE * channels] = scale;
        out[COEFFICIENT_SHIFT * channels] = v[NORM_COEFFICIENTS_BETA][c] - mean * scale;
    }
    if (v[NORM_COEFFICIENTS_MOMENTS] && v[NORM_COEFFICIENTS_BATCHES])
        v[NORM_COEFFICIENTS_BATCHES][0]++;
}

static double dot(const double *a, const double *b, int64_t count)
{
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += a[i] * b[i];
    return total;
}

static void fold_norm(const Call *call, double *const v[])
{
    int64_t filters = tensor_rows(&call->operands[FOLD_NORM_W]);
    int64_t depth = tensor_channels(&call->operands[FOLD_NORM_W]);
    double rows = call->params.fold_norm.rows;
    double *moments = memory_new((size_t)(MOMENT_ROWS * filters), sizeof *moments);
    for (int64_t n = 0; n < filters; n++) {
        const double *w = v[FOLD_NORM_W] + n * depth;
        double mean = moments[MOMENT_MEAN * filters + n] = dot(w, v[FOLD_NORM_SUMS], depth) / rows;
        moments[MOMENT_M2 * filters + n] =
            dot(w, v[FOLD_NORM_PRODUCTS] + n * depth, depth) - rows * mean * mean;
        moments[MOMENT_COUNT * filters + n] = rows;
    }
    follow_batch(call, v, FOLD_NORM_LAYER, moments);
    free(moments);
    const double *scales = v[FOLD_NORM_LAYER + LAYER_COEFFICIENTS] + COEFFICIENT_SCALE * filters;
    for (int64_t i = 0; i < filters * depth; i++)
        v[FOLD_NORM_FOLDED][i] = element_rounded(scales[i / depth] * v[FOLD_NORM_W][i], call_precision(call));
    for (int64_t n = 0; n < filters; n++)
        v[FOLD_NORM_SHIFT][n] = v[FOLD_NORM_LAYER + LAYER_BETA][n] -
                                dot(v[FOLD_NORM_FOLDED] + n * depth, v[FOLD_NORM_SUMS], depth) / rows;
}

/* By the chain rule through folded = scale w and shift = beta - scale mean, where scale = gamma / deviation.
 */
static void fold_norm_backward(const Call *call, double *const v[])
{
    int64_t filters = tensor_rows(&call->operands[FOLD_BACKWARD_W]);
    int64_t depth = tensor_channels(&call->operands[FOLD_BACKWARD_W]);
    double rows = call->params.fold_norm.rows;
    for (int64_t n = 0; n < filters; n++) {
        const double *k = v[FOLD_BACKWARD_COEFFICIENTS] + n;
        double mean = k[COEFFICIENT_MEAN * filters];
        double inverse = k[COEFFICIENT_INVERSE_STD * filters];
        double scale = k[COEFFICIENT_SCALE * filters];
        double dshift = v[FOLD_BACKWARD_DBETA][n] = v[FOLD_BACKWARD_DSHIFT][n];
        double dscale =
            dot(v[FOLD_BACKWARD_W] + n * depth, v[FOLD_BACKWARD_DFOLDED] + n * depth, depth) - dshift * mean;
        double dvariance = -0.5 * dscale * scale * inverse * inverse;
        double dmean = -dshift * scale - 2 * mean * dvariance;
        v[FOLD_BACKWARD_DGAMMA][n] = dscale * inverse;
        v[FOLD_BACKWARD_OFFSETS][n] = dmean / rows;
        for (int64_t i = n * depth; i < (n + 1) * depth; i++) {
            v[FOLD_BACKWARD_DW][i] =
                scale * v[FOLD_BACKWARD_DFOLDED][i] +
                (2 * dvariance * v[FOLD_BACKWARD_PRODUCTS][i] + dmean * v[FOLD_BACKWARD_SUMS][i % depth]) /
                    rows;
            v[FOLD_BACKWARD_CORRECTIONS][i] = 2 * dvariance / rows / scale * v[FOLD_BACKWARD_W][i];
        }
    }
}

/* `k` points at the channel's first coefficient. */
static double normed(double x, const double *k, int64_t channels)
{
    return x * k[COEFFICIENT_SCALE * channels] + k[COEFFICIENT_SHIFT * channels];
}

static double standardised(double x, const double *k, int64_t channels)
{
    return (x - k[COEFFICIENT_MEAN * channels]) * k[COEFFICIENT_INVERSE_STD * channels];
}

static void norm_apply(const Call *call, double *const v[])
{
    int64_t channels = tensor_channels(&call->operands[NORM_APPLY_X]);
    for (int64_t i = 0; i < count_of(call, NORM_APPLY_X); i++) {
        double z = normed(v[NORM_APPLY_X][i], v[NORM_APPLY_COEFFICIENTS] + i % channels, channels);
        v[NORM_APPLY_Y][i] =
            reference_activate(call->params.norm.activation, z + or_else(v[NORM_APPLY_RESIDUAL], i, 0));
    }
}

static void norm_backward_sums(const Call *call, double *const v[])
{
    Activation activation = call->params.norm.activation;
    int64_t channels = tensor_channels(&call->operands[NORM_SUMS_X]);
    for (int64_t i = 0; i < count_of(call, NORM_SUMS_X); i++) {
        int64_t c = i % channels;
        const double *k = v[NORM_SUMS_COEFFICIENTS] + c;
        double x = v[NORM_SUMS_X][i];
        double slope = v[NORM_SUMS_Y] ? reference_slope_at_output(activation, v[NORM_SUMS_Y][i])
                                      : reference_slope_at_input(activation, normed(x, k, channels));
        double dz = (v[NORM_SUMS_DY][i] + or_else(v[NORM_SUMS_DY2], i, 0)) * slope;
        v[NORM_SUMS_SUMS][SUM_DZ * channels + c] += dz;
        v[NORM_SUMS_SUMS][SUM_DZ_XHAT * channels + c] += dz * standardised(x, k, channels);
        if (v[NORM_SUMS_DBETA])
            v[NORM_SUMS_DBETA][c] += dz;
        if (v[NORM_SUMS_DGAMMA])
            v[NORM_SUMS_DGAMMA][c] += dz * standardised(x, k, channels);
        if (v[NORM_SUMS_DZ])
            v[NORM_SUMS_DZ][i] = dz;
    }
}

static void norm_backward_apply(const Call *call, double *const v[])
{
    int64_t channels = tensor_channels(&call->operands[NORM_BACKWARD_X]);
    for (int64_t i = 0; i < count_of(call, NORM_BACKWARD_X); i++) {
        const double *k = v[NORM_BACKWARD_COEFFICIENTS] + i % channels;
        const double *sums = v[NORM_BACKWARD_SUMS] + i % channels;
        double x = v[NORM_BACKWARD_X][i];
        double dz = v[NORM_BACKWARD_DY][i] *
                    reference_slope_at_input(call->params.norm.activation, normed(x, k, channels));
        double shared = sums[SUM_DZ * channels] + standardised(x, k, channels) * sums[SUM_DZ_XHAT * channels];
        v[NORM_BACKWARD_DX][i] =
            k[COEFFICIENT_SCALE * channels] * (dz - shared * k[COEFFICIENT_INVERSE_COUNT * channels]);
    }
}

/* On a single rank. */
static void all_gather(const Call *call, double *const v[])
{
    memcpy(v[ALL_GATHER_Y], v[ALL_GATHER_X], (size_t)count_of(call, ALL_GATHER_X) * sizeof(double));
}

static void change_nothing(const Call *call, double *const v[])
{
    (void)call;
    (void)v;
}

static Reference *const references[CALL_COUNT] = {
    [CALL_FILL] = fill,
    [CALL_COPY] = copy,
    [CALL_COPY_FINITE] = copy_finite,
    [CALL_EXPRESSION] = reference_expression,
    [CALL_NORMALIZE_INPUT] = normalize_input,
    [CALL_DENSITY_BITS] = reference_density_bits,
    [CALL_DENSITY_BITS_BACKWARD] = reference_density_bits_backward,
    [CALL_CONV] = reference_conv,
    [CALL_CONV_BACKWARD_DATA] = reference_conv_backward_data,
    [CALL_CONV_BACKWARD_WEIGHTS] = reference_conv_backward_weights,
    [CALL_MATMUL] = reference_matmul,
    [CALL_NORM_MOMENTS] = norm_moments,
    [CALL_NORM_COEFFICIENTS] = norm_coefficients,
    [CALL_NORM_APPLY] = norm_apply,
    [CALL_NORM_BACKWARD_SUMS] = norm_backward_sums,
    [CALL_NORM_BACKWARD_APPLY] = norm_backward_apply,
    [CALL_FOLD_NORM] = fold_norm,
    [CALL_FOLD_NORM_BACKWARD] = fold_norm_backward,
    [CALL_MAX_POOL] = reference_max_pool,
    [CALL_MAX_POOL_BACKWARD] = reference_max_pool_backward,
    [CALL_RESIZE] = reference_resize,
    [CALL_RESIZE_BACKWARD] = reference_resize,
    [CALL_SOFTMAX_LOSS] = reference_softmax_loss,
    [CALL_MASK_LOSS] = reference_mask_loss,
    [CALL_TWO_WAY_LOSS] = reference_two_way_loss,
    [CALL_CENTRE_LOSS] = reference_centre_loss,
    [CALL_SUM_SQUARES] = reference_sum_squares,
    [CALL_STEP_CONTROL] = reference_step_control,
    [CALL_OPTIMIZE] = reference_optimize,
    [CALL_SPARSE_CONV] = reference_sparse_conv,
    [CALL_SPARSE_CONV_WEIGHTS] = reference_sparse_conv_weights,
    [CALL_GATHER] = reference_picking,
    [CALL_SCATTER] = reference_picking,
    [CALL_SEGMENT_MAX] = reference_segment_max,
    [CALL_SEGMENT_MAX_BACKWARD] = reference_segment_max_backward,
    [CALL_AVERAGE] = reference_average,
    [CALL_ENQUEUE] = reference_enqueue,
    [CALL_ALL_REDUCE] = change_nothing,
    [CALL_ALL_GATHER] = all_gather,
    [CALL_BROADCAST] = change_nothing,
    [CALL_COLLECTIVE_WAIT] = change_nothing,
};

static Reference *reference_of(CallKind kind)
{
    for (const Case *const *list = case_lists; *list; list++)
        for (const Case *source = *list; source->sizes; source++)
            if (source->kind == kind && source->reference)
                return source->reference;
    return references[kind];
}

static Status compute(Backend *backend, const Call *whole)
{
    (void)backend;
    const Call live = call_live_part(whole);
    const Call *call = &live;
    Reference *reference = reference_of(call->kind);
    if (!reference)
        return FAIL(STATUS_FAILED, "%s has no reference", call_name(call->kind));
    double *v[CALL_MAX_OPERANDS] = {0};
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        Access access = call_access(call, operand);
        int64_t count = count_of(call, operand);
        if (access == ACCESS_NONE)
            continue;
        v[operand] = memory_new((size_t)count, sizeof(double));
        for (int64_t i = 0; access != ACCESS_WRITE && i < count; i++)
            v[operand][i] = element_get(&call->operands[operand], i);
    }
    reference(call, v);
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        int64_t count = call_access(call, operand) >= ACCESS_WRITE ? count_of(call, operand) : 0;
        for (int64_t i = 0; v[operand] && i < count; i++)
            element_set(&call->operands[operand], i, v[operand][i]);
        free(v[operand]);
    }
    return STATUS_OK;
}

Oracle reference_oracle(void)
{
    return (Oracle){.compute = compute};
}
