/* The layers that learned codecs have and other models do not. */
#ifndef TASKS_COMPRESS_TRAINER_LAYERS_H
#define TASKS_COMPRESS_TRAINER_LAYERS_H

#include "trainer/models/layers.h"

/* Rounds fp32 x; in training, adds noise of the same reach instead. */
Value quantize(Scope layer, Value x);

/* Generalised divisive normalisation (Ballé et al., ICLR 2016): x[i] / sqrt(beta[i] + the sum of gamma[i, j]
 * * x[j]^2), with beta and gamma kept positive and gamma symmetric. The inverse multiplies instead. */
typedef struct {
    bool inverse;
    double beta; /* at the start */
} Gdn;

Value gdn(Scope layer, Value x, Gdn options);

/* The bits that each element of z costs under a density that is learned for its channel. */
Value learned_bits(Scope layer, Value z);

#endif
