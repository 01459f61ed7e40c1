/* Data that is nothing but image files in folders. Shards (shards.h) may stand in place of a folder. */
#ifndef LOADER_DATASETS_FOLDERS_H
#define LOADER_DATASETS_FOLDERS_H

#include "loader/datasets/catalog.h"

bool folders_has_file(const char *root, const char *name);

/* The first of the `names`, which end with NULL, that lies with the data at `path`: in its folder, or up to
 * three above for as long as those are named like parts of a data set. NULL if there is none. The caller
 * frees it. */
char *folders_find_near(const char *path, const char *const *names);

/* Each folder in `root` is a class, with its images at any depth. The annotation is the class, an int32_t. */
Status folders_list_classes(Catalog *catalog, const char *root);

/* One file, or every image under a folder, with no annotation. */
Status folders_list_images(Catalog *catalog, const char *path);

#endif
