/* Finds the images that a list or an annotation file names.
 *
 * They are looked for under data.images, or else in the folders that the usual layouts keep beside the file.
 * Names may use backslashes, lack their extension or their folders, or start from somewhere else: another
 * machine, a server, or the labelling tool's own folder. */
#ifndef LOADER_DATASETS_FINDER_H
#define LOADER_DATASETS_FINDER_H

#include "loader/datasets/catalog.h"

typedef struct {
    const char *name; /* as written */
    int line;
    char *found; /* relative to the root, or absolute; NULL if there is no such image */
} Mention;

/* Sets the catalog's root and each `found`, which the caller frees. Images that are missing draw a notice,
 * unless all are: that is an error. */
Status finder_find(Catalog *catalog, const char *list, Mention *mentions, size_t count);

#endif
