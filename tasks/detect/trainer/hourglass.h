/* CenterNet on stacked hourglasses (Zhou et al., 2019; Newell et al., ECCV 2016). */
#ifndef TASKS_DETECT_TRAINER_HOURGLASS_H
#define TASKS_DETECT_TRAINER_HOURGLASS_H

#include "trainer/models/models.h"

/* Each stack gives a map, whose channels are as in tasks/detect/boxes.h. */
extern const Model hourglass_model;

#endif
