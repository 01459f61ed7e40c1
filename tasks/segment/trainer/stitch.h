/* Joins what the network makes of overlapping clips into one answer for each frame: the mean probability.
 * It holds one clip's worth of frames, however long the video is. */
#ifndef TASKS_SEGMENT_TRAINER_STITCH_H
#define TASKS_SEGMENT_TRAINER_STITCH_H

#include "tasks/segment/clip.h"

/* All zero is empty. */
typedef struct {
    Clip latest;
    float *sums; /* [length, scaled height, scaled width]; frame f is at f % length */
    size_t capacity;
    int counts[CLIP_MAX_FRAMES];
    float *enlarged; /* the probabilities, then the mask */
    size_t enlarged_capacity;
} Stitcher;

/* `logits` are [length, padded height, padded width]. */
void stitcher_add(Stitcher *stitcher, const Clip *clip, const float *logits);

/* One of the frames that a clip closes, at the video's own size. */
typedef struct {
    const Clip *clip;
    int number; /* within the clip */
    const ClipFrame *file;
    const float *probabilities;
    const uint8_t *mask;  /* MaskValue: an object where that is the likelier */
    const uint8_t *truth; /* NULL if there is none */
} Stitched;

/* Valid until the next call, as all share one room. `clip` is the latest that was added. */
Stitched stitcher_frame(const Stitcher *stitcher, const Clip *clip, int number);

void stitcher_free(Stitcher *stitcher);

#endif
