/* Convolutions by the libraries: cuDNN in any of their forms, and cuBLAS for those of one tap. */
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

/* ---- By cuDNN, tail and all. The scratch holds the bias in the call's type, and then the workspace. ---- */

bool gpu_cudnn_tail_takes(const Gpu *gpu, const Call *call)
{
    (void)gpu;
    return call->kind == CALL_CONV && tensor_present(&call->operands[CONV_BIAS]) &&
           call->operands[CONV_Y].shape.rank == 4 && call->params.conv.groups == 1 &&
           call->params.conv.activation <= ACTIVATION_RELU;
}

static Tensor staged_bias(const Job *job)
{
    return (Tensor){job->scratch, job->call.operands[CONV_Y].type, job->call.operands[CONV_BIAS].shape};
}

Status gpu_cudnn_tail_prepare(Backend *backend, Job *job)
{
    (void)backend;
    const Candidate *candidate = job->plan;
    Tensor bias = staged_bias(job);
    job->scratch_bytes = round_up(tensor_bytes(&bias), TENSOR_ALIGNMENT) + candidate->engine->workspace_bytes;
    return STATUS_OK;
}

Status gpu_cudnn_tail(Backend *backend, const Job *job)
{
    const Engine *engine = ((const Candidate *)job->plan)->engine;
    const Tensor *operands = job->call.operands;
    Tensor bias = staged_bias(job);
    TRY(gpu_copy(backend, &(Job){.call.operands = {[COPY_X] = operands[CONV_BIAS], [COPY_Y] = bias}}));
    void *tensors[TAIL_TENSORS] = {[TAIL_BIAS] = bias.data, [TAIL_RESIDUAL] = operands[CONV_RESIDUAL].data};
    for (Side side = 0; side < SIDE_COUNT; side++)
        tensors[side] = conv_operand(&job->call, side)->data;
    char *workspace = (char *)job->scratch + job->scratch_bytes - engine->workspace_bytes;
    return engine_run(gpu_of(backend)->planner, engine, tensors, TAIL_TENSORS,
                      engine->workspace_bytes ? workspace : NULL);
}

/* ---- By cuBLAS ---- */

bool gpu_conv_product_takes(const Gpu *gpu, const Call *call)
{
    (void)gpu;
    return conv_is_pointwise(&call->params.conv) && tensor_rows(conv_operand(call, SIDE_X)) <= INT32_MAX;
}

static Tensor matrix_of(const Tensor *tensor, int64_t rows)
{
    return (Tensor){tensor->data, tensor->type, SHAPE(rows, tensor_count(tensor) / rows)};
}

/* y = x w^T, dx = dy w and dw = dy^T x. */
Status gpu_multiply_rows(Backend *backend, const Call *call, void *rows)
{
    const Tensor *y = conv_operand(call, SIDE_Y);
    Tensor matrices[SIDE_COUNT] = {[SIDE_X] = matrix_of(conv_operand(call, SIDE_X), tensor_rows(y)),
                                   [SIDE_W] = matrix_of(conv_operand(call, SIDE_W), tensor_channels(y)),
                                   [SIDE_Y] = matrix_of(y, tensor_rows(y))};
    matrices[SIDE_X].data = rows;
    Side result = conv_result(call->kind);
    Call product = {CALL_MATMUL,
                    .params.matmul = {.transpose_a = result == SIDE_W,
                                      .transpose_b = result == SIDE_Y,
                                      .accumulate = result == SIDE_W && call->params.conv.accumulate},
                    .operands = {[MATMUL_A] = matrices[result == SIDE_Y ? SIDE_X : SIDE_Y],
                                 [MATMUL_B] = matrices[result == SIDE_W ? SIDE_X : SIDE_W],
                                 [MATMUL_Y] = matrices[result]}};
    return gpu_multiply(backend, &product, backend->tf32 && call_precision(call) == DTYPE_F32);
}

Status gpu_conv_product(Backend *backend, const Job *job)
{
    return gpu_multiply_rows(backend, &job->call, conv_operand(&job->call, SIDE_X)->data);
}
