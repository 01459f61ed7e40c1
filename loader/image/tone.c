/* Stretches a range of samples over 8 bits, and lays a background under alpha. */
#include "loader/image/tone.h"

#include <math.h>
#include <sys/param.h>

enum { LEVELS = UINT8_MAX + 1 };

static bool has_range(const Tone *tone)
{
    return tone->toning.range[0] < tone->toning.range[1];
}

bool tone_wants_depth(const Tone *tone)
{
    return tone->toning.gauging || has_range(tone);
}

bool tone_wants_alpha(const Tone *tone)
{
    return tone->toning.gauging || tone->toning.background > BACKGROUND_NONE;
}

void tone_begin_deep(Tone *tone, double white)
{
    const double *range = tone->toning.range;
    bool ranged = has_range(tone);
    tone->gauge = (Gauge){.deep = true, .white = white, .least = INFINITY, .most = -INFINITY};
    tone->gain = ranged ? UINT8_MAX / (range[1] - range[0]) : LEVELS / (white + 1);
    tone->offset = ranged ? 0.5 - range[0] * tone->gain : 0;
}

uint8_t tone_level(Tone *tone, double sample)
{
    if (isfinite(sample)) {
        tone->gauge.least = MIN(tone->gauge.least, sample);
        tone->gauge.most = MAX(tone->gauge.most, sample);
    }
    double level = sample * tone->gain + tone->offset;
    return level > 0 ? (uint8_t)MIN(level, UINT8_MAX) : 0;
}

void tone_cover(Tone *tone, uint8_t pixel[IMAGE_CHANNELS], int opacity, bool premultiplied)
{
    static const int shades[] = {[BACKGROUND_GREY] = LEVELS / 2, [BACKGROUND_WHITE] = UINT8_MAX};
    tone->gauge.clear_pixels += opacity < LEVELS / 2;
    if (tone->toning.background <= BACKGROUND_NONE)
        return;
    int behind = shades[tone->toning.background] * (UINT8_MAX - opacity);
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
        int own = pixel[channel] * (premultiplied ? UINT8_MAX : opacity);
        pixel[channel] = (uint8_t)MIN((own + behind + UINT8_MAX / 2) / UINT8_MAX, UINT8_MAX);
    }
}

/* A range whose end 8 bits cannot reach is meant for deeper files, among which this one lies. */
void tone_finish(const Tone *tone, Image image)
{
    if (tone->gauge.deep || !has_range(tone) || tone->toning.range[1] > UINT8_MAX)
        return;
    Tone shallow = *tone;
    tone_begin_deep(&shallow, UINT8_MAX);
    uint8_t levels[LEVELS];
    for (int sample = 0; sample < LEVELS; sample++)
        levels[sample] = tone_level(&shallow, sample);
    for (int y = 0; y < image.height; y++)
        for (uint8_t *at = image_at(image, 0, y); at < image_at(image, image.width, y); at++)
            *at = levels[*at];
}
