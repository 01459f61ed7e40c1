/* The keys that only semantic has, by section. settings.c says what each means. */
#ifndef TASKS_SEMANTIC_SETTINGS_H
#define TASKS_SEMANTIC_SETTINGS_H

#include "base/setting_lists.h"

typedef struct {
    int64_t short_side; /* 0: each image's own */
    double tile_overlap;
    char mask_suffix[SETTINGS_NAME_BYTES]; /* empty: any of the usual ones, or none */
} SemanticData;

typedef struct {
    double cross_entropy_weight;
    double dice_weight;
} SemanticLoss;

typedef struct {
    SemanticData data;
    SemanticLoss loss;
} SemanticSettings;

#endif
