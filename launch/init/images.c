/* A quick look at the images under a folder: how many, and how large. */
#include "launch/init/init.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>
#include <png.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/random.h"

static void leave_jpeg(j_common_ptr jpeg)
{
    longjmp(*(jmp_buf *)jpeg->client_data, 1);
}

static void keep_quiet(j_common_ptr jpeg)
{
    (void)jpeg;
}

static int shorter(unsigned width, unsigned height)
{
    return (int)(width < height ? width : height);
}

static bool read_jpeg_header(struct jpeg_decompress_struct *jpeg, FILE *file)
{
    jmp_buf escape;
    jpeg->client_data = &escape;
    if (setjmp(escape)) {
        jpeg->client_data = NULL;
        return false;
    }
    jpeg_create_decompress(jpeg);
    jpeg_stdio_src(jpeg, file);
    jpeg_read_header(jpeg, TRUE);
    jpeg->client_data = NULL;
    return true;
}

static int jpeg_short_side(FILE *file)
{
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    errors.error_exit = leave_jpeg;
    errors.output_message = keep_quiet;
    int side = read_jpeg_header(&jpeg, file) ? shorter(jpeg.image_width, jpeg.image_height) : 0;
    jpeg_destroy_decompress(&jpeg);
    return side;
}

/* 0 unless it is a sound JPEG or PNG. */
static int short_side_of(const char *path)
{
    FILE *file = file_open_stream(path);
    if (!file)
        return 0;
    png_image png = {.version = PNG_IMAGE_VERSION};
    int side = png_image_begin_read_from_stdio(&png, file) ? shorter(png.width, png.height) : 0;
    png_image_free(&png);
    if (side == 0 && fseek(file, 0, SEEK_SET) == 0)
        side = jpeg_short_side(file);
    fclose(file);
    return side;
}

/* An even sample of the images seen, whatever their number turns out to be. */
typedef struct {
    char *paths[WALK_MEASURED_FILES];
    uint64_t seen;
    Random random;
} Sample;

static void visit(const char *path, void *context)
{
    Sample *sample = context;
    if (!path_is_image(path))
        return;
    sample->seen++;
    uint64_t place =
        sample->seen <= WALK_MEASURED_FILES ? sample->seen - 1 : random_below(&sample->random, sample->seen);
    if (place < WALK_MEASURED_FILES) {
        free(sample->paths[place]);
        sample->paths[place] = string_copy(path);
    }
}

void images_survey(const char *folder, Survey *survey)
{
    Sample sample = {0};
    walk_files(folder, visit, &sample);
    double sides[WALK_MEASURED_FILES];
    size_t measured = 0;
    for (size_t i = 0; i < WALK_MEASURED_FILES && sample.paths[i]; i++) {
        int side = short_side_of(sample.paths[i]);
        if (side > 0)
            sides[measured++] = side;
        free(sample.paths[i]);
    }
    survey->samples = (int64_t)sample.seen;
    survey->short_side = (int)walk_median(sides, measured);
}
