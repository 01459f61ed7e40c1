/* The batches of detect: N images of H x W, and in the terms of boxes.h
 *
 *   scene     u8  [N, SCENE_MOST_BYTES], host
 *
 * If the data set is labelled:
 *
 *   labelled  u8  [N, LABELLED_MOST_BYTES], host       in validation: the scene unclipped, and its facts
 *   truth     f32 [N, BOXES_MOST, LISTED_COLUMNS]      for fpn
 *   target    f32 [N, H / 4, W / 4, classes + 4]       for hourglass
 *   census    f32 [N, CENSUS_COLUMNS]                  the same
 *
 * And if not:
 *
 *   ids       u8  [N, classes + 1, BOXES_ID_BYTES], host   COCO's, of each class and of the image
 *   view      u8  [N, side, side, 3], host                 with boxes.pictures: the image, not stretched */
#include <math.h>

#include "ipc/layout.h"
#include "tasks/detect/boxes.h"
#include "tasks/detect/task.h"

static void lay_out(const Layout *layout)
{
    int64_t samples = layout->samples;
    int classes = layout->dataset->class_count;
    layout_images(layout);
    layout_on_host(layout, "scene", DTYPE_U8, SHAPE(samples, SCENE_MOST_BYTES));
    if (layout->dataset->unlabelled) {
        layout_on_host(layout, "ids", DTYPE_U8, SHAPE(samples, classes + 1, BOXES_ID_BYTES));
        if (layout->settings->tasks.detect.boxes.pictures)
            layout_on_host(layout, "view", DTYPE_U8, SHAPE(samples, BOXES_VIEW_SIDE, BOXES_VIEW_SIDE, 3));
        return;
    }
    if (!layout->training)
        layout_on_host(layout, "labelled", DTYPE_U8, SHAPE(samples, LABELLED_MOST_BYTES));
    if (settings_has_pyramid(layout->settings)) {
        layout_on_device(layout, "truth", DTYPE_F32, SHAPE(samples, BOXES_MOST, LISTED_COLUMNS));
        return;
    }
    layout_on_device(layout, "target", DTYPE_F32,
                     SHAPE(samples, layout->size.height / BOXES_STRIDE, layout->size.width / BOXES_STRIDE,
                           classes + CELL_BOX_CHANNELS));
    layout_on_device(layout, "census", DTYPE_F32, SHAPE(samples, CENSUS_COLUMNS));
}

/* The heights of augment.sizes, each with the nearest width in proportion that the network takes. */
static int training_sizes(const Settings *settings, BatchSize sizes[BATCH_MAX_SIZES])
{
    const NumberList *heights = &settings->tasks.detect.augment.sizes;
    int64_t grain = boxes_grain(settings);
    for (int i = 0; i < heights->count; i++) {
        double width = heights->items[i] * (double)settings->data.size[1] / (double)settings->data.size[0];
        sizes[i] = (BatchSize){(int64_t)heights->items[i], grain * llround(fmax(1, width / (double)grain))};
    }
    return heights->count;
}

const BatchTask detect_batch = {.lay_out = lay_out, .training_sizes = training_sizes};
