/* EXIF orientation: how stored pixels are turned to stand upright. */
#ifndef LOADER_IMAGE_ORIENTATION_H
#define LOADER_IMAGE_ORIENTATION_H

#include "loader/image/image.h"

/* The upright image is the stored one, mirrored and then transposed. All zero is upright. */
typedef struct {
    bool mirror_x;
    bool mirror_y;
    bool transpose;
} Orientation;

/* From the value of the TIFF tag, 1 to 8; any other is upright. */
Orientation orientation_from_tag(unsigned value);

/* From an EXIF block, with or without its "Exif" prefix. One that is broken or silent means upright. */
Orientation orientation_from_exif(const uint8_t *exif, size_t bytes);

bool orientation_is_upright(Orientation orientation);
Extent orientation_extent(Orientation orientation, Extent stored);

/* Where a rectangle of the upright image lies in the stored one. */
Rect orientation_stored_rect(Orientation orientation, Extent stored, Rect upright);

void orientation_apply(Orientation orientation, Image stored, Image upright);

#endif
