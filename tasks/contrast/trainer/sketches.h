/* For a report: each cloud's name and picture, kept until all clouds have been compared. */
#ifndef TASKS_CONTRAST_TRAINER_SKETCHES_H
#define TASKS_CONTRAST_TRAINER_SKETCHES_H

#include "trainer/outputs/plate.h"

/* A view of the assessment's notes. */
typedef struct {
    const char *path;
    const void *png;
    size_t bytes;
} Sketch;

/* An Assessor's `assess`. */
void sketches_keep(const TaskContext *context, const Inference *inference, Assessment *assessment);

/* In the order of the records. The caller frees the list. */
Sketch *sketches_list(Assessment *assessment);

typedef struct {
    const Sketch *cloud;
    const Sketch *rival;
} SketchPair;

/* A Verdict's `draw`, for a SketchPair. */
void sketches_draw(const void *pair, Plate *plate);

#endif
