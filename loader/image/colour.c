/* Colour adjustments in integers or exactly rounded floats, so that every instruction set gives the same
 * bytes. The loops are written for the compiler to vectorise. */
#include "loader/image/colour.h"

#include <math.h>
#include <sys/param.h>

#include "loader/vectorised.h"

enum { FACTOR_BITS = 12, FACTOR_ONE = 1 << FACTOR_BITS, FACTOR_MAX = 256 };

static int fixed_factor(double factor)
{
    return (int)lround(fmin(factor, FACTOR_MAX) * FACTOR_ONE);
}

/* ITU-R BT.601 luma. */
static inline int grey_of(const uint8_t *pixel)
{
    return (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + (1 << 15)) >> 16;
}

static inline uint8_t blend(int value, int flat, int factor)
{
    int blended = (value * factor + flat * (FACTOR_ONE - factor) + FACTOR_ONE / 2) >> FACTOR_BITS;
    blended = blended < 0 ? 0 : blended;
    return (uint8_t)(blended > UINT8_MAX ? UINT8_MAX : blended);
}

VECTORISED static void blend_with_level(uint8_t *row, size_t width, int level, int factor)
{
    for (size_t i = 0; i < width * IMAGE_CHANNELS; i++)
        row[i] = blend(row[i], level, factor);
}

VECTORISED static void blend_with_own_grey(uint8_t *row, size_t width, int factor)
{
    for (size_t x = 0; x < width; x++) {
        uint8_t *pixel = row + x * IMAGE_CHANNELS;
        int grey = grey_of(pixel);
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
            pixel[channel] = blend(pixel[channel], grey, factor);
    }
}

VECTORISED static int sum_grey(const uint8_t *row, size_t width)
{
    int sum = 0;
    for (size_t x = 0; x < width; x++)
        sum += grey_of(row + x * IMAGE_CHANNELS);
    return sum;
}

/* How far a channel lies below the brightest, from 0 to 1. `phase` is in sixths of a turn, and positive. */
static inline float dimness(float phase)
{
    phase -= (float)(6 * (int)(phase / 6));
    float ramp = MIN(phase, 4 - phase);
    return MAX(MIN(ramp, 1), 0);
}

VECTORISED static void shift_hue(uint8_t *row, size_t width, float sixths)
{
    for (size_t x = 0; x < width; x++) {
        uint8_t *pixel = row + x * IMAGE_CHANNELS;
        int red = pixel[0];
        int green = pixel[1];
        int blue = pixel[2];
        int most = MAX(red, MAX(green, blue));
        int chroma = most - MIN(red, MIN(green, blue));
        int along = most == green ? blue - red + 2 * chroma : red - green + 4 * chroma;
        along = most == red ? green - blue : along;
        float hue = (float)along / (float)MAX(chroma, 1) + sixths + 6;
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
            pixel[channel] =
                (uint8_t)(int)((float)most + 0.5F - (float)chroma * dimness(hue + (float)(5 - 2 * channel)));
    }
}

VECTORISED static void exchange(uint8_t *restrict a, uint8_t *restrict b, size_t bytes, int factor)
{
    for (size_t i = 0; i < bytes; i++) {
        int own = a[i];
        a[i] = blend(own, b[i], factor);
        b[i] = blend(b[i], own, factor);
    }
}

static void blend_image(Image image, int level, int factor)
{
    for (int y = 0; y < image.height; y++)
        blend_with_level(image_at(image, 0, y), (size_t)image.width, level, factor);
}

void colour_brightness(Image image, double factor)
{
    blend_image(image, 0, fixed_factor(factor));
}

void colour_contrast(Image image, double factor)
{
    int64_t sum = 0;
    for (int y = 0; y < image.height; y++)
        sum += sum_grey(image_at(image, 0, y), (size_t)image.width);
    int64_t pixels = (int64_t)image.width * image.height;
    blend_image(image, (int)((sum + pixels / 2) / pixels), fixed_factor(factor));
}

void colour_saturation(Image image, double factor)
{
    int fixed = fixed_factor(factor);
    for (int y = 0; y < image.height; y++)
        blend_with_own_grey(image_at(image, 0, y), (size_t)image.width, fixed);
}

void colour_hue(Image image, double turns)
{
    for (int y = 0; y < image.height; y++)
        shift_hue(image_at(image, 0, y), (size_t)image.width, (float)(6 * turns));
}

void colour_exchange(Image a, Image b, double share)
{
    int fixed = fixed_factor(share);
    for (int y = 0; y < a.height; y++)
        exchange(image_at(a, 0, y), image_at(b, 0, y), (size_t)a.width * IMAGE_CHANNELS, fixed);
}
