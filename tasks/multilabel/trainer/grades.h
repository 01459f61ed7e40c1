/* Every sample's logit and target for every class, in 33 bits each, and read back a line at a time. */
#ifndef TASKS_MULTILABEL_TRAINER_GRADES_H
#define TASKS_MULTILABEL_TRAINER_GRADES_H

#include "trainer/task.h"

/* One sample's classes, or one class's samples. A target is 1, 0, or -1 for unknown; the logit of an unknown
 * one is not kept. */
typedef struct {
    const float *logits;
    const float *targets;
    int64_t length;
} Line;

void grades_append(Records *records, Line sample);

/* A view of the records. */
typedef struct {
    const unsigned char *data;
    int64_t samples;
    int64_t classes;
    const float *guesses; /* if given, one for each class, which stand in for every sample's logits */
} Grades;

Grades grades_of(const Records *records, int64_t classes);

/* Lines come in order, and last for the call. */
typedef void LineVisitor(void *state, int64_t number, Line line);

void grades_by_sample(const Grades *grades, LineVisitor *visit, void *state);
void grades_by_class(const Grades *grades, LineVisitor *visit, void *state);

#endif
