/* Farthest-point sampling, and the ball around each centre.
 *
 * The results are those of measuring every point from every centre, bit for bit, and of equal distances the
 * first point wins. But points are kept in buckets of neighbours, and a centre measures only the buckets that
 * it can affect. */
#ifndef TASKS_CONTRAST_LOADER_FARTHEST_H
#define TASKS_CONTRAST_LOADER_FARTHEST_H

#include "tasks/contrast/cloud/cloud.h"

typedef struct {
    float *at[CLOUD_AXES];
    int count;
} Places;

typedef struct Farthest Farthest;

size_t farthest_room_bytes(int64_t points);

/* It lies in `room`, which is aligned as by malloc, and has no centre yet. */
Farthest *farthest_begin(const Places *points, void *room);

/* Valid until the next centre is added. */
typedef struct {
    const int32_t *points;
    int count;
} Members;

/* Adds a centre, and returns the point that is now farthest from its nearest one. `members` are the first
 * points, up to `most`, that lie within the radius. */
int farthest_add(Farthest *sampling, const float centre[CLOUD_AXES], float radius, int most,
                 Members *members);

#endif
