/* Adjustments in place that map each channel's levels to others, as Pillow defines them. */
#ifndef LOADER_IMAGE_LEVELS_H
#define LOADER_IMAGE_LEVELS_H

#include "loader/image/image.h"

/* Keeps that many of the highest bits. */
void levels_posterize(Image image, int bits);

/* Inverts the levels from the threshold on. */
void levels_solarize(Image image, double threshold);

/* Stretches each channel to the full range. */
void levels_autocontrast(Image image);

/* Flattens each channel's histogram. */
void levels_equalize(Image image);

#endif
