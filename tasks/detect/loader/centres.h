/* CenterNet's targets: a peak of heat at each object's centre, and its offset and size in that cell. */
#ifndef TASKS_DETECT_LOADER_CENTRES_H
#define TASKS_DETECT_LOADER_CENTRES_H

#include <stdbool.h>

#include "tasks/detect/boxes.h"

/* One sample's target, laid out as in tasks/detect/boxes.h. */
typedef struct {
    float *cells;
    int sides[2]; /* columns, rows */
    int classes;
    bool normalized;
} CentreMap;

/* The scene's frame is stretched over the map. Returns how many cells hold a centre. Where two objects share
 * one, the later gives the offset and size. */
int centres_render(CentreMap map, const Scene *scene);

#endif
