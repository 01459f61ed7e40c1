/* What a kernel that is compiled for the host sees of the emulation. */
#ifndef TESTS_EMULATION_THREADS_H
#define TESTS_EMULATION_THREADS_H

#include <cuda_runtime_api.h>

typedef struct {
    uint3 thread;
    uint3 block;
    uint3 block_size;
    uint3 grid_size;
} EmulatedThread;

/* The thread that is running. */
extern EmulatedThread emulated_thread;

void emulated_barrier(void);

/* Queues body(a copy of the closure) for every thread of the grid. */
cudaError_t emulated_launch(const cudaLaunchConfig_t *config, void (*body)(const void *), const void *closure,
                            size_t closure_bytes);

#endif
