/* PNG through libpng. Gamma is ignored. Unless the tone wants them, so are alpha and the low byte of 16 bits.
 */
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "loader/image/formats.h"

enum {
    SIGNATURE_BYTES = 8,
    CHUNK_HEAD_BYTES = 8,   /* its length and its name */
    CHUNK_FRAME_BYTES = 12, /* those and its checksum */
    DEFLATE_MOST_GAIN = 1032,
};

typedef struct {
    Decoding *decoding;
    size_t offset;
    bool out_of_memory;
    uint8_t *samples; /* RGBA rows on their way through the tone */
} PngInput;

static void on_error(png_structp png, png_const_charp text)
{
    error_set("invalid PNG (%s)", text);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp text)
{
    (void)png;
    (void)text;
}

/* libpng reports a lack of memory like any other error, and it must not count against the file. */
static png_voidp on_allocate(png_structp png, png_alloc_size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        ((PngInput *)png_get_mem_ptr(png))->out_of_memory = true;
    return memory;
}

static void on_read(png_structp png, png_bytep out, size_t bytes)
{
    PngInput *input = png_get_io_ptr(png);
    if (bytes > input->decoding->bytes - input->offset) {
        decoding_truncated();
        png_longjmp(png, 1);
    }
    memcpy(out, input->decoding->data + input->offset, bytes);
    input->offset += bytes;
}

/* The eXIf chunk may follow the pixels. libpng would find it there only by checking the rest of the file,
 * which may be missing. */
static Orientation find_orientation(const Decoding *decoding)
{
    for (size_t at = SIGNATURE_BYTES, bytes = 0; at + CHUNK_FRAME_BYTES <= decoding->bytes;
         at += CHUNK_FRAME_BYTES + bytes) {
        const uint8_t *chunk = decoding->data + at;
        bytes = MIN(png_get_uint_32(chunk), decoding->bytes - at - CHUNK_FRAME_BYTES);
        if (memcmp(chunk + sizeof(png_uint_32), "eXIf", 4) == 0)
            return orientation_from_exif(chunk + CHUNK_HEAD_BYTES, bytes);
    }
    return (Orientation){0};
}

/* A palette of nothing but greys is how some programs store a grey image, in any order. */
static bool has_coloured_palette(png_structp png, png_infop info)
{
    png_colorp colours = NULL;
    int count = 0;
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE)
        png_get_PLTE(png, info, &colours, &count);
    for (int i = 0; i < count; i++)
        if (colours[i].red != colours[i].green || colours[i].red != colours[i].blue)
            return true;
    return false;
}

/* The bytes of each label, if the samples are to be read as they are; otherwise 0. */
static int label_bytes(png_structp png, png_infop info, Decoding *decoding)
{
    if (decoding->reading == READING_PICTURE)
        return 0;
    decoding->indexed = decoding->reading == READING_INDICES && has_coloured_palette(png, info);
    bool is_deep_grey =
        png_get_color_type(png, info) == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png, info) == 16;
    return decoding->indexed ? 1 : is_deep_grey ? 2 : 0;
}

/* The labels lie at the start of each row. */
static void spread_labels(Image image, int bytes)
{
    for (int y = 0; y < image.height; y++)
        for (int x = image.width - 1; x >= 0; x--) {
            const uint8_t *label = image_at(image, 0, y) + x * bytes;
            memset(image_at(image, x, y), bytes > 1 && label[0] ? UINT8_MAX - 1 : label[bytes - 1],
                   IMAGE_CHANNELS);
        }
}

static bool needs_tone(png_structp png, png_infop info, const Tone *tone)
{
    bool has_alpha =
        png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA || png_get_valid(png, info, PNG_INFO_tRNS);
    return (has_alpha && tone_wants_alpha(tone)) ||
           (png_get_bit_depth(png, info) == 16 && tone_wants_depth(tone));
}

static void tone_row(Tone *tone, const uint8_t *samples, uint8_t *pixel, int width)
{
    size_t bytes = tone->gauge.deep ? 2 : 1;
    for (int x = 0; x < width; x++, pixel += IMAGE_CHANNELS, samples += bytes) {
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++, samples += bytes)
            pixel[channel] = tone->gauge.deep ? tone_level(tone, png_get_uint_16(samples)) : *samples;
        tone_cover(tone, pixel, *samples, false);
    }
}

static void read_toned(png_structp png, png_infop info, PngInput *input)
{
    Decoding *decoding = input->decoding;
    if (png_get_bit_depth(png, info) == 16)
        tone_begin_deep(&decoding->tone, UINT16_MAX);
    png_set_expand(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, UINT16_MAX, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    /* Interlaced rows are complete only in the last pass, and must all be kept until then. */
    size_t stride = passes > 1 ? png_get_rowbytes(png, info) : 0;
    input->samples = png_malloc(png, stride * (size_t)decoding->image.height + png_get_rowbytes(png, info));
    for (int pass = 1; pass <= passes; pass++) {
        for (int y = 0; y < decoding->image.height; y++) {
            png_read_row(png, input->samples + y * stride, NULL);
            if (pass == passes)
                tone_row(&decoding->tone, input->samples + y * stride, image_at(decoding->image, 0, y),
                         decoding->image.width);
        }
    }
}

static Status read_image(png_structp png, png_infop info, PngInput *input)
{
    Decoding *decoding = input->decoding;
    /* Ancillary chunks may be large or compressed. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    png_uint_32 width = png_get_image_width(png, info);
    png_uint_32 height = png_get_image_height(png, info);
    TRY(decoding_set_extent(decoding, width, height));
    if (png_get_rowbytes(png, info) * height / DEFLATE_MOST_GAIN > decoding->bytes)
        return decoding_truncated();
    TRY(decoding_allocate(decoding, width, height));
    decoding->orientation = find_orientation(decoding);

    int labels = label_bytes(png, info, decoding);
    if (!labels && needs_tone(png, info, &decoding->tone)) {
        read_toned(png, info, input);
        return STATUS_OK;
    }
    if (labels) {
        png_set_packing(png);
    } else {
        png_set_expand(png);
        png_set_strip_16(png);
        png_set_strip_alpha(png);
        png_set_gray_to_rgb(png);
    }
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < decoding->image.height; y++)
            png_read_row(png, image_at(decoding->image, 0, y), NULL);
    if (labels)
        spread_labels(decoding->image, labels);
    return STATUS_OK;
}

static Status read_guarded(png_structp png, png_infop info, PngInput *input)
{
    if (setjmp(png_jmpbuf(png)))
        return STATUS_DAMAGED;
    png_set_read_fn(png, input, on_read);
    return read_image(png, info, input);
}

Status decode_png(Decoding *decoding)
{
    PngInput input = {.decoding = decoding};
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning, &input,
                                               on_allocate, NULL);
    png_infop info = png_create_info_struct(png);
    input.out_of_memory |= !info;
    Status status = info ? read_guarded(png, info, &input) : STATUS_FAILED;
    png_destroy_read_struct(&png, &info, NULL);
    free(input.samples);
    return input.out_of_memory ? FAIL(STATUS_FAILED, "no memory to decode the PNG") : status;
}
