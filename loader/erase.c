/* Draws a rectangle, and fills it with the mean colour or with noise. */
#include "loader/erase.h"

enum { TRIES = 10 };

static const double AREA[] = {0.02, 0.33};
static const double ASPECT[] = {0.3, 3.3};

/* The mean and the standard deviation of the sum of four random bytes, which is all but normal. */
static const double SUM_MEAN = 510;
static const double SUM_DEVIATION = 147.8;

static uint8_t level_of(double unit)
{
    double level = unit * UINT8_MAX + 0.5;
    return level < 0 ? 0 : level > UINT8_MAX ? UINT8_MAX : (uint8_t)level;
}

Colour erase_colour(const DataSettings *data)
{
    return (Colour){{level_of(data->mean[0]), level_of(data->mean[1]), level_of(data->mean[2])}};
}

static Rect draw_rectangle(Image image, Random *random)
{
    for (int attempt = 0; attempt < TRIES; attempt++) {
        double area = random_uniform(random, AREA[0], AREA[1]) * image.width * image.height;
        double aspect = exp(random_uniform(random, log(ASPECT[0]), log(ASPECT[1])));
        int height = (int)lround(sqrt(area * aspect));
        int width = (int)lround(sqrt(area / aspect));
        if (height >= image.height || width >= image.width)
            continue;
        int y = (int)random_below(random, (uint64_t)(image.height - height) + 1);
        int x = (int)random_below(random, (uint64_t)(image.width - width) + 1);
        return (Rect){x, y, width, height};
    }
    return (Rect){0};
}

static double quick_normal(Random *random)
{
    uint64_t bytes = random_next(random) & 0x00ff00ff00ff00ff;
    return ((double)(bytes * 0x0001000100010001 >> 48) - SUM_MEAN) * (1 / SUM_DEVIATION);
}

void erase_rectangle(const Settings *settings, Image image, Random *random)
{
    const DataSettings *data = &settings->data;
    Image part = image_part(image, draw_rectangle(image, random));
    Colour mean = erase_colour(data);
    bool noisy = settings->augment.erase_fill == ERASE_WITH_NOISE;
    for (int y = 0; y < part.height; y++)
        for (int x = 0; x < part.width; x++)
            for (int c = 0; c < IMAGE_CHANNELS; c++)
                image_at(part, x, y)[c] =
                    noisy ? level_of(data->mean[c] + data->std[c] * quick_normal(random)) : mean.rgb[c];
}
