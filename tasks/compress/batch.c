/* The batches of compress: crops for training, and otherwise one whole image.
 *
 * That lies densely at the start of "pixels". "extent" is its height and width, or zeros if it is left out,
 * and "name" its path within the data. */
#include "ipc/layout.h"
#include "tasks/compress/task.h"

static void lay_out(const Layout *layout)
{
    if (layout->training) {
        layout_images(layout);
        return;
    }
    layout_on_host(layout, "pixels", DTYPE_U8, SHAPE(layout->samples, layout->dataset->largest_sample, 3));
    layout_on_host(layout, "extent", DTYPE_I32, SHAPE(layout->samples, 2));
    layout_on_host(layout, "name", DTYPE_U8, SHAPE(layout->samples, PATH_MAX));
}

const BatchTask compress_batch = {.lay_out = lay_out, .validates_whole_samples = true};
