/* `launch init detect`: the data that it generates, and settings that fit the data. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "launch/init/shapes.h"
#include "launch/task.h"
#include "tasks/detect/task.h"

/* Each quarter of the picture may have a shape. */
static Status save_scene(const char *folder, const char *name, Random *random)
{
    enum { HALF = SHAPES_SCENE_SIDE / 2, QUARTERS = 4 };
    ShapePicture picture = {.side = SHAPES_SCENE_SIDE};
    shapes_paint_noise(&picture, random);
    Text xml = {0};
    text_add(&xml, "<annotation>\n  <filename>%s.png</filename>\n", name);
    text_add(&xml, "  <size><width>%d</width><height>%d</height></size>\n", SHAPES_SCENE_SIDE,
             SHAPES_SCENE_SIDE);
    for (int quarter = 0; quarter < QUARTERS; quarter++) {
        int shape = (int)random_below(random, SHAPE_COUNT + 2);
        if (shape >= SHAPE_COUNT)
            continue;
        int side = HALF - (int)random_below(random, HALF / 3);
        ShapeBounds box = shapes_paint(&picture, random, shape, quarter % 2 * HALF, quarter / 2 * HALF, side);
        text_add(&xml, "  <object>\n    <name>%s</name>\n", shapes_name(shape));
        text_add(&xml, "    <bndbox><xmin>%d</xmin><ymin>%d</ymin><xmax>%d</xmax><ymax>%d</ymax></bndbox>\n",
                 box.low[0], box.low[1], box.high[0], box.high[1]);
        text_add(&xml, "  </object>\n");
    }
    text_add(&xml, "</annotation>\n");
    TRY(save_text(&xml, string_format("%s/Annotations/%s.xml", folder, name)));
    return shapes_save(&picture, string_format("%s/JPEGImages/%s.png", folder, name));
}

/* Pictures with up to four shapes, in Pascal VOC's layout. */
static Status shapes_with_boxes(const char *folder)
{
    Random random = {0};
    Status status = STATUS_OK;
    for (size_t split = 0; split < SHAPE_SPLIT_COUNT && status == STATUS_OK; split++) {
        Text list = {0};
        for (int number = 0; number < SHAPE_SPLITS[split].images / 2 && status == STATUS_OK; number++) {
            char *name = string_format("%s-%03d", SHAPE_SPLITS[split].name, number);
            text_add(&list, "%s\n", name);
            status = save_scene(folder, name, &random);
            free(name);
        }
        if (status == STATUS_OK)
            status =
                save_text(&list, string_format("%s/ImageSets/Main/%s.txt", folder, SHAPE_SPLITS[split].name));
        text_free(&list);
    }
    return status;
}

enum { DETECTOR_SIZE = 512, DETECTOR_BATCH = 16, SMALL_SCENE_SIDE = 128 };
enum { DETECTOR_LEAST_CELLS = 4 }; /* along a side of the smallest map */

/* The published network suits a GPU and photographs; small images get one that is shallower and narrower. */
static void fit_detector(const Survey *survey, Text *toml)
{
    int side = fit_side(survey, DETECTOR_SIZE);
    int depth = 4;
    while (depth > 1 && side < DETECTOR_LEAST_CELLS * (4 << depth))
        depth--;
    int grain = 4 << depth;
    text_add(toml, "data.size = %d\nmodel.depth = %d\n", (side + grain - 1) / grain * grain, depth);
    if (side <= SMALL_SCENE_SIDE)
        text_add(toml, "model.stem_width = 16\nmodel.width = 32\noptimizer.lr = 0.003\n");
    else
        text_add(toml, "model.stem_width = 64\nmodel.width = 128\noptimizer.lr = 0.001\n");
    text_add(toml, "data.batch = %d\n", (int)MIN(DETECTOR_BATCH, fit_batch(survey)));
}

static void write_size(int size, Text *toml)
{
    text_add(toml, "data.size = %d\n", size);
}

static Status tailor(Draft *draft, Findings *found)
{
    static const PyramidRecipe recipe = {"data.batch = 8\n"
                                         "augment.scale = [0.7, 1.3]\n"
                                         "augment.mosaic = 0.5\n"
                                         "augment.mosaic_until = 0.7\n",
                                         .least_size = 256, .most_size = 640, write_size};
    return pyramid_tailor(draft, found, &recipe);
}

const LaunchTask detect_launch = {
    .init = {.layouts = "a YOLO data.yaml or folder, a Pascal VOC folder or list, a folder of images with "
                        "their XML files, or a "
                        "COCO instances JSON",
             .patterns = {"ImageSets/Main/train.txt", "ImageSets/Main/trainval.txt",
                          "*/ImageSets/Main/train.txt", "*/ImageSets/Main/trainval.txt",
                          "annotations/instances_train*.json", "annotations/*train*.json", "*train*.json",
                          "train/*.json", "train/**.xml", "*/train/**.xml", "**.xml", "annotations/*.json",
                          "*.json", "data.y*ml", "dataset.y*ml", "*.y*ml", "labels/train/**.txt",
                          "train/**.txt", "**.txt"},
             .generate = shapes_with_boxes,
             .fit = fit_detector,
             .tailor = tailor,
             .generated = "run.epochs = 8\naugment.scale = [0.8, 1.2]\n"},
};
