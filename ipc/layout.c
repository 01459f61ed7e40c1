/* Lays out a batch: its task's tensors, those that every task has, and their places in the payload. */
#include "ipc/layout.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/random.h"

static void add_tensor(Batch *batch, const char *name, DType type, Shape shape, bool host)
{
    assert(batch->tensor_count < BATCH_MAX_TENSORS);
    BatchTensor *tensor = &batch->tensors[batch->tensor_count++];
    *tensor = (BatchTensor){.type = type, .shape = shape, .host = host};
    snprintf(tensor->name, sizeof tensor->name, "%s", name);
}

void layout_on_device(const Layout *layout, const char *name, DType type, Shape shape)
{
    add_tensor(layout->batch, name, type, shape, false);
}

void layout_on_host(const Layout *layout, const char *name, DType type, Shape shape)
{
    add_tensor(layout->batch, name, type, shape, true);
}

void layout_images(const Layout *layout)
{
    layout_on_device(layout, "image", DTYPE_U8,
                     SHAPE(layout->samples, layout->size.height, layout->size.width, 3));
    if (layout->training && layout->settings->augment.lighting > 0)
        layout_on_device(layout, "shift", DTYPE_F32, SHAPE(layout->samples, 3));
}

BatchSize batch_cover_size(const DataSettings *data)
{
    return (BatchSize){MAX(data->size[0], llround((double)data->size[0] / data->crop_fraction)),
                       MAX(data->size[1], llround((double)data->size[1] / data->crop_fraction))};
}

int64_t batch_rows(const Settings *settings, Split split, int ranks)
{
    bool whole = split == SPLIT_VAL && batch_task(settings->run.task)->validates_whole_samples;
    return whole ? 1 : batch_capacity(settings, ranks);
}

/* Gives offsets to the host tensors, or to the others. */
static void place_tensors(Batch *batch, bool host)
{
    for (int i = 0; i < batch->tensor_count; i++) {
        BatchTensor *tensor = &batch->tensors[i];
        if (tensor->host != host)
            continue;
        tensor->offset = batch->bytes;
        batch->bytes +=
            round_up((size_t)shape_count(tensor->shape) * dtype_bytes(tensor->type), BATCH_ALIGNMENT);
    }
}

static Batch lay_out(const Settings *settings, const Dataset *dataset, Split split, int64_t samples,
                     BatchSize size)
{
    Batch batch = {.samples = samples};
    Layout layout = {settings, dataset, split == SPLIT_TRAIN, samples, &batch, size};
    batch_task(settings->run.task)->lay_out(&layout);
    if (layout.training)
        layout_on_device(&layout, "key", DTYPE_I64, SHAPE(samples));
    layout_on_host(&layout, "sample", DTYPE_I64, SHAPE(samples));
    if (dataset->unlabelled || dataset->assessed)
        layout_on_host(&layout, "path", DTYPE_U8, SHAPE(samples, PATH_MAX));

    place_tensors(&batch, false);
    batch.device_bytes = batch.bytes;
    place_tensors(&batch, true);
    return batch;
}

/* ---- Sizes that vary from step to step ---- */

/* A size that grows takes this many values before its last. Each needs a plan of its own. */
enum { GROWTH_STAGES = 4, GROWTH_GRAIN = 8 };

/* augment.train_size at a stage from 0 to GROWTH_STAGES, with the width in proportion. */
static BatchSize grown_size(const Settings *settings, Split split, int64_t stage)
{
    const int64_t *size = settings->data.size;
    const int64_t *given = settings->augment.train_size;
    if (split != SPLIT_TRAIN || !settings->augment.enabled)
        return (BatchSize){size[0], size[1]};
    int64_t first = given[0] ? given[0] : size[0];
    int64_t last = given[1] ? given[1] : size[0];
    int64_t height =
        last - (last - first) * (GROWTH_STAGES - stage) / GROWTH_STAGES / GROWTH_GRAIN * GROWTH_GRAIN;
    height = stage == 0 ? first : height;
    return (BatchSize){height, MAX(1, (height * size[1] + size[0] / 2) / size[0])};
}

static int64_t growth_stage(const Settings *settings, const Dataset *dataset, int64_t step)
{
    double steps = settings->augment.grow_epochs * (double)batch_epoch_steps(settings, dataset);
    return (double)step < steps ? (int64_t)((double)(step * GROWTH_STAGES) / steps) : GROWTH_STAGES;
}

static int size_choices(const Settings *settings, Split split, BatchSize sizes[BATCH_MAX_SIZES])
{
    const BatchTask *task = batch_task(settings->run.task);
    bool varies = task->training_sizes && split == SPLIT_TRAIN && settings->augment.enabled;
    return varies ? task->training_sizes(settings, sizes) : 0;
}

BatchSize batch_largest_size(const Settings *settings, Split split)
{
    BatchSize sizes[BATCH_MAX_SIZES];
    int choices = size_choices(settings, split, sizes);
    BatchSize first = grown_size(settings, split, 0);
    BatchSize last = grown_size(settings, split, GROWTH_STAGES);
    BatchSize largest = first.height > last.height ? first : last;
    for (int i = 0; i < choices; i++) {
        if (i == 0 || sizes[i].height > largest.height)
            largest = sizes[i];
    }
    return largest;
}

Batch batch_layout(const Settings *settings, const Dataset *dataset, Split split, int64_t samples)
{
    return lay_out(settings, dataset, split, samples, batch_largest_size(settings, split));
}

Batch batch_layout_at(const Settings *settings, const Dataset *dataset, Split split, int64_t samples,
                      int64_t position)
{
    BatchSize sizes[BATCH_MAX_SIZES];
    int choices = size_choices(settings, split, sizes);
    int64_t step = position / settings->data.accumulate;
    if (choices == 0)
        return lay_out(settings, dataset, split, samples,
                       grown_size(settings, split, growth_stage(settings, dataset, step)));
    Random random = {random_key((uint64_t)settings->run.seed, RANDOM_SIZE), (uint64_t)step};
    return lay_out(settings, dataset, split, samples, sizes[random_below(&random, (uint64_t)choices)]);
}
