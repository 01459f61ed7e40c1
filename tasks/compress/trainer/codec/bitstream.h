/* Latents to a coded file and back, as docs/formats.md describes it. All of this runs on the host, and gives
 * the same bits on every machine. */
#ifndef TASKS_COMPRESS_TRAINER_CODEC_BITSTREAM_H
#define TASKS_COMPRESS_TRAINER_CODEC_BITSTREAM_H

#include "base/checkpoint.h"
#include "base/text.h"
#include "tasks/compress/codec_limits.h"

enum { BITSTREAM_MAX_BYTES = 1 << 30 };

/* The latents of one image, channels last, each within an int16_t. z has a cell for each block of CODEC_BLOCK
 * pixels a side that the image touches, and y has SCALES_ZOOM times as many each way. */
typedef struct {
    int height; /* of the image */
    int width;
    int rows; /* of z */
    int columns;
    size_t z_count;
    size_t y_count;
    int32_t *z;
    int32_t *y;
} Latents;

/* What coding needs of one model. */
typedef struct Coder Coder;

/* `weights` are a hyperprior's, and are not needed afterwards. */
Coder *coder_create(StateView weights);
void coder_destroy(Coder *coder);

/* Zeros, for an image within the limits of settings.h. Free them even if this fails. */
Status latents_allocate(const Coder *coder, int height, int width, Latents *latents);
void latents_free(Latents *latents);

/* Tells whether two machines have the same latents. */
uint64_t latents_hash(const Latents *latents);

/* `file` starts empty. */
Status bitstream_write(const Coder *coder, const Latents *latents, Text *file);

/* Takes any bytes. A refusal's message is a bare reason, to which the caller adds the file's name. Free the
 * latents even if this fails. */
Status bitstream_read(const Coder *coder, const uint8_t *file, size_t bytes, Latents *latents);

#endif
