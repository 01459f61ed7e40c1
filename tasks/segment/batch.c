/* The batches of segment.
 *
 * Training clips are padded as in clip.h, and "truth" holds a MaskValue for each pixel. "clip" is a Clip. */
#include "ipc/layout.h"
#include "tasks/segment/clip.h"
#include "tasks/segment/task.h"

static void lay_out(const Layout *layout)
{
    if (!layout->training) {
        layout_on_host(layout, "clip", DTYPE_U8, SHAPE(layout->samples, layout->dataset->largest_sample));
        return;
    }
    const SegmentData *data = &layout->settings->tasks.segment.data;
    int64_t height = clip_padded(layout->settings->data.size[0]);
    int64_t width = clip_padded(layout->settings->data.size[1]);
    layout_on_device(layout, "image", DTYPE_U8, SHAPE(layout->samples, data->frames, height, width, 3));
    layout_on_device(layout, "truth", DTYPE_U8, SHAPE(layout->samples, data->frames, height, width));
    if (data->guidance[0])
        layout_on_device(layout, "guidance", DTYPE_U8,
                         SHAPE(layout->samples, data->frames, height, width, 1));
}

const BatchTask segment_batch = {.lay_out = lay_out, .validates_whole_samples = true};
