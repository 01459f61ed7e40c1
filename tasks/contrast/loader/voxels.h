/* A view as occupied voxels at every level of the U-Net, with the tables that sparse convolutions follow. */
#ifndef TASKS_CONTRAST_LOADER_VOXELS_H
#define TASKS_CONTRAST_LOADER_VOXELS_H

#include "tasks/contrast/loader/view.h"

/* Where one level goes, as tasks/contrast/batch.h has it. Tensors that the level lacks are NULL. */
typedef struct {
    float *colours;
    int32_t *ends;
    int32_t *neighbours;
    int32_t *children;
    int32_t *parents;
} VoxelTables;

size_t voxels_room_bytes(const Settings *settings);

/* Numbers the view's sites from 0, in the order of their first points, whose colours they take. A point that
 * would take a level over voxels.limits is passed over. */
void voxels_build(const Settings *settings, const CloudView *view, void *room, const VoxelTables *levels);

/* Given the first of `views` that were built one after another, each at the start of its own room: moves
 * their sites together and numbers them through. */
void voxels_join(const Settings *settings, int64_t views, const VoxelTables *levels);

#endif
