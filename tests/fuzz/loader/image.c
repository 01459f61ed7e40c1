/* Image files of every format. A rectangle must be that part of the whole, and get the same verdict. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>
#include <tiffio.h>
#include <webp/encode.h>

#include "base/png.h"
#include "loader/image/decoder.h"
#include "tests/fuzz/fuzz.h"

enum { SIDE = 20, MOST_PIXELS = 1 << 18 };

#define SEED(literal) fuzz_seed(literal, sizeof(literal) - 1)
/* A BMP of 2 x 2, up to its palette or masks, which take the 16 bytes before the pixels. */
#define BMP(bits, compression)                                                                  \
    "BM\0\0\0\0\0\0\0\0\x46\0\0\0\x28\0\0\0\2\0\0\0\2\0\0\0\1\0" bits "\0" compression "\0\0\0" \
    "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"

static uint8_t pixels[SIDE * SIDE * 4];

static void seed_jpeg(J_COLOR_SPACE colours, int channels, bool progressive)
{
    static const char turned[] = "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0";
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *file = NULL;
    unsigned long bytes = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &file, &bytes);
    jpeg.image_width = jpeg.image_height = SIDE;
    jpeg.input_components = channels;
    jpeg.in_color_space = colours;
    jpeg_set_defaults(&jpeg);
    if (progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, (const JOCTET *)turned, sizeof turned - 1);
    for (size_t y = 0; y < SIDE; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){pixels + y * SIDE}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fuzz_seed(file, bytes);
    free(file);
}

static void seed_tiff(int bits, int channels, int photometric)
{
    TIFF *tiff = TIFFOpen(fuzz_path("seed.tif"), "w");
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, 2);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, 2);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, channels);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, photometric);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_ORIENTATION, ORIENTATION_RIGHTTOP);
    TIFFWriteEncodedStrip(tiff, 0, pixels, TIFFStripSize(tiff));
    TIFFClose(tiff);
    fuzz_seed_file(fuzz_path("seed.tif"));
}

void fuzz_begin(void)
{
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i / 3);
    seed_jpeg(JCS_RGB, 3, false);
    seed_jpeg(JCS_GRAYSCALE, 1, true);
    seed_jpeg(JCS_CMYK, 4, false);
    seed_tiff(8, 3, PHOTOMETRIC_RGB);
    seed_tiff(16, 3, PHOTOMETRIC_RGB);
    seed_tiff(32, 1, PHOTOMETRIC_MINISBLACK);
    REQUIRE(png_save((PngPicture){pixels, 3, 3, 4}, fuzz_path("seed.png")) == STATUS_OK);
    fuzz_seed_file(fuzz_path("seed.png"));
    uint8_t *webp = NULL;
    size_t bytes = WebPEncodeLosslessRGB(pixels, 3, 3, 3 * IMAGE_CHANNELS, &webp);
    fuzz_seed(webp, bytes);
    WebPFree(webp);
    SEED(BMP("\x08", "\1") "palette of four.\2\1\0\0\0\2\1\0\0\3\1\2\3\0\0\1");
    SEED(BMP("\x10", "\3") "\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0\0\0\0\0pixels..");
    SEED("GIF89a\2\0\2\0\x80\0\0\0\0\0red!\xf9\4\1\0\0\1\0,\0\0\0\0\1\0\1\0\x40\2\2D\1\0;");
    SEED("P1 # note\n3 2\n010\n1 1 0\n");
    SEED("P6 2 1 65535\ntwelve bytes");
}

/* Half the files go through the tone. */
static Toning toning_for(size_t bytes)
{
    return bytes % 2 ? (Toning){{-3, 200}, BACKGROUND_WHITE, true} : (Toning){0};
}

static Status read_rect(Decoder *decoder, const uint8_t *data, size_t bytes, Rect rect, Image *image)
{
    ImageInfo info;
    decoder_set_toning(decoder, toning_for(bytes));
    TRY(decoder_open(decoder, data, bytes, &info));
    return decoder_read(decoder, 1, rect, image);
}

static void compare_with_part(Decoder *decoder, const uint8_t *data, size_t bytes, Extent extent)
{
    Decoder *other = decoder_create();
    Rect rect = {extent.width / 2, extent.height / 2, (extent.width + 2) / 3, (extent.height + 2) / 3};
    Image whole;
    Image part;
    Status status = decoder_read(decoder, 1, rect_whole(extent), &whole);
    REQUIRE(read_rect(other, data, bytes, rect, &part) == status);
    for (int y = 0; status == STATUS_OK && decoder_was_clean(decoder) && y < rect.height; y++)
        REQUIRE(memcmp(image_at(part, 0, y), image_at(whole, rect.x, rect.y + y),
                       (size_t)rect.width * IMAGE_CHANNELS) == 0);
    decoder_destroy(other);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    Decoder *decoder = decoder_create();
    ImageInfo info;
    decoder_set_toning(decoder, toning_for(bytes));
    if (decoder_open(decoder, data, bytes, &info) == STATUS_OK &&
        info.extent.width * info.extent.height <= MOST_PIXELS)
        compare_with_part(decoder, data, bytes, info.extent);
    decoder_destroy(decoder);
}
