/* COCO's instances JSON. */
#ifndef LOADER_DATASETS_COCO_H
#define LOADER_DATASETS_COCO_H

#include "loader/datasets/catalog.h"

/* A sample for each image that has an object, annotated as in tags.h. Classes are in the file's order. */
Status coco_list_tags(Catalog *catalog, const char *path);

/* A sample for each image, annotated as in scenes.h. */
Status coco_list_scenes(Catalog *catalog, const char *path);

/* A sample for each image, whose annotation is its row of a batch's "ids". The classes must be fixed. */
Status coco_list_inputs(Catalog *catalog, const char *path);

#endif
