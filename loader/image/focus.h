/* Sharpening and blurring in place, as torchvision defines them. */
#ifndef LOADER_IMAGE_FOCUS_H
#define LOADER_IMAGE_FOCUS_H

#include "loader/image/image.h"

/* Blends all but the outermost pixels with a slightly smoothed image. A factor of 1 changes nothing. */
Status focus_sharpen(Image image, double factor, Scratch *scratch);

/* A Gaussian that reaches 3 sigma, rounded up, or 32 pixels at most. The image is mirrored at its edges. */
Status focus_blur(Image image, double sigma, Scratch *scratch);

#endif
