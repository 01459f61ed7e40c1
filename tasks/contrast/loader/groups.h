/* The geometry of PointNet++: farthest-point sampling, ball queries and nearest centres.
 *
 * None of it depends on the weights, so it is done here, and the trainer only follows the indices. Of equal
 * distances the first point wins. */
#ifndef TASKS_CONTRAST_LOADER_GROUPS_H
#define TASKS_CONTRAST_LOADER_GROUPS_H

#include "tasks/contrast/loader/view.h"

/* Where one level goes, as tasks/contrast/batch.h has it. Tensors that the level lacks are NULL. */
typedef struct {
    float *offsets;
    int32_t *members;
    int32_t *nearest;
    float *shares;
} GroupTables;

size_t groups_room_bytes(const Settings *settings);
void groups_build(const Settings *settings, const CloudView *view, void *room,
                  const GroupTables tables[POINT_LEVELS]);

#endif
