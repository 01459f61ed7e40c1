/* Views of a cloud: data.points of its points, in units of data.unit, augmented or as they are. */
#ifndef TASKS_CONTRAST_LOADER_VIEW_H
#define TASKS_CONTRAST_LOADER_VIEW_H

#include "base/random.h"
#include "loader/image/image.h"
#include "tasks/contrast/cloud/cloud.h"

typedef struct {
    Point *points;
    int count;
    bool coloured;
    int shift[CLOUD_AXES]; /* in voxels, so that the coarser grids fall differently each time */
} CloudView;

/* The memory that a view is made in, and lies in. */
size_t view_room_bytes(const Settings *settings, const Cloud *cloud);

/* A cloud with no more points than a view keeps them all, in their order, and repeats them. */
CloudView view_plain(const Settings *settings, const Cloud *cloud, void *room);
CloudView view_augmented(const Settings *settings, const Cloud *cloud, uint64_t key, void *room);

/* Draws it from above and to one side, in its colours or else shaded by height. */
void view_sketch(const CloudView *view, Image image);

#endif
