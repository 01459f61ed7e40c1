/* Finding a batch's tensors, and dealing a step's samples to micro-batches and ranks. */
#include "ipc/batch.h"

const BatchTensor *batch_find(const Batch *batch, const char *name)
{
    for (int i = 0; i < batch->tensor_count; i++) {
        if (strcmp(batch->tensors[i].name, name) == 0)
            return &batch->tensors[i];
    }
    return NULL;
}

void *batch_data(const Batch *batch, const void *payload, const char *name)
{
    const BatchTensor *tensor = batch_find(batch, name);
    return tensor ? (char *)payload + tensor->offset : NULL;
}

Span span_part(Span whole, int64_t parts, int64_t index)
{
    int64_t least = whole.count / parts;
    int64_t larger = whole.count % parts;
    return (Span){
        .first = whole.first + index * least + (index < larger ? index : larger),
        .count = least + (index < larger),
    };
}

int64_t batch_epoch_steps(const Settings *settings, const Dataset *dataset)
{
    int64_t samples = settings->data.samples_per_epoch;
    int64_t steps = (samples > 0 ? samples : dataset->train_samples) / settings->data.batch;
    return steps > 0 ? steps : 1;
}

Span batch_share(const Settings *settings, int64_t position, int rank, int ranks)
{
    Span step = {0, settings->data.batch};
    Span micro_batch = span_part(step, settings->data.accumulate, position % settings->data.accumulate);
    return span_part(micro_batch, ranks, rank);
}

int64_t batch_capacity(const Settings *settings, int ranks)
{
    return batch_share(settings, 0, 0, ranks).count;
}
