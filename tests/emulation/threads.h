/* What a kernel that is compiled for the host sees of the emulation. */
#ifndef TESTS_EMULATION_THREADS_H
#define TESTS_EMULATION_THREADS_H

#include <cuda_runtime_api.h>

#include "base/dtype.h"

enum { MAX_THREADS = 1024, WARP_THREADS = 32, TF32_DROPPED_BITS = 13 };

/* What any card gives a kernel unasked, and what all from Ampere on can give. */
enum { GIVEN_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 99 << 10 };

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

/* mma.c and shared.c: the functions of these names in trainer/cuda/instructions.cuh. A copy from NULL brings
 * zeros. */
void emulated_mma(DType type, float *c, const uint32_t *a, const uint32_t *b);
void emulated_load_matrices(uint32_t *words, const void *row, bool transposed);
void *emulated_shared_room(size_t bytes);
void emulated_copy_start(void *to, const void *from);
void emulated_copies_close(void);
void emulated_copies_await(unsigned pending);
void shared_begin_block(size_t bytes, unsigned threads);

/* Queues body(a copy of the closure) for every thread of the grid. */
cudaError_t emulated_launch(const cudaLaunchConfig_t *config, void (*body)(const void *), const void *closure,
                            size_t closure_bytes);

#endif
