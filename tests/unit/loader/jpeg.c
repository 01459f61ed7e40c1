/* A part of a JPEG must decode to exactly that part of the whole, and be bad exactly when the whole is. */
#include "tests/support/expect.h"

#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include "base/memory.h"
#include "base/random.h"
#include "loader/image/decoder.h"

typedef struct {
    J_COLOR_SPACE space;
    int sampling[2];
    bool progressive;
    bool arithmetic;
    unsigned restart_interval;
} Style;

static const Style styles[] = {
    {JCS_YCbCr, {2, 2}, false, false, 0},     {JCS_YCbCr, {2, 1}, false, false, 0},
    {JCS_YCbCr, {1, 1}, false, false, 0},     {JCS_YCbCr, {1, 2}, false, false, 0},
    {JCS_YCbCr, {4, 1}, false, false, 0},     {JCS_YCbCr, {4, 2}, false, false, 0},
    {JCS_YCbCr, {2, 2}, true, false, 0},      {JCS_YCbCr, {2, 2}, false, false, 3},
    {JCS_YCbCr, {2, 1}, true, false, 2},      {JCS_YCbCr, {2, 2}, false, true, 0},
    {JCS_YCbCr, {3, 1}, false, false, 0},     {JCS_RGB, {1, 1}, false, false, 0},
    {JCS_GRAYSCALE, {1, 1}, false, false, 0}, {JCS_GRAYSCALE, {2, 2}, false, false, 0},
    {JCS_CMYK, {1, 1}, false, false, 0},      {JCS_YCCK, {2, 2}, false, false, 0},
};

typedef struct {
    unsigned char *data;
    unsigned long bytes;
} Encoded;

enum { MAX_SIDE = 150, MAX_COMPONENTS_IN = 4 };

static Random draws = {7, 0};
static Decoder *whole_decoder;
static Decoder *part_decoder;

static int below(int bound)
{
    return (int)random_below(&draws, (uint64_t)bound);
}

