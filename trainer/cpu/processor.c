/* What this processor can do, and the floating-point mode that kernels run in. */
#include "trainer/cpu/processor.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

typedef struct {
    const char *name;
    const CpuKernels *kernels;
    bool usable;
    bool bf16;
} InstructionSet;

#ifdef __x86_64__
#include <xmmintrin.h>

enum { FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x0040 };

unsigned processor_flush_subnormals(void)
{
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_RESULTS | FLUSH_OPERANDS);
    return mode;
}

void processor_restore_mode(unsigned mode)
{
    _mm_setcsr(mode);
}
#else
/* Elsewhere subnormal numbers cost little. */
unsigned processor_flush_subnormals(void)
{
    return 0;
}

void processor_restore_mode(unsigned mode)
{
    (void)mode;
}
#endif

static void read_model(Processor *processor)
{
    snprintf(processor->model, sizeof processor->model, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file) && sscanf(line, "model name : %95[^\n]", processor->model) != 1)
        continue;
    fclose(file);
}

Status processor_detect(Processor *processor)
{
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    const InstructionSet widest_first[] = {
#ifdef __x86_64__
        {"avx512_bf16", &cpu_kernels_avx512_bf16, avx512 && __builtin_cpu_supports("avx512bf16"), true},
        {"avx512", &cpu_kernels_avx512, avx512, false},
        {"avx2", &cpu_kernels_avx2, avx2, false},
#endif
        {"baseline", &cpu_kernels_baseline, true, false},
    };
    const char *wanted = getenv(INSTRUCTION_SET_VARIABLE);
    for (size_t i = 0; i < COUNT_OF(widest_first); i++) {
        const InstructionSet *set = &widest_first[i];
        if (set->usable && (!wanted || !*wanted || strcmp(wanted, set->name) == 0)) {
            *processor =
                (Processor){.instruction_set = set->name, .kernels = set->kernels, .bf16 = set->bf16};
            read_model(processor);
            return STATUS_OK;
        }
    }
    return FAIL(STATUS_BAD_INPUT,
                "%s is \"%s\", which this processor lacks; unset it, or choose from avx512_bf16, avx512, "
                "avx2 and baseline",
                INSTRUCTION_SET_VARIABLE, wanted);
}
