/* Each task's batch layout: the one place where the loader and the trainer agree on its tensors. */
#include <assert.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "ipc/batch.h"
#include "ipc/boxes.h"
#include "ipc/clip.h"
#include "ipc/clouds.h"

typedef struct {
    const Settings *settings;
    const Dataset *dataset;
    bool training;
    int64_t samples;
    Batch *batch;
    BatchSize size;
} Layout;

static void add_tensor(Batch *batch, const char *name, DType type, Shape shape, bool host)
{
    assert(batch->tensor_count < BATCH_MAX_TENSORS);
    BatchTensor *tensor = &batch->tensors[batch->tensor_count++];
    *tensor = (BatchTensor){.type = type, .shape = shape, .host = host};
    snprintf(tensor->name, sizeof tensor->name, "%s", name);
}

static void on_device(const Layout *layout, const char *name, DType type, Shape shape)
{
    add_tensor(layout->batch, name, type, shape, false);
}

static void on_host(const Layout *layout, const char *name, DType type, Shape shape)
{
    add_tensor(layout->batch, name, type, shape, true);
}

static void lay_out_images(const Layout *layout)
{
    on_device(layout, "image", DTYPE_U8, SHAPE(layout->samples, layout->size.height, layout->size.width, 3));
    if (layout->training && layout->settings->augment.lighting > 0)
        on_device(layout, "shift", DTYPE_F32, SHAPE(layout->samples, 3));
}

static void lay_out_classify(const Layout *layout)
{
    lay_out_images(layout);
    on_device(layout, "label", DTYPE_I32, SHAPE(layout->samples));
}

static void lay_out_multilabel(const Layout *layout)
{
    lay_out_images(layout);
    on_device(layout, "target", DTYPE_F32, SHAPE(layout->samples, layout->dataset->class_count));
}

static void lay_out_detect(const Layout *layout)
{
    int64_t samples = layout->samples;
    int classes = layout->dataset->class_count;
    lay_out_images(layout);
    on_host(layout, "scene", DTYPE_U8, SHAPE(samples, SCENE_MOST_BYTES));
    if (layout->dataset->unlabelled) {
        on_host(layout, "ids", DTYPE_U8, SHAPE(samples, classes + 1, BOXES_ID_BYTES));
        if (layout->settings->boxes.pictures)
            on_host(layout, "view", DTYPE_U8, SHAPE(samples, BOXES_VIEW_SIDE, BOXES_VIEW_SIDE, 3));
        return;
    }
    on_device(layout, "target", DTYPE_F32,
              SHAPE(samples, layout->size.height / BOXES_STRIDE, layout->size.width / BOXES_STRIDE,
                    classes + CELL_BOX_CHANNELS));
    on_device(layout, "census", DTYPE_F32, SHAPE(samples, CENSUS_COLUMNS));
}

/* A whole image lies densely at the start of "pixels". "extent" is its height and width, or zeros if it is
 * left out, and "name" its path within the data. */
static void lay_out_compress(const Layout *layout)
{
    if (layout->training) {
        lay_out_images(layout);
        return;
    }
    on_host(layout, "pixels", DTYPE_U8, SHAPE(layout->samples, layout->dataset->largest_sample, 3));
    on_host(layout, "extent", DTYPE_I32, SHAPE(layout->samples, 2));
    on_host(layout, "name", DTYPE_U8, SHAPE(layout->samples, PATH_MAX));
}

/* Training clips are padded as in clip.h, and "truth" holds a MaskValue for each pixel. "clip" is a Clip. */
static void lay_out_segment(const Layout *layout)
{
    if (!layout->training) {
        on_host(layout, "clip", DTYPE_U8, SHAPE(layout->samples, layout->dataset->largest_sample));
        return;
    }
    const DataSettings *data = &layout->settings->data;
    int64_t height = clip_padded(data->size[0]);
    int64_t width = clip_padded(data->size[1]);
    on_device(layout, "image", DTYPE_U8, SHAPE(layout->samples, data->frames, height, width, 3));
    on_device(layout, "truth", DTYPE_U8, SHAPE(layout->samples, data->frames, height, width));
    if (data->guidance[0])
        on_device(layout, "guidance", DTYPE_U8, SHAPE(layout->samples, data->frames, height, width, 1));
}

/* `rows` of `width` for each of a sample's views. */
static void view_table(const Layout *layout, TensorName name, DType type, int64_t rows, int64_t width)
{
    int views = clouds_views(layout->dataset, layout->training ? SPLIT_TRAIN : SPLIT_VAL);
    on_device(layout, name.text, type, SHAPE(layout->samples, views, rows, width));
}

