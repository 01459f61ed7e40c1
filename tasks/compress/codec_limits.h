/* The sizes of image that the compress task can code, on which the settings and the stages must agree. */
#ifndef TASKS_COMPRESS_CODEC_LIMITS_H
#define TASKS_COMPRESS_CODEC_LIMITS_H

#include <stdbool.h>
#include <stdint.h>

/* In pixels. Images are coded in whole blocks of CODEC_BLOCK a side. */
enum { CODEC_BLOCK = 64, CODEC_MAX_SIDE = 32768, CODEC_MAX_PIXELS = 8192 * 8192 };

static inline bool codec_takes(int64_t height, int64_t width)
{
    return height > 0 && width > 0 && height <= CODEC_MAX_SIDE && width <= CODEC_MAX_SIDE &&
           height * width <= CODEC_MAX_PIXELS;
}

#endif
