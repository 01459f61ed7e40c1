/* What the loader tells the other processes about the data. */
#ifndef IPC_DATASET_H
#define IPC_DATASET_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    int64_t train_samples;
    int64_t val_samples;
    int64_t largest_sample; /* of validation, where samples are taken whole; in the task's own unit */
    int class_count;
    char **classes;  /* valid UTF-8 */
    bool unlabelled; /* the validation samples are the inputs of `launch predict` */
    bool assessed;   /* each gets a verdict, so batches also hold what names and shows them */
    /* Of the samples' relative names and labels, so that data may move but not change. */
    char index_hash[17];
} Dataset;

json_t *dataset_classes_to_json(const Dataset *dataset);
json_t *dataset_to_json(const Dataset *dataset);
Status dataset_from_json(const json_t *json, Dataset *dataset);
void dataset_free(Dataset *dataset);

#endif
