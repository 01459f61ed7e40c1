/* A generated data set for a codec: soft discs on gradients, in pictures of several sizes. */
#include "tasks/compress/launch/scenes.h"

#include <math.h>
#include <stdlib.h>

#include "base/canvas.h"
#include "base/memory.h"
#include "base/random.h"

enum { LEAST_SIDE = 128, MOST_SIDE = 192, DISCS = 8, TRAIN_IMAGES = 96, VAL_IMAGES = 6 };

typedef struct {
    double x;
    double y;
    double radius;
    double softness; /* pixels that its edge takes */
    double colour[RGB];
} Disc;

static Disc draw_disc(Random *random, double least_radius, double most_radius, double most_softness)
{
    Disc disc;
    disc.x = random_uniform(random, 0, MOST_SIDE);
    disc.y = random_uniform(random, 0, MOST_SIDE);
    disc.radius = random_uniform(random, least_radius, most_radius);
    disc.softness = random_uniform(random, 1, most_softness);
    for (int c = 0; c < RGB; c++)
        disc.colour[c] = random_uniform(random, 0, UINT8_MAX);
    return disc;
}

static void paint_disc(uint8_t *pixels, int height, int width, Disc disc)
{
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++, pixels += RGB) {
            double distance = sqrt((x - disc.x) * (x - disc.x) + (y - disc.y) * (y - disc.y));
            double cover = fmin((disc.radius - distance) / disc.softness, 1);
            for (int c = 0; cover > 0 && c < RGB; c++)
                pixels[c] = (uint8_t)(pixels[c] + cover * (disc.colour[c] - pixels[c]));
        }
    }
}

/* Takes over `path`. */
static Status save_scene(Random *random, char *path)
{
    int height = (int)random_uniform(random, LEAST_SIDE, MOST_SIDE);
    int width = (int)random_uniform(random, LEAST_SIDE, MOST_SIDE);
    uint8_t *pixels = memory_new((size_t)height * (size_t)width, RGB);
    paint_disc(pixels, height, width, draw_disc(random, 2 * MOST_SIDE, 3 * MOST_SIDE, 4 * MOST_SIDE));
    for (int i = 0; i < DISCS; i++)
        paint_disc(pixels, height, width, draw_disc(random, 10, 60, 20));

    Status status = save_png((PngPicture){pixels, height, width, RGB}, path);
    free(pixels);
    return status;
}

Status scenes_in_folders(const char *folder)
{
    Random random = {0};
    for (int number = 0; number < TRAIN_IMAGES + VAL_IMAGES; number++) {
        bool training = number < TRAIN_IMAGES;
        TRY(save_scene(&random, string_format("%s/%s/%03d.png", folder, training ? "train" : "val",
                                              training ? number : number - TRAIN_IMAGES)));
    }
    return STATUS_OK;
}
