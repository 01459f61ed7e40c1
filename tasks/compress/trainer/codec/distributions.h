/* The entropy models as tables for the coder. Every machine computes the same tables, to the bit. The caller
 * frees their `starts`. */
#ifndef TASKS_COMPRESS_TRAINER_CODEC_DISTRIBUTIONS_H
#define TASKS_COMPRESS_TRAINER_CODEC_DISTRIBUTIONS_H

#include "tasks/compress/trainer/codec/rans.h"

/* Of mean 0. */
Distribution distribution_gaussian(double deviation);

/* From one channel's rows of a learned density's parameters, as they are stored. They may hold anything. */
Distribution distribution_learned(const float *matrices, const float *biases, const float *factors);

#endif
