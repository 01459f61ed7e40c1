/* Semantic segmentation: a class for each pixel. */
#include <inttypes.h>
#include <sys/param.h>

#include "tasks/semantic/task.h"
#include "tasks/semantic/trainer/semantic.h"
#include "trainer/models/models.h"
#include "trainer/onnx/export.h"
#include "trainer/outputs/pictures.h"

static Status build(Network *network, const TaskContext *context)
{
    ModelOrder order = {input_image(network), .outputs = context->dataset->class_count};
    DenseMaps maps;
    TRY(model_maps(&order, 1, &maps));
    Value logits = channels_last(maps.items[maps.count - 1]);
    if (network_trains(network))
        pixel_loss(logits);
    else
        output("logits", logits);
    return STATUS_OK;
}

/* The first samples, each above itself with its truth tinted. */
static void show(const TaskContext *context, const Batch *batch, const void *payload, MetricRow *row)
{
    enum { MOST_SAMPLES = 8, TILE_SIDE = 192 };
    (void)context;
    const int64_t *dims = batch_find(batch, "truth")->shape.dims;
    int height = (int)dims[1];
    int width = (int)dims[2];
    int samples = (int)MIN(dims[0], MOST_SAMPLES);
    int step = howmany(MAX(height, width), TILE_SIDE);
    Mosaic mosaic = mosaic_new(2, samples, howmany(height, step), howmany(width, step));
    for (int i = 0; i < samples; i++) {
        size_t first = (size_t)i * (size_t)height * (size_t)width;
        Canvas image = {(uint8_t *)batch_data(batch, payload, "image") + first * RGB, width, height,
                        (size_t)width * RGB};
        pixels_copy(image, mosaic_tile(mosaic, 0, i));
        pixels_copy(image, mosaic_tile(mosaic, 1, i));
        pixels_tint((ClassMap){(uint8_t *)batch_data(batch, payload, "truth") + first, width, height},
                    mosaic_tile(mosaic, 1, i));
    }
    mosaic_add(mosaic, "train/samples", row);
}

/* The model is that of one tile, with PyTorch's axes. */
static void finish_onnx(const TaskContext *context, OnnxGraph *graph, const OnnxResult *results)
{
    const SemanticData *data = &context->settings->tasks.semantic.data;
    const int64_t *dims = results[0].shape.dims;
    onnx_note(graph, "fit", "tile");
    onnx_note(graph, "short_side", "%" PRId64, data->short_side);
    onnx_note(graph, "tile_overlap", "%s", text_exact(data->tile_overlap).text);
    onnx_output(graph, "logits",
                ONNX(graph, "Transpose", {results[0].wire}, {ONNX_INTS("perm", SHAPE(0, 3, 1, 2))}),
                ONNX_FLOAT, SHAPE(dims[0], dims[3], dims[1], dims[2]));
}

const Task semantic_task = {
    .best_tag = "val/miou",
    .meters = {"loss", "pixel_accuracy"},
    .build = build,
    .custom_inference = {tiles_open, tiles_infer, tiles_close},
    .record = confusion_record,
    .score = confusion_score,
    .score_trivial = confusion_score_trivial,
    .assessor = {confusion_assess, .counted = "pixels", .class_colour = pixels_colour},
    .predictor_open = masks_open,
    .predict = masks_add,
    .predictor_close = masks_close,
    .show = show,
    .finish_onnx = finish_onnx,
};