static Encoded encode_noise(const Style *style, Extent extent, uint8_t orientation)
{
    Encoded file = {0};
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &file.data, &file.bytes);
    bool inks = style->space == JCS_CMYK || style->space == JCS_YCCK;
    jpeg.image_width = (JDIMENSION)extent.width;
    jpeg.image_height = (JDIMENSION)extent.height;
    jpeg.input_components = inks ? MAX_COMPONENTS_IN : IMAGE_CHANNELS;
    jpeg.in_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_colorspace(&jpeg, style->space);
    jpeg.comp_info[0].h_samp_factor = style->sampling[0];
    jpeg.comp_info[0].v_samp_factor = style->sampling[1];
    jpeg.arith_code = style->arithmetic;
    jpeg.restart_interval = style->restart_interval;
    if (style->progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    const uint8_t exif[] = {'E', 'x', 'i', 'f',  0, 0, 'M', 'M', 0, 42, 0, 0,           0, 8,
                            0,   1,   1,   0x12, 0, 3, 0,   0,   0, 1,  0, orientation, 0, 0};
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
    while (jpeg.next_scanline < jpeg.image_height) {
        uint8_t row[MAX_SIDE * MAX_COMPONENTS_IN];
        for (int i = 0; i < extent.width * jpeg.input_components; i++)
            row[i] = (uint8_t)random_next(&draws);
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return file;
}

static Rect random_rect(Extent extent)
{
    int x = below(extent.width);
    int y = below(extent.height);
    return (Rect){x, y, 1 + below(extent.width - x), 1 + below(extent.height - y)};
}

/* Returns the verdict that the whole and all the parts agree on. */
static Status compare_parts(Encoded file, int shrink, int parts)
{
    ImageInfo info;
    Image whole;
    TRY(decoder_open(whole_decoder, file.data, file.bytes, &info));
    Extent extent = extent_shrunk(info.extent, shrink);
    Status verdict = decoder_read(whole_decoder, shrink, rect_whole(extent), &whole);
    for (int i = 0; i < parts; i++) {
        Rect rect = random_rect(extent);
        Image part;
        EXPECT_OK(decoder_open(part_decoder, file.data, file.bytes, &info));
        assert_int_equal(decoder_read(part_decoder, shrink, rect, &part), verdict);
        bool comparable = verdict == STATUS_OK && decoder_was_clean(whole_decoder);
        for (int y = 0; comparable && y < rect.height; y++)
            assert_memory_equal(image_at(part, 0, y), image_at(whole, rect.x, rect.y + y),
                                (size_t)rect.width * IMAGE_CHANNELS);
    }
    return verdict;
}

static void parts_equal_the_whole(void **state)
{
    (void)state;
    for (size_t trial = 0; trial < 12 * COUNT_OF(styles); trial++) {
        Extent extent = {1 + below(MAX_SIDE), 1 + below(MAX_SIDE)};
        Encoded file = encode_noise(&styles[trial % COUNT_OF(styles)], extent, (uint8_t)(1 + below(8)));
        for (int shrink = 1; shrink <= 8; shrink *= 2) {
            EXPECT_OK(compare_parts(file, shrink, 6));
            assert_true(decoder_was_clean(whole_decoder));
        }
        free(file.data);
    }
}

static void damage_gets_one_verdict(void **state)
{
    (void)state;
    enum { PAST_THE_SIZE = 260 }; /* a damaged size could ask for gigabytes */
    for (size_t trial = 0; trial < 40 * COUNT_OF(styles); trial++) {
        Encoded file = encode_noise(&styles[trial % COUNT_OF(styles)], (Extent){70, 60}, 1);
        for (int hits = 1 + below(3); hits > 0; hits--)
            file.data[PAST_THE_SIZE + below((int)file.bytes - PAST_THE_SIZE)] =
                (uint8_t)(below(2) ? 0xff : below(256));
        assert_int_not_equal(compare_parts(file, 1 << below(4), 4), STATUS_FAILED);
        free(file.data);
    }
}

/* Arithmetic coding may end early by design, so its truncation cannot be seen. */
static void every_truncation_is_bad_but_a_lost_end_marker(void **state)
{
    (void)state;
    for (const Style *style = styles; style < styles + COUNT_OF(styles); style++) {
        Encoded file = encode_noise(style, (Extent){24, 20}, 1);
        file.bytes -= 2;
        EXPECT_OK(compare_parts(file, 1, 2));
        while (!style->arithmetic && file.bytes-- > 0)
            assert_int_equal(compare_parts(file, 1, 1), STATUS_DAMAGED);
        free(file.data);
    }
}

static void too_many_scans_are_refused(void **state)
{
    (void)state;
    Encoded file = encode_noise(&(Style){JCS_GRAYSCALE, {1, 1}, true, false, 0}, (Extent){8, 8}, 1);
    size_t end = file.bytes - 2;
    size_t scan = end;
    while (file.data[scan] != 0xff || file.data[scan + 1] != 0xda)
        scan--;
    Encoded bomb = {memory_new(file.bytes, DECODER_MAX_SCANS), end};
    memcpy(bomb.data, file.data, end);
    for (int i = 0; i < DECODER_MAX_SCANS; i++, bomb.bytes += end - scan)
        memcpy(bomb.data + bomb.bytes, file.data + scan, end - scan);
    EXPECT_FAILURE(compare_parts(bomb, 1, 1), STATUS_DAMAGED, "limit of 500 scans");
    free(bomb.data);
    free(file.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_equal_the_whole),
        cmocka_unit_test(damage_gets_one_verdict),
        cmocka_unit_test(every_truncation_is_bad_but_a_lost_end_marker),
        cmocka_unit_test(too_many_scans_are_refused),
    };
    whole_decoder = decoder_create();
    part_decoder = decoder_create();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    decoder_destroy(whole_decoder);
    decoder_destroy(part_decoder);
    return failed;
}
