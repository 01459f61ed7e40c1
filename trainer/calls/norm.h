/* Batch normalisation: statistics, then apply, so that a collective fits between them.
 *
 * Given live?, the activations are sparse (points.h). */
#ifndef TRAINER_CALLS_NORM_H
#define TRAINER_CALLS_NORM_H

#include "trainer/calls/common.h"

/* Rows of the fp32 per-channel tables below. */
enum { MOMENT_MEAN, MOMENT_M2, MOMENT_COUNT, MOMENT_ROWS }; /* M2: the sum of squared deviations */
enum {
    COEFFICIENT_MEAN,
    COEFFICIENT_INVERSE_STD,
    COEFFICIENT_SCALE,         /* gamma * inverse_std */
    COEFFICIENT_SHIFT,         /* beta - mean * scale */
    COEFFICIENT_INVERSE_COUNT, /* 1 / rows over all ranks; 0 when stored statistics are used */
    COEFFICIENT_ROWS
};
enum { SUM_DZ, SUM_DZ_XHAT, SUM_ROWS }; /* xhat = (x - mean) * inverse_std */

typedef struct {
    float epsilon;
    float momentum;
    Activation activation;
    bool accumulate; /* add to dgamma and dbeta */
} NormParams;

/* The operands of a layer, of which some calls have a run. `batches` is an i64 scalar. */
enum { LAYER_GAMMA, LAYER_BETA, LAYER_RUNNING_MEAN, LAYER_RUNNING_VAR, LAYER_BATCHES, LAYER_COEFFICIENTS };

#define NORM_LAYER_OPERANDS(updates)                                  \
    IN("gamma"), IN("beta"), IN("running_mean", .writes = (updates)), \
        IN("running_var", .writes = (updates)), IN("batches", .writes = (updates)), OUT("coefficients")

/* moments [MOMENT_ROWS, C] of x over its rows, accurate also when the mean dwarfs the deviation. Given a
 * layer?, it goes on as the next call would. */
enum { NORM_MOMENTS_X, NORM_MOMENTS_MOMENTS, NORM_MOMENTS_LIVE, NORM_MOMENTS_LAYER };

/* coefficients [COEFFICIENT_ROWS, C] from moments? [ranks, MOMENT_ROWS, C], merged in order; the running
 * statistics are updated as in PyTorch and batches? (i64 scalar) goes up by one. Without moments the running
 * statistics are used instead, and nothing is updated. */
enum {
    NORM_COEFFICIENTS_MOMENTS,
    NORM_COEFFICIENTS_GAMMA,
    NORM_COEFFICIENTS_BETA,
    NORM_COEFFICIENTS_RUNNING_MEAN,
    NORM_COEFFICIENTS_RUNNING_VAR,
    NORM_COEFFICIENTS_BATCHES,
    NORM_COEFFICIENTS_COEFFICIENTS,
};

/* y = activation(x * scale + shift + residual?). y may be x or residual. */
enum { NORM_APPLY_X, NORM_APPLY_COEFFICIENTS, NORM_APPLY_RESIDUAL, NORM_APPLY_Y, NORM_APPLY_LIVE };

/* With dz = (dy + dy2?) * activation': sums [SUM_ROWS, C] over the rows, the same two rows as dbeta? and
 * dgamma? (fp32 [C]), and dz? itself, which may be dy or dy2. The slope is told from y? if present (as it
 * must be after a residual), otherwise from x * scale + shift. */
enum {
    NORM_SUMS_DY,
    NORM_SUMS_DY2,
    NORM_SUMS_X,
    NORM_SUMS_Y,
    NORM_SUMS_COEFFICIENTS,
    NORM_SUMS_SUMS,
    NORM_SUMS_DGAMMA,
    NORM_SUMS_DBETA,
    NORM_SUMS_DZ,
    NORM_SUMS_LIVE,
};

/* dx = scale * (dz - (sums[SUM_DZ] + xhat * sums[SUM_DZ_XHAT]) * inverse_count), with
 * dz = dy * activation'(x * scale + shift). dx may be dy or x. */
enum {
    NORM_BACKWARD_DY,
    NORM_BACKWARD_X,
    NORM_BACKWARD_COEFFICIENTS,
    NORM_BACKWARD_SUMS,
    NORM_BACKWARD_DX,
    NORM_BACKWARD_LIVE
};

/* clang-format off */
#define NORM_PARAMS NormParams norm;

#define NORM_CALLS(ROW, PORTABLE_ROW)                                                              \
    ROW(CALL_NORM_MOMENTS, norm_moments,                                                           \
        IN("x", SPARSE), OUT("moments"), LIVE, NORM_LAYER_OPERANDS(true))                          \
    ROW(CALL_NORM_COEFFICIENTS, norm_coefficients,                                                 \
        IN("moments"), NORM_LAYER_OPERANDS(HAS(NORM_COEFFICIENTS_MOMENTS)))                        \
    ROW(CALL_NORM_APPLY, norm_apply,                                                               \
        IN("x", SPARSE), IN("coefficients"), IN("residual", SPARSE),                               \
        OUT("y", SPARSE, .over = BIT(NORM_APPLY_X) | BIT(NORM_APPLY_RESIDUAL)), LIVE)              \
    ROW(CALL_NORM_BACKWARD_SUMS, norm_backward_sums,                                               \
        IN("dy", SPARSE), IN("dy2", SPARSE), IN("x", SPARSE), IN("y", SPARSE), IN("coefficients"), \
        OUT("sums"), OUT("dgamma", .reads = params->norm.accumulate),                              \
        OUT("dbeta", .reads = params->norm.accumulate),                                            \
        OUT("dz", SPARSE, .over = BIT(NORM_SUMS_DY) | BIT(NORM_SUMS_DY2)), LIVE)                   \
    ROW(CALL_NORM_BACKWARD_APPLY, norm_backward_apply,                                             \
        IN("dy", SPARSE), IN("x", SPARSE), IN("coefficients"), IN("sums"),                         \
        OUT("dx", SPARSE, .over = BIT(NORM_BACKWARD_DY) | BIT(NORM_BACKWARD_X)), LIVE)
/* clang-format on */

#endif
