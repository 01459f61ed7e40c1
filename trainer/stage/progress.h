/* The part of the training state that lives on the host: how far the run has come, and its running means. In
 * a snapshot it follows the learner's state. */
#ifndef TRAINER_STAGE_PROGRESS_H
#define TRAINER_STAGE_PROGRESS_H

#include "trainer/learner.h"

/* Sums over the steps since the means were last logged. Skipped steps are left out. */
typedef struct {
    double meters[TASK_MAX_METERS];
    double gradient_norm;
    int64_t steps;
} Sums;

typedef struct {
    int64_t step; /* updates done */
    /* A step is closed when it has been logged and validated and its score compared with the best. One that
     * was cut short is closed from the start when the run goes on. */
    int64_t closed_step;
    Sums window; /* since the last logged step */
    Sums epoch;
    double loss_scale;
    int64_t bad_samples;
    int64_t best_step; /* 0: no score yet */
    double best_score;
} Progress;

enum { PROGRESS_TENSORS = 12 };

/* Names its fields as tensors of a block in which it lies at `offset`. */
void progress_tensors(size_t offset, StateTensor tensors[PROGRESS_TENSORS]);

/* Counts a retired step. */
void progress_advance(Progress *progress, const StepReport *report, int64_t bad_samples);

#endif
