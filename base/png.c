/* PNG encoding through libpng. */
#include "base/png.h"

#include <png.h>
#include <stdlib.h>

#include "base/file.h"

Status png_encode(PngPicture picture, Text *encoded)
{
    return png_encode_indexed(picture, NULL, encoded);
}

Status png_encode_indexed(PngPicture picture, const PngPalette *palette, Text *encoded)
{
    static const png_uint_32 formats[] = {
        [1] = PNG_FORMAT_GRAY, [2] = PNG_FORMAT_GA, [3] = PNG_FORMAT_RGB, [4] = PNG_FORMAT_RGBA};
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)picture.width,
                       .height = (png_uint_32)picture.height,
                       .format = palette ? PNG_FORMAT_RGB_COLORMAP : formats[picture.channels],
                       .colormap_entries = palette ? (png_uint_32)palette->count : 0};
    png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *buffer = malloc(bytes);
    bool written = buffer && png_image_write_to_memory(&image, buffer, &bytes, 0, picture.pixels, 0,
                                                       palette ? palette->colours : NULL);
    if (written)
        text_add_bytes(encoded, buffer, bytes);
    else
        error_set("cannot encode a picture of %d x %d pixels: %s", picture.width, picture.height,
                  buffer ? image.message : "out of memory");
    free(buffer);
    return written ? STATUS_OK : STATUS_FAILED;
}

Status png_save(PngPicture picture, const char *path)
{
    Text encoded = {0};
    TRY(png_encode(picture, &encoded));
    Status status = file_write(path, encoded.data, encoded.length);
    text_free(&encoded);
    return status;
}
