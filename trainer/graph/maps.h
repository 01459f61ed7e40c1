/* Element-wise layers beyond the activations, and the entropy models that are made of them. */
#ifndef TRAINER_GRAPH_MAPS_H
#define TRAINER_GRAPH_MAPS_H

#include "trainer/graph/layers.h"

/* The functions of calls.h. Two operands have one type and shape. */
Value map(MapKind kind, Value a);
Value map_pair(MapKind kind, Value a, Value b);
Value affine(Value x, double scale, double shift);
Value at_least(Value x, double bound);

/* Rounds fp32 x; in training, adds noise of the same reach instead. */
Value quantize(Scope layer, Value x);

/* Generalised divisive normalisation (Ballé et al., ICLR 2016): x[i] / sqrt(beta[i] + the sum of gamma[i, j]
 * * x[j]^2), with beta and gamma kept positive and gamma symmetric. The inverse multiplies instead. */
typedef struct {
    bool inverse;
    double beta; /* at the start */
} Gdn;

Value gdn(Scope layer, Value x, Gdn options);

/* The bits that each element of fp32 z costs under a density that is learned for its channel. */
Value learned_bits(Scope layer, Value z);

#endif
