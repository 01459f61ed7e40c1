/* YOLO's layouts. `path` is a data.yaml, a list of images, or a folder of images, of their labels or of both.
 */
#ifndef TASKS_DETECT_LOADER_YOLO_H
#define TASKS_DETECT_LOADER_YOLO_H

#include "loader/datasets/catalog.h"

/* Whether it is a data.yaml, or some image there has a label file. */
bool yolo_recognises(const char *path);

/* Whether it is a data.yaml that has validation data. */
bool yolo_holds_validation(const char *path);

/* Samples annotated as in scenes.h. Of a data.yaml, those of the catalog's split. */
Status yolo_list_scenes(Catalog *catalog, const char *path);

/* The images alone, with no annotation. */
Status yolo_list_images(Catalog *catalog, const char *path);

#endif
