/* The yardstick of a codec: baseline JPEG with 4:2:0 colour and optimised Huffman tables, at a given size. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include "ipc/stage/beat.h"
#include "tasks/compress/trainer/codec/photo.h"
#include "trainer/outputs/jpeg_writer.h"

enum { LEAST_QUALITY = 1, MOST_QUALITY = 100 };

typedef struct {
    struct jpeg_error_mgr errors; /* first, so that the library's pointer to it leads here */
    jmp_buf escape;
    struct jpeg_decompress_struct reader;
    Photo original;
    Photo decoded;
    Text file; /* the latest */
} Trial;

static void on_error(j_common_ptr common)
{
    char text[JMSG_LENGTH_MAX];
    common->err->format_message(common, text);
    error_set("cannot compare with JPEG: %s", text);
    longjmp(((Trial *)common->err)->escape, 1);
}

static size_t encode(Trial *trial, int quality)
{
    text_truncate(&trial->file, 0);
    if (jpeg_writer_encode(photo_canvas(trial->original), quality, &trial->file) != STATUS_OK)
        longjmp(trial->escape, 1);
    stage_beat();
    return trial->file.length;
}

static JpegMatch try_quality(Trial *trial, int quality)
{
    struct jpeg_decompress_struct *reader = &trial->reader;
    size_t bytes = encode(trial, quality);
    jpeg_mem_src(reader, (const unsigned char *)trial->file.data, bytes);
    jpeg_read_header(reader, TRUE);
    jpeg_start_decompress(reader);
    while (reader->output_scanline < reader->output_height)
        jpeg_read_scanlines(
            reader, &(JSAMPROW){canvas_at(photo_canvas(trial->decoded), 0, (int)reader->output_scanline)}, 1);
    jpeg_finish_decompress(reader);
    return (JpegMatch){(double)bytes, psnr_of(photo_squared_error(trial->original, trial->decoded))};
}

static JpegMatch search(Trial *trial, size_t bytes)
{
    int low = LEAST_QUALITY;
    int high = MOST_QUALITY;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (encode(trial, middle) <= bytes)
            low = middle;
        else
            high = middle;
    }
    JpegMatch below = try_quality(trial, low);
    if ((double)bytes <= below.bytes)
        return below;
    JpegMatch above = try_quality(trial, high);
    if ((double)bytes >= above.bytes)
        return above;
    double part = ((double)bytes - below.bytes) / (above.bytes - below.bytes);
    return (JpegMatch){(double)bytes, below.psnr + part * (above.psnr - below.psnr)};
}

static Status search_guarded(Trial *trial, size_t bytes, JpegMatch *match)
{
    trial->reader.err = jpeg_std_error(&trial->errors);
    trial->errors.error_exit = on_error;
    if (setjmp(trial->escape))
        return STATUS_FAILED;
    jpeg_create_decompress(&trial->reader);
    *match = search(trial, bytes);
    return STATUS_OK;
}

Status photo_match_jpeg(Photo photo, size_t bytes, JpegMatch *match)
{
    Trial trial = {.original = photo};
    TRY(photo_allocate(photo.height, photo.width, &trial.decoded));
    Status status = search_guarded(&trial, bytes, match);
    jpeg_destroy_decompress(&trial.reader);
    text_free(&trial.file);
    free(trial.decoded.pixels);
    return status;
}
