/* Small things that the tasks do alike. */
#include "trainer/outputs/outputs.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

enum { MOST_STEM_BYTES = 200 };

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

const char *task_path(const Inference *inference, int64_t row)
{
    return (const char *)batch_data(inference->batch, inference->payload, "path") + row * PATH_MAX;
}

void task_add_class_score(MetricRow *row, const char *score, const char *class_name, double value)
{
    char *tag = string_format("val_class/%s/%s", score, class_name);
    metric_row_add(row, &(Metric){METRIC_DETAIL, tag, &value, sizeof value});
    free(tag);
}

char *outputs_claim_name(json_t *taken, const char *path)
{
    char *stem = path_stem(path);
    int length = (int)strnlen(stem, MOST_STEM_BYTES);
    while (length > 1 && text_continues_character(stem[length]))
        length--;
    char *name = string_format("%.*s", length, stem);
    json_t *latest = json_object_get(taken, name);
    while (json_object_get(taken, name)) {
        json_integer_set(latest, json_integer_value(latest) + 1);
        free(name);
        name = string_format("%.*s-%lld", length, stem, json_integer_value(latest));
    }
    json_object_set_new_nocheck(taken, name, json_integer(1));
    free(stem);
    return name;
}
