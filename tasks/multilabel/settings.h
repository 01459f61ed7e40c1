/* The keys that only multilabel has, by section. settings.c says what each means. */
#ifndef TASKS_MULTILABEL_SETTINGS_H
#define TASKS_MULTILABEL_SETTINGS_H

#include "base/setting_lists.h"

typedef struct {
    double positive_temperature; /* two-way loss */
    double negative_temperature;
} MultilabelLoss;

typedef struct {
    MultilabelLoss loss;
} MultilabelSettings;

#endif
