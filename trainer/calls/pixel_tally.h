/* The sums over labelled pixels from which losses of a dense classifier are made, in one pass. */
#ifndef TRAINER_CALLS_PIXEL_TALLY_H
#define TRAINER_CALLS_PIXEL_TALLY_H

#include "trainer/calls/common.h"

/* Of logits [P, K] and labels [P] (u8; a pixel whose label is K or more takes no part), tallies [R, 5, K] for
 * each run of TALLY_RUN pixels. chances [P, K] is the softmax, or zeros where a pixel takes no part. */
enum { TALLY_LOGITS, TALLY_LABELS, TALLY_TALLIES, TALLY_CHANCES };
enum { TALLY_RUN = 64 };

/* For each class. The last two have no gradient. */
typedef enum {
    TALLY_COST,    /* the cross-entropy of its pixels */
    TALLY_FOUND,   /* their chances of it */
    TALLY_CLAIMED, /* all pixels' chances of it */
    TALLY_PIXELS,  /* its pixels */
    TALLY_HITS,    /* those whose first greatest logit is its own */
    TALLY_KINDS
} TallyKind;

/* From the tallies' gradient to that of the logits. All but the labels are fp32. */
enum { TALLY_BACKWARD_DY, TALLY_BACKWARD_CHANCES, TALLY_BACKWARD_LABELS, TALLY_BACKWARD_DX };

/* clang-format off */
#define PIXEL_TALLY_CALLS(ROW, PORTABLE_ROW)                                                    \
    PORTABLE_ROW(CALL_PIXEL_TALLY, pixel_tally,                                                 \
        IN("logits"), IN("labels"), OUT("tallies"), OUT("chances", .over = BIT(TALLY_LOGITS))) \
    PORTABLE_ROW(CALL_PIXEL_TALLY_BACKWARD, pixel_tally_backward,                               \
        IN("dy"), IN("chances"), IN("labels"), OUT("dx", .over = BIT(TALLY_BACKWARD_CHANCES)))
/* clang-format on */

#endif

#ifdef PORTABLE_KERNELS

#include "trainer/calls/elementary.h"

PORTABLE int64_t pixel_tally_items(const Call *call)
{
    return call->operands[TALLY_TALLIES].shape.dims[0];
}

/* Leaves each logit's distance below the greatest. */
PORTABLE void tally_logits(const float *logits, int classes, int label, float *distances, float *tallies)
{
    int best = 0;
    float greatest = logits[0];
    for (int k = 1; k < classes; k++) {
        best = logits[k] > greatest ? k : best;
        greatest = logits[k] > greatest ? logits[k] : greatest;
    }
    for (int k = 0; k < classes; k++)
        distances[k] = logits[k] - greatest;
    if (label < classes) {
        tallies[TALLY_COST * classes + label] -= distances[label];
        tallies[TALLY_PIXELS * classes + label] += 1;
        tallies[TALLY_HITS * classes + label] += best == label ? 1.0F : 0.0F;
    }
}

/* Turns those distances' exponentials into chances. */
PORTABLE void tally_chances(float *chances, int classes, int label, float *tallies)
{
    float total = 0;
    for (int k = 0; k < classes; k++)
        total += chances[k];
    float factor = label < classes ? 1 / total : 0;
    for (int k = 0; k < classes; k++) {
        chances[k] *= factor;
        tallies[TALLY_CLAIMED * classes + k] += chances[k];
    }
    if (label < classes) {
        tallies[TALLY_COST * classes + label] += any_logarithm(total);
        tallies[TALLY_FOUND * classes + label] += chances[label];
    }
}

/* The exponentials have a loop of their own over the whole run, which is long enough for a CPU's vectors. */
PORTABLE void pixel_tally_item(const Call *call, int64_t item)
{
    int classes = (int)tensor_channels(&call->operands[TALLY_LOGITS]);
    int64_t left = tensor_count(&call->operands[TALLY_LABELS]) - item * TALLY_RUN;
    int pixels = left < TALLY_RUN ? (int)left : (int)TALLY_RUN;
    const uint8_t *labels = (const uint8_t *)call->operands[TALLY_LABELS].data + item * TALLY_RUN;
    const float *logits = operand_floats(call, TALLY_LOGITS) + item * TALLY_RUN * classes;
    float *chances = operand_floats(call, TALLY_CHANCES) + item * TALLY_RUN * classes;
    float *tallies = operand_floats(call, TALLY_TALLIES) + item * TALLY_KINDS * classes;
    for (int i = 0; i < TALLY_KINDS * classes; i++)
        tallies[i] = 0;
    for (int i = 0; i < pixels; i++)
        tally_logits(logits + i * classes, classes, labels[i], chances + i * classes, tallies);
    for (int i = 0; i < pixels * classes; i++)
        chances[i] = exponential(chances[i]);
    for (int i = 0; i < pixels; i++)
        tally_chances(chances + i * classes, classes, labels[i], tallies);
}

PORTABLE int64_t pixel_tally_backward_items(const Call *call)
{
    return tensor_count(&call->operands[TALLY_BACKWARD_LABELS]);
}

PORTABLE void pixel_tally_backward_item(const Call *call, int64_t item)
{
    int classes = (int)tensor_channels(&call->operands[TALLY_BACKWARD_DX]);
    int label = ((const uint8_t *)call->operands[TALLY_BACKWARD_LABELS].data)[item];
    const float *dy = operand_floats(call, TALLY_BACKWARD_DY) + item / TALLY_RUN * TALLY_KINDS * classes;
    const float *chances = operand_floats(call, TALLY_BACKWARD_CHANCES) + item * classes;
    float *dx = operand_floats(call, TALLY_BACKWARD_DX) + item * classes;
    const float *claimed = dy + TALLY_CLAIMED * classes;
    /* What the label's own logit gets more than the others, and all give up in proportion to their chances.
     */
    float own = label < classes
                    ? dy[TALLY_FOUND * classes + label] * chances[label] - dy[TALLY_COST * classes + label]
                    : 0;
    float mean = own;
    for (int k = 0; k < classes; k++)
        mean += chances[k] * claimed[k];
    for (int k = 0; k < classes; k++)
        dx[k] = chances[k] * (claimed[k] - mean) + (k == label ? own : 0);
}

#endif
