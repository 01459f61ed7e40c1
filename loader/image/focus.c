/* Filters over a pixel's neighbours, in integers. The loops are written for the compiler to vectorise. */
#include "loader/image/focus.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "loader/vectorised.h"

enum { WEIGHT_BITS = 11, WEIGHT_ONE = 1 << WEIGHT_BITS, MOST_REACH = 32 };

/* ---- Sharpening ---- */

/* Pillow's SMOOTH weighs a pixel this many times as much as each of its eight neighbours. */
enum { CENTRE_WEIGHT = 5, SMOOTH_TOTAL = CENTRE_WEIGHT + 8 };

VECTORISED static void sharpen_row(const uint8_t *restrict in, ptrdiff_t stride, int factor,
                                   uint8_t *restrict out, ptrdiff_t bytes)
{
    for (ptrdiff_t i = IMAGE_CHANNELS; i < bytes - IMAGE_CHANNELS; i++) {
        uint16_t sum = (uint16_t)((CENTRE_WEIGHT - 1) * in[i] + SMOOTH_TOTAL / 2);
        for (ptrdiff_t dy = -1; dy <= 1; dy++)
            for (ptrdiff_t dx = -1; dx <= 1; dx++)
                sum = (uint16_t)(sum + in[i + dy * stride + dx * IMAGE_CHANNELS]);
        int smooth = sum / SMOOTH_TOTAL;
        int level = smooth + (((in[i] - smooth) * factor + WEIGHT_ONE / 2) >> WEIGHT_BITS);
        out[i] = (uint8_t)MIN(MAX(level, 0), UINT8_MAX);
    }
}

Status focus_sharpen(Image image, double factor, Scratch *scratch)
{
    Image copy;
    TRY(image_reserve(scratch, (Extent){image.width, image.height}, &copy));
    image_copy(image, copy);
    for (int y = 1; y < image.height - 1; y++)
        sharpen_row(image_at(copy, 0, y), (ptrdiff_t)copy.stride, (int)lround(factor * WEIGHT_ONE),
                    image_at(image, 0, y), (ptrdiff_t)image.width * IMAGE_CHANNELS);
    return STATUS_OK;
}

/* ---- Blurring ---- */

/* They add up to exactly WEIGHT_ONE. */
static void fill_gaussian(double sigma, int reach, int32_t *weights)
{
    double sums[2 * MOST_REACH + 2] = {0};
    int taps = 2 * reach + 1;
    for (int tap = 0; tap < taps; tap++)
        sums[tap + 1] = sums[tap] + exp(-0.5 * pow((tap - reach) / sigma, 2));
    for (int tap = 0; tap < taps; tap++)
        weights[tap] = (int32_t)(lround(sums[tap + 1] / sums[taps] * WEIGHT_ONE) -
                                 lround(sums[tap] / sums[taps] * WEIGHT_ONE));
}

/* The edge itself is not repeated. */
static int mirrored(int place, int side)
{
    int period = MAX(1, 2 * (side - 1));
    place = abs(place) % period;
    return place < side ? place : period - place;
}

VECTORISED static void add_bytes(int32_t *restrict sums, const uint8_t *restrict row, int32_t weight,
                                 size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += weight * row[i];
}

VECTORISED static void add_sums(int32_t *restrict sums, const int32_t *restrict row, int32_t weight,
                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += weight * row[i];
}

VECTORISED static void round_sums(const int32_t *restrict sums, uint8_t *restrict row, size_t count)
{
    for (size_t i = 0; i < count; i++)
        row[i] = (uint8_t)((sums[i] + WEIGHT_ONE * WEIGHT_ONE / 2) >> 2 * WEIGHT_BITS);
}

Status focus_blur(Image image, double sigma, Scratch *scratch)
{
    int reach = (int)fmin(ceil(3 * sigma), MOST_REACH);
    int32_t weights[2 * MOST_REACH + 1];
    fill_gaussian(sigma, reach, weights);

    /* A row that has been blurred downwards, with a margin on each side; the same blurred across; the image.
     */
    Extent extent = {image.width, image.height};
    size_t count = (size_t)image.width * IMAGE_CHANNELS;
    size_t margin = (size_t)reach * IMAGE_CHANNELS;
    size_t row_bytes = 2 * (count + margin) * sizeof(int32_t);
    TRY(scratch_reserve(scratch, row_bytes + image_bytes(extent)));
    int32_t *down = (int32_t *)scratch->memory + margin;
    int32_t *across = down + count + margin;
    Image copy = image_dense(across + count, extent);
    image_copy(image, copy);

    for (int y = 0; y < image.height; y++) {
        memset(scratch->memory, 0, row_bytes);
        for (int dy = -reach; dy <= reach; dy++)
            add_bytes(down, image_at(copy, 0, mirrored(y + dy, image.height)), weights[reach + dy], count);
        for (int out = 1; out <= reach; out++) {
            const int places[] = {-out, image.width - 1 + out};
            for (size_t side = 0; side < COUNT_OF(places); side++)
                memcpy(down + places[side] * IMAGE_CHANNELS,
                       down + mirrored(places[side], image.width) * IMAGE_CHANNELS,
                       IMAGE_CHANNELS * sizeof *down);
        }
        for (int dx = -reach; dx <= reach; dx++)
            add_sums(across, down + dx * IMAGE_CHANNELS, weights[reach + dx], count);
        round_sums(across, image_at(image, 0, y), count);
    }
    return STATUS_OK;
}
