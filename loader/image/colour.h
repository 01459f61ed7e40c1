/* Colour adjustments in place, as torchvision defines them. A factor of 1 changes nothing. */
#ifndef LOADER_IMAGE_COLOUR_H
#define LOADER_IMAGE_COLOUR_H

#include "loader/image/image.h"

/* Each blends the pixels with something flat: black, the image's mean grey, or each pixel's own grey. */
void colour_brightness(Image image, double factor);
void colour_contrast(Image image, double factor);
void colour_saturation(Image image, double factor);

/* Shifts the hue of HSV by a part of a turn, from -0.5 to 0.5. */
void colour_hue(Image image, double turns);

/* Blends each of two images of one size with the other, keeping `share` of its own. */
void colour_exchange(Image a, Image b, double share);

#endif
