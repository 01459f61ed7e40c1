/* Judging and writing the embeddings of point clouds.
 *
 * Inference has two outputs, with a row for each view and the encoders side by side: the features, of length
 * 1 together, and the projections, of length 1 each. */
#ifndef TASKS_CONTRAST_TRAINER_EMBEDDINGS_H
#define TASKS_CONTRAST_TRAINER_EMBEDDINGS_H

#include "trainer/task.h"

enum { OUTPUT_FEATURES, OUTPUT_PROJECTIONS };

/* Whether two embeddings differ by no more than rounding. One that is not finite is like any other. */
bool embeddings_are_alike(const float *a, const float *b, int64_t count);

/* Tells the user that so many clouds all have one embedding. */
void embeddings_report_collapse(int64_t clouds);

/* retrieval.c */
void embeddings_record(const TaskContext *context, const Inference *inference, Records *records);
void embeddings_score(const TaskContext *context, const Records *records, MetricRow *row);
void embeddings_score_trivial(const TaskContext *context, const Records *records, MetricRow *row);
void embeddings_conclude(const TaskContext *context, const Records *records, Assessment *assessment);

/* embeddings.c: embeddings.npy, with the features of each input, and files.txt, with its path. */
Status embeddings_open(const TaskContext *context, const char *folder, Predictor **predictor);
Status embeddings_predict(Predictor *predictor, const Inference *inference);
Status embeddings_close(Predictor *predictor, bool abandon);

#endif
