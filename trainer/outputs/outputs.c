/* Small things that the tasks do alike. */
#include "trainer/outputs/outputs.h"

#include <stdlib.h>

#include "base/memory.h"

void *records_append(Records *records, size_t bytes)
{
    records->data = memory_grow(records->data, &records->capacity, records->bytes + bytes, 1);
    records->bytes += bytes;
    return memset(records->data + records->bytes - bytes, 0, bytes);
}

bool task_has_sample(const Inference *inference, int64_t row)
{
    const int64_t *samples = batch_data(inference->batch, inference->payload, "sample");
    return samples[row] >= 0;
}

void task_add_class_score(MetricRow *row, const char *score, const char *class_name, double value)
{
    char *tag = string_format("val_class/%s/%s", score, class_name);
    metric_row_add(row, &(Metric){METRIC_DETAIL, tag, &value, sizeof value});
    free(tag);
}
