/* The batches of classify: N images, and
 *
 *   label  i32 [N]   -1 if unknown or left out */
#include "ipc/layout.h"
#include "tasks/classify/task.h"

static void lay_out(const Layout *layout)
{
    layout_images(layout);
    layout_on_device(layout, "label", DTYPE_I32, SHAPE(layout->samples));
}

const BatchTask classify_batch = {.lay_out = lay_out};
