/* Takes an image through the hyperprior's three entry points. */
#include "tasks/compress/trainer/codec/codec.h"

#include <stdlib.h>

#include "base/png.h"
#include "tasks/compress/trainer/codec/scales.h"
#include "tasks/compress/trainer/codec/tiles.h"

enum {
    CELL_PIXELS = CODEC_BLOCK / SCALES_ZOOM,
    /* In cells of y. Four layers of 5 x 5, each at half the resolution, reach 30 pixels. */
    TRANSFORM_HALO = 2,
    TRANSFORM_TILE = 48,
    /* In cells of z. The hyper-analysis reaches 7 cells of y, and the hyper-synthesis as far again. */
    ENTROPY_HALO = 4,
    ENTROPY_TILE = 32,
};

Status codec_open(Learner *learner, const Settings *settings, Codec *codec)
{
    *codec = (Codec){.learner = learner, .settings = settings};
    StateView weights;
    Status status = learner_fetch_parameters(learner, &weights);
    if (status == STATUS_OK)
        codec->coder = coder_create(weights);
    free(weights.block);
    return status;
}

void codec_close(Codec *codec)
{
    coder_destroy(codec->coder);
    latents_free(&codec->latents);
    text_free(&codec->file);
    free(codec->decoded.pixels);
    *codec = (Codec){0};
}

Photo codec_input(const Batch *batch, const void *payload)
{
    const int32_t *extent = batch_data(batch, payload, "extent");
    return (Photo){extent[0] > 0 ? batch_data(batch, payload, "pixels") : NULL, extent[0], extent[1]};
}

static Tiling transform_tiling(const Codec *codec, Entry entry)
{
    return (Tiling){entry, codec->latents.rows * SCALES_ZOOM, codec->latents.columns * SCALES_ZOOM,
                    TRANSFORM_HALO, TRANSFORM_TILE};
}

static Plane photo_plane(Photo photo)
{
    return (Plane){photo.pixels, DTYPE_U8, photo.height, photo.width, PHOTO_CHANNELS, CELL_PIXELS};
}

static Plane y_plane(const Codec *codec, void *data, DType type, int zoom)
{
    return (Plane){data,
                   type,
                   codec->latents.rows * SCALES_ZOOM,
                   codec->latents.columns * SCALES_ZOOM,
                   (int)codec->settings->tasks.compress.model.latents,
                   zoom};
}

static Plane z_plane(const Codec *codec, void *data, DType type)
{
    return (Plane){data, type, codec->latents.rows, codec->latents.columns, (int)codec->settings->model.width,
                   1};
}

static double sum_of(const float *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

/* `room` holds y before it is rounded, and the bits of each latent. */
static Status analyse(Codec *codec, Photo photo, float *room)
{
    const Latents *latents = &codec->latents;
    float *y_bits = room + latents->y_count;
    float *z_bits = y_bits + latents->y_count;
    Plane image = photo_plane(photo);
    Plane y = y_plane(codec, room, DTYPE_F32, 1);
    TRY(tiles_run(codec->learner, transform_tiling(codec, ENTRY_ANALYSIS), &image, &y));

    y.zoom = SCALES_ZOOM;
    const Plane outputs[] = {y_plane(codec, latents->y, DTYPE_I32, SCALES_ZOOM),
                             y_plane(codec, y_bits, DTYPE_F32, SCALES_ZOOM),
                             z_plane(codec, latents->z, DTYPE_I32), z_plane(codec, z_bits, DTYPE_F32)};
    Tiling tiling = {ENTRY_ENTROPY, latents->rows, latents->columns, ENTROPY_HALO, ENTROPY_TILE};
    TRY(tiles_run(codec->learner, tiling, &y, outputs));
    codec->y_bits = sum_of(y_bits, latents->y_count);
    codec->z_bits = sum_of(z_bits, latents->z_count);
    return STATUS_OK;
}

Status codec_encode(Codec *codec, Photo photo)
{
    latents_free(&codec->latents);
    text_free(&codec->file);
    TRY(latents_allocate(codec->coder, photo.height, photo.width, &codec->latents));
    float *room = calloc(2 * codec->latents.y_count + codec->latents.z_count, sizeof *room);
    if (!room)
        return FAIL(STATUS_FAILED, "there is no memory to encode %d x %d pixels", photo.width, photo.height);
    Status status = analyse(codec, photo, room);
    free(room);
    TRY(status);
    return bitstream_write(codec->coder, &codec->latents, &codec->file);
}

Status codec_reconstruct(Codec *codec)
{
    free(codec->decoded.pixels);
    TRY(photo_allocate(codec->latents.height, codec->latents.width, &codec->decoded));
    Plane y = y_plane(codec, codec->latents.y, DTYPE_I32, 1);
    Plane image = photo_plane(codec->decoded);
    return tiles_run(codec->learner, transform_tiling(codec, ENTRY_SYNTHESIS), &y, &image);
}

Status codec_save_decoded(const Codec *codec, const char *path)
{
    Photo photo = codec->decoded;
    return png_save((PngPicture){photo.pixels, photo.height, photo.width, PHOTO_CHANNELS}, path);
}
