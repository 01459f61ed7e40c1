/* Dropout for one element. */
#ifndef TRAINER_CALLS_DROPOUT_H
#define TRAINER_CALLS_DROPOUT_H

#include "base/random.h"
#include "trainer/calls/calls.h"

/* The key of one sample's draws in this layer. */
PORTABLE uint64_t dropout_key(DropoutParams params, int64_t sample_key)
{
    return random_at((uint64_t)sample_key, params.salt);
}

/* `index` counts the elements within the sample. */
PORTABLE float dropout_apply(DropoutParams params, uint64_t key, int64_t index, float x)
{
    float draw = random_unit(random_at(key, params.whole_samples ? 0 : (uint64_t)index));
    return draw >= params.rate ? x / (1 - params.rate) : 0;
}

#endif
