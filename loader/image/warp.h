/* Affine warps, which unlike resize.h can rotate and shear but do not antialias.
 *
 * Positions are in pixels from the top left corner, so the first pixel's centre is at 0.5. What lies beyond
 * the source takes the colour of its nearest pixel. */
#ifndef LOADER_IMAGE_WARP_H
#define LOADER_IMAGE_WARP_H

#include "loader/image/image.h"

/* Takes (x, y) to (xx * x + xy * y + x0, yx * x + yy * y + y0). */
typedef struct {
    double xx, xy, x0;
    double yx, yy, y0;
} Affine;

/* The map that applies `first` and then `second`. */
Affine affine_then(Affine first, Affine second);

/* `to_source` takes a place in the target to the one in the source that it shows. Bilinear. */
void warp_image(Image source, Affine to_source, Image target);

/* The same in place, but with `fill` beyond the image, as in Pillow. Faster, and up to a level off. */
Status warp_filled(Image image, Affine to_source, Colour fill, Scratch *scratch);

/* What shows an image turned anticlockwise about its centre. */
Affine affine_rotation(Image image, double degrees);

/* As warp_image for images of one byte a pixel, by the nearest pixel. */
void warp_mask(Image source, Affine to_source, Image target);

#endif
