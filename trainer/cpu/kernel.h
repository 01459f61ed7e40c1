/* How the CPU backend sees its kernels: one table for each instruction set, all built from kernels/. */
#ifndef TRAINER_CPU_KERNEL_H
#define TRAINER_CPU_KERNEL_H

#include "trainer/backend.h"
#include "trainer/cpu/library.h"

typedef Status CpuRun(const Job *job);
/* The bytes of scratch memory that a call needs. Its operands have no memory yet. */
typedef size_t CpuMeasure(const Call *call);
/* Takes the place of that for a kernel that may run on oneDNN: sets the job's plan and scratch_bytes. */
typedef Status CpuPrepare(Library *library, Job *job);

/* All are called with OpenMP's thread count set to the backend's, and with subnormal numbers flushed to zero.
 * Only `run` is required. */
typedef struct {
    CpuRun *run;
    CpuMeasure *measure;
    CpuPrepare *prepare;
} CpuKernel;

/* Indexed by CallKind, without the collectives. */
extern const CpuKernel cpu_kernels_baseline[CALL_COUNT];
extern const CpuKernel cpu_kernels_avx2[CALL_COUNT];
extern const CpuKernel cpu_kernels_avx512[CALL_COUNT];

#endif
