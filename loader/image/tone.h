/* From a file's samples to 8 bits without alpha, where the format alone does not say how: which values are
 * black and white, and what lies behind transparent pixels. */
#ifndef LOADER_IMAGE_TONE_H
#define LOADER_IMAGE_TONE_H

#include "base/settings.h"
#include "loader/image/image.h"

/* All zero leaves every image as its library decodes it. */
typedef struct {
    double range[2]; /* as data.pixel_range */
    Background background;
    bool gauging; /* the Gauge is wanted */
} Toning;

/* What a file held that its decoded pixels do not show. */
typedef struct {
    bool deep;    /* its samples have more than 8 bits, and these three describe them */
    double white; /* by its format */
    double least;
    double most;
    int64_t clear_pixels; /* more transparent than not */
} Gauge;

/* Of one image. */
typedef struct {
    Toning toning;
    Gauge gauge;
    double gain;
    double offset;
} Tone;

/* Whether a format must pass its deep samples, or its alpha, through here. If not, its library is faster. */
bool tone_wants_depth(const Tone *tone);
bool tone_wants_alpha(const Tone *tone);

/* Prepares for deep samples, of which the format takes `white` as the brightest. */
void tone_begin_deep(Tone *tone, double white);
uint8_t tone_level(Tone *tone, double sample);

/* Lays the background behind a pixel, in place. `opacity` runs to 255. */
void tone_cover(Tone *tone, uint8_t pixel[IMAGE_CHANNELS], int opacity, bool premultiplied);

/* Applies the range to an image whose samples had 8 bits, in place. */
void tone_finish(const Tone *tone, Image image);

#endif
