/* Image files to upright RGB pixels. The format is told from the content, never from a name.
 *
 * STATUS_DAMAGED means that the bytes are no image that we take, and does not depend on which rectangle is
 * read. Its message is a bare reason, to which the caller adds the file's name. STATUS_FAILED is a lack of
 * memory. A decoder belongs to one thread. */
#ifndef LOADER_IMAGE_DECODER_H
#define LOADER_IMAGE_DECODER_H

#include "loader/image/orientation.h"
#include "loader/image/tone.h"

enum {
    DECODER_MAX_PIXELS = 250 * 1000 * 1000,
    DECODER_MAX_SIDE = 1000 * 1000,
    DECODER_MAX_SCANS = 500,
    DECODER_SIGNATURE_BYTES = 12,
};

typedef struct Decoder Decoder;

typedef struct {
    Extent extent;  /* upright, at full size */
    int max_shrink; /* it can be decoded at 1 / n, for each power of two n up to this */
    Orientation orientation;
} ImageInfo;

Decoder *decoder_create(void);
void decoder_destroy(Decoder *decoder);

/* For the images that are opened from here on. Masks keep their values. */
void decoder_set_toning(Decoder *decoder, Toning toning);

/* Of the open image or mask, if the toning asks for it. */
Gauge decoder_gauge(const Decoder *decoder);

/* Whether the first DECODER_SIGNATURE_BYTES of a file are those of a format that we read. */
bool decoder_recognises(const uint8_t *data, size_t bytes);

/* The size that a file's header gives, before any turn; zeros if it gives none within the limits. */
Extent decoder_measure(const uint8_t *data, size_t bytes);

/* `data` must stay as it is until the file has been read. */
Status decoder_open(Decoder *decoder, const uint8_t *data, size_t bytes, ImageInfo *info);

/* The same for a mask. Where a PNG has a palette of colours (`*indexed`) or 16 bits of grey, each channel of
 * a pixel is then its label, with 254 for those above 255. Other deep samples are clipped to 255. If
 * `indexed` is NULL, a palette gives its colours. */
Status decoder_open_labels(Decoder *decoder, const uint8_t *data, size_t bytes, ImageInfo *info,
                           bool *indexed);

/* Gives the open image another orientation than its file's. */
void decoder_turn(Decoder *decoder, Orientation orientation, ImageInfo *info);

/* Once for each decoder_open: a rectangle of the upright image at 1 / `shrink`, which is exactly that part of
 * the whole. The pixels stay until the decoder's next use. */
Status decoder_read(Decoder *decoder, int shrink, Rect rect, Image *image);

/* Whether the last read passed over no fault in the compressed pixels. */
bool decoder_was_clean(const Decoder *decoder);

#endif
