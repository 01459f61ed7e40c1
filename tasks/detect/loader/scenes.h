/* The annotation of a detection sample, gathered from objects that come in any order.
 *
 * It is a Scene as the labelling tool saw it: its frame is the size that the file states, or 0 x 0, or
 * SCENES_IN_FRACTIONS. Its facts follow it. */
#ifndef TASKS_DETECT_LOADER_SCENES_H
#define TASKS_DETECT_LOADER_SCENES_H

#include "loader/datasets/catalog.h"
#include "tasks/detect/boxes.h"

enum { SCENES_UNLISTED = -1, SCENES_IN_FRACTIONS = -1, HALF_TURN = 180 };

typedef struct {
    int32_t image;
    Object object;
    float degrees; /* by which the box is turned about its centre */
    bool has_area;
    float area;
} Sighting;

/* Boxes that a notice is to count. */
typedef struct {
    int64_t count;
    char *first; /* its file and line */
} Oddities;

/* Images and classes go by the reader's own numbers. All zero is empty. */
typedef struct {
    Sighting *items;
    size_t count;
    size_t capacity;
    Oddities empty; /* dropped for having no area */
    Oddities turned;
} Sightings;

typedef struct {
    int32_t image;
    const char *name;
    int32_t frame[2];
    int32_t rank; /* as in SceneFacts */
} Shot;

/* An angle; 0 if `text` is NULL or no number, as an attribute of the user's own may be. */
float scenes_parse_angle(const char *text);

Box scenes_box_around(float x, float y, float width, float height);

/* "auto" is taken as xywh. */
Box scenes_box_of(const float numbers[4], BoxFormat format);

/* The box's corners may be in either order. One that is turned becomes the upright box around it. */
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
