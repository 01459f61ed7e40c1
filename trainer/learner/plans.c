/* The cache of plans: one for each layout of batch and place in the step, the stalest making way. */
#include "trainer/learner/private.h"

static void need(Learner *learner, int block, size_t bytes)
{
    if (bytes > learner->needed[block])
        learner->needed[block] = bytes;
}

Status variant_compile(const Learner *learner, const Variant *variant, CompileOptions options,
                       Program **program)
{
    Network *network = NULL;
    TRY(network_build(&learner->source, variant->entry, &variant->batch, &network));
    options.adds = variant->adds;
    options.reduces = variant->reduces;
    options.head_only = variant->head_only;
    Status status = compile(network, &options, program);
    network_destroy(network);
    return status;
}

Status plan_adopt(Learner *learner, Plan *plan, Program *program)
{
    Plan empty = {.program = program};
    for (ProgramPart part = 0; part < PROGRAM_PARTS; part++)
        empty.executables[part] =
            (Executable){.backend = learner->backend, .gate = learner->gate, .replay = learner->replay};
    *plan = empty;
    Status status = program_prepare(program, plan->executables);
    if (status != STATUS_OK) {
        plan_free(plan);
        return status;
    }
    need(learner, REGION_ARENA, program->arena_bytes);
    for (ProgramPart part = 0; part < PROGRAM_PARTS; part++)
        need(learner, BLOCK_SCRATCH, plan->executables[part].scratch_bytes);
    return STATUS_OK;
}

void plan_free(Plan *plan)
{
    if (!plan->program)
        return;
    for (ProgramPart part = 0; part < PROGRAM_PARTS; part++)
        executable_free(&plan->executables[part]);
    program_destroy(plan->program);
    *plan = (Plan){0};
}

/* Tensors for the host do not count. */
static bool same_layout(const Batch *a, const Batch *b)
{
    if (a->samples != b->samples || a->device_bytes != b->device_bytes)
        return false;
    for (int i = 0; i < a->tensor_count; i++) {
        const BatchTensor *ours = &a->tensors[i];
        const BatchTensor *theirs = batch_find(b, ours->name);
        if (!ours->host && !(theirs && theirs->type == ours->type && theirs->offset == ours->offset &&
                             shape_equal(theirs->shape, ours->shape)))
            return false;
    }
    return true;
}

static bool plan_fits(const Plan *plan, const Variant *wanted)
{
    const Variant *variant = &plan->variant;
    return plan->program && variant->entry == wanted->entry && variant->adds == wanted->adds &&
           variant->reduces == wanted->reduces && variant->head_only == wanted->head_only &&
           same_layout(&variant->batch, &wanted->batch);
}

static Status plan_make(Learner *learner, Plan *plan, const Variant *variant)
{
    bool allocated = learner->state.memory != NULL;
    if (allocated) {
        /* Queued work may use the plan that makes way, and the memory that must grow. */
        TRY(backend_drain(learner->backend, STREAM_COMPUTE));
        learner->latest = NULL;
    }
    plan_free(plan);
    Program *program = NULL;
    TRY(variant_compile(learner, variant, learner->options, &program));
    TRY(plan_adopt(learner, plan, program));
    plan->variant = *variant;
    if (!allocated)
        return STATUS_OK;
    TRY(blocks_provide(learner));
    program_bind(program, plan->executables, learner->blocks);
    return STATUS_OK;
}

Status plan_find(Learner *learner, Entry entry, int index, const Batch *batch, Plan **plan)
{
    const TaskContext *context = &learner->source.context;
    bool ends_step = entry == ENTRY_TRAIN && index == context->settings->data.accumulate - 1;
    Variant variant = {entry, *batch, .adds = index > 0, .reduces = ends_step && context->ranks > 1,
                       .head_only = entry == ENTRY_TRAIN && learner->head_only};

    Plan *found = &learner->plans[ROUTINE_COUNT];
    for (Plan *other = found; other < learner->plans + PLAN_COUNT && !plan_fits(found, &variant); other++)
        if (plan_fits(other, &variant) || other->used < found->used)
            found = other;
    if (!plan_fits(found, &variant))
        TRY(plan_make(learner, found, &variant));
    found->used = ++learner->plan_uses;
    *plan = found;
    return STATUS_OK;
}

Status learner_plan(Learner *learner, Entry entry, const Batch *batch)
{
    const TaskContext *context = &learner->source.context;
    int64_t micro_batches = entry == ENTRY_TRAIN ? context->settings->data.accumulate : 1;
    Plan *plan = NULL;
    for (int index = 0; index < micro_batches && batch->samples > 0; index++)
        TRY(plan_find(learner, entry, index, batch, &plan));
    return STATUS_OK;
}

Status plan_load(Learner *learner, Plan *plan, CopyDirection from, const void *inputs)
{
    learner->prepared &= plan == learner->latest;
    learner->latest = plan;
    const Buffer *place = plan->program->inputs;
    Transfer copy = {STREAM_COMPUTE, from, (char *)learner->blocks[place->region] + place->offset, inputs,
                     place->bytes};
    return DEVICE(learner, transfer, &copy);
}

Status plan_run(Learner *learner, Plan *plan, ProgramPart part)
{
    return plan->program ? executable_run(&plan->executables[part], learner->blocks[BLOCK_SCRATCH])
                         : STATUS_OK;
}
