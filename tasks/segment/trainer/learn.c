/* Video object segmentation: a logit for each pixel of a clip, and whole videos from clips that overlap. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/path.h"
#include "base/png.h"
#include "tasks/segment/task.h"
#include "tasks/segment/trainer/csn.h"
#include "tasks/segment/trainer/video_scores.h"
#include "trainer/learner.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"

static bool is_guided(const TaskContext *context)
{
    return context->settings->tasks.segment.data.guidance[0];
}

/* A validation batch's size is known only when it comes. This stands in for it while memory is planned. */
static Value stand_in(Network *network, int channels)
{
    const DataSettings *data = &network_settings(network)->data;
    int64_t frames = network_settings(network)->tasks.segment.data.frames;
    return narrow(filled(
        network, SHAPE(1, channels, frames, clip_padded(data->size[0]), clip_padded(data->size[1])), 0));
}

static Status build(Network *network, const TaskContext *context)
{
    bool real = batch_find(&network->batch, "image") != NULL;
    ModelOrder order = {real ? input_image(network) : stand_in(network, RGB), .outputs = 1};
    if (is_guided(context))
        order.hint = real ? input_unit_range(network, "guidance", true) : stand_in(network, 1);
    DenseMaps maps;
    TRY(model_maps(&order, 1, &maps));
    Value logits = channels_last(maps.items[maps.count - 1]);
    output("logits", logits);
    if (!network_trains(network))
        return STATUS_OK;

    const int64_t *dims = logits->shape.dims;
    Shape by_frame = SHAPE(dims[0], dims[1], dims[2] * dims[3]);
    Value truth = reshape(input(network, "truth"), by_frame);
    Value overlap = NULL;
    minimize(
        mask_loss(reshape(logits, by_frame), truth, context->settings->tasks.segment.loss.hardest, &overlap));
    meter("j", overlap);
    return STATUS_OK;
}

/* ---- Following a video ---- */

typedef struct {
    const TaskContext *context;
    Learner *learner;
    Stitcher stitcher;
} Viewer;

static Status viewer_open(const TaskContext *context, Learner *learner, void **state)
{
    Viewer *viewer = *state = memory_new(1, sizeof *viewer);
    *viewer = (Viewer){.context = context, .learner = learner};
    return STATUS_OK;
}

static void viewer_close(void *state)
{
    stitcher_free(&((Viewer *)state)->stitcher);
    free(state);
}

static const Clip *clip_of(const Inference *inference)
{
    return batch_data(inference->batch, inference->payload, "clip");
}

/* A batch whose payload is the clip from its image on. */
static Batch network_batch(const Clip *clip, bool guided)
{
    size_t start = clip_offset(clip, CLIP_IMAGE);
    Shape image = SHAPE(1, clip->length, clip_padded(clip->scaled[0]), clip_padded(clip->scaled[1]), RGB);
    Shape mask = SHAPE(1, image.dims[1], image.dims[2], image.dims[3], 1);
    Batch batch = {
        .samples = 1,
        .tensor_count = guided ? 2 : 1,
        .tensors = {{.name = "image", .type = DTYPE_U8, .shape = image},
                    {"guidance", DTYPE_U8, mask, .offset = clip_offset(clip, CLIP_GUIDANCE) - start}}};
    batch.bytes = batch.device_bytes = clip_offset(clip, guided ? CLIP_TRUTH : CLIP_GUIDANCE) - start;
    return batch;
}

/* The findings are the stitcher. */
static Status view_clip(void *state, Inference *inference)
{
    Viewer *viewer = state;
    const Clip *clip = clip_of(inference);
    inference->findings = &viewer->stitcher;
    if (clip->frames == 0)
        return STATUS_OK;
    Batch batch = network_batch(clip, is_guided(viewer->context));
    Inference network = {.batch = &batch, .payload = clip_part(clip, CLIP_IMAGE)};
    TRY(learner_run(viewer->learner, ENTRY_INFER, &network));
    stitcher_add(&viewer->stitcher, clip, network.outputs[0].data);
    return STATUS_OK;
}

static void record(const TaskContext *context, const Inference *inference, Records *records)
{
    const Clip *clip = clip_of(inference);
    for (int number = 0; number < clip->closed; number++) {
        Stitched frame = stitcher_frame(inference->findings, clip, number);
        if (frame.truth)
            video_scores_record(context, &frame, records);
    }
}

