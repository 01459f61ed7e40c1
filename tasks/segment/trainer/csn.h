/* The models of the segment task. */
#ifndef TASKS_SEGMENT_TRAINER_CSN_H
#define TASKS_SEGMENT_TRAINER_CSN_H

#include "trainer/models/models.h"

/* They take clips [N, 3, T, H, W], and guidance masks as the hint. Their map has a value for each pixel. */
extern const Model csn50_model, csn152_model, csn_small_model;

#endif
