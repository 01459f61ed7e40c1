/* Data that is point clouds: a folder of them, a list of them as text or as a .npy array, or a single one. */
#ifndef TASKS_CONTRAST_LOADER_CLOUDS_H
#define TASKS_CONTRAST_LOADER_CLOUDS_H

#include "loader/datasets/catalog.h"

/* A cloud within a subfolder has that as its class, and an int32_t as its annotation; others have none. As
 * classes serve only to score, the validation data may have its own. */
Status clouds_list(Catalog *catalog, const char *path);

#endif