static void assess(const TaskContext *context, const Inference *inference, Assessment *assessment)
{
    (void)context;
    const Clip *clip = clip_of(inference);
    for (int number = 0; number < clip->closed; number++) {
        Stitched frame = stitcher_frame(inference->findings, clip, number);
        if (frame.truth)
            video_scores_assess(&frame, assessment);
    }
}

/* ---- Prediction: FOLDER/VIDEO/FRAME.png, as the DAVIS tools take them ---- */

struct Predictor {
    char *folder;
};

static Status predictor_open(const TaskContext *context, const char *folder, Predictor **predictor)
{
    (void)context;
    TRY(folder_make(folder));
    *predictor = memory_new(1, sizeof **predictor);
    (*predictor)->folder = string_copy(folder);
    return STATUS_OK;
}

static Status save_mask(const Stitched *frame, const char *path)
{
    static const PngPalette davis = {2, {[MASK_OBJECT] = {128, 0, 0}}};
    if (file_is_same(path, frame->file->path))
        return FAIL(STATUS_BAD_INPUT, "a mask would replace the frame %s; choose another folder for --out",
                    path);
    char *folder = path_folder(path);
    Text encoded = {0};
    Status status = folder_make(folder);
    if (status == STATUS_OK)
        status = png_encode_indexed((PngPicture){frame->mask, frame->clip->size[0], frame->clip->size[1], 1},
                                    &davis, &encoded);
    if (status == STATUS_OK)
        status = file_write(path, encoded.data, encoded.length);
    text_free(&encoded);
    free(folder);
    return status;
}

static Status predict(Predictor *predictor, const Inference *inference)
{
    const Clip *clip = clip_of(inference);
    Status status = STATUS_OK;
    for (int number = 0; number < clip->closed && status == STATUS_OK; number++) {
        Stitched frame = stitcher_frame(inference->findings, clip, number);
        const char *name = frame.file->path + frame.file->name;
        char *path =
            string_format("%s/%.*s.png", predictor->folder, (int)(path_extension(name) - name), name);
        status = save_mask(&frame, path);
        free(path);
    }
    return status;
}

/* Each mask is whole or absent, so those of an abandoned pass may stay. */
static Status predictor_close(Predictor *predictor, bool abandon)
{
    (void)abandon;
    free(predictor->folder);
    free(predictor);
    return STATUS_OK;
}

/* ---- Pictures ---- */

/* A row for each of the first clips, with the truth tinted. */
static void show(const TaskContext *context, const Batch *batch, const void *payload, MetricRow *row)
{
    enum { MOST_CLIPS = 4, MOST_FRAMES = 8, TILE_SIDE = 160 };
    (void)context;
    const int64_t *dims = batch_find(batch, "truth")->shape.dims;
    const uint8_t *images = batch_data(batch, payload, "image");
    const uint8_t *truth = batch_data(batch, payload, "truth");
    int clips = (int)MIN(dims[0], MOST_CLIPS);
    int frames = (int)MIN(dims[1], MOST_FRAMES);
    int64_t step = howmany(MAX(dims[2], dims[3]), TILE_SIDE);
    Mosaic mosaic = mosaic_new(clips, frames, (int)howmany(dims[2], step), (int)howmany(dims[3], step));
    for (int i = 0; i < clips * frames; i++) {
        Canvas tile = mosaic_tile(mosaic, i / frames, i % frames);
        for (int y = 0; y < tile.height; y++) {
            int64_t at = ((i / frames * dims[1] + i % frames) * dims[2] + y * step) * dims[3];
            for (int x = 0; x < tile.width; x++, at += step)
                mask_tint(memcpy(canvas_at(tile, x, y), images + at * RGB, RGB), truth[at]);
        }
    }
    mosaic_add(mosaic, "train/samples", row);
}

const Task segment_task = {
    .best_tag = "val/j",
    .meters = {"loss", "j"},
    .build = build,
    .models = (const Model *const[]){&csn50_model, &csn152_model, &csn_small_model, NULL},
    .custom_inference = {viewer_open, view_clip, viewer_close},
    .record = record,
    .score = video_scores_add,
    .score_trivial = video_scores_add_trivial,
    .assessor = {.assess = assess},
    .predictor_open = predictor_open,
    .predict = predict,
    .predictor_close = predictor_close,
    .show = show,
};
