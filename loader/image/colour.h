/* Colour adjustments in place, as torchvision defines them. A factor of 1 changes nothing. */
#ifndef LOADER_IMAGE_COLOUR_H
#define LOADER_IMAGE_COLOUR_H

#include "loader/image/image.h"

/* Each blends the pixels with something flat: black, the image's mean grey, or each pixel's own grey. */
void colour_brightness(Image image, double factor);
void colour_contrast(Image image, double factor);
void colour_saturation(Image image, double factor);

#endif
