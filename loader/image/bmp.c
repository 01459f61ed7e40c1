/* BMP: palettes of 1 to 8 bits, plain or run-length coded, and 16, 24 or 32 bits with or without masks. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "loader/image/formats.h"

/* Offsets in the file. OS/2's short header has narrower fields, and ends before the compression. */
enum {
    AT_PIXEL_OFFSET = 10,
    AT_HEADER = 14,
    AT_WIDTH = 18,
    AT_COMPRESSION = 30,
    AT_MASKS = 54,
    SHORT_HEADER_BYTES = 12,
    USUAL_HEADER_BYTES = 40,
    ALPHA_HEADER_BYTES = 56, /* and longer ones have a fourth mask */
};

enum { PLAIN, RUNS_OF_8_BITS, RUNS_OF_4_BITS, MASKED, MASKED_WITH_ALPHA = 6 };
enum { END_OF_ROW, END_OF_IMAGE, JUMP }; /* what follows a run of length 0; more is a count of literals */

typedef struct {
    const uint8_t *pixels;
    size_t pixel_bytes;
    uint32_t bits;
    uint32_t compression;
    uint32_t masks[IMAGE_CHANNELS];
    uint32_t alpha_mask;
    uint8_t palette[UINT8_MAX + 1][IMAGE_CHANNELS];
} Bitmap;

/* Little-endian; what lies beyond the file reads as 0. */
static uint32_t number_at(const Decoding *decoding, size_t offset, size_t bytes)
{
    uint32_t number = 0;
    for (size_t i = 0; i < bytes && offset + i < decoding->bytes; i++)
        number |= (uint32_t)decoding->data[offset + i] << (8 * i);
    return number;
}

static bool is_supported(const Bitmap *bitmap)
{
    uint32_t bits = bitmap->bits;
    switch (bitmap->compression) {
    case PLAIN:
        return bits == 1 || bits == 2 || bits == 4 || bits == 8 || bits == 16 || bits == 24 || bits == 32;
    case RUNS_OF_8_BITS:
        return bits == 8;
    case RUNS_OF_4_BITS:
        return bits == 4;
    case MASKED:
    case MASKED_WITH_ALPHA:
        return bits == 16 || bits == 24 || bits == 32;
    default:
        return false;
    }
}

static void read_colours(const Decoding *decoding, uint32_t header_bytes, Bitmap *bitmap)
{
    size_t entry_bytes = header_bytes == SHORT_HEADER_BYTES ? 3 : 4;
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
        int from_blue = IMAGE_CHANNELS - 1 - channel;
        uint32_t plain = bitmap->bits == 16 ? 0x1fU << (5 * from_blue) : 0xffU << (8 * from_blue);
        bitmap->masks[channel] =
            bitmap->compression >= MASKED ? number_at(decoding, AT_MASKS + 4 * channel, 4) : plain;
        for (size_t i = 0; bitmap->bits <= 8 && i < 1U << bitmap->bits; i++)
            bitmap->palette[i][channel] = (uint8_t)number_at(
                decoding, (size_t)AT_HEADER + header_bytes + i * entry_bytes + from_blue, 1);
    }
    if (bitmap->compression == MASKED_WITH_ALPHA ||
        (bitmap->compression == MASKED && header_bytes >= ALPHA_HEADER_BYTES))
        bitmap->alpha_mask = number_at(decoding, AT_MASKS + 4 * IMAGE_CHANNELS, 4);
}

static Status read_header(Decoding *decoding, Bitmap *bitmap)
{
    uint32_t header_bytes = number_at(decoding, AT_HEADER, 4);
    size_t field = header_bytes == SHORT_HEADER_BYTES ? 2 : 4;
    int64_t width = (int32_t)number_at(decoding, AT_WIDTH, field);
    int64_t height = (int32_t)number_at(decoding, AT_WIDTH + field, field);
    bitmap->bits = number_at(decoding, AT_WIDTH + 2 * field + 2, 2);
    bitmap->compression = header_bytes >= USUAL_HEADER_BYTES ? number_at(decoding, AT_COMPRESSION, 4) : PLAIN;
    size_t offset = number_at(decoding, AT_PIXEL_OFFSET, 4);
    if (offset < (size_t)AT_HEADER + header_bytes || offset >= decoding->bytes)
        return decoding_truncated();
    if (!is_supported(bitmap))
        return FAIL(STATUS_DAMAGED, "this kind of BMP is not supported (%u bits, compression %u)",
                    bitmap->bits, bitmap->compression);
    bitmap->pixels += offset;
    bitmap->pixel_bytes -= offset;
    read_colours(decoding, header_bytes, bitmap);
    decoding->orientation.mirror_y = height > 0;
    return decoding_set_extent(decoding, width, llabs(height));
}

