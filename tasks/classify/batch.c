/* The batches of classify: N images of K classes, and
 *
 *   label         i32 [N]      -1 if unknown or left out
 *   target        f32 [N, K]   training with mixed samples or class weights: each class's share in the image
 *   class_weight  f32 [K]      training with loss.class_weights */
#include "ipc/layout.h"
#include "tasks/classify/task.h"

static void lay_out(const Layout *layout)
{
    int classes = layout->dataset->class_count;
    bool weighs = layout->training && layout->settings->loss.class_weights.count != 0;
    layout_images(layout);
    layout_on_device(layout, "label", DTYPE_I32, SHAPE(layout->samples));
    if (weighs || (layout->training && batch_mixes(layout->settings)))
        layout_on_device(layout, "target", DTYPE_F32, SHAPE(layout->samples, classes));
    if (weighs)
        layout_on_device(layout, "class_weight", DTYPE_F32, SHAPE(classes));
}

const BatchTask classify_batch = {.lay_out = lay_out};
