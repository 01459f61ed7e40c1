/* A hyperprior as a codec for whole images: the networks on the device, and the entropy coder on the host. */
#ifndef TASKS_COMPRESS_TRAINER_CODEC_CODEC_H
#define TASKS_COMPRESS_TRAINER_CODEC_CODEC_H

#include "tasks/compress/trainer/codec/bitstream.h"
#include "tasks/compress/trainer/codec/photo.h"
#include "trainer/learner.h"

/* The three parts of the network, which coding runs one by one. */
enum { ENTRY_ANALYSIS = ENTRY_FIRST_OWN, ENTRY_ENTROPY, ENTRY_SYNTHESIS };

/* It holds the latest image, at each stage of its way. */
typedef struct {
    Learner *learner;
    const Settings *settings;
    Coder *coder;

    Latents latents;
    double y_bits; /* as the model estimates them */
    double z_bits;
    Text file;
    Photo decoded;
} Codec;

/* For the learner's weights as they are now. Close it even if this fails. */
Status codec_open(Learner *learner, const Settings *settings, Codec *codec);
void codec_close(Codec *codec);

/* The image of a validation batch. It has no pixels if the sample was left out. */
Photo codec_input(const Batch *batch, const void *payload);

/* From an image to `latents`, the estimates and `file`. */
Status codec_encode(Codec *codec, Photo photo);

/* From `latents` to `decoded`. */
Status codec_reconstruct(Codec *codec);

Status codec_save_decoded(const Codec *codec, const char *path);

#endif
