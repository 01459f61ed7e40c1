/* Boxes, and images to predict on, from COCO's instances JSON. */
#ifndef TASKS_DETECT_LOADER_COCO_SCENES_H
#define TASKS_DETECT_LOADER_COCO_SCENES_H

#include "loader/datasets/catalog.h"

/* A sample for each image, annotated as in scenes.h. */
Status coco_list_scenes(Catalog *catalog, const char *path);

/* A sample for each image, whose annotation is its row of a batch's "ids". The classes must be fixed. */
Status coco_list_inputs(Catalog *catalog, const char *path);

#endif
