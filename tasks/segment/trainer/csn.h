/* The network of the segment task. */
#ifndef TASKS_SEGMENT_TRAINER_CSN_H
#define TASKS_SEGMENT_TRAINER_CSN_H

#include "trainer/graph/layers.h"

/* From clips [N, T, H, W, 3], and guidance masks [N, T, H, W, 1] or NULL, to fp32 logits [N, T, H, W, 1]. */
Value csn_segmenter(Scope net, Value clip, Value guidance, const Settings *settings);

#endif
