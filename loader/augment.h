/* The input of an image classifier: torchvision's recipes for training and for validation. */
#ifndef LOADER_AUGMENT_H
#define LOADER_AUGMENT_H

#include "loader/row.h"

/* Fills the row's "image", and its "shift" if it has one. */
Status augment_load_image(Workbench *bench, const Draw *draw, int64_t file, Row row);

/* Makes the row's "image" black. */
void augment_blank_image(Row row);

/* The region of an image that a random resized crop takes. */
Region augment_random_crop(const AugmentSettings *augment, Extent extent, Random *random);

#endif
