/* Generated data sets: coloured shapes on noise, which a small network learns in seconds. */
#include "launch/init/init.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/png.h"
#include "base/random.h"

enum { SIDE = 32, RGB = 3, COLOUR_SPREAD = 40 };

typedef struct {
    uint8_t pixels[SIDE][SIDE][RGB];
} Canvas;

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
} SHAPES[] = {
    {"circle", in_circle, {210, 70, 60}},
    {"cross", in_cross, {210, 200, 70}},
    {"square", in_square, {70, 100, 210}},
    {"triangle", in_triangle, {70, 200, 90}},
};

enum { SHAPE_COUNT = COUNT_OF(SHAPES) };

static const struct {
    const char *name;
    int images;
} SPLITS[] = {{"train", 480}, {"val", 120}};

static void paint_noise(Canvas *canvas, Random *random)
{
    double shade = random_uniform(random, 10, 70);
    uint8_t *bytes = (uint8_t *)canvas->pixels;
    for (size_t i = 0; i < sizeof canvas->pixels; i++)
        bytes[i] = (uint8_t)(shade + random_uniform(random, 0, 40));
}

/* Somewhere within the square of this side at (left, top). */
static void paint_shape(Canvas *canvas, Random *random, int shape, int left, int top, int side)
{
    double radius = side * random_uniform(random, 0.3, 0.45);
    double centre_x = left + random_uniform(random, radius, side - radius);
    double centre_y = top + random_uniform(random, radius, side - radius);
    uint8_t colour[RGB];
    for (int channel = 0; channel < RGB; channel++)
        colour[channel] =
            (uint8_t)(SHAPES[shape].colour[channel] + random_uniform(random, -COLOUR_SPREAD, COLOUR_SPREAD));
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            if (SHAPES[shape].contains((x + 0.5 - centre_x) / radius, (y + 0.5 - centre_y) / radius))
                memcpy(canvas->pixels[y][x], colour, sizeof colour);
        }
    }
}

/* Takes over `path`. */
static Status save(const Canvas *canvas, char *path)
{
    char *folder = path_folder(path);
    Text encoded = {0};
    Status status = folder_make(folder);
    if (status == STATUS_OK)
        status = png_encode((PngPicture){(const uint8_t *)canvas->pixels, SIDE, SIDE, RGB}, &encoded);
    if (status == STATUS_OK)
        status = file_create(path, encoded.data, encoded.length);
    text_free(&encoded);
    free(folder);
    free(path);
    return status;
}

Status shapes_in_folders(const char *folder)
{
    Random random = {0};
    for (size_t split = 0; split < COUNT_OF(SPLITS); split++) {
        for (int number = 0; number < SPLITS[split].images; number++) {
            int shape = number % SHAPE_COUNT;
            Canvas canvas;
            paint_noise(&canvas, &random);
            paint_shape(&canvas, &random, shape, 0, 0, SIDE);
            TRY(save(&canvas, string_format("%s/%s/%s/%03d.png", folder, SPLITS[split].name,
                                            SHAPES[shape].name, number / SHAPE_COUNT)));
        }
    }
    return STATUS_OK;
}

/* Each shape that is present takes a quarter of the picture. */
static Status add_table_rows(const char *folder, size_t split, Random *random, Text *table)
{
    enum { HALF = SIDE / 2 };
    for (int number = 0; number < SPLITS[split].images; number++) {
        uint64_t present = 1 + random_below(random, (1U << SHAPE_COUNT) - 2); /* neither none nor all */
        int turn = (int)random_below(random, SHAPE_COUNT);
        Canvas canvas;
        paint_noise(&canvas, random);
        text_add(table, "images/%s-%03d.png", SPLITS[split].name, number);
        for (int shape = 0; shape < SHAPE_COUNT; shape++) {
            int quarter = (shape + turn) % SHAPE_COUNT;
            if (present >> shape & 1)
                paint_shape(&canvas, random, shape, quarter % 2 * HALF, quarter / 2 * HALF, HALF);
            text_add(table, ",%d", (int)(present >> shape & 1));
        }
        text_add(table, "\n");
        TRY(save(&canvas, string_format("%s/images/%s-%03d.png", folder, SPLITS[split].name, number)));
    }
    return STATUS_OK;
}

Status shapes_in_tables(const char *folder)
{
    Random random = {0};
    Status status = STATUS_OK;
    for (size_t split = 0; split < COUNT_OF(SPLITS) && status == STATUS_OK; split++) {
        Text table = {0};
        text_add(&table, "image");
        for (int shape = 0; shape < SHAPE_COUNT; shape++)
            text_add(&table, ",%s", SHAPES[shape].name);
        text_add(&table, "\n");
        status = add_table_rows(folder, split, &random, &table);
        char *path = string_format("%s/%s.csv", folder, SPLITS[split].name);
        if (status == STATUS_OK)
            status = file_create(path, table.data, table.length);
        free(path);
        text_free(&table);
    }
    return status;
}
