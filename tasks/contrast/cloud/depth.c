/* A depth image as a cloud: each pixel of a 16-bit grey PNG goes out along its ray of a pinhole camera. */
#include "tasks/contrast/cloud/formats.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { DEPTH_BITS = 16, DEPTH_BYTES = 2, MOST_SIDE = 7000 };

typedef struct {
    const CloudFile *file;
    size_t offset;
    bool out_of_memory;
    uint8_t *pixels; /* big-endian */
    size_t width;
    size_t height;
} Depth;

static void on_error(png_structp png, png_const_charp text)
{
    error_set("invalid PNG (%s)", text);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp text)
{
    (void)png, (void)text;
}

/* A lack of memory must not count against the file. */
static png_voidp on_allocate(png_structp png, png_alloc_size_t bytes)
{
    void *memory = malloc(bytes);
    ((Depth *)png_get_mem_ptr(png))->out_of_memory |= !memory;
    return memory;
}

static void on_read(png_structp png, png_bytep out, size_t bytes)
{
    Depth *depth = png_get_io_ptr(png);
    if (bytes > depth->file->bytes - depth->offset)
        png_error(png, "the file is cut short");
    memcpy(out, depth->file->data + depth->offset, bytes);
    depth->offset += bytes;
}

static Status read_pixels(png_structp png, png_infop info, Depth *depth)
{
    if (setjmp(png_jmpbuf(png)))
        return STATUS_DAMAGED;
    png_set_read_fn(png, depth, on_read);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    depth->width = png_get_image_width(png, info);
    depth->height = png_get_image_height(png, info);
    if (png_get_bit_depth(png, info) != DEPTH_BITS || png_get_color_type(png, info) != PNG_COLOR_TYPE_GRAY)
        return FAIL(STATUS_DAMAGED, "it is a picture and not a depth image, which has 16 bits of grey");
    if (depth->width > MOST_SIDE || depth->height > MOST_SIDE)
        return FAIL(STATUS_DAMAGED, "the depth image has a side of over %d pixels", MOST_SIDE);
    size_t row_bytes = depth->width * DEPTH_BYTES;
    depth->pixels = png_calloc(png, depth->height * row_bytes);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (size_t y = 0; y < depth->height; y++)
            png_read_row(png, depth->pixels + y * row_bytes, NULL);
    return STATUS_OK;
}

/* The camera looks along y, with z up as in other scans. Both 0 and the largest value mean no reading. */
static Status project(const Depth *depth, CloudBuilder *builder)
{
    const ContrastData *settings = depth->file->settings;
    const double *camera = settings->intrinsics;
    TRY(cloud_begin(builder, (int64_t)(depth->width * depth->height), false));
    const uint8_t *pixel = depth->pixels;
    for (size_t y = 0; y < depth->height; y++) {
        for (size_t x = 0; x < depth->width; x++, pixel += DEPTH_BYTES) {
            int reading = pixel[0] << 8 | pixel[1];
            double distance = reading / settings->depth_scale;
            if (reading != 0 && reading != UINT16_MAX)
                cloud_add(builder,
                          (double[CLOUD_FIELDS]){
                              ((double)x - camera[CAMERA_CX]) / camera[CAMERA_FX] * distance, distance,
                              (camera[CAMERA_CY] - (double)y) / camera[CAMERA_FY] * distance});
        }
    }
    return STATUS_OK;
}

Status cloud_read_depth(const CloudFile *file, CloudBuilder *builder)
{
    if (file->settings->intrinsics[CAMERA_FX] == 0)
        return FAIL(STATUS_DAMAGED, "a depth image needs its camera; set data.intrinsics = [fx, fy, cx, cy]");
    Depth depth = {.file = file};
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning, &depth,
                                               on_allocate, NULL);
    png_infop info = png_create_info_struct(png);
    Status status = info ? read_pixels(png, info, &depth) : STATUS_FAILED;
    png_destroy_read_struct(&png, &info, NULL);
    if (depth.out_of_memory || status == STATUS_FAILED)
        status = FAIL(STATUS_FAILED, "no memory to decode the PNG");
    if (status == STATUS_OK)
        status = project(&depth, builder);
    free(depth.pixels);
    return status;
}
