/* A sample's verdict: its tags beside those that the network gives it. */
#ifndef TASKS_MULTILABEL_TRAINER_TAGS_H
#define TASKS_MULTILABEL_TRAINER_TAGS_H

#include "tasks/multilabel/trainer/grades.h"

void tags_assess(const TaskContext *context, const Inference *inference, int64_t row, Line line, double loss,
                 Assessment *assessment);

#endif
