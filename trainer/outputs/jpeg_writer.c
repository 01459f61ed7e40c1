/* JPEG encoding through libjpeg. */
#include "trainer/outputs/jpeg_writer.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

typedef struct {
    struct jpeg_error_mgr errors; /* first, so that the library's pointer to it leads here */
    jmp_buf escape;
    struct jpeg_compress_struct library;
    FILE *stream; /* into `file`, which then stays ours whatever the library does */
    char *file;
    size_t bytes;
} Writer;

static void on_error(j_common_ptr common)
{
    char text[JMSG_LENGTH_MAX];
    common->err->format_message(common, text);
    error_set("cannot encode a JPEG: %s", text);
    longjmp(((Writer *)common->err)->escape, 1);
}

static Status compress(Writer *writer, Canvas picture, int quality)
{
    struct jpeg_compress_struct *library = &writer->library;
    library->err = jpeg_std_error(&writer->errors);
    writer->errors.error_exit = on_error;
    if (setjmp(writer->escape))
        return STATUS_FAILED;
    jpeg_create_compress(library);
    jpeg_stdio_dest(library, writer->stream);
    library->image_width = (JDIMENSION)picture.width;
    library->image_height = (JDIMENSION)picture.height;
    library->input_components = RGB;
    library->in_color_space = JCS_RGB;
    jpeg_set_defaults(library);
    jpeg_set_quality(library, quality, TRUE);
    library->optimize_coding = TRUE;
    jpeg_start_compress(library, TRUE);
    while (library->next_scanline < library->image_height)
        jpeg_write_scanlines(library, &(JSAMPROW){canvas_at(picture, 0, (int)library->next_scanline)}, 1);
    jpeg_finish_compress(library);
    return STATUS_OK;
}

Status jpeg_writer_encode(Canvas picture, int quality, Text *encoded)
{
    Writer writer = {0};
    writer.stream = open_memstream(&writer.file, &writer.bytes);
    if (!writer.stream)
        return FAIL(STATUS_FAILED, "out of memory for a JPEG");
    Status status = compress(&writer, picture, quality);
    jpeg_destroy_compress(&writer.library);
    fclose(writer.stream);
    if (status == STATUS_OK)
        text_add_bytes(encoded, writer.file, writer.bytes);
    free(writer.file);
    return status;
}
