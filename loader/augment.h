/* The input of an image classifier: torchvision's recipes for training and for validation. */
#ifndef LOADER_AUGMENT_H
#define LOADER_AUGMENT_H

#include "loader/row.h"

bool augment_applies(const Settings *settings, Split split);

/* Brightness, contrast, saturation and hue in a random order, and then perhaps grey. `key` is the row's for
 * RANDOM_AUGMENT. */
void augment_jitter_colour(const AugmentSettings *augment, Image image, uint64_t key);

/* Fills the row's "image", and its "shift" if it has one. */
Status augment_load_image(Fetcher *fetcher, const Draw *draw, int64_t file, Row row);

/* The rectangle of an image that a random resized crop takes. */
Rect augment_random_crop(const AugmentSettings *augment, Extent extent, Random *random);

#endif
