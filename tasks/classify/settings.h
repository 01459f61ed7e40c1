/* The keys that only classify has, by section. settings.c says what each means. */
#ifndef TASKS_CLASSIFY_SETTINGS_H
#define TASKS_CLASSIFY_SETTINGS_H

#include "base/setting_lists.h"

typedef struct {
    double label_smoothing;
} ClassifyLoss;

typedef struct {
    ClassifyLoss loss;
} ClassifySettings;

#endif
