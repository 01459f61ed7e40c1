/* The settings that a sweep tries, and the combinations that it makes of them. */
#ifndef LAUNCH_SWEEP_SPACE_H
#define LAUNCH_SWEEP_SPACE_H

#include "base/schema.h"

enum { SPACE_MOST_AXES = 16, SPACE_MOST_POINTS = 1000 };

/* One --try: a list of values, or a range to draw from. */
typedef struct {
    const SettingRow *row;
    char **values; /* as for --set */
    size_t count;  /* 0 for a range */
    double low;
    double high;
    bool logarithmic;
} Axis;

/* A combination. */
typedef struct {
    char *overrides[SPACE_MOST_AXES]; /* "KEY=VALUE" for each axis */
    char *name; /* for its folder. It depends on nothing but those, and no other point has it */
} Point;

/* Zero it to begin, and free it even after a failure. */
typedef struct {
    Axis axes[SPACE_MOST_AXES];
    int axis_count;
    Point *points;
    size_t count;
} Space;

/* Takes "KEY=A,B", "KEY=LOW..HIGH" or "KEY=log:LOW..HIGH". A comma within brackets or quotes parts no values.
 */
Status space_add_axis(Space *space, const char *word, TaskKind task);

/* Each makes the points, once. The first `draws` are the same for any greater number; there are fewer if the
 * space has no more. */
Status space_make_grid(Space *space);
Status space_draw(Space *space, int64_t draws, uint64_t seed);

bool space_has_key(const Space *space, const char *key);
void space_free(Space *space);

#endif
