/* Where the images and the masks of a data set lie. */
#ifndef TASKS_SEMANTIC_LOADER_PLACES_H
#define TASKS_SEMANTIC_LOADER_PLACES_H

#include "base/settings.h"

/* Two folders, or the same one twice. */
typedef struct {
    char *images;
    char *masks;
} Places;

/* `path` is a folder that holds both, a folder of images, or a list in a Pascal VOC folder. Free the places
 * in any case. */
Status places_find(const DataSettings *data, const char *path, Places *places);
void places_free(Places *places);

#endif
