/* The data set's description, to and from JSON. */
#include "ipc/dataset.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/control.h"

json_t *dataset_classes_to_json(const Dataset *dataset)
{
    json_t *classes = json_array();
    for (int i = 0; i < dataset->class_count; i++)
        json_array_append_new(classes, control_string(dataset->classes[i]));
    return classes;
}

json_t *dataset_to_json(const Dataset *dataset)
{
    return json_pack("{sI sI sI so sb sb ss}", "largest_sample", (json_int_t)dataset->largest_sample,
                     "train_samples", (json_int_t)dataset->train_samples, "val_samples",
                     (json_int_t)dataset->val_samples, "classes", dataset_classes_to_json(dataset),
                     "unlabelled", dataset->unlabelled, "assessed", dataset->assessed, "index_hash",
                     dataset->index_hash);
}

Status dataset_from_json(const json_t *json, Dataset *dataset)
{
    *dataset = (Dataset){
        .train_samples = control_integer(json, "train_samples"),
        .val_samples = control_integer(json, "val_samples"),
        .largest_sample = control_integer(json, "largest_sample"),
        .unlabelled = control_flag(json, "unlabelled"),
        .assessed = control_flag(json, "assessed"),
    };
    snprintf(dataset->index_hash, sizeof dataset->index_hash, "%s", control_text(json, "index_hash"));
    const json_t *classes = json_object_get(json, "classes");
    if (!json_is_array(classes) || dataset->train_samples < 0 || dataset->val_samples < 0)
        return FAIL(STATUS_FAILED, "malformed description of the data set");
    dataset->classes = control_strings(classes, &dataset->class_count);
    return STATUS_OK;
}

void dataset_free(Dataset *dataset)
{
    for (int i = 0; i < dataset->class_count; i++)
        free(dataset->classes[i]);
    free(dataset->classes);
    *dataset = (Dataset){0};
}
