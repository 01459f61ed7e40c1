/* The scale hyperprior (Ballé et al., ICLR 2018), in the three parts that a codec runs apart. What passes
 * between them is fp32, and images run from 0 to 1. */
#ifndef TASKS_COMPRESS_TRAINER_HYPERPRIOR_H
#define TASKS_COMPRESS_TRAINER_HYPERPRIOR_H

#include "trainer/models/layers.h"

/* The quantised latents y, their side information z, and the bits that each element costs. */
typedef struct {
    Value y;
    Value y_bits;
    Value z;
    Value z_bits;
} Code;

/* From an image whose sides are multiples of CODEC_BLOCK to y, before it is quantised. */
Value hyperprior_analysis(Value image);
Code hyperprior_entropy(Value y);
Value hyperprior_synthesis(Value y);

#endif
