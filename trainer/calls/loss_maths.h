/* The losses and their slopes, for one element or one line of logits. */
#ifndef TRAINER_CALLS_LOSS_MATHS_H
#define TRAINER_CALLS_LOSS_MATHS_H

#include "trainer/calls/calls.h"
#include "trainer/calls/elementary.h"

/* ---- Softmax cross-entropy ---- */

/* What a pass over one row of logits must gather. Distances to the greatest keep large logits accurate. */
typedef struct {
    float greatest;
    float exponentials; /* the sum of e^(logit - greatest) */
    float distances;    /* the sum of logit - greatest */
    float classes;
} SoftmaxRow;

PORTABLE float softmax_loss(SoftmaxRow row, float label_logit, float smoothing)
{
    float loss = logf(row.exponentials) - (1 - smoothing) * (label_logit - row.greatest);
    return smoothing > 0 ? loss - smoothing * row.distances / row.classes : loss;
}

PORTABLE float softmax_slope(SoftmaxRow row, float logit, bool is_label, float smoothing)
{
    float target = smoothing / row.classes + (is_label ? 1 - smoothing : 0);
    return exponential(logit - row.greatest) / row.exponentials - target;
}

/* ---- Binary cross-entropy ---- */

PORTABLE float bce_loss(float logit, float target)
{
    return target < 0 ? 0 : (logit < 0 ? 0 : logit) - logit * target + log1pf(expf(-fabsf(logit)));
}

/* ---- The two-way loss ---- */

/* The logarithm of a sum of exponentials, as `greatest` + log(`sum`). */
typedef struct {
    float greatest;
    float sum;
} LogSum;

PORTABLE LogSum log_sum_add(LogSum total, float term)
{
    if (term > total.greatest) {
        total.sum = total.sum * expf(total.greatest - term) + 1;
        total.greatest = term;
    } else {
        total.sum += expf(term - total.greatest);
    }
    return total;
}

/* One row or column. Without a positive it is not counted; without a negative it counts, at no loss. */
typedef struct {
    LogSum positives; /* of -logit / positive_temperature */
    LogSum negatives; /* of logit / negative_temperature */
    float loss;
    float steepness; /* the slope of the softplus */
    bool counted;
} TwoWayLine;

/* The logarithms of what an element adds to the sum of the positives, and to that of the negatives. */
PORTABLE float two_way_positive(LossParams params, float logit, float target)
{
    return -logit / params.positive_temperature + (target < 1 ? logf(target) : 0);
}

PORTABLE float two_way_negative(LossParams params, float logit, float target)
{
    return logit / params.negative_temperature + (target > 0 ? log1pf(-target) : 0);
}

PORTABLE float log_sum_part(LogSum total, float term, float scale)
{
    return scale * expf(term - total.greatest) / total.sum;
}

/* Reads `count` logits and targets, `stride` apart. */
PORTABLE TwoWayLine two_way_line(LossParams params, const float *logits, const float *targets, int64_t count,
                                 int64_t stride)
{
    TwoWayLine line = {{-INFINITY, 0}, {-INFINITY, 0}, 0, 0, false};
    for (int64_t i = 0; i < count * stride; i += stride) {
        if (targets[i] > 0)
            line.positives = log_sum_add(line.positives, two_way_positive(params, logits[i], targets[i]));
        if (targets[i] >= 0 && targets[i] < 1)
            line.negatives = log_sum_add(line.negatives, two_way_negative(params, logits[i], targets[i]));
    }
    line.counted = line.positives.sum != 0;
    if (line.counted && line.negatives.sum != 0) {
        float margin = params.positive_temperature * (line.positives.greatest + logf(line.positives.sum)) +
                       params.negative_temperature * (line.negatives.greatest + logf(line.negatives.sum));
        line.loss = softplus(margin);
        line.steepness = sigmoid(margin);
    }
    return line;
}

/* The derivative of the line's loss by one of its logits. */
PORTABLE float two_way_slope(LossParams params, const TwoWayLine *line, float logit, float target)
{
    if (target < 0 || line->steepness == 0)
        return 0;
    float slope = 0;
    if (target > 0)
        slope -= log_sum_part(line->positives, two_way_positive(params, logit, target), line->steepness);
    if (target < 1)
        slope += log_sum_part(line->negatives, two_way_negative(params, logit, target), line->steepness);
    return slope;
}

#endif
