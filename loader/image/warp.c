/* Walks each row of the target through the source in fixed point, so every machine gives the same bytes. */
#include "loader/image/warp.h"

#include <endian.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "loader/vectorised.h"

enum { PLACE_BITS = 24, WEIGHT_BITS = 10, WEIGHT_ONE = 1 << WEIGHT_BITS };

typedef struct {
    int64_t x;
    int64_t y;
} Place;

Affine affine_then(Affine first, Affine second)
{
    return (Affine){
        .xx = second.xx * first.xx + second.xy * first.yx,
        .xy = second.xx * first.xy + second.xy * first.yy,
        .x0 = second.xx * first.x0 + second.xy * first.y0 + second.x0,
        .yx = second.yx * first.xx + second.yy * first.yx,
        .yy = second.yx * first.xy + second.yy * first.yy,
        .y0 = second.yx * first.x0 + second.yy * first.y0 + second.y0,
    };
}

Affine affine_rotation(Image image, double degrees)
{
    double cosine = cos(degrees * M_PI / 180);
    double sine = sin(degrees * M_PI / 180);
    Affine from_centre = {1, 0, -image.width / 2.0, 0, 1, -image.height / 2.0};
    return affine_then(from_centre,
                       (Affine){cosine, -sine, image.width / 2.0, sine, cosine, image.height / 2.0});
}

static Place fixed(double x, double y)
{
    return (Place){llround(ldexp(x, PLACE_BITS)), llround(ldexp(y, PLACE_BITS))};
}

/* Where the centre of a row's first pixel falls, less `back` on each axis. */
static Place row_start(Affine map, int y, double back)
{
    return fixed(map.xx * 0.5 + map.xy * (y + 0.5) + map.x0 - back,
                 map.yx * 0.5 + map.yy * (y + 0.5) + map.y0 - back);
}

static inline const uint8_t *nearest_pixel(Image source, int channels, int64_t x, int64_t y)
{
    if ((uint64_t)x >= (uint64_t)source.width || (uint64_t)y >= (uint64_t)source.height) {
        x = MAX(0, MIN(x, source.width - 1));
        y = MAX(0, MIN(y, source.height - 1));
    }
    return source.pixels + (size_t)y * source.stride + (size_t)(x * channels);
}

static inline void blend(Image source, Place place, uint8_t *out)
{
    int64_t x = place.x >> PLACE_BITS;
    int64_t y = place.y >> PLACE_BITS;
    int right = (int)(place.x >> (PLACE_BITS - WEIGHT_BITS) & (WEIGHT_ONE - 1));
    int down = (int)(place.y >> (PLACE_BITS - WEIGHT_BITS) & (WEIGHT_ONE - 1));
    const uint8_t *top_left = nearest_pixel(source, IMAGE_CHANNELS, x, y);
    const uint8_t *top_right = nearest_pixel(source, IMAGE_CHANNELS, x + 1, y);
    const uint8_t *bottom_left = nearest_pixel(source, IMAGE_CHANNELS, x, y + 1);
    const uint8_t *bottom_right = nearest_pixel(source, IMAGE_CHANNELS, x + 1, y + 1);
    for (int c = 0; c < IMAGE_CHANNELS; c++) {
        int top = top_left[c] * (WEIGHT_ONE - right) + top_right[c] * right;
        int bottom = bottom_left[c] * (WEIGHT_ONE - right) + bottom_right[c] * right;
        int sum = top * (WEIGHT_ONE - down) + bottom * down;
        out[c] = (uint8_t)((sum + WEIGHT_ONE * WEIGHT_ONE / 2) >> 2 * WEIGHT_BITS);
    }
}

void warp_image(Image source, Affine to_source, Image target)
{
    Place step = fixed(to_source.xx, to_source.yx);
    for (int y = 0; y < target.height; y++) {
        Place place = row_start(to_source, y, 0.5);
        for (int x = 0; x < target.width; x++, place.x += step.x, place.y += step.y)
            blend(source, place, image_at(target, x, y));
    }
}

/* ---- With a fill. A word holds up to four levels, each in 16 bits, and one product weighs them all. ---- */

static const uint64_t LOW_BYTES = 0x00ff00ff00ff00ff;

/* `weight`, that of b, runs to 256. */
static inline uint64_t blend_levels(uint64_t a, uint64_t b, uint64_t weight)
{
    return ((a << 8) + (b - a) * weight + 0x0080008000800080) >> 8 & LOW_BYTES;
}

static inline uint64_t weight_at(int64_t place)
{
    return (((uint64_t)place >> (PLACE_BITS - 9) & 511) + 1) >> 1;
}

