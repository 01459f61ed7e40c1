/* Cross-entropy against targets that are spread over the classes. */
#ifndef TRAINER_CALLS_SOFT_LOSS_H
#define TRAINER_CALLS_SOFT_LOSS_H

#include "trainer/calls/common.h"

/* As PyTorch's cross_entropy of logits and probabilities [N, K], with params.loss.label_smoothing and class
 * weights? [K]. It gives loss [N] and slope? [N, K], and hits? [N] is the target of the first greatest logit.
 * All are fp32. */
enum {
    SOFT_LOSS_LOGITS,
    SOFT_LOSS_TARGETS,
    SOFT_LOSS_LOSS,
    SOFT_LOSS_SLOPE,
    SOFT_LOSS_HITS,
    SOFT_LOSS_WEIGHTS
};

/* clang-format off */
#define SOFT_LOSS_CALLS(ROW, PORTABLE_ROW) \
    PORTABLE_ROW(CALL_SOFT_LOSS, soft_loss, \
        IN("logits"), IN("targets"), OUT("loss"), OUT("slope"), OUT("hits"), IN("weights"))
/* clang-format on */

#endif

#ifdef PORTABLE_KERNELS

#include "trainer/calls/elementary.h"

PORTABLE int64_t soft_loss_items(const Call *call)
{
    return tensor_rows(&call->operands[SOFT_LOSS_LOGITS]);
}

/* The target of class k, smoothed and weighed. */
PORTABLE float soft_loss_target(const Call *call, const float *targets, int64_t k)
{
    const float *weights = operand_floats(call, SOFT_LOSS_WEIGHTS);
    float smoothing = call->params.loss.label_smoothing;
    float classes = (float)tensor_channels(&call->operands[SOFT_LOSS_LOGITS]);
    return multiply_add(1 - smoothing, targets[k], smoothing / classes) * (weights ? weights[k] : 1);
}

PORTABLE void soft_loss_item(const Call *call, int64_t item)
{
    int64_t classes = tensor_channels(&call->operands[SOFT_LOSS_LOGITS]);
    const float *logits = operand_floats(call, SOFT_LOSS_LOGITS) + item * classes;
    const float *targets = operand_floats(call, SOFT_LOSS_TARGETS) + item * classes;
    int64_t best = 0;
    for (int64_t k = 1; k < classes; k++)
        best = logits[k] > logits[best] ? k : best;

    float exponentials = 0;
    float mass = 0;
    float distances = 0;
    for (int64_t k = 0; k < classes; k++) {
        float target = soft_loss_target(call, targets, k);
        exponentials += exponential(logits[k] - logits[best]);
        mass += target;
        distances += target * (logits[best] - logits[k]);
    }
    operand_floats(call, SOFT_LOSS_LOSS)[item] = mass * logf(exponentials) + distances;
    if (operand_floats(call, SOFT_LOSS_HITS))
        operand_floats(call, SOFT_LOSS_HITS)[item] = targets[best];
    float *slope = operand_floats(call, SOFT_LOSS_SLOPE);
    for (int64_t k = 0; slope && k < classes; k++)
        slope[item * classes + k] = mass * (exponential(logits[k] - logits[best]) / exponentials) -
                                    soft_loss_target(call, targets, k);
}

#endif
