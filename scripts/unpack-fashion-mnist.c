/* Turns Fashion-MNIST's four compressed IDX files into class folders of JPEGs, under train/ and val/. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

enum { SIDE = 28, QUALITY = 95 };
/* An IDX file starts with big-endian words: a tag (unsigned bytes, and how many axes), then each extent. */
enum { LABELS_TAG = 0x801, IMAGES_TAG = 0x803 };

static const char *const classes[] = {"t-shirt", "trouser", "pullover", "dress", "coat",
                                      "sandal",  "shirt",   "sneaker",  "bag",   "ankle-boot"};

typedef struct {
    char *path;
    gzFile stream;
} Source;

static Status source_read(const Source *source, void *data, int bytes)
{
    if (!source->stream)
        return FAIL(STATUS_BAD_INPUT, "cannot open %s", source->path);
    if (gzread(source->stream, data, (unsigned)bytes) != bytes)
        return FAIL(STATUS_BAD_INPUT, "%s is damaged or cut short", source->path);
    return STATUS_OK;
}

static Status write_jpeg(const char *path, unsigned char pixels[SIDE][SIDE])
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *encoded = NULL;
    unsigned long bytes = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &encoded, &bytes);
    jpeg.image_width = SIDE;
    jpeg.image_height = SIDE;
    jpeg.input_components = 1;
    jpeg.in_color_space = JCS_GRAYSCALE;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, QUALITY, TRUE);
    jpeg_start_compress(&jpeg, TRUE);
    for (int y = 0; y < SIDE; y++)
        jpeg_write_scanlines(&jpeg, (JSAMPROW[]){pixels[y]}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    Status status = file_create(path, encoded, bytes);
    free(encoded);
    return status;
}

static Status unpack_samples(const Source *images, const Source *labels, const char *folder)
{
    uint32_t image_header[4];
    uint32_t label_header[2];
    TRY(source_read(images, image_header, sizeof image_header));
    TRY(source_read(labels, label_header, sizeof label_header));
    const uint32_t expected[] = {htonl(IMAGES_TAG), label_header[1], htonl(SIDE), htonl(SIDE)};
    if (ntohl(label_header[0]) != LABELS_TAG || memcmp(image_header, expected, sizeof expected) != 0)
        return FAIL(STATUS_BAD_INPUT, "%s and %s are not Fashion-MNIST's", images->path, labels->path);

    for (uint32_t i = 0; i < ntohl(label_header[1]); i++) {
        unsigned char label = 0;
        unsigned char pixels[SIDE][SIDE];
        TRY(source_read(labels, &label, 1));
        TRY(source_read(images, pixels, sizeof pixels));
        if (label >= COUNT_OF(classes))
            return FAIL(STATUS_BAD_INPUT, "%s has the unknown label %d", labels->path, label);
        char *path = string_format("%s/%s/%05u.jpg", folder, classes[label], i);
        Status status = write_jpeg(path, pixels);
        free(path);
        TRY(status);
    }
    return STATUS_OK;
}

static Status make_class_folders(const char *folder)
{
    Status status = STATUS_OK;
    for (size_t i = 0; i < COUNT_OF(classes) && status == STATUS_OK; i++) {
        char *path = string_format("%s/%s", folder, classes[i]);
        status = folder_make(path);
        free(path);
    }
    return status;
}

static Source source_open(char *path)
{
    return (Source){path, gzopen(path, "rb")};
}

static void source_close(Source *source)
{
    gzclose(source->stream);
    free(source->path);
}

static Status unpack_split(const char *from, const char *prefix, const char *to, const char *split)
{
    Source images = source_open(string_format("%s/%s-images-idx3-ubyte.gz", from, prefix));
    Source labels = source_open(string_format("%s/%s-labels-idx1-ubyte.gz", from, prefix));
    char *folder = string_format("%s/%s", to, split);
    Status status = make_class_folders(folder);
    if (status == STATUS_OK)
        status = unpack_samples(&images, &labels, folder);
    free(folder);
    source_close(&labels);
    source_close(&images);
    return status;
}

int main(int argc, char **argv)
{
    Status status = argc == 3 ? unpack_split(argv[1], "train", argv[2], "train")
                              : FAIL(STATUS_BAD_INPUT, "give the folder of the .gz files, and a new folder");
    if (status == STATUS_OK)
        status = unpack_split(argv[1], "t10k", argv[2], "val");
    if (status != STATUS_OK)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, error_message());
    return error_exit_code(status);
}
