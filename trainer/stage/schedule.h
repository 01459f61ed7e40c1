/* What is due at which step: the learning rate, logging, validation and checkpoints. Steps count from 1. */
#ifndef TRAINER_STAGE_SCHEDULE_H
#define TRAINER_STAGE_SCHEDULE_H

#include "base/settings.h"
#include "ipc/dataset.h"

typedef struct {
    const Settings *settings;
    int64_t epoch_steps;
    int64_t total_steps;
    int64_t warmup_steps;
    int64_t head_steps; /* in which the head trains alone */
} Schedule;

Schedule schedule_of(const Settings *settings, const Dataset *dataset);

/* The part of their full learning rates that all groups have at the step. */
double schedule_rate_factor(const Schedule *schedule, int64_t step);

/* The epoch that the step belongs to, from 1. */
int64_t schedule_epoch(const Schedule *schedule, int64_t step);

/* Whether each is due once the step is done. Logging, validation and a checkpoint also follow the last. */
bool schedule_ends_epoch(const Schedule *schedule, int64_t step);
bool schedule_logs(const Schedule *schedule, int64_t step);
bool schedule_logs_histograms(const Schedule *schedule, int64_t step);
bool schedule_validates(const Schedule *schedule, int64_t step);
bool schedule_checkpoints(const Schedule *schedule, int64_t step);

/* Whether the step's validation uses up validate.patience. `best_step` is 0 if there is no score yet. The
 * count follows from the two steps, so there is nothing more to save. */
bool schedule_loses_patience(const Schedule *schedule, int64_t step, int64_t best_step);

/* Whether to log a picture of the step's samples: at the start of epochs 1, 2, 4, 8 and so on. */
bool schedule_shows_samples(const Schedule *schedule, int64_t step);

#endif
