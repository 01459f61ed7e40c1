/* `launch init compress`: where the data may lie, and settings that fit it. */
#include "launch/task.h"
#include "tasks/compress/codec_limits.h"
#include "tasks/compress/launch/scenes.h"
#include "tasks/compress/task.h"

/* The published model needs large pictures, and many. */
static void fit_codec(const Survey *survey, Text *toml)
{
    enum { FULL_SIZE = 256, FULL_SAMPLES = 5000 };
    int size = survey->short_side / CODEC_BLOCK * CODEC_BLOCK;
    if (size >= FULL_SIZE && survey->samples >= FULL_SAMPLES)
        text_add(toml, "model.width = 128\nmodel.latents = 192\n");
    else
        text_add(toml, "data.size = %d\nmodel.width = 32\nmodel.latents = 48\noptimizer.lr = 1e-3\n",
                 size > 2 * CODEC_BLOCK ? 2 * CODEC_BLOCK : CODEC_BLOCK);
    text_add(toml, "loss.lambda = 0.01\n");
}

const LaunchTask compress_launch = {
    .init = {.layouts = "a folder of images",
             .patterns = {"train/", "training/", "*train*/", "sequences/", "./"},
             .plain_folders = true,
             .generate = scenes_in_folders,
             .fit = fit_codec,
             .generated = "run.epochs = 40\n"},
    .scored_by = "image",
    .is_codec = true,
};
