/* The keys that only compress has, by section. settings.c says what each means. */
#ifndef TASKS_COMPRESS_SETTINGS_H
#define TASKS_COMPRESS_SETTINGS_H

#include "base/setting_lists.h"

typedef struct {
    int64_t latents; /* channels of y */
    double gdn_beta;
} CompressModel;

typedef struct {
    double lambda; /* the weight of distortion against rate */
} CompressLoss;

typedef struct {
    CompressModel model;
    CompressLoss loss;
} CompressSettings;

#endif