static void lay_out_views(const Layout *layout, const char *set)
{
    const Settings *settings = layout->settings;
    for (int level = 0; level < POINT_LEVELS && clouds_use(settings, ENCODER_POINTS); level++) {
        int64_t centres = settings->points.centres[level];
        int64_t members = centres * settings->points.neighbours[level];
        view_table(layout, clouds_name(set, "offsets", level), DTYPE_F32, members, 3);
        if (level > 0)
            view_table(layout, clouds_name(set, "members", level), DTYPE_I32, members, 1);
        if (level >= FIRST_RETURN_LEVEL && level < POINT_LEVELS - 1) {
            view_table(layout, clouds_name(set, "nearest", level), DTYPE_I32, centres, NEAREST_CENTRES);
            view_table(layout, clouds_name(set, "shares", level), DTYPE_F32, centres, NEAREST_CENTRES);
        }
    }
    int levels = clouds_use(settings, ENCODER_VOXELS) ? settings->voxels.widths.count : 0;
    for (int level = 0; level < levels; level++) {
        int64_t sites = clouds_voxel_room(settings, level);
        view_table(layout, clouds_name(set, "ends", level), DTYPE_I32, 1, 1);
        view_table(layout, clouds_name(set, "neighbours", level), DTYPE_I32, sites, VOXEL_NEIGHBOURS);
        if (level == 0)
            view_table(layout, clouds_name(set, "colours", level), DTYPE_F32, sites, 3);
        else
            view_table(layout, clouds_name(set, "children", level), DTYPE_I32, sites, VOXEL_CHILDREN);
        if (level < levels - 1)
            view_table(layout, clouds_name(set, "parents", level), DTYPE_I32, sites, VOXEL_CHILDREN);
    }
}

static void lay_out_contrast(const Layout *layout)
{
    if (!layout->training) {
        lay_out_views(layout, SET_VIEWS);
        on_host(layout, "label", DTYPE_I32, SHAPE(layout->samples));
        return;
    }
    lay_out_views(layout, SET_QUERY);
    lay_out_views(layout, SET_KEY);
    on_device(layout, "place", DTYPE_I32, SHAPE(layout->samples));
    on_device(layout, "key_place", DTYPE_I32, SHAPE(layout->samples));
    on_device(layout, "dropped", DTYPE_F32, SHAPE(layout->samples));
    on_host(layout, "image", DTYPE_U8, SHAPE(layout->samples, CLOUD_SKETCH_SIDE, CLOUD_SKETCH_SIDE, 3));
}

static const struct {
    void (*lay_out)(const Layout *layout);
    bool validates_whole_samples; /* each at its own size, and so one a batch */
} TASKS[TASK_COUNT] = {
    [TASK_CLASSIFY] = {.lay_out = lay_out_classify},
    [TASK_MULTILABEL] = {.lay_out = lay_out_multilabel},
    [TASK_DETECT] = {.lay_out = lay_out_detect},
    [TASK_COMPRESS] = {.lay_out = lay_out_compress, .validates_whole_samples = true},
    [TASK_SEGMENT] = {.lay_out = lay_out_segment, .validates_whole_samples = true},
    [TASK_CONTRAST] = {.lay_out = lay_out_contrast},
};

int64_t batch_rows(const Settings *settings, Split split, int ranks)
{
    bool whole = split == SPLIT_VAL && TASKS[settings->run.task].validates_whole_samples;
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
    TASKS[settings->run.task].lay_out(&layout);
    if (layout.training)
        on_device(&layout, "key", DTYPE_I64, SHAPE(samples));
    on_host(&layout, "sample", DTYPE_I64, SHAPE(samples));
    if (dataset->unlabelled)
        on_host(&layout, "path", DTYPE_U8, SHAPE(samples, PATH_MAX));

    place_tensors(&batch, false);
    batch.device_bytes = batch.bytes;
    place_tensors(&batch, true);
    return batch;
}

/* ---- Sizes that vary from step to step ---- */

static int size_choices(const Settings *settings, Split split)
{
    return split == SPLIT_TRAIN && settings->augment.enabled ? settings->augment.sizes.count : 0;
}

static BatchSize size_of_height(const Settings *settings, double height)
{
    int64_t grain = settings_hourglass_grain(settings);
    double width = height * (double)settings->data.size[1] / (double)settings->data.size[0];
    return (BatchSize){(int64_t)height, grain * llround(fmax(1, width / (double)grain))};
}

BatchSize batch_largest_size(const Settings *settings, Split split)
{
    double height = 0;
    for (int i = 0; i < size_choices(settings, split); i++)
        height = fmax(height, settings->augment.sizes.items[i]);
    return height > 0 ? size_of_height(settings, height)
                      : (BatchSize){settings->data.size[0], settings->data.size[1]};
}

Batch batch_layout(const Settings *settings, const Dataset *dataset, Split split, int64_t samples)
{
    return lay_out(settings, dataset, split, samples, batch_largest_size(settings, split));
}

Batch batch_layout_at(const Settings *settings, const Dataset *dataset, Split split, int64_t samples,
                      int64_t position)
{
    int choices = size_choices(settings, split);
    if (choices == 0)
        return batch_layout(settings, dataset, split, samples);
    uint64_t step = (uint64_t)(position / settings->data.accumulate);
    Random random = {random_key((uint64_t)settings->run.seed, RANDOM_SIZE), step};
    double height = settings->augment.sizes.items[random_below(&random, (uint64_t)choices)];
    return lay_out(settings, dataset, split, samples, size_of_height(settings, height));
}
