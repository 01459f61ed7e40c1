/* How well one frame's mask matches the truth, as DAVIS defines it (Perazzi et al., CVPR 2016). */
#ifndef TASKS_SEGMENT_TRAINER_MASK_SCORES_H
#define TASKS_SEGMENT_TRAINER_MASK_SCORES_H

#include <stdint.h>

/* Both are MaskValue, row by row. Where the truth is ignored, both count as background. */
typedef struct {
    const uint8_t *predicted;
    const uint8_t *truth;
    int height;
    int width;
} MaskPair;

/* J: the intersection over the union, or 1 if both are empty. */
double mask_region_score(const MaskPair *pair);

/* F: the harmonic mean of the parts of each outline that lie near the other, within 0.8% of the diagonal. */
double mask_boundary_score(const MaskPair *pair);

#endif
