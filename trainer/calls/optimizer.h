/* The update, over all trained parameters at once. */
#ifndef TRAINER_CALLS_OPTIMIZER_H
#define TRAINER_CALLS_OPTIMIZER_H

#include "base/settings.h"
#include "trainer/calls/common.h"

/* y (fp32 [1]) = the sum of squares of x (fp32). */
enum { SUM_SQUARES_X, SUM_SQUARES_Y };

/* Elements of the fp32 vector `control`, by which one small operation steers the large one. */
enum {
    CONTROL_SKIP,            /* 1 if the gradient or the loss is not finite; nothing is then updated */
    CONTROL_GRADIENT_NORM,   /* unscaled, before clipping */
    CONTROL_GRADIENT_FACTOR, /* undoes the loss scale, and clips */
    CONTROL_CORRECTION_1,    /* Adam: 1 - beta^updates */
    CONTROL_CORRECTION_2,
    CONTROL_LATE_CORRECTION_1, /* the same, without the updates in which the head was alone */
    CONTROL_LATE_CORRECTION_2,
    CONTROL_COUNT
};

enum { OPTIMIZER_MAX_GROUPS = UINT8_MAX + 1, OPTIMIZER_CHUNK = TENSOR_ALIGNMENT / 4 };

/* What the weights of a group are updated by in one step. GROUP_LATE is other than 0 if they are not the
 * head's. */
enum { GROUP_RATE, GROUP_DECAY, GROUP_LATE, GROUP_TERMS };

typedef struct {
    OptimizerKind kind;
    float momentum;
    bool nesterov;
    double betas[2];
    float epsilon;
    float clip_norm;         /* 0: no clipping */
    int loss_scale_interval; /* 0: the loss scale is constant */
    float ema_decay;
} OptimizerParams;

/* Fills control from squares [1] (of the scaled gradient) and loss [1]. Unless the step is skipped, updates
 * (i64 scalar) goes up by one. A dynamic loss_scale (fp32 scalar) halves at a skip, and doubles after
 * `loss_scale_interval` steps without one, which streak (i64 scalar) counts. head_updates? (i64 scalar)
 * counts the updates at which head_only [1] is other than 0. */
enum {
    STEP_CONTROL_SQUARES,
    STEP_CONTROL_LOSS,
    STEP_CONTROL_UPDATES,
    STEP_CONTROL_LOSS_SCALE,
    STEP_CONTROL_STREAK,
    STEP_CONTROL_CONTROL,
    STEP_CONTROL_HEAD_ONLY,
    STEP_CONTROL_HEAD_UPDATES,
};

/* One step of PyTorch's SGD (slot 1? is the momentum), Adam or AdamW (slots 1 and 2) on flat fp32 arrays of
 * whole chunks. groups (u8) gives each chunk's group, which is a row of terms (fp32 [groups, GROUP_TERMS]).
 * ema? then moves 1 - ema_decay of the way to the new weights. */
enum {
    OPTIMIZE_GRADIENTS,
    OPTIMIZE_GROUPS,
    OPTIMIZE_TERMS,
    OPTIMIZE_CONTROL,
    OPTIMIZE_WEIGHTS,
    OPTIMIZE_SLOT_1,
    OPTIMIZE_SLOT_2,
    OPTIMIZE_EMA,
};

/* clang-format off */
#define OPTIMIZER_PARAMS OptimizerParams optimizer;

#define OPTIMIZER_CALLS(ROW, PORTABLE_ROW)                                                              \
    ROW(CALL_SUM_SQUARES, sum_squares, IN("x"), OUT("y"))                                               \
    ROW(CALL_STEP_CONTROL, step_control,                                                                \
        IN("squares"), IN("loss"), BOTH("updates"), BOTH("loss_scale"), BOTH("streak"), OUT("control"), \
        IN("head_only"), BOTH("head_updates"))                                                          \
    ROW(CALL_OPTIMIZE, optimize,                                                                        \
        IN("gradients"), IN("groups"), IN("terms"), IN("control"),                                      \
        BOTH("weights"), BOTH("slot_1"), BOTH("slot_2"), BOTH("ema"))
/* clang-format on */

#endif
