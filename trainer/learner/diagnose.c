/* Finds where a step stopped being finite, by running it again and reading back everything that it writes. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"
#include "trainer/learner/private.h"

enum { READ_BYTES = 4 << 20 };

static float element(const void *data, DType type, size_t i)
{
    if (type == DTYPE_F32)
        return ((const float *)data)[i];
    uint16_t bits = ((const uint16_t *)data)[i];
    return type == DTYPE_BF16 ? float_from_bf16(bits) : float_from_f16(bits);
}

static Status check_tensor(Backend *backend, const Tensor *tensor, void *chunk, bool *finite)
{
    if (!dtype_is_real(tensor->type))
        return STATUS_OK;
    size_t total = tensor_bytes(tensor);
    for (size_t at = 0; at < total && *finite; at += READ_BYTES) {
        size_t bytes = total - at < READ_BYTES ? total - at : READ_BYTES;
        TRY(backend_copy_now(backend, COPY_TO_HOST, chunk, (const char *)tensor->data + at, bytes));
        for (size_t i = 0; i < bytes / dtype_bytes(tensor->type); i++)
            *finite &= isfinite(element(chunk, tensor->type, i)) != 0;
        stage_beat();
    }
    return STATUS_OK;
}

typedef struct {
    Learner *learner;
    const Program *program;
    void *chunk;  /* of READ_BYTES */
    bool *sparse; /* by buffer: its dead rows may hold anything */
} Search;

static Status check_call(Search *search, const Instruction *instruction, const Call *call, bool *finite)
{
    Backend *backend = search->learner->backend;
    const Tensor *live = call_live(call);
    int32_t rows = 0;
    if (live)
        TRY(backend_copy_now(backend, COPY_TO_HOST, &rows,
                             (const int32_t *)live->data + tensor_count(live) - 1, sizeof rows));
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        Tensor tensor = call->operands[i];
        if (call_is_sparse_in(call, i)) {
            search->sparse[instruction->operands[i].buffer->number] = true;
            tensor.shape.dims[0] = rows;
        }
        /* A weight that cannot be rounded is found in the layer that it belongs to. */
        if (instruction_writes(instruction, i) && instruction->operands[i].buffer != search->program->rounded)
            TRY(check_tensor(backend, &tensor, search->chunk, finite));
    }
    return STATUS_OK;
}

/* An expression knows nothing of dead rows, so what it makes of them is left for the next call to show. A
 * buffer that is written in parts is read after the last. */
static Status check_expression(Search *search, const Instruction *instruction, bool *finite)
{
    bool sparse = false;
    for (int i = 0; i < EXPRESSION_OPERANDS; i++) {
        View view = instruction->operands[i];
        if (!view.buffer)
            continue;
        sparse |= search->sparse[view.buffer->number];
        if (i < EXPRESSION_OUTPUT)
            continue;
        search->sparse[view.buffer->number] = sparse;
        view.at.offset = 0;
        view.shape = SHAPE(view_elements_in(view, view.buffer->bytes));
        Tensor whole = view_tensor(view, search->learner->blocks);
        if (!sparse && view.buffer->writer == instruction)
            TRY(check_tensor(search->learner->backend, &whole, search->chunk, finite));
    }
    return STATUS_OK;
}

static Status run_job(Learner *learner, Job *job)
{
    Executable single = {.backend = learner->backend, .jobs = job, .job_count = 1};
    return executable_run(&single, learner->blocks[BLOCK_SCRATCH]);
}

/* The other ranks need this one's collectives, so it runs to the end even after a find. */
static Status run_checked(Search *search, Plan *plan, const char **layer)
{
    size_t next[PROGRAM_PARTS] = {0};
    for (const Instruction *instruction = plan->program->first; instruction;
         instruction = instruction->next) {
        Job *job = &plan->executables[instruction->part].jobs[next[instruction->part]++];
        if (call_is_collective(instruction->kind) && instruction->params.collective.background)
            continue;
        TRY(run_job(search->learner, job));
        bool finite = true;
        if (!*layer)
            TRY(instruction->kind == CALL_EXPRESSION ? check_expression(search, instruction, &finite)
                                                     : check_call(search, instruction, &job->call, &finite));
        if (!finite)
            *layer = plan->program->layers.items[instruction->layer].name;
    }
    return STATUS_OK;
}

Status learner_diagnose(Learner *learner, const char **layer)
{
    *layer = NULL;
    if (!learner->latest || !learner->latest->program->trains)
        return STATUS_OK;
    /* A micro-batch that adds to the gradients must not be blamed for what they hold. */
    TRY(step_region_reset(learner));
    const Program *program = learner->latest->program;
    Search search = {learner, program, memory_new(READ_BYTES, 1),
                     memory_new(program->buffer_count, sizeof(bool))};
    Status status = run_checked(&search, learner->latest, layer);
    free(search.chunk);
    free(search.sparse);
    return status;
}
