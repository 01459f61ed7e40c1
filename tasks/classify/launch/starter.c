/* `launch init classify`: the data that it generates, and settings that fit the data. */
#include "base/memory.h"
#include "launch/init/shapes.h"
#include "launch/task.h"
#include "tasks/classify/task.h"

static const double SKEW_TO_BALANCE = 3;

/* One shape in each picture, in class folders. */
static Status shapes_in_folders(const char *folder)
{
    Random random = {0};
    for (size_t split = 0; split < SHAPE_SPLIT_COUNT; split++) {
        for (int number = 0; number < SHAPE_SPLITS[split].images; number++) {
            int shape = number % SHAPE_COUNT;
            ShapePicture picture = {.side = SHAPES_SIDE};
            shapes_paint_noise(&picture, &random);
            shapes_paint(&picture, &random, shape, 0, 0, SHAPES_SIDE);
            TRY(shapes_save(&picture, string_format("%s/%s/%s/%03d.png", folder, SHAPE_SPLITS[split].name,
                                                    shapes_name(shape), number / SHAPE_COUNT)));
        }
    }
    return STATUS_OK;
}

static void fit_classifier(const Survey *survey, Text *toml)
{
    fit_image_network(survey, "optimizer.lr = 0.05\n", toml);
}

static Status tailor(Draft *draft, Findings *found)
{
    if (found->skew >= SKEW_TO_BALANCE && !draft_is_given(draft, "loss.class_weights"))
        TRY(draft_choose(draft, "data.balance = true"));
    return classifier_tailor(draft, found);
}

const LaunchTask classify_launch = {
    .doubts_labels = true,
    .init = {.layouts = "a folder with a folder of images for each class, or a CSV of paths and labels",
             .patterns = {"train/", "training/", "*train*.csv", "*train*/", "*/train/", "./", "*.csv", "*/"},
             .generate = shapes_in_folders,
             .fit = fit_classifier,
             .tailor = tailor,
             .generated = "run.epochs = 5\n"},
};
