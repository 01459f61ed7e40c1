/* The keys that only classify has, by section. settings.c says what each means. */
#ifndef TASKS_CLASSIFY_SETTINGS_H
#define TASKS_CLASSIFY_SETTINGS_H

#include "base/setting_lists.h"

typedef struct {
    double label_smoothing;
    WeightList class_weights; /* none, one for each class, or the word "balanced" */
} ClassifyLoss;

typedef struct {
    ClassifyLoss loss;
} ClassifySettings;

#endif
