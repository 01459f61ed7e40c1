/* Dividing up a job's scratch memory.
 *
 * A kernel lays its memory out with one function, which runs without memory to measure and again to work. */
#ifndef TRAINER_CPU_KERNELS_SCRATCH_H
#define TRAINER_CPU_KERNELS_SCRATCH_H

#include "trainer/calls/calls.h"
#include "trainer/cpu/parallel.h"

/* Hands out consecutive aligned pieces. Without `memory` they are NULL, and only add up in `used`. */
typedef struct {
    char *memory;
    size_t used;
} Scratch;

void *scratch_take_bytes(Scratch *scratch, size_t bytes);

static inline float *scratch_take(Scratch *scratch, int64_t floats)
{
    return scratch_take_bytes(scratch, (size_t)floats * sizeof(float));
}

/* Room of one size for each thread. */
typedef struct {
    float *values;
    int64_t stride;
} PerThread;

PerThread scratch_per_thread(Scratch *scratch, int64_t floats);

static inline float *per_thread_own(PerThread room)
{
    return room.values + parallel_thread() * room.stride;
}

/* The tensor itself if it is fp32, otherwise room for it in fp32. */
Tensor scratch_widened(Scratch *scratch, const Tensor *tensor);

#endif
