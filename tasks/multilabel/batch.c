/* The batches of multilabel: N images, and
 *
 *   target  f32 [N, classes]   1, 0, or -1 if unknown or left out */
#include "ipc/layout.h"
#include "tasks/multilabel/task.h"

static void lay_out(const Layout *layout)
{
    layout_images(layout);
    layout_on_device(layout, "target", DTYPE_F32, SHAPE(layout->samples, layout->dataset->class_count));
}

const BatchTask multilabel_batch = {.lay_out = lay_out};
