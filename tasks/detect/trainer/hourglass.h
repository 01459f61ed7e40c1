/* CenterNet on stacked hourglasses (Zhou et al., 2019; Newell et al., ECCV 2016). */
#ifndef TASKS_DETECT_TRAINER_HOURGLASS_H
#define TASKS_DETECT_TRAINER_HOURGLASS_H

#include "trainer/graph/layers.h"

enum { HOURGLASS_MAX_STACKS = 8 };

/* Appends the network on the batch's images. Each stack gives fp32 maps, laid out as in tasks/detect/boxes.h.
 */
void hourglass_build(Graph *graph, Value maps[HOURGLASS_MAX_STACKS]);

#endif