static inline uint64_t eight_bytes(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

static inline void blend_quickly(Image source, Place place, uint8_t *out)
{
    const uint8_t *corner = image_at(source, (int)(place.x >> PLACE_BITS), (int)(place.y >> PLACE_BITS));
    uint64_t top = eight_bytes(corner);
    uint64_t bottom = eight_bytes(corner + source.stride);
    /* The left pixel's red and blue and the right one's green, and then the other three. */
    uint64_t even = blend_levels(top & LOW_BYTES, bottom & LOW_BYTES, weight_at(place.y));
    uint64_t odd = blend_levels(top >> 8 & LOW_BYTES, bottom >> 8 & LOW_BYTES, weight_at(place.y));
    uint64_t left = (uint32_t)even | odd << 48;
    uint64_t right = (uint32_t)(odd >> 16) | even >> 32 << 48;
    uint64_t levels = blend_levels(left, right, weight_at(place.x));
    out[0] = (uint8_t)levels;
    out[1] = (uint8_t)(levels >> 48);
    out[2] = (uint8_t)(levels >> 16);
}

static inline uint16_t blend_level(uint16_t a, uint16_t b, uint16_t weight)
{
    return (uint16_t)(a * (256 - weight) + b * weight + 128) >> 8;
}

/* The same bytes for `count` pixels that lie side by side in the source too, and so have the same weights. */
VECTORISED static void blend_run(Image source, Place place, int64_t count, uint8_t *restrict out)
{
    const uint8_t *restrict top =
        image_at(source, (int)(place.x >> PLACE_BITS), (int)(place.y >> PLACE_BITS));
    const uint8_t *restrict bottom = top + source.stride;
    uint16_t right = (uint16_t)weight_at(place.x);
    uint16_t down = (uint16_t)weight_at(place.y);
    for (int64_t i = 0; i < count * IMAGE_CHANNELS; i++)
        out[i] = (uint8_t)blend_level(blend_level(top[i], bottom[i], down),
                                      blend_level(top[i + IMAGE_CHANNELS], bottom[i + IMAGE_CHANNELS], down),
                                      right);
}

/* A copy with its outermost pixels repeated all round, and one more column for a word to reach into. */
static Status copy_with_border(Image image, Scratch *scratch, Image *copy)
{
    TRY(image_reserve(scratch, (Extent){image.width + 3, image.height + 2}, copy));
    for (int y = 0; y < copy->height; y++) {
        int from = MAX(0, MIN(y - 1, image.height - 1));
        memcpy(image_at(*copy, 0, y), image_at(image, 0, from), IMAGE_CHANNELS);
        memcpy(image_at(*copy, 1, y), image_at(image, 0, from), (size_t)image.width * IMAGE_CHANNELS);
        for (int x = image.width + 1; x < copy->width; x++)
            memcpy(image_at(*copy, x, y), image_at(image, image.width - 1, from), IMAGE_CHANNELS);
    }
    return STATUS_OK;
}

Status warp_filled(Image image, Affine to_source, Colour fill, Scratch *scratch)
{
    Image source;
    TRY(copy_with_border(image, scratch, &source));
    Place step = fixed(to_source.xx, to_source.yx);
    Place end = fixed(image.width, image.height);
    Place border = fixed(0.5, 0.5); /* a pixel, less the half that leads from a corner to a centre */
    bool keeps_rows = step.x == 1 << PLACE_BITS && step.y == 0;
    for (int y = 0; y < image.height; y++) {
        Place place = row_start(to_source, y, 0);
        for (int64_t x = 0, done; x < image.width; x += done, place.x += done * step.x, place.y += step.y) {
            uint8_t *out = image_at(image, (int)x, y);
            Place within = {place.x + border.x, place.y + border.y};
            done = 1;
            if ((uint64_t)place.x >= (uint64_t)end.x || (uint64_t)place.y >= (uint64_t)end.y) {
                memcpy(out, fill.rgb, IMAGE_CHANNELS);
            } else if (keeps_rows) {
                done = image.width - MAX(x, place.x >> PLACE_BITS);
                blend_run(source, within, done, out);
            } else {
                blend_quickly(source, within, out);
            }
        }
    }
    return STATUS_OK;
}

/* ---- Masks ---- */

void warp_mask(Image source, Affine to_source, Image target)
{
    Place step = fixed(to_source.xx, to_source.yx);
    for (int y = 0; y < target.height; y++) {
        Place place = row_start(to_source, y, 0);
        uint8_t *out = target.pixels + (size_t)y * target.stride;
        for (int x = 0; x < target.width; x++, place.x += step.x, place.y += step.y)
            out[x] = *nearest_pixel(source, 1, place.x >> PLACE_BITS, place.y >> PLACE_BITS);
    }
}
