/* Labels in a CSV file: a column of names, a column of tags, or a 0/1 column for each class. */
#ifndef LOADER_DATASETS_CSV_H
#define LOADER_DATASETS_CSV_H

#include "loader/datasets/catalog.h"

/* A sample for each row. The annotation is its one class, an int32_t. `remedy` ends the message about a
 * row with several. */
Status csv_list_classes(Catalog *catalog, const char *path, const char *remedy);

/* A sample for each image, with the labels of all its rows. The annotation is that of tags.h. */
Status csv_list_tags(Catalog *catalog, const char *path);

#endif
