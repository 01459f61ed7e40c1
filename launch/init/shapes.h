/* For generated data sets: coloured shapes on noise, which a small network learns in seconds. */
#ifndef LAUNCH_INIT_SHAPES_H
#define LAUNCH_INIT_SHAPES_H

#include "base/canvas.h"
#include "base/error.h"
#include "base/random.h"

enum { SHAPE_COUNT = 4, SHAPE_SPLIT_COUNT = 2 };

/* In pixels: of a picture for a classifier, and of the largest. */
enum { SHAPES_SIDE = 32, SHAPES_SCENE_SIDE = 64 };

typedef struct {
    int side;
    uint8_t pixels[SHAPES_SCENE_SIDE * SHAPES_SCENE_SIDE][RGB];
} ShapePicture;

/* The pixels that a shape covers: from `low` to before `high`, x first. */
typedef struct {
    int low[2];
    int high[2];
} ShapeBounds;

typedef struct {
    const char *name;
    int images;
} ShapeSplit;

extern const ShapeSplit SHAPE_SPLITS[SHAPE_SPLIT_COUNT];

const char *shapes_name(int shape);

void shapes_paint_noise(ShapePicture *picture, Random *random);

/* Somewhere within the square of this side at (left, top). */
ShapeBounds shapes_paint(ShapePicture *picture, Random *random, int shape, int left, int top, int side);

/* Takes over `path`. */
Status shapes_save(const ShapePicture *picture, char *path);

#endif
