/* Builds a table of levels for each channel, and applies it. */
#include "loader/image/levels.h"

#include <math.h>
#include <sys/param.h>

#include "loader/vectorised.h"

enum { LEVELS = UINT8_MAX + 1 };

/* Each level is masked, and then inverted from `threshold` on. */
VECTORISED static void mask_and_invert(uint8_t *row, size_t bytes, uint8_t mask, int threshold)
{
    for (size_t i = 0; i < bytes; i++)
        row[i] = (uint8_t)((row[i] & mask) ^ (row[i] >= threshold ? UINT8_MAX : 0));
}

static void mask_and_invert_image(Image image, uint8_t mask, int threshold)
{
    for (int y = 0; y < image.height; y++)
        mask_and_invert(image_at(image, 0, y), (size_t)image.width * IMAGE_CHANNELS, mask, threshold);
}

void levels_posterize(Image image, int bits)
{
    mask_and_invert_image(image, (uint8_t)(LEVELS - (LEVELS >> bits)), LEVELS);
}

void levels_solarize(Image image, double threshold)
{
    mask_and_invert_image(image, UINT8_MAX, (int)ceil(threshold));
}

/* Of one channel. */
typedef struct {
    int32_t counts[LEVELS];
    int least; /* of the levels that occur */
    int most;
} Histogram;

/* Fills in the table, which starts as the identity. */
typedef void Mapping(const Histogram *histogram, uint8_t table[LEVELS]);

static void count_levels(Image image, Histogram histograms[IMAGE_CHANNELS])
{
    for (int y = 0; y < image.height; y++)
        for (const uint8_t *at = image_at(image, 0, y), *end = image_at(image, image.width, y); at < end;
             at += IMAGE_CHANNELS)
            for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
                histograms[channel].counts[at[channel]]++;
    for (Histogram *histogram = histograms; histogram < histograms + IMAGE_CHANNELS; histogram++) {
        while (histogram->counts[histogram->least] == 0)
            histogram->least++;
        for (histogram->most = UINT8_MAX; histogram->counts[histogram->most] == 0;)
            histogram->most--;
    }
}

static void remap(Image image, Mapping *mapping)
{
    Histogram histograms[IMAGE_CHANNELS] = {0};
    uint8_t tables[IMAGE_CHANNELS][LEVELS];
    count_levels(image, histograms);
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
        for (int level = 0; level < LEVELS; level++)
            tables[channel][level] = (uint8_t)level;
        if (histograms[channel].least < histograms[channel].most)
            mapping(&histograms[channel], tables[channel]);
    }
    for (int y = 0; y < image.height; y++)
        for (uint8_t *at = image_at(image, 0, y), *end = image_at(image, image.width, y); at < end;
             at += IMAGE_CHANNELS)
            for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
                at[channel] = tables[channel][at[channel]];
}

static void stretch(const Histogram *histogram, uint8_t table[LEVELS])
{
    for (int level = histogram->least; level <= histogram->most; level++)
        table[level] =
            (uint8_t)((level - histogram->least) * UINT8_MAX / (histogram->most - histogram->least));
}

static void flatten(const Histogram *histogram, uint8_t table[LEVELS])
{
    int32_t below_most = 0;
    for (int level = 0; level < histogram->most; level++)
        below_most += histogram->counts[level];
    int32_t step = below_most / UINT8_MAX;
    for (int32_t level = 0, below = step / 2; step > 0 && level < LEVELS; below += histogram->counts[level++])
        table[level] = (uint8_t)MIN(below / step, UINT8_MAX);
}

void levels_autocontrast(Image image)
{
    remap(image, stretch);
}

void levels_equalize(Image image)
{
    remap(image, flatten);
}
