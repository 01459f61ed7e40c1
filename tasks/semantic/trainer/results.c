/* `launch predict`: masks/STEM.png with the class of each pixel as its grey, overlays/STEM.png to look at,
 * and legend.png for their colours. masks/classes.txt names the classes. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/png.h"
#include "tasks/semantic/trainer/semantic.h"
#include "trainer/outputs/outputs.h"

struct Predictor {
    const Dataset *dataset;
    char *folder;
    json_t *taken; /* names */
};

static char *place_of(const Predictor *predictor, const char *name)
{
    return path_join(predictor->folder, name);
}

static Status save_picture(const Predictor *predictor, const char *folder, const char *stem,
                           PngPicture picture)
{
    char *path = string_format("%s/%s/%s.png", predictor->folder, folder, stem);
    Text encoded = {0};
    Status status = png_encode(picture, &encoded);
    if (status == STATUS_OK)
        status = file_write(path, encoded.data, encoded.length);
    text_free(&encoded);
    free(path);
    return status;
}

/* Each class's name on its colour. */
static Status save_legend(const Predictor *predictor)
{
    enum { WIDTH = 32 * LETTER_WIDTH, PITCH = LETTER_HEIGHT + 4 };
    const Dataset *dataset = predictor->dataset;
    int height = dataset->class_count * PITCH;
    Canvas canvas = {memory_new((size_t)height * WIDTH, RGB), WIDTH, height, (size_t)WIDTH * RGB};
    for (int k = 0; k < dataset->class_count; k++) {
        Colour colour = pixels_colour(k);
        for (int i = 0; i < PITCH * WIDTH; i++)
            memcpy(canvas_at(canvas, i % WIDTH, k * PITCH + i / WIDTH), colour.rgb, RGB);
        char *label = canvas_class_label(k, dataset->classes[k]);
        canvas_write(canvas, LETTER_WIDTH, k * PITCH + 3, label);
        free(label);
    }
    Status status = save_picture(predictor, ".", "legend", (PngPicture){canvas.pixels, height, WIDTH, RGB});
    free(canvas.pixels);
    return status;
}

static Status save_classes(const Predictor *predictor)
{
    Text names = {0};
    for (int k = 0; k < predictor->dataset->class_count; k++) {
        char *name = text_printable(predictor->dataset->classes[k]);
        text_add(&names, "%s\n", name);
        free(name);
    }
    char *path = place_of(predictor, "masks/classes.txt");
    Status status = file_write(path, names.data, names.length);
    free(path);
    text_free(&names);
    return status;
}

/* A data set has a folder of that name too, and its masks would be lost. */
static Status make_folders(const Predictor *predictor)
{
    char *masks = place_of(predictor, "masks");
    char *overlays = place_of(predictor, "overlays");
    Status status =
        folder_exists(masks) && !folder_exists(overlays)
            ? FAIL(STATUS_BAD_INPUT,
                   "%s holds masks that are no predictions; choose another folder for --out", masks)
            : folder_make(overlays);
    if (status == STATUS_OK)
        status = folder_make(masks);
    free(masks);
    free(overlays);
    return status;
}

Status masks_open(const TaskContext *context, const char *folder, Predictor **predictor)
{
    Predictor *made = memory_new(1, sizeof *made);
    *made = (Predictor){context->dataset, string_copy(folder), json_object()};
    Status status = make_folders(made);
    if (status == STATUS_OK)
        status = save_classes(made);
    if (status == STATUS_OK)
        status = save_legend(made);
    if (status == STATUS_OK)
        *predictor = made;
    else
        masks_close(made, true);
    return status;
}

Status masks_add(Predictor *predictor, const Inference *inference)
{
    if (inference->batch->samples == 0 || !task_has_sample(inference, 0))
        return STATUS_OK;
    const Segmentation *found = inference->findings;
    ClassMap map = segmentation_map(found);
    size_t stride = (size_t)map.width * RGB;
    Canvas overlay = {memory_new((size_t)map.height, stride), map.width, map.height, stride};
    memcpy(overlay.pixels, whole_full(found->whole), (size_t)map.height * stride);
    pixels_tint(map, overlay);
    char *stem =
        outputs_claim_name(predictor->taken, batch_data(inference->batch, inference->payload, "path"));
    Status status =
        save_picture(predictor, "masks", stem, (PngPicture){map.classes, map.height, map.width, 1});
    if (status == STATUS_OK)
        status = save_picture(predictor, "overlays", stem,
                              (PngPicture){overlay.pixels, map.height, map.width, RGB});
    free(stem);
    free(overlay.pixels);
    return status;
}

/* Each file is whole or absent, so those of an abandoned pass may stay. */
Status masks_close(Predictor *predictor, bool abandon)
{
    (void)abandon;
    json_decref(predictor->taken);
    free(predictor->folder);
    free(predictor);
    return STATUS_OK;
}
