/* From a network's outputs to records and scores: the host code that several tasks share. */
#ifndef TRAINER_OUTPUTS_OUTPUTS_H
#define TRAINER_OUTPUTS_OUTPUTS_H

#include "trainer/task.h"

/* Whether a row of the batch holds a sample, as opposed to one that could not be read. */
bool task_has_sample(const Inference *inference, int64_t row);

/* The file of a row's sample, where the batch has "path". */
const char *task_path(const Inference *inference, int64_t row);

/* Adds the detail "val_class/SCORE/CLASS". */
void task_add_class_score(MetricRow *row, const char *score, const char *class_name, double value);

/* The stem of an input's path, with a number if an earlier one had it too. `taken` is an object that starts
 * empty, and keeps the latest number of each. The caller frees it. */
char *outputs_claim_name(json_t *taken, const char *path);

/* ---- ranking.c ---- */

/* The mean, over the positives, of the precision down to their score. Equal scores count as one threshold,
 * as in scikit-learn. A target is positive, 0, or negative for an item that is left out. NaN if a score is,
 * or if there is no positive. */
double ranking_average_precision(const float *scores, const float *targets, size_t count);

/* Writes the places of the `wanted` greatest values, best first and the first of equals first. */
void ranking_top(const float *values, int count, int *places, int wanted);

#endif
