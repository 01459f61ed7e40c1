/* Finds images and their XML files, in the layouts that Pascal VOC and the labelling tools use.
 *
 * Files pair by their stems, never by what an XML file says, which goes stale when images are renamed. */
#ifndef TASKS_DETECT_LOADER_PAIRS_H
#define TASKS_DETECT_LOADER_PAIRS_H

#include "base/settings.h"

typedef struct {
    char *image;      /* relative to the root */
    char *annotation; /* absolute; NULL if there is none */
} Pair;

typedef struct {
    char *root;
    Pair *items;
    size_t count;
    size_t capacity;
    int64_t orphans; /* XML files that have no image */
    char *first_orphan;
} Pairs;

/* `path` is a list of images, or a folder that holds the images, their XML files or both. Free the pairs in
 * any case. */
Status pairs_find(const DataSettings *data, const char *path, Pairs *pairs);
void pairs_free(Pairs *pairs);

/* Whether any image there has an XML file. It draws no notice. */
bool pairs_exist(const DataSettings *data, const char *path);

#endif
