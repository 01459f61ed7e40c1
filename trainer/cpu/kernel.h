/* How the CPU backend sees its kernels: one table for each instruction set, all built from kernels/. */
#ifndef TRAINER_CPU_KERNEL_H
#define TRAINER_CPU_KERNEL_H

#include "trainer/backend.h"
#include "trainer/cpu/library.h"

/* As their namesakes in backend.h, for all calls but the collectives. The last two are called with OpenMP's
 * thread count set to the backend's, and with subnormal numbers flushed to zero. */
typedef struct {
    const char *(*fast_method)(CallKind kind, int index);
    Status (*prepare)(Library *library, Job *job);
    Status (*run)(const Job *job);
} CpuKernels;

/* Each is methods.c's `cpu_kernels`, to which the build adds the set's name. */
extern const CpuKernels cpu_kernels_baseline;
extern const CpuKernels cpu_kernels_avx2;
extern const CpuKernels cpu_kernels_avx512;
extern const CpuKernels cpu_kernels_avx512_bf16;

#endif
