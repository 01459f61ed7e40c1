/* Antialiased resizing by the bilinear or bicubic filter of Pillow and torchvision, in 14-bit fixed point.
 *
 * Every instruction set gives the same bytes. */
#ifndef LOADER_IMAGE_RESIZE_H
#define LOADER_IMAGE_RESIZE_H

#include "base/settings.h"
#include "loader/image/image.h"

/* How one axis of the output is laid over the source, in source pixels. */
typedef struct {
    int count;     /* of output pixels */
    double origin; /* where the first one begins */
    double step;   /* the width of each */
    int low;       /* the filter sees only pixels from `low` to before `high` */
    int high;
    bool flip;
    ResizeFilter filter;
} ResizeAxis;

typedef struct {
    ResizeAxis x;
    ResizeAxis y;
} ResizePlan;

/* `count` pixels from `start` on, of a side that is resized from `from` pixels to `to`. */
ResizeAxis resize_axis_part(int from, int to, int start, int count);

/* The source pixels that the plan reads. */
Rect resize_rect(const ResizePlan *plan);

/* `source` is resize_rect of the image, and `target` has the plan's counts. */
Status resize_image(const ResizePlan *plan, Image source, Image target, Scratch *scratch);

/* The same without vector instructions, which resize_image falls back on. */
Status resize_image_portable(const ResizePlan *plan, Image source, Image target, Scratch *scratch);

#endif
