/* The batches of semantic: N images of H x W, and in the terms of pixels.h
 *
 *   truth         u8  [N, H, W]                  training
 *   class_weight  f32 [K]                        training, with numbers in loss.class_weights
 *   whole         u8  [1, largest_sample], host  otherwise: a Whole. "image" then only gives a tile's shape.
 */
#include "ipc/layout.h"
#include "tasks/semantic/task.h"

static void lay_out(const Layout *layout)
{
    layout_images(layout);
    if (!layout->training) {
        layout_on_host(layout, "whole", DTYPE_U8, SHAPE(layout->samples, layout->dataset->largest_sample));
        return;
    }
    layout_on_device(layout, "truth", DTYPE_U8,
                     SHAPE(layout->samples, layout->size.height, layout->size.width));
    if (layout->settings->loss.class_weights.count > 0)
        layout_on_device(layout, "class_weight", DTYPE_F32, SHAPE(layout->dataset->class_count));
}

const BatchTask semantic_batch = {.lay_out = lay_out, .validates_whole_samples = true};
