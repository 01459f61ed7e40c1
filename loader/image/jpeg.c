/* JPEG through libjpeg-turbo, decoding no more than the rectangle that is asked for.
 *
 * A decode that stops below its rectangle cannot see what is wrong further down, yet every rectangle must get
 * the same verdict. So a file that closes with its end marker is taken as whole, and faults within its
 * compressed pixels are passed over, as other readers do. Any other file is decoded to its last row, and is
 * truncated if the data runs out first. */
#include <limits.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <jerror.h>
#include <jpeglib.h>

#include "base/memory.h"
#include "loader/image/formats.h"

enum {
    CROP_MARGIN = 2,     /* pixels at the side of a crop whose chroma lacks a neighbour to blend with */
    CROP_MIN_WIDTH = 16, /* the library upsamples narrower crops in another way */
    ROWS_AT_ONCE = 16,
    CMYK_CHANNELS = 4,
    MARKER_EXIF = JPEG_APP0 + 1,
};

struct JpegReader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Status failure;
    bool past_end; /* the library has asked for bytes beyond the file */
    bool clean;
};

JpegReader *jpeg_reader_create(void)
{
    return memory_new(1, sizeof(JpegReader));
}

void jpeg_reader_destroy(JpegReader *reader)
{
    jpeg_destroy_decompress(&reader->jpeg);
    free(reader);
}

bool jpeg_reader_was_clean(const JpegReader *reader)
{
    return reader->clean;
}

static _Noreturn void escape(JpegReader *reader, Status status)
{
    reader->failure = status;
    longjmp(reader->escape, 1);
}

static void on_error(j_common_ptr jpeg)
{
    JpegReader *reader = jpeg->client_data;
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        escape(reader, FAIL(STATUS_FAILED, "no memory to decode the JPEG"));
    if (reader->past_end)
        escape(reader, decoding_truncated());
    char text[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, text);
    escape(reader, FAIL(STATUS_DAMAGED, "invalid JPEG (%s)", text));
}

static void on_message(j_common_ptr jpeg, int level)
{
    JpegReader *reader = jpeg->client_data;
    int code = jpeg->err->msg_code;
    if (level >= 0) /* a trace, not a warning */
        return;
    if (code == JWRN_JPEG_EOF)
        reader->past_end = true;
    if (code != JWRN_HIT_MARKER && code != JWRN_MUST_RESYNC && code != JWRN_HUFF_BAD_CODE)
        return;
    reader->clean = false;
    if (reader->past_end)
        escape(reader, decoding_truncated());
}

static void on_progress(j_common_ptr jpeg)
{
    JpegReader *reader = jpeg->client_data;
    if (reader->jpeg.input_scan_number > DECODER_MAX_SCANS)
        escape(reader, FAIL(STATUS_DAMAGED, "the JPEG is over the limit of %d scans", DECODER_MAX_SCANS));
}

static Orientation find_orientation(jpeg_saved_marker_ptr marker)
{
    for (; marker; marker = marker->next)
        if (marker->data_length > 4 && memcmp(marker->data, "Exif", 4) == 0)
            return orientation_from_exif(marker->data, marker->data_length);
    return (Orientation){0};
}

/* Huffman coding spends at least a bit on each block, which exposes a header that claims a gigabyte. */
static bool is_too_short(j_decompress_ptr jpeg, size_t bytes)
{
    size_t blocks = (size_t)jpeg->comp_info[0].width_in_blocks * jpeg->comp_info[0].height_in_blocks;
    return !jpeg->arith_code && blocks / CHAR_BIT > bytes;
}

Status jpeg_reader_open(JpegReader *reader, Decoding *decoding)
{
    /* A reused object would lend one file's tables to the next that lacks its own. */
    j_decompress_ptr jpeg = &reader->jpeg;
    jpeg_destroy_decompress(jpeg);
    jpeg->err = jpeg_std_error(&reader->errors);
    jpeg->client_data = reader;
    reader->errors.error_exit = on_error;
    reader->errors.emit_message = on_message;
    reader->progress.progress_monitor = on_progress;
    reader->past_end = false;
    reader->clean = true;
    if (setjmp(reader->escape))
        return reader->failure;

    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, decoding->data, decoding->bytes);
    jpeg_save_markers(jpeg, MARKER_EXIF, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    decoding->orientation = find_orientation(jpeg->marker_list);
    TRY(decoding_set_extent(decoding, jpeg->image_width, jpeg->image_height));
    return is_too_short(jpeg, decoding->bytes) ? decoding_truncated() : STATUS_OK;
}

