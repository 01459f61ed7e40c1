/* The hyper-synthesis in integers: from the side information z to the Gaussian that codes each latent.
 *
 * It is the one part of a network that has a second forward path. Encoder and decoder must choose the same
 * Gaussians on any machine, and only integer sums come out the same in every order. */
#ifndef TASKS_COMPRESS_TRAINER_CODEC_SCALES_H
#define TASKS_COMPRESS_TRAINER_CODEC_SCALES_H

#include <stdint.h>

#include "base/error.h"

/* The layers grow each side by SCALES_ZOOM in all. */
enum { SCALES_LAYERS = 3, SCALES_ZOOM = 4, SCALE_LEVELS = 180 };

#define SCALE_LEAST 0.11

/* A transposed convolution and a ReLU. The weights are [in, kernel, kernel, out], and may hold anything. */
typedef struct {
    int in;
    int out;
    int kernel;
    int stride;
    const float *weights;
    const float *biases;
} ScaleLayer;

typedef struct Scales Scales;

Scales *scales_create(const ScaleLayer layers[SCALES_LAYERS]);
void scales_destroy(Scales *scales);

/* Writes a level for each latent, from z [height, width, in], whose values fit an int16_t. */
Status scales_predict(const Scales *scales, const int32_t *z, int height, int width, uint8_t *levels);

/* The standard deviation that a level stands for: from SCALE_LEAST to about 256, in steps of 3 to 6%. */
double scale_of_level(int level);

#endif
