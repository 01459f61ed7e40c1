/* TIFF through libtiff: the first page, in any layout that it can turn into RGB, or as deep grey or RGB
 * samples. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tiffio.h>

#include "base/npy.h"
#include "loader/image/formats.h"

enum { REASON_BYTES = 1024 }; /* what libtiff asks for */
enum { MOST_DEEP_CHANNELS = 4, MOST_BLOCK_BYTES = 2000 * 1000 * 1000 };

typedef struct {
    const Decoding *decoding;
    toff_t offset;
} TiffInput;

/* How deep samples lie in a block of the file: a strip or a tile, with its planes end to end. */
typedef struct {
    NpyType type;
    int colours; /* 1 or IMAGE_CHANNELS; alpha comes next */
    bool inverted;
    Alpha alpha;
    uint32_t width;
    uint32_t height;
    uint16_t planes;
    size_t plane_bytes;
    size_t pixel_step; /* in bytes */
    size_t channel_step;
} Block;

static tmsize_t on_read(thandle_t handle, void *out, tmsize_t wanted)
{
    TiffInput *input = handle;
    if (input->offset >= input->decoding->bytes)
        return 0;
    size_t bytes = MIN((size_t)wanted, input->decoding->bytes - input->offset);
    memcpy(out, input->decoding->data + input->offset, bytes);
    input->offset += bytes;
    return (tmsize_t)bytes;
}

static toff_t on_size(thandle_t handle)
{
    return ((TiffInput *)handle)->decoding->bytes;
}

static toff_t on_seek(thandle_t handle, toff_t offset, int whence)
{
    TiffInput *input = handle;
    input->offset = offset + (whence == SEEK_CUR ? input->offset : whence == SEEK_END ? on_size(handle) : 0);
    return input->offset;
}

static int on_close(thandle_t handle)
{
    (void)handle;
    return 0;
}

VPRINTF_LIKE(2) static void on_error(const char *module, const char *format, va_list arguments)
{
    (void)module;
    char reason[REASON_BYTES];
    vsnprintf(reason, sizeof reason, format, arguments);
    error_set("invalid TIFF (%s)", reason);
}

static void install_handlers(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(NULL);
}

/* A further channel that is not said to be alpha may be anything, such as infrared. */
static Alpha find_alpha(TIFF *tiff)
{
    uint16_t count = 0;
    uint16_t *kinds = NULL;
    if (!TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count != 1)
        return ALPHA_NONE;
    return kinds[0] == EXTRASAMPLE_UNASSALPHA   ? ALPHA_PLAIN
           : kinds[0] == EXTRASAMPLE_ASSOCALPHA ? ALPHA_PREMULTIPLIED
                                                : ALPHA_NONE;
}

static Status read_colours(TIFF *tiff, Decoding *decoding, uint16_t orientation)
{
    /* libtiff would multiply the colours by a plain alpha. Told that this has been done, it leaves them
     * alone. */
    Alpha alpha = find_alpha(tiff);
    if (alpha == ALPHA_PLAIN)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_ASSOCALPHA});
    uint32_t width = (uint32_t)decoding->extent.width;
    uint32_t height = (uint32_t)decoding->extent.height;
    uint32_t *rgba = calloc((size_t)width * height, sizeof *rgba);
    /* Asked for the file's own orientation, it turns nothing. */
    bool read = rgba && TIFFReadRGBAImageOriented(tiff, width, height, rgba, orientation, true);
    if (read)
        decoding_take_rgba(decoding, (const uint8_t *)rgba, alpha);
    free(rgba);
    return read ? STATUS_OK : STATUS_DAMAGED;
}

/* ---- Deep samples ---- */

static uint16_t short_field(TIFF *tiff, uint32_t tag)
{
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

/* 0 unless it is grey or RGB. */
static int count_colours(TIFF *tiff)
{
    uint16_t photometric = UINT16_MAX;
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    return photometric == PHOTOMETRIC_RGB ? IMAGE_CHANNELS : photometric <= PHOTOMETRIC_MINISBLACK;
}

static bool reads_deep(TIFF *tiff, const Tone *tone)
{
    int bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE);
    int channels = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL);
    int colours = count_colours(tiff);
    /* Floats of 16 bits are as foreign to libtiff as all samples of 32. */
    bool only_here = bits == 32 || short_field(tiff, TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_IEEEFP;
    return (bits == 16 || bits == 32) && (only_here || tone_wants_depth(tone)) && colours > 0 &&
           channels >= colours + (find_alpha(tiff) != ALPHA_NONE) && channels <= MOST_DEEP_CHANNELS;
}

static Block describe_block(TIFF *tiff, Extent extent)
{
    uint16_t format = short_field(tiff, TIFFTAG_SAMPLEFORMAT);
    uint16_t channels = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL);
    Block block = {
        .type = {.kind = format == SAMPLEFORMAT_IEEEFP ? 'f'
                         : format == SAMPLEFORMAT_INT  ? 'i'
                                                       : 'u',
                 .bytes = short_field(tiff, TIFFTAG_BITSPERSAMPLE) / CHAR_BIT},
        .colours = count_colours(tiff),
        .inverted = short_field(tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE,
        .alpha = find_alpha(tiff),
        .width = (uint32_t)extent.width,
        .planes = short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? channels : 1,
    };
    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &block.width);
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &block.height);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &block.height);
        block.height = MIN(block.height, (uint32_t)extent.height);
    }
    block.pixel_step = block.type.bytes * channels / block.planes;
    block.plane_bytes = block.pixel_step * block.width * block.height;
    block.channel_step = block.planes > 1 ? block.plane_bytes : block.type.bytes;
    return block;
}

