/* Counter-based random numbers.
 *
 * A draw is a pure function of a key and a counter, and keys are derived from other keys, so every draw in a
 * run has an address such as (seed, purpose, epoch, position). Nothing depends on a thread, a rank or the
 * time, and there is no state to save. The mixing function is SplitMix64's. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <math.h>
#include <stdint.h>

#include "base/portable.h"

/* What a key derived from the run's seed is for. The values shape every run: append, never reorder. */
typedef enum {
    RANDOM_ORDER,
    RANDOM_AUGMENT,
    RANDOM_SUBSTITUTE,
    RANDOM_SPLIT,
    RANDOM_WEIGHTS,
    RANDOM_NETWORK,     /* draws inside the graph, such as dropout */
    RANDOM_KEY_SHUFFLE, /* which rank makes the keys of a sample */
    RANDOM_SIZE,        /* of a step's images */
    RANDOM_MIX,         /* of a pair of samples */
    RANDOM_SWEEP,       /* the settings that a sweep draws */
} RandomPurpose;

PORTABLE uint64_t random_mix(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* 64 random bits, which serve as a draw or as the key of further draws. */
PORTABLE uint64_t random_at(uint64_t key, uint64_t counter)
{
    return random_mix(key ^ random_mix((counter + 1) * 0x9e3779b97f4a7c15U));
}

PORTABLE uint64_t random_key(uint64_t seed, RandomPurpose purpose)
{
    return random_at(random_mix(seed), (uint64_t)purpose);
}

/* Maps random bits to [0, 1). */
PORTABLE float random_unit(uint64_t bits)
{
    return (float)(bits >> 40) * (1.0F / 16777216.0F);
}

/* Successive draws under one key. */
typedef struct {
    uint64_t key;
    uint64_t counter;
} Random;

static inline uint64_t random_next(Random *random)
{
    return random_at(random->key, random->counter++);
}

/* In [low, high). */
static inline double random_uniform(Random *random, double low, double high)
{
    return low + (high - low) * ((double)(random_next(random) >> 11) / 9007199254740992.0);
}

/* In [0, bound). */
static inline uint64_t random_below(Random *random, uint64_t bound)
{
    return (uint64_t)(((__uint128_t)random_next(random) * bound) >> 64);
}

/* Mean 0, variance 1. */
static inline double random_normal(Random *random)
{
    double radius = sqrt(-2 * log(1 - random_uniform(random, 0, 1)));
    return radius * cos(random_uniform(random, 0, 2 * M_PI));
}

#endif
