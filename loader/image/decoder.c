/* Chooses the format by its signature, applies the limits and turns the pixels upright. */
#include "loader/image/decoder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "loader/image/formats.h"

typedef struct {
    const char *signature; /* '?' stands for any byte */
    size_t bytes;
    Status (*decode)(Decoding *decoding); /* NULL for JPEG */
} Format;

#define SIGNATURE(text) (text), sizeof(text) - 1

static const Format formats[] = {
    {SIGNATURE("\xff\xd8\xff"), NULL},
    {SIGNATURE("\x89PNG\r\n\x1a\n"), decode_png},
    {SIGNATURE("RIFF????WEBP"), decode_webp},
    {SIGNATURE("II*\0"), decode_tiff},
    {SIGNATURE("MM\0*"), decode_tiff},
    {SIGNATURE("II+\0"), decode_tiff},
    {SIGNATURE("MM\0+"), decode_tiff},
    {SIGNATURE("BM"), decode_bmp},
    {SIGNATURE("GIF8?a"), decode_gif},
    {SIGNATURE("P1"), decode_pnm},
    {SIGNATURE("P2"), decode_pnm},
    {SIGNATURE("P3"), decode_pnm},
    {SIGNATURE("P4"), decode_pnm},
    {SIGNATURE("P5"), decode_pnm},
    {SIGNATURE("P6"), decode_pnm},
};

struct Decoder {
    const Format *format;
    Toning toning;
    Decoding decoding;
    JpegReader *jpeg;
    Scratch upright;
};

Decoder *decoder_create(void)
{
    Decoder *decoder = memory_new(1, sizeof *decoder);
    decoder->jpeg = jpeg_reader_create();
    return decoder;
}

void decoder_destroy(Decoder *decoder)
{
    jpeg_reader_destroy(decoder->jpeg);
    free(decoder->decoding.room.memory);
    free(decoder->upright.memory);
    free(decoder);
}

void decoder_set_toning(Decoder *decoder, Toning toning)
{
    decoder->toning = toning;
}

Gauge decoder_gauge(const Decoder *decoder)
{
    return decoder->decoding.tone.gauge;
}

static const Format *find_format(const uint8_t *data, size_t bytes)
{
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
        size_t same = 0;
        while (same < format->bytes && same < bytes &&
               (format->signature[same] == '?' || (uint8_t)format->signature[same] == data[same]))
            same++;
        if (same == format->bytes)
            return format;
    }
    return NULL;
}

bool decoder_recognises(const uint8_t *data, size_t bytes)
{
    return find_format(data, bytes) != NULL;
}

Status decoding_set_extent(Decoding *decoding, int64_t width, int64_t height)
{
    if (width <= 0 || height <= 0)
        return FAIL(STATUS_DAMAGED, "the image has no pixels");
    if (width > DECODER_MAX_SIDE || height > DECODER_MAX_SIDE || width * height > DECODER_MAX_PIXELS)
        return FAIL(STATUS_DAMAGED, "%" PRId64 " x %" PRId64 " is over the limit of %d pixels, or %d a side",
                    width, height, DECODER_MAX_PIXELS, DECODER_MAX_SIDE);
    decoding->extent = (Extent){(int)width, (int)height};
    return STATUS_OK;
}

Status decoding_allocate(Decoding *decoding, int64_t width, int64_t height)
{
    TRY(decoding_set_extent(decoding, width, height));
    if (decoding->measuring)
        return STATUS_INTERRUPTED;
    return image_reserve(&decoding->room, decoding->extent, &decoding->image);
}

void decoding_take_rgba(Decoding *decoding, const uint8_t *rgba, Alpha alpha)
{
    size_t pixels = (size_t)decoding->extent.width * (size_t)decoding->extent.height;
    for (size_t i = 0; i < pixels; i++)
        memcpy(decoding->image.pixels + i * IMAGE_CHANNELS, rgba + i * (IMAGE_CHANNELS + 1), IMAGE_CHANNELS);
    if (alpha == ALPHA_NONE || !tone_wants_alpha(&decoding->tone))
        return;
    for (size_t i = 0; i < pixels; i++)
        tone_cover(&decoding->tone, decoding->image.pixels + i * IMAGE_CHANNELS,
                   rgba[i * (IMAGE_CHANNELS + 1) + IMAGE_CHANNELS], alpha == ALPHA_PREMULTIPLIED);
}

void decoder_turn(Decoder *decoder, Orientation orientation, ImageInfo *info)
{
    decoder->decoding.orientation = info->orientation = orientation;
    info->extent = orientation_extent(orientation, decoder->decoding.extent);
}

static Status open_as(Decoder *decoder, const uint8_t *data, size_t bytes, Reading reading, ImageInfo *info)
{
    if (bytes == 0)
        return FAIL(STATUS_DAMAGED, "the file is empty");
    const Format *format = find_format(data, bytes);
    if (!format)
        return FAIL(STATUS_DAMAGED, "it is not a JPEG, PNG, WebP, TIFF, BMP, GIF or PNM image");

    Decoding *decoding = &decoder->decoding;
    *decoding = (Decoding){.data = data, .bytes = bytes, .reading = reading, .room = decoding->room};
    Toning unscaled = {.range = {0, UINT8_MAX}, .gauging = decoder->toning.gauging};
    decoding->tone.toning = reading == READING_PICTURE ? decoder->toning : unscaled;
    decoder->format = format;
    TRY(format->decode ? format->decode(decoding) : jpeg_reader_open(decoder->jpeg, decoding));
    decoder_turn(decoder, decoding->orientation, info);
    info->max_shrink = format->decode ? 1 : JPEG_MAX_SHRINK;
    return STATUS_OK;
}

Status decoder_open(Decoder *decoder, const uint8_t *data, size_t bytes, ImageInfo *info)
{
    return open_as(decoder, data, bytes, READING_PICTURE, info);
}

Status decoder_open_labels(Decoder *decoder, const uint8_t *data, size_t bytes, ImageInfo *info,
                           bool *indexed)
{
    TRY(open_as(decoder, data, bytes, indexed ? READING_INDICES : READING_COLOURS, info));
    if (indexed)
        *indexed = decoder->decoding.indexed;
    return STATUS_OK;
}

Extent decoder_measure(const uint8_t *data, size_t bytes)
{
    const Format *format = find_format(data, bytes);
    Decoding decoding = {.data = data, .bytes = bytes, .measuring = true};
    if (format && format->decode) {
        format->decode(&decoding);
    } else if (format) {
        JpegReader *reader = jpeg_reader_create();
        jpeg_reader_open(reader, &decoding);
        jpeg_reader_destroy(reader);
    }
    return decoding.extent;
}

Status decoder_read(Decoder *decoder, int shrink, Rect rect, Image *image)
{
    Decoding *decoding = &decoder->decoding;
    Rect stored =
        orientation_stored_rect(decoding->orientation, extent_shrunk(decoding->extent, shrink), rect);
    if (decoder->format->decode)
        decoding->image = image_part(decoding->image, stored);
    else
        TRY(jpeg_reader_read(decoder->jpeg, decoding, shrink, stored));

    if (decoding->reading == READING_PICTURE)
        tone_finish(&decoding->tone, decoding->image);
    *image = decoding->image;
    if (!orientation_is_upright(decoding->orientation)) {
        TRY(image_reserve(&decoder->upright, (Extent){rect.width, rect.height}, image));
        orientation_apply(decoding->orientation, decoding->image, *image);
    }
    return STATUS_OK;
}

bool decoder_was_clean(const Decoder *decoder)
{
    return decoder->format->decode || jpeg_reader_was_clean(decoder->jpeg);
}