static bool read_block(TIFF *tiff, const Block *block, Rect place, uint8_t *samples)
{
    bool read = true;
    tmsize_t bytes = (tmsize_t)block->plane_bytes;
    for (uint16_t plane = 0; read && plane < block->planes; plane++, samples += bytes)
        read = TIFFIsTiled(tiff)
                   ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, place.x, place.y, 0, plane), samples,
                                         bytes) > 0
                   : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, place.y, plane), samples, bytes) > 0;
    return read;
}

static void take_pixel(const Block *block, const uint8_t *samples, Tone *tone, uint8_t *pixel)
{
    for (int channel = 0; channel < block->colours; channel++, samples += block->channel_step)
        pixel[channel] = tone_level(tone, npy_number(block->type, samples));
    if (block->colours == 1)
        memset(pixel, block->inverted ? UINT8_MAX - pixel[0] : pixel[0], IMAGE_CHANNELS);
    if (block->alpha == ALPHA_NONE)
        return;
    double opaque = block->type.kind == 'f' ? 1 : exp2((double)block->type.bytes * CHAR_BIT) - 1;
    double opacity = fmin(1, fmax(0, npy_number(block->type, samples) / opaque));
    tone_cover(tone, pixel, (int)lround(opacity * UINT8_MAX), block->alpha == ALPHA_PREMULTIPLIED);
}

static void take_block(const Block *block, const uint8_t *samples, Tone *tone, Image part)
{
    for (int y = 0; y < part.height; y++)
        for (int x = 0; x < part.width; x++)
            take_pixel(block, samples + ((size_t)y * block->width + x) * block->pixel_step, tone,
                       image_at(part, x, y));
}

static Status read_deep(TIFF *tiff, Decoding *decoding)
{
    Image image = decoding->image;
    Block block = describe_block(tiff, decoding->extent);
    if (block.plane_bytes == 0 || block.plane_bytes * block.planes > MOST_BLOCK_BYTES)
        return FAIL(STATUS_DAMAGED, "the TIFF's strips are empty, or over the limit of %d bytes",
                    MOST_BLOCK_BYTES);
    /* Other samples have no agreed range, so they are clipped, as Pillow does. */
    bool is_short = block.type.kind != 'f' && block.type.bytes == sizeof(uint16_t);
    tone_begin_deep(&decoding->tone, is_short ? UINT16_MAX : UINT8_MAX);
    uint8_t *samples = calloc(block.planes, block.plane_bytes);
    bool read = samples != NULL;
    for (int y = 0; read && y < image.height; y += (int)block.height) {
        for (int x = 0; read && x < image.width; x += (int)block.width) {
            Rect place = {x, y, MIN((int)block.width, image.width - x),
                          MIN((int)block.height, image.height - y)};
            read = read_block(tiff, &block, place, samples);
            if (read)
                take_block(&block, samples, &decoding->tone, image_part(image, place));
        }
    }
    free(samples);
    return read ? STATUS_OK : STATUS_DAMAGED;
}

static Status read_page(TIFF *tiff, Decoding *decoding)
{
    char reason[REASON_BYTES];
    bool deep = reads_deep(tiff, &decoding->tone);
    if (!deep && !TIFFRGBAImageOK(tiff, reason))
        return FAIL(STATUS_DAMAGED, "this kind of TIFF is not supported (%s)", reason);
    uint32_t width = 0;
    uint32_t height = 0;
    uint16_t orientation = ORIENTATION_TOPLEFT;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation);
    TRY(decoding_allocate(decoding, width, height));
    if (TIFFIsTiled(tiff) && TIFFTileSize64(tiff) > (uint64_t)DECODER_MAX_PIXELS)
        return FAIL(STATUS_DAMAGED, "the TIFF's tiles are over the limit of %d bytes", DECODER_MAX_PIXELS);
    decoding->orientation = orientation_from_tag(orientation);
    return deep ? read_deep(tiff, decoding) : read_colours(tiff, decoding, orientation);
}

Status decode_tiff(Decoding *decoding)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    error_set("invalid TIFF");
    errno = 0; /* the only sign of whether the library failed for want of memory */
    TiffInput input = {.decoding = decoding};
    TIFF *tiff =
        TIFFClientOpen("image", "rm", &input, on_read, on_read, on_seek, on_close, on_size, NULL, NULL);
    Status status = tiff ? read_page(tiff, decoding) : STATUS_DAMAGED;
    if (status != STATUS_OK && errno == ENOMEM)
        status = FAIL(STATUS_FAILED, "no memory to decode the TIFF");
    if (tiff)
        TIFFClose(tiff);
    return status;
}
