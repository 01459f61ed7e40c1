/* Paints the shapes. */
#include "launch/init/shapes.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "launch/init/init.h"

enum { COLOUR_SPREAD = 40 };

/* Whether a point is inside a shape that spans -1 to 1. */
static bool in_circle(double x, double y)
{
    return x * x + y * y < 1;
}

static bool in_cross(double x, double y)
{
    return fmax(fabs(x), fabs(y)) < 1 && fmin(fabs(x), fabs(y)) < 0.35;
}

static bool in_square(double x, double y)
{
    return fmax(fabs(x), fabs(y)) < 0.85;
}

static bool in_triangle(double x, double y)
{
    return y < 1 && 2 * fabs(x) < y + 1;
}

static const struct {
    const char *name;
    bool (*contains)(double x, double y);
    double colour[RGB];
} SHAPES[SHAPE_COUNT] = {
    {"circle", in_circle, {210, 70, 60}},
    {"cross", in_cross, {210, 200, 70}},
    {"square", in_square, {70, 100, 210}},
    {"triangle", in_triangle, {70, 200, 90}},
};

const ShapeSplit SHAPE_SPLITS[SHAPE_SPLIT_COUNT] = {{"train", 480}, {"val", 120}};

const char *shapes_name(int shape)
{
    return SHAPES[shape].name;
}

void shapes_paint_noise(ShapePicture *picture, Random *random)
{
    double shade = random_uniform(random, 10, 70);
    uint8_t *bytes = (uint8_t *)picture->pixels;
    for (size_t i = 0; i < (size_t)(picture->side * picture->side) * RGB; i++)
        bytes[i] = (uint8_t)(shade + random_uniform(random, 0, 40));
}

ShapeBounds shapes_paint(ShapePicture *picture, Random *random, int shape, int left, int top, int side)
{
    double radius = side * random_uniform(random, 0.3, 0.45);
    double centre_x = left + random_uniform(random, radius, side - radius);
    double centre_y = top + random_uniform(random, radius, side - radius);
    uint8_t colour[RGB];
    for (int channel = 0; channel < RGB; channel++)
        colour[channel] =
            (uint8_t)(SHAPES[shape].colour[channel] + random_uniform(random, -COLOUR_SPREAD, COLOUR_SPREAD));
    ShapeBounds bounds = {.low = {picture->side, picture->side}};
    for (int y = 0; y < picture->side; y++) {
        for (int x = 0; x < picture->side; x++) {
            if (!SHAPES[shape].contains((x + 0.5 - centre_x) / radius, (y + 0.5 - centre_y) / radius))
                continue;
            memcpy(picture->pixels[y * picture->side + x], colour, sizeof colour);
            bounds = (ShapeBounds){{MIN(bounds.low[0], x), MIN(bounds.low[1], y)},
                                   {MAX(bounds.high[0], x + 1), y + 1}};
        }
    }
    return bounds;
}

Status shapes_save(const ShapePicture *picture, char *path)
{
    return save_png((PngPicture){(const uint8_t *)picture->pixels, picture->side, picture->side, RGB}, path);
}
