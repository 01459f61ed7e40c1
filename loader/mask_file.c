/* Decodes a mask, and turns it to fit its image. */
#include "loader/mask_file.h"

#include <stdlib.h>
#include <sys/param.h>

/* Up to the rounding of a resize. */
static bool same_proportions(Extent a, Extent b)
{
    int64_t difference = llabs((int64_t)a.width * b.height - (int64_t)a.height * b.width);
    return difference <= MAX(MAX(a.width, a.height), MAX(b.width, b.height));
}

/* A mask with no orientation of its own was drawn either on the upright image or on its pixels as stored.
 * Where the proportions do not tell which, the settings do. */
static bool lies_as_stored(const Settings *settings, const ImageInfo *mask, ImageSize image)
{
    if (!orientation_is_upright(mask->orientation) || orientation_is_upright(image.orientation))
        return false;
    bool fits_stored = same_proportions(orientation_extent(image.orientation, mask->extent), image.full);
    return fits_stored &&
           (!same_proportions(mask->extent, image.full) || settings->data.mask_frame == MASK_FRAME_STORED);
}

Status mask_file_read(Fetcher *fetcher, int64_t file, ImageSize image, Image *labels, bool *indexed)
{
    ImageInfo info;
    const FileRead *read = NULL;
    TRY(fetcher_read_file(fetcher, file, &read));
    TRY(decoder_open_labels(fetcher->decoder, read->data, read->bytes, &info, indexed));
    if (lies_as_stored(fetcher->source->settings, &info, image))
        decoder_turn(fetcher->decoder, image.orientation, &info);
    if (!same_proportions(info.extent, image.full))
        return FAIL(STATUS_DAMAGED, "the mask is %d x %d and its image %d x %d", info.extent.width,
                    info.extent.height, image.full.width, image.full.height);
    return decoder_read(fetcher->decoder, 1, rect_whole(info.extent), labels);
}
