/* The annotation of a detection sample, gathered from objects that come in any order.
 *
 * It is a Scene as the labelling tool saw it: its frame is the size that the file states, or 0 x 0. */
#ifndef LOADER_DATASETS_SCENES_H
#define LOADER_DATASETS_SCENES_H

#include "ipc/boxes.h"
#include "loader/datasets/catalog.h"

enum { SCENES_UNLISTED = -1 };

typedef struct {
    int32_t image;
    Object object;
} Sighting;

/* Images and classes go by the reader's own numbers. All zero is empty. */
typedef struct {
    Sighting *items;
    size_t count;
    size_t capacity;
    int64_t empty;     /* boxes that were dropped for having no area */
    char *first_empty; /* its file and line */
} Sightings;

typedef struct {
    int32_t image;
    const char *name;
    int32_t frame[2];
} Shot;

/* A finite number, with a decimal point or comma. Moves `*text` past it. */
bool scenes_parse_number(const char **text, float *value);

/* A stated width or height; 0 if `text` is NULL or makes no sense. */
int32_t scenes_parse_side(const char *text);

/* The box's corners may be in either order. */
void sightings_add(Sightings *sightings, Sighting sighting, const char *path, int line);
void sightings_free(Sightings *sightings);

/* Takes the classes from data.classes, if it has any and they are not yet fixed. */
Status scenes_list_classes(Catalog *catalog);

/* As catalog_class, after the merges of data.classes. A name that it does not list is SCENES_UNLISTED. */
Status scenes_class(Catalog *catalog, const char *name, int32_t *number);

/* Adds a sample for each shot, in their order. `classes` turns the reader's numbers into the catalog's, and
 * `source` names the data in messages. */
Status scenes_to_samples(const Sightings *sightings, const int32_t *classes, const Shot *shots, size_t count,
                         const char *source, Catalog *catalog);

#endif
