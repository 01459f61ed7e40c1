/* Sizes a whole image, and paints classes. */
#include "tasks/semantic/pixels.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum { MOST_SCALED_SIDE = 1 << 20 };

static int32_t scaled_side(int side, double factor)
{
    return (int32_t)fmin(MOST_SCALED_SIDE, fmax(1, round(side * factor)));
}

Whole whole_of_size(const Settings *settings, int width, int height)
{
    int64_t wanted = settings->tasks.semantic.data.short_side;
    double factor = wanted > 0 ? (double)wanted / MAX(1, MIN(width, height)) : 1;
    return (Whole){width, height, scaled_side(width, factor), scaled_side(height, factor)};
}

size_t whole_bytes(const Whole *whole, bool unlabelled)
{
    return sizeof *whole + (size_t)whole->scaled_width * (size_t)whole->scaled_height * RGB +
           (size_t)whole->width * (size_t)whole->height * (unlabelled ? RGB : 1);
}

Colour pixels_colour(int class_number)
{
    static const double whitening[] = {0, 0.25, 0.5};
    Colour colour = canvas_class_colour(class_number);
    for (int channel = 0; channel < RGB; channel++)
        colour.rgb[channel] += (uint8_t)(whitening[class_number % 3] * (UINT8_MAX - colour.rgb[channel]));
    return colour;
}

void pixels_pad(const Settings *settings, Canvas canvas)
{
    for (int channel = 0; channel < RGB; channel++) {
        uint8_t level = (uint8_t)lround(UINT8_MAX * fmin(1, fmax(0, settings->data.mean[channel])));
        for (int x = 0; x < canvas.width; x++)
            canvas_at(canvas, x, 0)[channel] = level;
    }
    for (int y = 1; y < canvas.height; y++)
        memcpy(canvas_at(canvas, 0, y), canvas.pixels, (size_t)canvas.width * RGB);
}

void pixels_copy(Canvas source, Canvas canvas)
{
    for (int y = 0; y < canvas.height; y++) {
        int line = pixels_nearest(y, canvas.height, source.height);
        for (int x = 0; x < canvas.width; x++)
            memcpy(canvas_at(canvas, x, y),
                   canvas_at(source, pixels_nearest(x, canvas.width, source.width), line), RGB);
    }
}

void pixels_tint(ClassMap map, Canvas canvas)
{
    Colour colours[PIXEL_IGNORED + 1] = {0};
    for (int k = 0; k < PIXEL_MOST_CLASSES; k++)
        colours[k] = pixels_colour(k);
    for (int y = 0; y < canvas.height; y++) {
        const uint8_t *line =
            map.classes + (size_t)pixels_nearest(y, canvas.height, map.height) * (size_t)map.width;
        for (int x = 0; x < canvas.width; x++) {
            const Colour *colour = &colours[line[pixels_nearest(x, canvas.width, map.width)]];
            uint8_t *pixel = canvas_at(canvas, x, y);
            for (int channel = 0; channel < RGB; channel++)
                pixel[channel] = (uint8_t)((pixel[channel] + colour->rgb[channel]) / 2);
        }
    }
}
