/* Whole images in host memory, and how close two of them are. */
#ifndef TASKS_COMPRESS_TRAINER_CODEC_PHOTO_H
#define TASKS_COMPRESS_TRAINER_CODEC_PHOTO_H

#include <stddef.h>
#include <stdint.h>

#include "base/canvas.h"
#include "base/error.h"

enum { PHOTO_CHANNELS = 3 };

/* Dense 8-bit RGB. */
typedef struct {
    uint8_t *pixels;
    int height;
    int width;
} Photo;

static inline size_t photo_pixels(Photo photo)
{
    return (size_t)photo.height * (size_t)photo.width;
}

static inline Canvas photo_canvas(Photo photo)
{
    return (Canvas){photo.pixels, photo.width, photo.height, (size_t)photo.width * PHOTO_CHANNELS};
}

/* The caller frees the pixels. */
Status photo_allocate(int height, int width, Photo *photo);

/* The mean over pixels and channels, which run from 0 to 1. */
double photo_squared_error(Photo a, Photo b);

/* In dB, and at most 100 so that means over images stay finite. */
double psnr_of(double squared_error);

/* Multi-scale structural similarity (Wang et al., 2003), as the mean over the three channels. All five scales
 * need sides of 161 pixels. A smaller image has as many as it allows, with their weights scaled up. */
Status photo_ms_ssim(Photo a, Photo b, double *similarity);

typedef struct {
    double bytes;
    double psnr;
} JpegMatch;

/* What JPEG makes of the photo in a file of this size, between the two nearest qualities; or the nearest that
 * it comes to that size. */
Status photo_match_jpeg(Photo photo, size_t bytes, JpegMatch *match);

#endif
