/* Lays out the tensors that batch.h describes. */
#include "tasks/contrast/batch.h"

#include "ipc/layout.h"
#include "tasks/contrast/task.h"

/* `rows` of `width` for each of a sample's views. */
static void view_table(const Layout *layout, TensorName name, DType type, int64_t rows, int64_t width)
{
    int views = clouds_views(layout->dataset, layout->training ? SPLIT_TRAIN : SPLIT_VAL);
    layout_on_device(layout, name.text, type, SHAPE(layout->samples, views, rows, width));
}

static void lay_out_views(const Layout *layout, const char *set)
{
    const Settings *settings = layout->settings;
    for (int level = 0; level < POINT_LEVELS && clouds_use(settings, ENCODER_POINTS); level++) {
        int64_t centres = settings->tasks.contrast.points.centres[level];
        int64_t members = centres * settings->tasks.contrast.points.neighbours[level];
        view_table(layout, clouds_name(set, "offsets", level), DTYPE_F32, members, 3);
        if (level > 0)
            view_table(layout, clouds_name(set, "members", level), DTYPE_I32, members, 1);
        if (level >= FIRST_RETURN_LEVEL && level < POINT_LEVELS - 1) {
            view_table(layout, clouds_name(set, "nearest", level), DTYPE_I32, centres, NEAREST_CENTRES);
            view_table(layout, clouds_name(set, "shares", level), DTYPE_F32, centres, NEAREST_CENTRES);
        }
    }
    int levels = clouds_use(settings, ENCODER_VOXELS) ? settings->tasks.contrast.voxels.widths.count : 0;
    for (int level = 0; level < levels; level++) {
        int64_t sites = clouds_voxel_room(settings, level);
        view_table(layout, clouds_name(set, "ends", level), DTYPE_I32, 1, 1);
        view_table(layout, clouds_name(set, "neighbours", level), DTYPE_I32, sites, VOXEL_NEIGHBOURS);
        if (level == 0)
            view_table(layout, clouds_name(set, "colours", level), DTYPE_F32, sites, 3);
        else
            view_table(layout, clouds_name(set, "children", level), DTYPE_I32, sites, VOXEL_CHILDREN);
        if (level < levels - 1)
            view_table(layout, clouds_name(set, "parents", level), DTYPE_I32, sites, VOXEL_CHILDREN);
    }
}

static void lay_out(const Layout *layout)
{
    if (layout->training || layout->dataset->assessed)
        layout_on_host(layout, "image", DTYPE_U8,
                       SHAPE(layout->samples, CLOUD_SKETCH_SIDE, CLOUD_SKETCH_SIDE, 3));
    if (!layout->training) {
        lay_out_views(layout, SET_VIEWS);
        layout_on_host(layout, "label", DTYPE_I32, SHAPE(layout->samples));
        return;
    }
    lay_out_views(layout, SET_QUERY);
    lay_out_views(layout, SET_KEY);
    layout_on_device(layout, "place", DTYPE_I32, SHAPE(layout->samples));
    layout_on_device(layout, "key_place", DTYPE_I32, SHAPE(layout->samples));
    layout_on_device(layout, "dropped", DTYPE_F32, SHAPE(layout->samples));
}

const BatchTask contrast_batch = {.lay_out = lay_out};
