/* The transforms of Winograd's algorithm for 3 x 3 filters (Lavin and Gray, CVPR 2016).
 *
 * A tile of 3 x 3 or 4 x 4 outputs costs one multiplication at each of 25 or 36 points. */
#ifndef TRAINER_CPU_KERNELS_TRANSFORM_H
#define TRAINER_CPU_KERNELS_TRANSFORM_H

#include "trainer/cpu/convolution.h"
#include "trainer/cpu/kernels/vector.h"

enum { FILTER_SIDE = 3, FILTER_TAPS = 9, SMALL_TILE = 3, LARGE_TILE = 4 };

/* How images are covered with tiles of outputs, which are numbered row by row through the batch. */
typedef struct {
    int side;
    int points;
    int height; /* of an image, in pixels */
    int width;
    int down; /* tiles in an image */
    int across;
    int64_t count;
} Tiling;

/* Whichever size of tile needs fewer multiplications. */
Tiling tiling_of(const Volume *images);

/* Transformed data: a row-major matrix for each point. */
typedef struct {
    float *values;
    int rows;
    int columns; /* a multiple of LANES */
} Spectrum;

static inline int64_t spectrum_stride(int64_t rows, int64_t columns)
{
    return padded_stride(rows * columns);
}

static inline float *spectrum_point(Spectrum spectrum, int point)
{
    return spectrum.values + point * spectrum_stride(spectrum.rows, spectrum.columns);
}

typedef enum {
    TRANSFORM_INPUT,           /* the pixels that a tile depends on, to points */
    TRANSFORM_OUTPUT,          /* points to a tile */
    TRANSFORM_OUTPUT_GRADIENT, /* a tile to points: the transpose of the last */
    TRANSFORM_FILTER,          /* taps to points */
    TRANSFORM_FILTER_GRADIENT, /* points to taps: the transpose of the last */
} Transform;

/* Some channels of a channels-last tensor, starting at the first of them. */
typedef struct {
    void *values;
    int64_t stride; /* between pixels */
    bool is_bf16;
} Pixels;

/* Those that start so many elements later. */
static inline Pixels pixels_from(Pixels pixels, int64_t offset)
{
    pixels.values =
        (char *)pixels.values + offset * (int64_t)(pixels.is_bf16 ? sizeof(uint16_t) : sizeof(float));
    return pixels;
}

/* One of the first three transforms, with a row of the spectrum for each tile from `first` on. The rows are
 * shared evenly among `planes` successive images, which each give the tiles at the same places. */
void transform_tiles(Transform transform, const Tiling *tiling, int64_t first, int planes, Pixels pixels,
                     Spectrum spectrum);

/* Filters whose channels, the spectrum's columns, are adjacent. Strides may be negative. */
typedef struct {
    float *values;
    int64_t row_stride; /* between the filters of successive rows of the spectrum */
    int64_t tap_stride;
} Filters;

/* One of the last two transforms, for `rows` rows of the spectrum from `first` on. */
void transform_filters(Transform transform, const Tiling *tiling, Filters filters, Spectrum spectrum,
                       int first, int rows);

#endif
