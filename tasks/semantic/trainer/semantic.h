/* The parts of the semantic task in the trainer. */
#ifndef TASKS_SEMANTIC_TRAINER_SEMANTIC_H
#define TASKS_SEMANTIC_TRAINER_SEMANTIC_H

#include "tasks/semantic/pixels.h"
#include "trainer/network/network.h"

/* ---- loss.c ---- */

/* Adds the loss and the meters of logits [N, H, W, K]. */
void pixel_loss(Value logits);

/* ---- tiles.c: a CustomInference, whose findings are a Segmentation ---- */

/* Of an image at its full size. */
typedef struct {
    const Whole *whole;
    uint8_t *classes;
    double cost; /* the sum of the cross-entropy of its labelled pixels */
} Segmentation;

static inline ClassMap segmentation_map(const Segmentation *found)
{
    return (ClassMap){found->classes, found->whole->width, found->whole->height};
}

Status tiles_open(const TaskContext *context, Learner *learner, void **state);
Status tiles_infer(void *state, Inference *inference);
void tiles_close(void *state);

/* ---- scores.c ---- */

void confusion_record(const TaskContext *context, const Inference *inference, Records *records);
void confusion_assess(const TaskContext *context, const Inference *inference, Assessment *assessment);
void confusion_score(const TaskContext *context, const Records *records, MetricRow *row);
void confusion_score_trivial(const TaskContext *context, const Records *records, MetricRow *row);

/* ---- results.c ---- */

Status masks_open(const TaskContext *context, const char *folder, Predictor **predictor);
Status masks_add(Predictor *predictor, const Inference *inference);
Status masks_close(Predictor *predictor, bool abandon);

#endif
