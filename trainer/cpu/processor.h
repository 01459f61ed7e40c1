/* What this processor can do, and the floating-point mode that kernels run in. */
#ifndef TRAINER_CPU_PROCESSOR_H
#define TRAINER_CPU_PROCESSOR_H

#include "trainer/cpu/kernel.h"

/* Names a narrower instruction set than the processor's widest: "avx512", "avx2" or "baseline". */
#define INSTRUCTION_SET_VARIABLE "MILLRACE_CPU_ISA"

typedef struct {
    char model[96];
    const char *instruction_set;
    const CpuKernels *kernels;
    bool bf16;
} Processor;

Status processor_detect(Processor *processor);

/* Makes this thread, and any that it starts, treat subnormal numbers as zero. Decaying weights and momenta
 * pass through that range, where arithmetic can be a hundred times slower. Returns the mode to restore. */
unsigned processor_flush_subnormals(void);
void processor_restore_mode(unsigned mode);

#endif
