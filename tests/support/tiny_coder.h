/* A coder with random weights, for tests that need no network. */
#ifndef TESTS_SUPPORT_TINY_CODER_H
#define TESTS_SUPPORT_TINY_CODER_H

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "tasks/compress/trainer/codec/bitstream.h"
#include "trainer/calls/calls.h"

/* Its weights are drawn evenly from -reach to reach. */
static inline Coder *tiny_coder(uint64_t seed, double reach)
{
    enum { N = 2, M = 3 };
    StateTensor tensors[] = {
        {.name = "model.h_s.0.weight", .shape = SHAPE(N, N, 5, 5)},
        {.name = "model.h_s.0.bias", .shape = SHAPE(N)},
        {.name = "model.h_s.2.weight", .shape = SHAPE(N, N, 5, 5)},
        {.name = "model.h_s.2.bias", .shape = SHAPE(N)},
        {.name = "model.h_s.4.weight", .shape = SHAPE(N, M, 3, 3)},
        {.name = "model.h_s.4.bias", .shape = SHAPE(M)},
        {.name = "model.prior.matrices", .shape = SHAPE(N, DENSITY_MATRICES)},
        {.name = "model.prior.biases", .shape = SHAPE(N, DENSITY_BIASES)},
        {.name = "model.prior.factors", .shape = SHAPE(N, DENSITY_FACTORS)},
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        tensors[i].offset = count * sizeof(float);
        count += (size_t)shape_count(tensors[i].shape);
    }
    float *weights = memory_new(count, sizeof *weights);
    Random random = {.key = seed};
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)(reach * random_uniform(&random, -1, 1));
    Coder *coder = coder_create((StateView){tensors, COUNT_OF(tensors), weights});
    free(weights);
    return coder;
}

#endif
