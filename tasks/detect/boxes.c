/* Where a scene lies in the network's input, and showing it. */
#include "tasks/detect/boxes.h"

#include <math.h>

enum { PYRAMID_GRAIN = 32 };

int64_t boxes_grain(const Settings *settings)
{
    return settings_has_pyramid(settings) ? PYRAMID_GRAIN
                                          : (int64_t)BOXES_STRIDE << settings->tasks.detect.model.depth;
}

Box boxes_window(const Settings *settings, const int32_t frame[2], const int32_t input[2])
{
    Box window = {.high = {(float)input[0], (float)input[1]}};
    double scale = fmin((double)input[0] / frame[0], (double)input[1] / frame[1]);
    for (int axis = 0; axis < 2 && settings->tasks.detect.data.fit == IMAGE_LETTERBOXED; axis++) {
        double side = fmax(1, round(frame[axis] * scale));
        window.low[axis] = (float)floor((input[axis] - side) / 2);
        window.high[axis] = window.low[axis] + (float)side;
    }
    return window;
}

void scene_view_size(const Scene *scene, int size[2])
{
    double scale = fmin(1, BOXES_VIEW_SIDE / fmax(scene->frame[0], scene->frame[1]));
    for (int axis = 0; axis < 2; axis++)
        size[axis] = (int)fmax(1, round(scene->frame[axis] * scale));
}

/* The pixel, of `pixels` along a side, that a place falls on. */
static int pixel_at(float place, int32_t side, int pixels)
{
    return (int)fmin(pixels - 1, fmax(0, (double)place * pixels / side));
}

void scene_draw_box(const Scene *scene, Canvas canvas, Box box, int class_number, const char *label)
{
    Outline outline = {.left = pixel_at(box.low[0], scene->frame[0], canvas.width),
                       .top = pixel_at(box.low[1], scene->frame[1], canvas.height),
                       .right = pixel_at(box.high[0], scene->frame[0], canvas.width),
                       .bottom = pixel_at(box.high[1], scene->frame[1], canvas.height)};
    canvas_outline(canvas, outline, canvas_class_colour(class_number), label);
}
