/* The learner's device memory: what the plans need, taking it, and what to say when there is too little. */
#include "base/text.h"
#include "ipc/stage/beat.h"
#include "trainer/learner/private.h"

/* A device rounds each block up to its pages. */
static const size_t ALLOCATION_SLACK = (size_t)BLOCK_COUNT * (2 << 20);

MemoryPlan learner_memory(const Learner *learner)
{
    MemoryPlan plan = {.state = learner->needed[REGION_STATE],
                       .gradients = learner->needed[REGION_STEP],
                       .activations = learner->needed[REGION_ARENA],
                       .scratch = learner->needed[BLOCK_SCRATCH]};
    plan.total = plan.state + plan.gradients + plan.activations + plan.scratch;
    return plan;
}

static size_t arena_bytes_for(const Learner *learner, int64_t samples)
{
    const TaskContext *context = &learner->source.context;
    Variant variant = {.entry = learner->inference_only ? ENTRY_INFER : ENTRY_TRAIN};
    Split split = learner->inference_only ? SPLIT_VAL : SPLIT_TRAIN;
    variant.batch = batch_layout(context->settings, context->dataset, split, samples);
    Program *program = NULL;
    if (variant_compile(learner, &variant, learner->options, &program) != STATUS_OK)
        return 0; /* too few samples for a norm layer, which is no matter of memory */
    size_t bytes = program->arena_bytes;
    program_destroy(program);
    stage_beat();
    return bytes;
}

/* The most samples that a micro-batch may have for its activations to fit; fewer than it has now. */
static int64_t samples_that_fit(const Learner *learner, size_t room)
{
    const TaskContext *context = &learner->source.context;
    int64_t fitting = 0;
    int64_t too_many = batch_capacity(context->settings, context->ranks);
    while (too_many - fitting > 1) {
        int64_t samples = (fitting + too_many) / 2;
        if (arena_bytes_for(learner, samples) <= room)
            fitting = samples;
        else
            too_many = samples;
    }
    return fitting > 0 && arena_bytes_for(learner, fitting) > 0 ? fitting : 0;
}

static Status fail_for_memory(const Learner *learner, size_t available)
{
    const TaskContext *context = &learner->source.context;
    MemoryPlan plan = learner_memory(learner);
    size_t fixed = plan.total - plan.activations + ALLOCATION_SLACK;
    int64_t per_step = context->ranks * samples_that_fit(learner, available > fixed ? available - fixed : 0);
    error_set(
        "out of memory on %s: the plan needs %s (state %s, gradients %s, activations %s, scratch %s) and "
        "%s is free",
        learner->backend->name, text_size(plan.total).text, text_size(plan.state).text,
        text_size(plan.gradients).text, text_size(plan.activations).text, text_size(plan.scratch).text,
        text_size(available).text);
    if (per_step == 0)
        return FAIL(
            STATUS_BAD_INPUT,
            "%s; no data.accumulate would fit, so lower data.size, set model.recompute or choose a smaller "
            "model.arch",
            error_message());
    return FAIL(STATUS_BAD_INPUT, "%s; data.accumulate = %lld would fit", error_message(),
                (long long)((context->settings->data.batch + per_step - 1) / per_step));
}

static void release(Learner *learner, int block)
{
    if (learner->blocks[block])
        learner->backend->table->release(learner->backend, learner->blocks[block]);
    learner->blocks[block] = NULL;
    learner->held[block] = 0;
}

bool blocks_would_fit(const Learner *learner)
{
    size_t missing = 0;
    for (int block = 0; block < BLOCK_COUNT; block++)
        missing += learner->needed[block] - learner->held[block];
    return missing == 0 ||
           missing + ALLOCATION_SLACK <= learner->backend->table->free_bytes(learner->backend);
}

Status blocks_provide(Learner *learner)
{
    size_t missing = 0;
    size_t held = 0;
    for (int block = 0; block < BLOCK_COUNT; block++) {
        if (learner->held[block] < learner->needed[block]) {
            release(learner, block);
            missing += learner->needed[block];
        }
        held += learner->held[block];
    }
    if (missing == 0)
        return STATUS_OK;

    size_t available = learner->backend->table->free_bytes(learner->backend);
    if (missing + ALLOCATION_SLACK > available)
        return fail_for_memory(learner, held + available);
    for (int block = 0; block < BLOCK_COUNT; block++) {
        if (learner->held[block] == learner->needed[block])
            continue;
        TRY(DEVICE(learner, allocate, learner->needed[block], &learner->blocks[block]));
        learner->held[block] = learner->needed[block];
    }
    for (Plan *plan = learner->plans; plan < learner->plans + PLAN_COUNT; plan++)
        if (plan->program)
            program_bind(plan->program, plan->executables, learner->blocks);
    return STATUS_OK;
}

void blocks_release(Learner *learner)
{
    for (int block = 0; block < BLOCK_COUNT; block++)
        release(learner, block);
}
