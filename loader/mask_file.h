/* Reads the file of a mask, whose pixels are labels, so that it lies as its image does when that is upright.
 */
#ifndef LOADER_MASK_FILE_H
#define LOADER_MASK_FILE_H

#include "base/mask_label.h"
#include "loader/fetcher.h"

/* `*labels` has the image's proportions, and stays until the decoder's next use. A palette gives its indices,
 * and sets `*indexed`; if that is NULL, it gives its colours. This ends the use of the fetcher's open image,
 * and fails as the fetcher does. */
Status mask_file_read(Fetcher *fetcher, int64_t file, ImageSize image, Image *labels, bool *indexed);

#endif
