/* How the CPU backend sees its kernels: one table for each instruction set, all built from kernels/. */
#ifndef TRAINER_CPU_KERNEL_H
#define TRAINER_CPU_KERNEL_H

#include "trainer/backend.h"
#include "trainer/cpu/library.h"

/* Kernels run with OpenMP's thread count set to the backend's, and with subnormal numbers flushed to zero. */
typedef struct {
    Status (*run)(const Job *job);
    Status (*prepare)(Library *library, Job *job); /* may be NULL */
} CpuKernel;

/* Indexed by OpKind, without the collectives. */
extern const CpuKernel cpu_kernels_baseline[OP_COUNT];
extern const CpuKernel cpu_kernels_avx2[OP_COUNT];
extern const CpuKernel cpu_kernels_avx512[OP_COUNT];

#endif
