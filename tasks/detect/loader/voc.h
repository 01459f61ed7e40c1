/* Pascal VOC: an XML file for each image. `path` is as for pairs_find. */
#ifndef TASKS_DETECT_LOADER_VOC_H
#define TASKS_DETECT_LOADER_VOC_H

#include "loader/datasets/catalog.h"

/* Samples annotated as in scenes.h. Classes are sorted by name, unless data.classes lists them. */
Status voc_list_scenes(Catalog *catalog, const char *path);

/* The images alone, with no annotation. */
Status voc_list_images(Catalog *catalog, const char *path);

#endif