static bool closes_with_end_marker(const Decoding *decoding)
{
    const uint8_t *end = decoding->data + decoding->bytes;
    return end[-2] == 0xff && end[-1] == JPEG_EOI;
}

/* A file that is cut between two scans draws no warning. */
static bool lacks_scans(j_decompress_ptr jpeg)
{
    for (int component = 0; component < jpeg->num_components; component++) {
        if (!jpeg->comp_info[component].quant_table)
            return true;
        for (int i = 0; jpeg->progressive_mode && i < DCTSIZE2; i++)
            if (jpeg->coef_bits[component][i] != 0)
                return true;
    }
    return false;
}

/* With some rare samplings, such as 4:1:0, the library loses its place when it skips rows of a shrunken
 * image. */
static bool has_usual_sampling(j_decompress_ptr jpeg)
{
    for (const jpeg_component_info *part = jpeg->comp_info; part < jpeg->comp_info + jpeg->num_components;
         part++) {
        int blocks = part->h_samp_factor * part->v_samp_factor;
        if (blocks != 1 && blocks != jpeg->max_h_samp_factor * jpeg->max_v_samp_factor)
            return false;
    }
    return jpeg->max_h_samp_factor <= 2 && jpeg->max_v_samp_factor <= 2;
}

/* Narrows the decode to the rectangle's columns and their margins, skips the rows above it, and returns what
 * will be decoded. */
static Rect crop(j_decompress_ptr jpeg, Rect rect)
{
    int left = MAX(0, MIN(rect.x - CROP_MARGIN, (int)jpeg->output_width - CROP_MIN_WIDTH));
    int right = MAX(rect.x + rect.width + CROP_MARGIN, left + CROP_MIN_WIDTH);
    JDIMENSION x = (JDIMENSION)left;
    JDIMENSION width = MIN((JDIMENSION)right, jpeg->output_width) - x;
    jpeg_crop_scanline(jpeg, &x, &width);
    if (rect.y > 0)
        jpeg_skip_scanlines(jpeg, (JDIMENSION)rect.y);
    return (Rect){(int)x, rect.y, (int)width, rect.height};
}

static void read_rows(j_decompress_ptr jpeg, Image image)
{
    for (int y = 0; y < image.height;) {
        JSAMPROW rows[ROWS_AT_ONCE];
        int count = MIN(ROWS_AT_ONCE, image.height - y);
        for (int i = 0; i < count; i++)
            rows[i] = image_at(image, 0, y + i);
        y += (int)jpeg_read_scanlines(jpeg, rows, (JDIMENSION)count);
    }
}

/* In place. The inks are stored inverted, as Adobe's programs write them: 255 is none. */
static void convert_cmyk(Image image)
{
    for (int y = 0; y < image.height; y++) {
        const uint8_t *inks = image_at(image, 0, y);
        for (int x = 0; x < image.width; x++, inks += CMYK_CHANNELS) {
            int black = inks[3];
            for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
                image_at(image, x, y)[channel] = (uint8_t)((inks[channel] * black + 127) / 255);
        }
    }
}

static Status read_rect(JpegReader *reader, Decoding *decoding, Rect rect)
{
    j_decompress_ptr jpeg = &reader->jpeg;
    bool cmyk = jpeg->num_components == CMYK_CHANNELS;
    jpeg->out_color_space = cmyk ? JCS_CMYK : JCS_RGB;
    jpeg->do_block_smoothing = FALSE; /* it would look beyond a crop */
    jpeg_start_decompress(jpeg);
    if (reader->past_end && lacks_scans(jpeg))
        return decoding_truncated();

    Rect decoded = {0, 0, (int)jpeg->output_width, (int)jpeg->output_height};
    if (closes_with_end_marker(decoding) && !reader->past_end && has_usual_sampling(jpeg))
        decoded = crop(jpeg, rect);
    size_t stride = (size_t)decoded.width * (size_t)jpeg->output_components;
    TRY(scratch_reserve(&decoding->room, stride * (size_t)decoded.height));
    Image image = {decoding->room.memory, decoded.width, decoded.height, stride};
    read_rows(jpeg, image);
    if (cmyk)
        convert_cmyk(image);

    rect.x -= decoded.x;
    rect.y -= decoded.y;
    decoding->image = image_part(image, rect);
    return STATUS_OK;
}

Status jpeg_reader_read(JpegReader *reader, Decoding *decoding, int shrink, Rect rect)
{
    reader->jpeg.scale_num = 1;
    reader->jpeg.scale_denom = (unsigned)shrink;
    if (setjmp(reader->escape))
        return reader->failure;
    return read_rect(reader, decoding, rect);
}
