/* `launch init semantic`: the data that it generates, and settings that fit the data. */
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "launch/init/shapes.h"
#include "launch/task.h"
#include "tasks/semantic/task.h"

enum { SCENE_PIXELS = SHAPES_SCENE_SIDE * SHAPES_SCENE_SIDE };

/* Each quarter of the picture may have a shape. */
static Status save_scene(const char *folder, const char *split, int number, Random *random)
{
    enum { HALF = SHAPES_SCENE_SIDE / 2, QUARTERS = 4 };
    ShapePicture picture = {.side = SHAPES_SCENE_SIDE};
    uint8_t mask[SCENE_PIXELS] = {0};
    shapes_paint_noise(&picture, random);
    for (int quarter = 0; quarter < QUARTERS; quarter++) {
        int shape = (int)random_below(random, SHAPE_COUNT + 1);
        if (shape == SHAPE_COUNT)
            continue;
        ShapePicture before = picture;
        shapes_paint(&picture, random, shape, quarter % 2 * HALF, quarter / 2 * HALF, HALF);
        for (int i = 0; i < SCENE_PIXELS; i++)
            if (memcmp(picture.pixels[i], before.pixels[i], RGB) != 0)
                mask[i] = (uint8_t)(1 + shape);
    }
    TRY(shapes_save(&picture, string_format("%s/%s/images/%03d.png", folder, split, number)));
    return save_png((PngPicture){mask, SHAPES_SCENE_SIDE, SHAPES_SCENE_SIDE, 1},
                    string_format("%s/%s/masks/%03d.png", folder, split, number));
}

static Status shapes_with_masks(const char *folder)
{
    Random random = {0};
    for (size_t split = 0; split < SHAPE_SPLIT_COUNT; split++)
        for (int number = 0; number < SHAPE_SPLITS[split].images / 4; number++)
            TRY(save_scene(folder, SHAPE_SPLITS[split].name, number, &random));
    Text names = {0};
    text_add(&names, "background\n");
    for (int shape = 0; shape < SHAPE_COUNT; shape++)
        text_add(&names, "%s\n", shapes_name(shape));
    return save_text(&names, string_format("%s/classes.txt", folder));
}

enum { LEAST_SIZE = 160, MOST_SIZE = 512, BATCH = 8 };

/* A window of five sixths of the short side leaves room to move it. */
static void write_size(int size, Text *toml)
{
    text_add(toml, "data.size = %d\ndata.short_side = %d\n", size, size * 6 / 5);
}

static void fit_segmenter(const Survey *survey, Text *toml)
{
    write_size(MAX(2 * PYRAMID_GRAIN, fit_side(survey, LEAST_SIZE) / PYRAMID_GRAIN * PYRAMID_GRAIN), toml);
    text_add(toml, "data.batch = %d\n", (int)MIN(BATCH, fit_batch(survey)));
    text_add(toml,
             "model.width = 64\nloss.dice_weight = 1\noptimizer.lr = 0.002\nschedule.warmup_epochs = 1\n");
}

static Status tailor(Draft *draft, Findings *found)
{
    static const PyramidRecipe recipe = {"", LEAST_SIZE, MOST_SIZE, write_size};
    return pyramid_tailor(draft, found, &recipe);
}

const LaunchTask semantic_launch = {
    .init = {.layouts = "a folder with images/ and masks/, or a Pascal VOC or Cityscapes folder",
             .patterns = {"ImageSets/Segmentation/train.txt", "*/ImageSets/Segmentation/train.txt", "train/",
                          "training/", "leftImg8bit/train/", "im*/train/", "im*/training/", "train*im*/",
                          "./"},
             .plain_folders = true,
             .generate = shapes_with_masks,
             .fit = fit_segmenter,
             .tailor = tailor,
             .generated = "run.epochs = 4\n"},
};
