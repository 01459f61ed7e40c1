/* Mosaics (Bochkovskiy et al., 2020): a sample and three others in one picture. */
#ifndef TASKS_DETECT_LOADER_MOSAIC_H
#define TASKS_DETECT_LOADER_MOSAIC_H

#include "loader/row.h"
#include "tasks/detect/loader/placement.h"

/* Whether the row is a mosaic, and if so the sample in each of its quarters. One of them is its own. It
 * depends on the draw's place alone. */
bool mosaic_choose(const Source *source, const Draw *draw, const IndexSample *samples[MOSAIC_QUARTERS]);

/* Adds a quarter's objects to the row's scene, as many as there is room for. */
void mosaic_add_objects(Scene *whole, const Scene *quarter, Rect place);

#endif
