/* For a report: where in an image the codec does worst. */
#ifndef TASKS_COMPRESS_TRAINER_DETAIL_H
#define TASKS_COMPRESS_TRAINER_DETAIL_H

#include "tasks/compress/trainer/codec/photo.h"
#include "trainer/outputs/plate.h"

typedef struct {
    Photo original;
    Photo decoded;
} Reconstruction;

/* A Verdict's `draw`, for a Reconstruction: the whole, and the worst part of both pixel for pixel. */
void detail_draw(const void *reconstruction, Plate *plate);

#endif