static const uint8_t *palette_colour(const Bitmap *bitmap, const uint8_t *indices, size_t x)
{
    size_t bit = x * bitmap->bits;
    return bitmap->palette[indices[bit / 8] >> (8 - bitmap->bits - bit % 8) & ((1U << bitmap->bits) - 1)];
}

static uint8_t masked_part(uint32_t pixel, uint32_t mask)
{
    return mask ? (uint8_t)((uint64_t)(pixel & mask) * UINT8_MAX / mask) : 0;
}

static void unpack_masked(const Bitmap *bitmap, Tone *tone, const uint8_t *in, uint8_t *out)
{
    uint32_t pixel = 0;
    for (uint32_t i = 0; i < bitmap->bits / 8; i++)
        pixel |= (uint32_t)in[i] << (8 * i);
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
        out[channel] = masked_part(pixel, bitmap->masks[channel]);
    if (bitmap->alpha_mask && tone_wants_alpha(tone))
        tone_cover(tone, out, masked_part(pixel, bitmap->alpha_mask), false);
}

static Status read_rows(const Bitmap *bitmap, Decoding *decoding)
{
    size_t row_bytes = ((size_t)decoding->extent.width * bitmap->bits + 7) / 8;
    size_t stride = (row_bytes + 3) / 4 * 4;
    if (stride * (size_t)(decoding->extent.height - 1) + row_bytes > bitmap->pixel_bytes)
        return decoding_truncated();
    TRY(decoding_allocate(decoding, decoding->extent.width, decoding->extent.height));
    Image image = decoding->image;
    for (int y = 0; y < image.height; y++) {
        const uint8_t *row = bitmap->pixels + (size_t)y * stride;
        for (int x = 0; x < image.width; x++) {
            const uint8_t *in = row + (size_t)x * (bitmap->bits / 8);
            if (bitmap->bits <= 8)
                memcpy(image_at(image, x, y), palette_colour(bitmap, row, (size_t)x), IMAGE_CHANNELS);
            else if (bitmap->bits > 16 && bitmap->compression == PLAIN)
                memcpy(image_at(image, x, y), (uint8_t[]){in[2], in[1], in[0]}, IMAGE_CHANNELS);
            else
                unpack_masked(bitmap, &decoding->tone, in, image_at(image, x, y));
        }
    }
    return STATUS_OK;
}

/* Paints `count` pixels from `*x` on, going round the first `period` indices. */
static void paint_run(const Bitmap *bitmap, Image row, int *x, const uint8_t *indices, size_t count,
                      size_t period)
{
    for (size_t i = 0; i < count && *x < row.width; i++, ++*x)
        memcpy(image_at(row, *x, 0), palette_colour(bitmap, indices, i % period), IMAGE_CHANNELS);
}

/* A code is two bytes. A jump's two distances follow it, and so do literals, padded to an even length. */
static size_t code_bytes(const Bitmap *bitmap, const uint8_t *code)
{
    if (code[0] > 0 || code[1] < JUMP)
        return 2;
    return 2 + (code[1] == JUMP ? 2 : ((size_t)code[1] * bitmap->bits + 15) / 16 * 2);
}

static Status read_runs(const Bitmap *bitmap, Decoding *decoding)
{
    TRY(decoding_allocate(decoding, decoding->extent.width, decoding->extent.height));
    Image image = decoding->image;
    for (size_t i = 0; i < (size_t)image.width * (size_t)image.height; i++)
        memcpy(image.pixels + i * IMAGE_CHANNELS, bitmap->palette[0], IMAGE_CHANNELS);
    int x = 0;
    int y = 0;
    for (size_t at = 0; y < image.height && at + 2 <= bitmap->pixel_bytes;) {
        const uint8_t *code = bitmap->pixels + at;
        Image row = image_part(image, (Rect){0, y, image.width, 1});
        at += code_bytes(bitmap, code);
        if (at > bitmap->pixel_bytes)
            break;
        if (code[0] > 0) {
            paint_run(bitmap, row, &x, code + 1, code[0], 8 / bitmap->bits);
        } else if (code[1] == END_OF_IMAGE) {
            return STATUS_OK;
        } else if (code[1] == END_OF_ROW) {
            x = 0;
            y++;
        } else if (code[1] == JUMP) {
            x = MIN(x + code[2], image.width);
            y += code[3];
        } else {
            paint_run(bitmap, row, &x, code + 2, code[1], code[1]);
        }
    }
    return y >= image.height || (y == image.height - 1 && x == image.width) ? STATUS_OK
                                                                            : decoding_truncated();
}

Status decode_bmp(Decoding *decoding)
{
    Bitmap bitmap = {.pixels = decoding->data, .pixel_bytes = decoding->bytes};
    TRY(read_header(decoding, &bitmap));
    bool runs = bitmap.compression == RUNS_OF_8_BITS || bitmap.compression == RUNS_OF_4_BITS;
    return runs ? read_runs(&bitmap, decoding) : read_rows(&bitmap, decoding);
}
