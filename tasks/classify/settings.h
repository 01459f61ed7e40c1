/* The keys that only classify has, by section. settings.c says what each means. */
#ifndef TASKS_CLASSIFY_SETTINGS_H
#define TASKS_CLASSIFY_SETTINGS_H

typedef struct {
    double label_smoothing;
} ClassifyLoss;

typedef struct {
    ClassifyLoss loss;
} ClassifySettings;

#endif
