/* The batches of `contrast`. They hold sets of views, each already in the form that its encoder takes.
 *
 * Training has the sets "query" and "key", with one view a row. Validation has "views", with VIEW_COUNT a
 * row, or for `launch predict` only the first. Below, M stands for two axes: the rows, and those views.
 *
 * For level l of PointNet++, with C centres of k members each:
 *
 *   SET.offsets.l     f32 [M, C k, 3]   from a centre to its member, in radii
 *   SET.members.l     i32 [M, C k, 1]   the member among the level below's centres; not at level 0
 *   SET.nearest.l     i32 [M, C, 3]     the level above's nearest centres; only at levels that features
 *                                       return to
 *   SET.shares.l      f32 [M, C, 3]     and their weights
 *
 * For level l of the U-Net, with room for V voxels a view. The sites of all M views lie end to end, and
 * tables number them so, with -1 for none:
 *
 *   SET.colours.0     f32 [M, V, 3]     RGB - 0.5, or 1 without colour
 *   SET.ends.l        i32 [M, 1, 1]     where each view's sites end
 *   SET.neighbours.l  i32 [M, V, 27]    at the offsets -1 to 1 in x, y and z, of which z varies fastest
 *   SET.children.l    i32 [M, V, 8]     in the level below, at twice the site's place plus 0 or 1
 *   SET.parents.l     i32 [M, V, 8]     in the level above, at the one entry that this child is to it
 *
 * And for each of the N rows:
 *
 *   place      i32 [N]   training: the sample's place in the step
 *   key_place  i32 [N]   training: the place of the sample that the row's key views are of
 *   dropped    f32 [N]   training: the points of its file that were not finite
 *   image      u8  [N, CLOUD_SKETCH_SIDE, CLOUD_SKETCH_SIDE, 3], host   training: a sketch of a query view;
 *                                                                       if `assessed`, of the plain one
 *   label      i32 [N], host   validation: its class folder, or -1 */
#ifndef TASKS_CONTRAST_BATCH_H
#define TASKS_CONTRAST_BATCH_H

#include <stdio.h>

#include "ipc/batch.h"

#define SET_QUERY "query"
#define SET_KEY "key"
#define SET_VIEWS "views"

/* The cloud as it is, and two augmented views. */
enum { VIEW_PLAIN, VIEW_FIRST, VIEW_SECOND, VIEW_COUNT };

typedef enum { ENCODER_POINTS, ENCODER_VOXELS, ENCODER_COUNT } Encoder;

enum {
    NEAREST_CENTRES = 3,
    FIRST_RETURN_LEVEL = 1, /* features are propagated from the top level down to this one */
    VOXEL_NEIGHBOURS = 27,
    VOXEL_CHILDREN = 8,
    CLOUD_SKETCH_SIDE = 96,
};

/* pointnet2_unet has both encoders; the other two architectures have one each. */
static inline bool clouds_use(const Settings *settings, Encoder encoder)
{
    return strcmp(settings->model.arch, encoder == ENCODER_POINTS ? "sparse_unet" : "pointnet2") != 0;
}

static inline int clouds_views(const Dataset *dataset, Split split)
{
    return split == SPLIT_VAL && !dataset->unlabelled ? VIEW_COUNT : 1;
}

/* The most sites that a view has at a level. */
static inline int64_t clouds_voxel_room(const Settings *settings, int level)
{
    const NumberList *limits = &settings->tasks.contrast.voxels.limits;
    int64_t points = settings->tasks.contrast.data.points;
    return level < limits->count && limits->items[level] < (double)points ? (int64_t)limits->items[level]
                                                                          : points;
}

typedef struct {
    char text[sizeof((BatchTensor){0}).name];
} TensorName;

static inline TensorName clouds_name(const char *set, const char *part, int level)
{
    TensorName name;
    snprintf(name.text, sizeof name.text, "%s.%s.%c", set, part, '0' + level);
    return name;
}

#endif
