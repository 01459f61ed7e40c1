/* Losses, in fp32. Each also gives slope?, its derivative by the logits, shaped like them. */
#ifndef TRAINER_CALLS_LOSS_H
#define TRAINER_CALLS_LOSS_H

#include "base/mask.h"
#include "trainer/calls/common.h"

typedef struct {
    float label_smoothing;
    float positive_temperature;
    float negative_temperature;
} LossParams;

/* Cross-entropy of logits [N, K] and labels i32 [N], as loss [N]. hits? [N] is 1 where the label's logit is
 * the first greatest. A negative label gives zeros. */
enum { SOFTMAX_LOSS_LOGITS, SOFTMAX_LOSS_LABELS, SOFTMAX_LOSS_LOSS, SOFTMAX_LOSS_SLOPE, SOFTMAX_LOSS_HITS };

/* Of logits and truth (u8 MaskValue) [N, frames, pixels]: loss [N, frames] is the mean of each frame's
 * `kept_pixels` greatest binary cross-entropies, equal ones sharing the last places, and an ignored pixel's
 * being 0. overlap [N] is the intersection over union of logit > 0 and the object, or 1 if both are empty. */
enum { MASK_LOSS_LOGITS, MASK_LOSS_TRUTH, MASK_LOSS_LOSS, MASK_LOSS_SLOPE, MASK_LOSS_OVERLAP };

/* The two-way multi-label loss (Kobayashi, CVPR 2023) of logits and fp32 targets [N, K], as loss [1]: the
 * mean over rows that have a positive, plus the same over columns. A target t counts as t of a positive and 1
 * - t of a negative, and one below 0 takes no part. */
enum { TWO_WAY_LOSS_LOGITS, TWO_WAY_LOSS_TARGETS, TWO_WAY_LOSS_LOSS, TWO_WAY_LOSS_SLOPE };

/* clang-format off */
#define LOSS_PARAMS LossParams loss; int kept_pixels;

#define LOSS_CALLS(ROW, PORTABLE_ROW)                                                                        \
    ROW(CALL_SOFTMAX_LOSS, softmax_loss, IN("logits"), IN("labels"), OUT("loss"), OUT("slope"), OUT("hits")) \
    ROW(CALL_MASK_LOSS, mask_loss, IN("logits"), IN("truth"), OUT("loss"), OUT("slope"), OUT("overlap"))     \
    ROW(CALL_TWO_WAY_LOSS, two_way_loss, IN("logits"), IN("targets"), OUT("loss"), OUT("slope"))
/* clang-format on */

#endif
