/* The batch norm of a convolution of one tap, worked out from that convolution's input.
 *
 * For an input a [M, K] and filters w [N, K], the mean and variance of a w^T follow from `sums`, those of the
 * columns of a, and from `products` = w a^T a. So the norm layer can be folded into the filters before they
 * are applied, in training as in inference, and neither a w^T nor its gradient is ever stored.
 *
 * All operands are fp32 but `folded` and `corrections`, which are T. */
#ifndef TRAINER_CALLS_FOLD_NORM_H
#define TRAINER_CALLS_FOLD_NORM_H

#include "trainer/calls/norm.h"

typedef struct {
    NormParams norm;
    float rows; /* M */
} FoldNormParams;

/* The layer's output is a folded^T + shift. FOLD_NORM_LAYER begins a run of its operands (norm.h). */
enum {
    FOLD_NORM_W,
    FOLD_NORM_PRODUCTS,
    FOLD_NORM_SUMS,
    FOLD_NORM_FOLDED,
    FOLD_NORM_SHIFT,
    FOLD_NORM_LAYER,
};

/* From the gradients of `folded` and `shift`, those of w, gamma and beta. The statistics also add to that of
 * a, beyond the usual dy folded:
 *
 *     a (corrections^T folded) + offsets^T w      with corrections [N, K] and offsets [N] */
enum {
    FOLD_BACKWARD_W,
    FOLD_BACKWARD_PRODUCTS,
    FOLD_BACKWARD_SUMS,
    FOLD_BACKWARD_COEFFICIENTS,
    FOLD_BACKWARD_DFOLDED,
    FOLD_BACKWARD_DSHIFT,
    FOLD_BACKWARD_DW,
    FOLD_BACKWARD_DGAMMA,
    FOLD_BACKWARD_DBETA,
    FOLD_BACKWARD_CORRECTIONS,
    FOLD_BACKWARD_OFFSETS,
};

/* clang-format off */
#define FOLD_NORM_PARAMS FoldNormParams fold_norm;

#define FOLD_NORM_CALLS(ROW, PORTABLE_ROW)                                                            \
    PORTABLE_ROW(CALL_FOLD_NORM, fold_norm,                                                           \
        IN("w"), IN("products"), IN("sums"), OUT("folded"), OUT("shift"), NORM_LAYER_OPERANDS(true))  \
    PORTABLE_ROW(CALL_FOLD_NORM_BACKWARD, fold_norm_backward,                                         \
        IN("w"), IN("products"), IN("sums"), IN("coefficients"), IN("dfolded"), IN("dshift"),         \
        OUT("dw"), OUT("dgamma"), OUT("dbeta"), OUT("corrections"), OUT("offsets"))
/* clang-format on */

#endif

#ifdef PORTABLE_KERNELS

#include "trainer/calls/norm_maths.h"

/* Of a filter with K values of another operand. */
PORTABLE float filter_dot(const Call *call, int64_t filter, const float *other)
{
    int64_t depth = tensor_channels(&call->operands[FOLD_NORM_W]);
    float total = 0;
    for (int64_t k = team_member(); k < depth; k += TEAM_SIZE)
        total += operand_floats(call, FOLD_NORM_W)[filter * depth + k] * other[k];
    return team_total(total);
}

PORTABLE int64_t fold_norm_items(const Call *call)
{
    return tensor_rows(&call->operands[FOLD_NORM_W]);
}

/* The shift takes away the mean that the filter gives as it is rounded. */
PORTABLE void fold_norm_item(const Call *call, int64_t filter)
{
    const FoldNormParams *params = &call->params.fold_norm;
    int64_t depth = tensor_channels(&call->operands[FOLD_NORM_W]);
    const float *sums = operand_floats(call, FOLD_NORM_SUMS);
    float sum = filter_dot(call, filter, sums);
    float squares = filter_dot(call, filter, operand_floats(call, FOLD_NORM_PRODUCTS) + filter * depth);
    NormLayer layer = norm_layer(call, FOLD_NORM_LAYER, params->norm);
    float scale = team_total(
        team_member() == 0 ? norm_follow_batch(&layer, filter, moments_about(0, sum, squares, params->rows))
                           : 0);

    float folded_sum = 0;
    for (int64_t k = team_member(); k < depth; k += TEAM_SIZE) {
        int64_t at = filter * depth + k;
        operand_store(call, FOLD_NORM_FOLDED, at, scale * operand_floats(call, FOLD_NORM_W)[at]);
        folded_sum += operand_load(call, FOLD_NORM_FOLDED, at) * sums[k];
    }
    folded_sum = team_total(folded_sum);
    if (team_member() == 0)
        operand_floats(call, FOLD_NORM_SHIFT)[filter] = layer.beta[filter] - folded_sum / params->rows;
}

PORTABLE int64_t fold_norm_backward_items(const Call *call)
{
    return fold_norm_items(call);
}

/* With x = a w^T, the gradient of x is scale * (dy + slope * (x - mean) - the mean of dy). */
PORTABLE void fold_norm_backward_item(const Call *call, int64_t filter)
{
    int64_t filters = tensor_rows(&call->operands[FOLD_BACKWARD_W]);
    int64_t depth = tensor_channels(&call->operands[FOLD_BACKWARD_W]);
    const float *coefficients = operand_floats(call, FOLD_BACKWARD_COEFFICIENTS) + filter;
    const float *dfolded = operand_floats(call, FOLD_BACKWARD_DFOLDED) + filter * depth;
    float mean = coefficients[COEFFICIENT_MEAN * filters];
    float inverse_std = coefficients[COEFFICIENT_INVERSE_STD * filters];
    float scale = coefficients[COEFFICIENT_SCALE * filters];
    float dbeta = operand_floats(call, FOLD_BACKWARD_DSHIFT)[filter];
    float dgamma = inverse_std * (filter_dot(call, filter, dfolded) - mean * dbeta);
    float slope = -inverse_std * dgamma / call->params.fold_norm.rows;
    float offset = -dbeta / call->params.fold_norm.rows - slope * mean;

    for (int64_t k = team_member(); k < depth; k += TEAM_SIZE) {
        int64_t at = filter * depth + k;
        operand_floats(call, FOLD_BACKWARD_DW)[at] =
            scale * (dfolded[k] + slope * operand_floats(call, FOLD_BACKWARD_PRODUCTS)[at] +
                     offset * operand_floats(call, FOLD_BACKWARD_SUMS)[k]);
        operand_store(call, FOLD_BACKWARD_CORRECTIONS, at, slope * operand_floats(call, FOLD_BACKWARD_W)[at]);
    }
    if (team_member() > 0)
        return;
    operand_floats(call, FOLD_BACKWARD_DGAMMA)[filter] = dgamma;
    operand_floats(call, FOLD_BACKWARD_DBETA)[filter] = dbeta;
    operand_floats(call, FOLD_BACKWARD_OFFSETS)[filter] = scale * offset;
}

#endif
