/* Layer norm, of each row. Its maths is batch norm's (norm_maths.h). */
#ifndef TRAINER_CALLS_LAYER_NORM_H
#define TRAINER_CALLS_LAYER_NORM_H

#include "trainer/calls/common.h"

typedef struct {
    float epsilon;
    bool accumulate; /* add to dgamma and dbeta */
} LayerNormParams;

/* The columns of `statistics`, which is fp32 [rows, 2]. */
enum { ROW_MEAN, ROW_INVERSE_STD, ROW_STATISTICS };

/* y = (x - mean) / sqrt(variance + epsilon) * gamma? + beta?, and statistics?. x and y are each fp32 or T,
 * and y may be x. gamma and beta are fp32 [C]. Given addend? (fp32 or T), there is a sum? = x + addend of x's
 * type, which stands for x. */
enum {
    LAYER_NORM_X,
    LAYER_NORM_GAMMA,
    LAYER_NORM_BETA,
    LAYER_NORM_Y,
    LAYER_NORM_STATISTICS,
    LAYER_NORM_ADDEND,
    LAYER_NORM_SUM,
};

/* The gradients dx?, of x's type, dgamma? and dbeta?. dx may be dy, and has addend?, which is like it, added.
 */
enum {
    LAYER_NORM_BACKWARD_DY,
    LAYER_NORM_BACKWARD_X,
    LAYER_NORM_BACKWARD_GAMMA,
    LAYER_NORM_BACKWARD_STATISTICS,
    LAYER_NORM_BACKWARD_DX,
    LAYER_NORM_BACKWARD_DGAMMA,
    LAYER_NORM_BACKWARD_DBETA,
    LAYER_NORM_BACKWARD_ADDEND,
};

/* clang-format off */
#define LAYER_NORM_PARAMS LayerNormParams layer_norm;

#define LAYER_NORM_CALLS(ROW, PORTABLE_ROW)                                                         \
    ROW(CALL_LAYER_NORM, layer_norm,                                                                \
        IN("x"), IN("gamma"), IN("beta"), OUT("y", .over = BIT(LAYER_NORM_X)), OUT("statistics"),   \
        IN("addend"), OUT("sum"))                                                                   \
    ROW(CALL_LAYER_NORM_BACKWARD, layer_norm_backward,                                              \
        IN("dy"), IN("x"), IN("gamma"), IN("statistics"),                                           \
        OUT("dx", .over = BIT(LAYER_NORM_BACKWARD_DY)),                                             \
        OUT("dgamma", .reads = params->layer_norm.accumulate),                                      \
        OUT("dbeta", .reads = params->layer_norm.accumulate), IN("addend"))
/* clang-format on */

#endif
