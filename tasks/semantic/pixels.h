/* What the loader and the trainer of semantic share: a class for each pixel, and an image that is taken
 * whole. */
#ifndef TASKS_SEMANTIC_PIXELS_H
#define TASKS_SEMANTIC_PIXELS_H

#include "base/canvas.h"
#include "base/settings.h"

/* A pixel's class takes one byte. */
enum { PIXEL_IGNORED = UINT8_MAX, PIXEL_MOST_CLASSES = UINT8_MAX };

/* A view: it owns nothing. */
typedef struct {
    const uint8_t *classes; /* row by row */
    int width;
    int height;
} ClassMap;

/* The scaled pixels follow it, and then those at full size: the truth, or for `launch predict` the image. */
typedef struct {
    int32_t width; /* 0: the sample was left out */
    int32_t height;
    int32_t scaled_width; /* by data.short_side */
    int32_t scaled_height;
} Whole;

Whole whole_of_size(const Settings *settings, int width, int height);
size_t whole_bytes(const Whole *whole, bool unlabelled);

static inline Canvas whole_scaled(const Whole *whole)
{
    return (Canvas){(uint8_t *)(whole + 1), whole->scaled_width, whole->scaled_height,
                    (size_t)whole->scaled_width * RGB};
}

static inline uint8_t *whole_full(const Whole *whole)
{
    return canvas_at(whole_scaled(whole), 0, whole->scaled_height);
}

/* The pixel of `side` that lies under the middle of one of `places`. */
static inline int pixels_nearest(int place, int places, int side)
{
    return (int)((2 * (int64_t)place + 1) * side / (2 * (int64_t)places));
}

/* Unlike the outlines of boxes, areas of near hues need different shades too. */
Colour pixels_colour(int class_number);

/* With data.mean, which the network sees as zero. */
void pixels_pad(const Settings *settings, Canvas canvas);

/* Each stretches its source over the canvas. Ignored pixels are darkened. */
void pixels_copy(Canvas source, Canvas canvas);
void pixels_tint(ClassMap map, Canvas canvas);

#endif
