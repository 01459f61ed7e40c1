/* What a kernel that is compiled for the host sees of the emulation. */
#ifndef TESTS_EMULATION_THREADS_H
#define TESTS_EMULATION_THREADS_H

#include <cuda_runtime_api.h>

#include "base/dtype.h"

enum { MAX_THREADS = 1024, WARP_THREADS = 32, TF32_DROPPED_BITS = 13 };

typedef struct {
    uint3 thread;
    uint3 block;
    uint3 block_size;
    uint3 grid_size;
} EmulatedThread;

/* The thread that is running. */
extern EmulatedThread emulated_thread;

/* Its place in the block, by which it belongs to a warp. */
unsigned emulated_thread_number(void);

void emulated_barrier(void);
void emulated_warp_barrier(void);

/* Yields what the lane `distance` away, by exclusive or, gives. All the warp must come. */
float emulated_exchange(unsigned lanes, float own, int distance);

/* mma.c: the function of that name in trainer/cuda/mma.cuh. */
void emulated_mma(DType type, float *c, const uint32_t *a, const uint32_t *b);

/* Queues body(a copy of the closure) for every thread of the grid. */
cudaError_t emulated_launch(const cudaLaunchConfig_t *config, void (*body)(const void *), const void *closure,
                            size_t closure_bytes);

#endif
