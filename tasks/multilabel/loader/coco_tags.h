/* Tags from COCO's instances JSON. */
#ifndef TASKS_MULTILABEL_LOADER_COCO_TAGS_H
#define TASKS_MULTILABEL_LOADER_COCO_TAGS_H

#include "loader/datasets/catalog.h"

/* A sample for each image that has an object, annotated as in tags.h. Classes are in the file's order. */
Status coco_list_tags(Catalog *catalog, const char *path);

#endif
