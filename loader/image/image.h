/* Pixels in memory: 8-bit RGB, and views of them. */
#ifndef LOADER_IMAGE_IMAGE_H
#define LOADER_IMAGE_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/canvas.h"
#include "base/error.h"

enum { IMAGE_CHANNELS = 3 };

typedef struct {
    int width;
    int height;
} Extent;

typedef struct {
    int x;
    int y;
    int width;
    int height;
} Rect;

/* A view: it owns nothing. */
typedef struct {
    uint8_t *pixels;
    int width;
    int height;
    size_t stride; /* bytes from one row to the next */
} Image;

/* Memory that a thread reuses from sample to sample. All zero is empty; release it with free(memory). */
typedef struct {
    void *memory;
    size_t bytes;
} Scratch;

/* The contents may be lost. */
Status scratch_reserve(Scratch *scratch, size_t bytes);

/* A dense image that lies in `scratch`. */
Status image_reserve(Scratch *scratch, Extent extent, Image *image);

void image_copy(Image from, Image to);
void image_fill(Image image, uint8_t grey);

static inline size_t image_bytes(Extent extent)
{
    return (size_t)extent.width * (size_t)extent.height * IMAGE_CHANNELS;
}

static inline Image image_dense(void *pixels, Extent extent)
{
    return (Image){pixels, extent.width, extent.height, (size_t)extent.width * IMAGE_CHANNELS};
}

static inline uint8_t *image_at(Image image, int x, int y)
{
    return image.pixels + (size_t)y * image.stride + (size_t)x * IMAGE_CHANNELS;
}

static inline Image image_part(Image image, Rect rect)
{
    return (Image){image_at(image, rect.x, rect.y), rect.width, rect.height, image.stride};
}

static inline Canvas image_canvas(Image image)
{
    return (Canvas){image.pixels, image.width, image.height, image.stride};
}

static inline Rect rect_whole(Extent extent)
{
    return (Rect){0, 0, extent.width, extent.height};
}

static inline Rect rect_central(Extent within, Extent size)
{
    return (Rect){(within.width - size.width) / 2, (within.height - size.height) / 2, size.width,
                  size.height};
}

/* The size of an image that is decoded at 1 / `shrink`. */
static inline Extent extent_shrunk(Extent extent, int shrink)
{
    return (Extent){(extent.width + shrink - 1) / shrink, (extent.height + shrink - 1) / shrink};
}

#endif
