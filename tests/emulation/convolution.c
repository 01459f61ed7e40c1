/* Widens a convolution's tensors to fp32, hands it to the CPU backend, and rounds the result. */
#include "tests/emulation/convolution.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "tests/emulation/emulation.h"
#include "tests/emulation/threads.h"
#include "tests/support/directions.h"
#include "trainer/backend.h"
#include "trainer/selftest/cases.h"

enum { NOISE_BITS = 24 };

static void *aligned(size_t bytes)
{
    void *memory = aligned_alloc(TENSOR_ALIGNMENT, round_up(bytes + 1, TENSOR_ALIGNMENT));
    require(memory, "out of host memory");
    return memory;
}

static void run_on_cpu(Job *job)
{
    static Backend *cpu;
    const BackendTable *table = cpu_backend();
    const Kernel *kernel = &table->kernels[job->call.kind];
    if (!cpu)
        require(table->open(&(BackendOptions){.threads = 1, .deterministic = true}, &cpu) == STATUS_OK,
                error_message());
    require(kernel->prepare(cpu, job) == STATUS_OK, error_message());
    job->scratch = aligned(job->scratch_bytes);
    require(kernel->run(cpu, job) == STATUS_OK, error_message());
    free(job->scratch);
}

static void widen(const Tensor *tensor, Flaw flaw, float *wide)
{
    uint32_t mask = flaw == FLAW_TF32 ? ~0U << TF32_DROPPED_BITS : ~0U;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        wide[i] = float_from_bits(float_bits((float)element_get(tensor, i)) & mask);
}

/* The noise is in the last place, and comes from the clock, so that no two runs agree. */
static void narrow(const float *wide, Flaw flaw, const Tensor *tensor)
{
    uint64_t noise = flaw == FLAW_NOISE ? (uint64_t)(clock_now() * 1e9) : 0;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        element_set(tensor, i, (noise >> (i % NOISE_BITS)) & 1 ? wide[i] * (1 + 0x1p-23F) : wide[i]);
}

bool convolution_compute(void *arguments)
{
    const Convolution *convolution = arguments;
    if (convolution->flaw == FLAW_HANG)
        return false;
    const Tensor *tensors = convolution->tensors;
    int direction = (int)convolution->direction - CALL_CONV;
    int result = directions[direction].result;
    int groups = (int)(tensor_channels(&tensors[X]) / tensor_channels(&tensors[W]));
    Job job = {
        .call = {convolution->direction, {.conv = {.window = convolution->window, .groups = groups}}, {{0}}}};
    if (convolution->workspace_bytes)
        memset(convolution->workspace, POISON_BYTE, convolution->workspace_bytes);

    float *wide[TENSORS];
    for (int i = 0; i < TENSORS; i++) {
        wide[i] = aligned((size_t)tensor_count(&tensors[i]) * sizeof(float));
        if (i != result)
            widen(&tensors[i], convolution->flaw, wide[i]);
        job.call.operands[directions[direction].operands[i]] = (Tensor){wide[i], DTYPE_F32, tensors[i].shape};
    }
    run_on_cpu(&job);
    if (convolution->flaw == FLAW_WRONG)
        wide[result][0] = 1000;
    if (convolution->flaw == FLAW_CRASH)
        device_crash();
    narrow(wide[result], convolution->flaw, &tensors[result]);
    for (int i = 0; i < TENSORS; i++)
        free(wide[i]);
    return true;
}
