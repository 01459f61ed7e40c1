/* What decoder.c needs from each file format. */
#ifndef LOADER_IMAGE_FORMATS_H
#define LOADER_IMAGE_FORMATS_H

#include "loader/image/decoder.h"
#include "loader/image/orientation.h"

/* The last two are for masks, as in decoder_open_labels. */
typedef enum { READING_PICTURE, READING_INDICES, READING_COLOURS } Reading;

/* A file on its way to pixels, which are as stored: decoder.c turns them. */
typedef struct {
    const uint8_t *data;
    size_t bytes;
    bool measuring; /* decoding is to stop, as STATUS_INTERRUPTED, once the extent is known */
    Reading reading;
    bool indexed;
    Tone tone;
    Extent extent;
    Orientation orientation;
    Scratch room;
    Image image; /* in `room` */
} Decoding;

/* Sets the extent, if it is within the limits. */
Status decoding_set_extent(Decoding *decoding, int64_t width, int64_t height);

/* The same, and makes `image` a dense image of that extent. */
Status decoding_allocate(Decoding *decoding, int64_t width, int64_t height);

typedef enum { ALPHA_NONE, ALPHA_PLAIN, ALPHA_PREMULTIPLIED } Alpha;

/* Fills that image from pixels of four bytes. */
void decoding_take_rgba(Decoding *decoding, const uint8_t *rgba, Alpha alpha);

static inline Status decoding_truncated(void)
{
    return FAIL(STATUS_DAMAGED, "the file is truncated");
}

/* These decode the whole image. */
Status decode_png(Decoding *decoding);
Status decode_webp(Decoding *decoding);
Status decode_tiff(Decoding *decoding);
Status decode_bmp(Decoding *decoding);
Status decode_gif(Decoding *decoding);
Status decode_pnm(Decoding *decoding);

/* JPEG is decoded in two steps, because a small or shrunken part of it costs less than the whole. */
enum { JPEG_MAX_SHRINK = 8 };

typedef struct JpegReader JpegReader;

JpegReader *jpeg_reader_create(void);
void jpeg_reader_destroy(JpegReader *reader);
Status jpeg_reader_open(JpegReader *reader, Decoding *decoding);

/* Makes `decoding->image` that rectangle of the stored image at 1 / `shrink`. */
Status jpeg_reader_read(JpegReader *reader, Decoding *decoding, int shrink, Rect rect);
bool jpeg_reader_was_clean(const JpegReader *reader);

#endif
