/* WebDataset shards: tar files in which the files of a sample share their name up to its first dot.
 *
 * Every image gets its own address in the index, so shards are shuffled like any other data: all over, and
 * exactly. `path` is one shard, or stands for several (storage/pattern.h). */
#ifndef LOADER_DATASETS_SHARDS_H
#define LOADER_DATASETS_SHARDS_H

#include "loader/datasets/catalog.h"

/* Whether the path is to be read as shards, and not as a folder that happens to lie in a tar file. */
bool shards_are_at(Catalog *catalog, const char *path);

/* The annotation is the class, an int32_t; that of tags.h; and none. */
Status shards_list_classes(Catalog *catalog, const char *path);
Status shards_list_tags(Catalog *catalog, const char *path);
Status shards_list_images(Catalog *catalog, const char *path);

#endif
