/* What the tasks whose samples have one class share. */
#include "loader/task.h"

int task_single_class(const Index *index, const IndexSample *sample, int32_t *classes)
{
    if (sample->annotation_bytes == 0)
        return 0;
    classes[0] = *(const int32_t *)index_annotation(index, sample);
    return 1;
}

void task_fill_label(const Index *index, const IndexSample *sample, Row row)
{
    int32_t *label = row_data(row, "label");
    if (!sample || task_single_class(index, sample, label) == 0)
        *label = -1;
}

Status task_check_class_weights(const Catalog *catalog, const char *path)
{
    int weights = catalog->settings->loss.class_weights.count;
    if (weights <= 0 || weights == catalog->classes.count)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT,
                "loss.class_weights has %d numbers, and %s has %d classes; give one for each, in the order "
                "that `launch check` lists them",
                weights, path, catalog->classes.count);
}
