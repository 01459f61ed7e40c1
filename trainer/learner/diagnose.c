/* Finds where a step stopped being finite, by running it again and reading back everything that it writes. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage.h"
#include "trainer/learner/private.h"

enum { READ_BYTES = 4 << 20 };

static float element(const void *data, DType type, size_t i)
{
    if (type == DTYPE_F32)
        return ((const float *)data)[i];
    uint16_t bits = ((const uint16_t *)data)[i];
    return type == DTYPE_BF16 ? float_from_bf16(bits) : float_from_f16(bits);
}

static Status check_tensor(Backend *backend, const Tensor *tensor, void *buffer, bool *finite)
{
    if (tensor->type != DTYPE_F32 && tensor->type != DTYPE_BF16 && tensor->type != DTYPE_F16)
        return STATUS_OK;
    size_t total = tensor_bytes(tensor);
    for (size_t at = 0; at < total && *finite; at += READ_BYTES) {
        size_t bytes = total - at < READ_BYTES ? total - at : READ_BYTES;
        TRY(backend_copy_now(backend, COPY_TO_HOST, buffer, (const char *)tensor->data + at, bytes));
        for (size_t i = 0; i < bytes / dtype_bytes(tensor->type); i++)
            *finite &= isfinite(element(buffer, tensor->type, i)) != 0;
        stage_beat();
    }
    return STATUS_OK;
}

/* A sparse tensor's dead rows may hold anything. */
static Status check_value(Learner *learner, Value x, void *buffer, bool *finite)
{
    Tensor tensor = value_tensor(x, learner->blocks);
    if (x->live) {
        const int32_t *ends = value_tensor(x->live, learner->blocks).data;
        int32_t rows = 0;
        TRY(backend_copy_now(learner->backend, COPY_TO_HOST, &rows, ends + value_count(x->live) - 1,
                             sizeof rows));
        tensor.shape.dims[0] = rows;
    }
    return check_tensor(learner->backend, &tensor, buffer, finite);
}

static Status run_job(Learner *learner, Job *job)
{
    Executable single = {.backend = learner->backend, .jobs = job, .job_count = 1};
    return executable_run(&single, learner->blocks[BLOCK_SCRATCH]);
}

/* The other ranks need this one's collectives, so it runs to the end even after a find. */
static Status run_checked(Learner *learner, Plan *plan, void *buffer, const char **layer)
{
    const Graph *graph = plan->graph;
    size_t next[PROGRAM_PARTS] = {0};
    for (const Node *node = graph->first; node; node = node->next) {
        Job *job = &plan->executables[node->part].jobs[next[node->part]++];
        if (call_is_collective(node->kind) && node->params.collective.background)
            continue;
        TRY(run_job(learner, job));
        /* A weight that cannot be rounded is found in the layer that it belongs to. */
        bool rounds = node->kind == CALL_COPY && node->operands[COPY_Y] == graph->rounded;
        bool finite = true;
        for (int i = 0; i < CALL_MAX_OPERANDS && !*layer && !rounds; i++)
            if (node_writes(node, i))
                TRY(check_value(learner, node->operands[i], buffer, &finite));
        if (!finite)
            *layer = graph->layers[node->layer].name;
    }
    return STATUS_OK;
}

Status learner_diagnose(Learner *learner, const char **layer)
{
    *layer = NULL;
    if (!learner->latest || !graph_trains(learner->latest->graph))
        return STATUS_OK;
    /* A micro-batch that adds to the gradients must not be blamed for what they hold. */
    TRY(step_region_reset(learner));
    void *buffer = memory_new(READ_BYTES, 1);
    Status status = run_checked(learner, learner->latest, buffer, layer);
    free(buffer);
    return status;
}
