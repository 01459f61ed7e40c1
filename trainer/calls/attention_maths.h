/* Attention for one score, or one row of them. */
#ifndef TRAINER_CALLS_ATTENTION_MATHS_H
#define TRAINER_CALLS_ATTENTION_MATHS_H

#include "trainer/calls/elementary.h"

/* exp(score - level), where the level may be minus infinity if the score is. */
PORTABLE float attention_weight(float score, float level)
{
    return exponential(score - (level == -INFINITY ? 0 : level));
}

/* These two take the sum of a row's weights at the level of its greatest score. */
PORTABLE float attention_normalizer(float total)
{
    return total == 0 ? 0 : 1 / total;
}

PORTABLE float attention_log_total(float greatest, float total)
{
    return total == 0 ? 0 : greatest + logarithm(total);
}

/* `mean` is that of the row's `dweight`s under its weights, which is the sum of dy * y. */
PORTABLE float attention_slope(float weight, float dweight, float mean)
{
    return weight * (dweight - mean);
}

#endif
