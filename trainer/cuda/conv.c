/* Convolutions: by cuDNN, in any of their forms, and what follows whichever method has computed one. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/cuda/candidates.h"

Status convolutions_open(Gpu *gpu)
{
    Planner *planner = gpu->planner = memory_new(1, sizeof *planner);
    planner->deterministic = gpu->options.deterministic;
    planner->tf32 = gpu->backend.tf32;
    TRY(cudnn_check(nvidia.cudnnCreate(&planner->handle), "start"));
    return cudnn_check(nvidia.cudnnSetStream(planner->handle, gpu->streams[STREAM_COMPUTE]), "start");
}

void convolutions_close(Gpu *gpu)
{
    if (gpu->planner && gpu->planner->handle)
        nvidia.cudnnDestroy(gpu->planner->handle);
    free(gpu->planner);
}

/* ---- By cuDNN ---- */

/* The scratch holds x and w where cuDNN cannot have the operands themselves, and then its workspace. */
typedef struct {
    const ConvForm *form;
    const Engine *engine;
    ConvProblem whole;
    ConvProblem given;
    size_t bytes[SIDE_COUNT];
} Staging;

static Staging staging_of(const Job *job)
{
    const Candidate *candidate = job->plan;
    const ConvForm *form = candidate->method->form;
    Staging staging = {form, candidate->engine, .whole = conv_problem(&job->call)};
    staging.given = form_apply(form, &staging.whole);
    /* No engine makes an fp32 weight gradient of 16-bit tensors, and ours are planned to overwrite it. */
    bool adds_to_dw = job->call.kind == CALL_CONV_BACKWARD_WEIGHTS &&
                      (staging.whole.type != DTYPE_F32 || job->call.params.conv.accumulate || form->splits);
    for (Side side = SIDE_X; side <= SIDE_W; side++)
        if (form->channels || (side == SIDE_W && adds_to_dw))
            staging.bytes[side] = round_up(conv_problem_bytes(&staging.given, side), TENSOR_ALIGNMENT);
    return staging;
}

Status gpu_cudnn_prepare(Backend *backend, Job *job)
{
    (void)backend;
    Staging staging = staging_of(job);
    job->scratch_bytes = staging.bytes[SIDE_X] + staging.bytes[SIDE_W] + staging.engine->workspace_bytes;
    return STATUS_OK;
}

/* Moves a result from the scratch to its operand. */
static Status unstage(Backend *backend, const Job *job, const Staging *staging, const void *from, bool adds)
{
    Side side = conv_result(job->call.kind);
    const Tensor *result = conv_operand(&job->call, side);
    adds |= side == SIDE_W && job->call.params.conv.accumulate;
    if (!staging->form->channels)
        return gpu_widen(backend, from, staging->whole.type, result, adds);
    Folding folding = form_folding(staging->form, &staging->whole, side);
    return gpu_unfold(backend, &folding, from, staging->whole.type, result, adds);
}

Status gpu_cudnn(Backend *backend, const Job *job)
{
    Staging staging = staging_of(job);
    Side result = conv_result(job->call.kind);
    char *scratch = job->scratch;
    void *tensors[SIDE_COUNT];
    for (Side side = 0; side < SIDE_COUNT; side++) {
        const Tensor *operand = conv_operand(&job->call, side);
        tensors[side] = staging.bytes[side] ? scratch : operand->data;
        if (!staging.bytes[side])
            continue;
        scratch += staging.bytes[side];
        Folding folding = form_folding(staging.form, &staging.whole, side);
        if (side != result)
            TRY(gpu_fold(backend, &folding, operand, tensors[side]));
    }

    int parts = staging.whole.volumes[SIDE_X].samples / staging.given.volumes[SIDE_X].samples;
    for (int part = 0; part < parts; part++) {
        TRY(engine_run(gpu_of(backend)->planner, staging.engine, tensors, SIDE_COUNT,
                       staging.engine->workspace_bytes ? scratch : NULL));
        if (staging.bytes[result])
            TRY(unstage(backend, job, &staging, tensors[result], part > 0));
        tensors[SIDE_X] = (char *)tensors[SIDE_X] + conv_problem_bytes(&staging.given, SIDE_X);
        tensors[SIDE_Y] = (char *)tensors[SIDE_Y] + conv_problem_bytes(&staging.given, SIDE_Y);
    }
    return STATUS_OK;
}

/* ---- The operations. Every method leaves out the bias and what follows it. ---- */

Status gpu_conv(Backend *backend, const Job *job)
{
    const Tensor *operands = job->call.operands;
    TRY(candidate_run(backend, job));
    return gpu_finish_output(backend, &operands[CONV_Y], &operands[CONV_BIAS], &operands[CONV_RESIDUAL],
                             job->call.params.conv.activation);
}

Status gpu_conv_backward_data(Backend *backend, const Job *job)
{
    const Tensor *operands = job->call.operands;
    TRY(candidate_run(backend, job));
    return gpu_finish_output(backend, &operands[CONV_BACKWARD_DATA_DX], &operands[CONV_BACKWARD_DATA_BIAS],
                             &(Tensor){0}, ACTIVATION_NONE);
}
