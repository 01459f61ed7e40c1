/* Attention by cuDNN's fused kernels, which read the operands where they lie. */
#include "base/memory.h"
#include "trainer/cuda/candidates.h"

bool gpu_fused_attention_takes(const Gpu *gpu, const Call *call)
{
    return attention_fuses(call, gpu->architecture, gpu->options.deterministic);
}

/* The scratch holds FUSED_MEANS, and then the engine's workspace. */
static size_t means_bytes(const Call *call)
{
    size_t queries = (size_t)attention_reach(&call->params.attention, ATTENTION_LOG_TOTALS);
    return call->kind == CALL_ATTENTION_BACKWARD ? round_up(queries * sizeof(float), TENSOR_ALIGNMENT) : 0;
}

Status gpu_fused_attention_prepare(Backend *backend, Job *job)
{
    (void)backend;
    const Candidate *candidate = job->plan;
    job->scratch_bytes = means_bytes(&job->call) + candidate->engine->workspace_bytes;
    return STATUS_OK;
}

Status gpu_fused_attention(Backend *backend, const Job *job)
{
    const Call *call = &job->call;
    const Candidate *candidate = job->plan;
    _Alignas(CUDNN_ALIGNMENT) float scale = call->params.attention.scale;
    _Alignas(CUDNN_ALIGNMENT) float one = 1;
    void *tensors[FUSED_TENSORS] = {[FUSED_SCALE] = &scale};
    for (int i = 0; i < ATTENTION_OPERANDS; i++)
        if (tensor_present(&call->operands[i]))
            tensors[i] = (char *)call->operands[i].data + (size_t)call->params.attention.strides[i].offset *
                                                              dtype_bytes(call->operands[i].type);
    if (call->kind == CALL_ATTENTION_BACKWARD) {
        tensors[FUSED_ONE] = &one;
        tensors[FUSED_MEANS] = job->scratch;
    }
    return engine_run(gpu_of(backend)->planner, candidate->engine, tensors, FUSED_TENSORS,
                      candidate->engine->workspace_bytes ? (char *)job->scratch + means_bytes(call) : NULL);
}
