/* `launch init segment`: where the data may lie, and settings that fit it. */
#include "launch/task.h"
#include "tasks/segment/launch/videos.h"
#include "tasks/segment/task.h"

/* The published network needs a GPU and pretrained weights, so a first run gets the small one. */
static void fit_segmenter(const Survey *survey, Text *toml)
{
    enum { MOST_SIDE = 96 };
    int side = fit_side(survey, MOST_SIDE);
    text_add(toml, "data.size = [%d, %d]\ndata.batch = 4\n", side, side * 4 / 3);
    text_add(toml, "augment.channel_shuffle = 1\naugment.channel_gain = 0.3\n");
    text_add(toml, "model.arch = 'csn_small'\nmodel.width = 8\noptimizer.lr = 2e-3\n");
}

const LaunchTask segment_launch = {
    .init = {.layouts = "a DAVIS or YouTube-VOS folder, or a list in its ImageSets",
             .patterns = {"ImageSets/2017/train.txt", "ImageSets/480p/train.txt", "ImageSets/train.txt",
                          "ImageSets/Segmentation/train.txt", "ImageSets/*/train.txt", "train/", "./"},
             .plain_folders = true,
             .generate = videos_in_folders,
             .least_to_hold_out = 2000,
             .fit = fit_segmenter,
             .generated = "run.epochs = 4\n"},
    .scored_by = "video",
};
