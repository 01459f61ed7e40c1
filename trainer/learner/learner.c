/* Makes a learner: declares the network's state, and later takes the device's memory. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/network_file.h"
#include "trainer/learner/private.h"
#include "trainer/network/depths.h"

/* The most that fp16 could bear; the first few steps bring it down to what the network does. */
static const float INITIAL_LOSS_SCALE = 65536;

/* Variables do not depend on the batch, so any batch that a norm layer accepts serves to find them. */
enum { DECLARING_SAMPLES = 2 };

static Status declare_entry(Learner *learner, Entry entry)
{
    const TaskContext *context = &learner->source.context;
    Split split = entry == ENTRY_TRAIN ? SPLIT_TRAIN : SPLIT_VAL;
    Batch batch = batch_layout(context->settings, context->dataset, split, DECLARING_SAMPLES);
    Network *network = NULL;
    TRY(network_build(&learner->source, entry, &batch, &network));
    if (entry == ENTRY_TRAIN)
        depths_assign(network);
    network_destroy(network);
    return STATUS_OK;
}

static State describe_state(const Variables *variables)
{
    StateTensor *tensors = memory_new(variables->count, sizeof *tensors);
    State state = {.tensors = tensors,
                   .tensor_count = variables->count,
                   .bytes = variables->sections[ROLE_COUNT],
                   .float_bytes = variables_section_bytes(variables, ROLE_TRAINED, ROLE_BUFFER),
                   .adaptable = &variables->adaptable};
    for (size_t i = 0; i < variables->count; i++) {
        tensors[i] = variable_stored(variables->items[i]);
        if (variable_is_parameter(variables->items[i]))
            state.parameters += shape_count(tensors[i].shape);
    }
    return state;
}

static Status declare(Learner *learner)
{
    if (!learner->inference_only)
        TRY(declare_entry(learner, ENTRY_TRAIN));
    TRY(declare_entry(learner, ENTRY_INFER));
    if (!learner->inference_only)
        TRY(variables_prepare_training(&learner->variables, learner->source.context.settings,
                                       learner->options.precision == DTYPE_F16 ? INITIAL_LOSS_SCALE : 1));
    variables_arrange(&learner->variables);
    learner->state = describe_state(&learner->variables);
    learner->needed[REGION_STATE] = learner->state.bytes;
    return routines_plan(learner);
}

Status learner_create(const LearnerOptions *options, Learner **learner)
{
    Learner *made = memory_new(1, sizeof *made);
    made->backend = options->backend;
    made->inference_only = options->inference_only;
    made->replay = options->replay;
    made->gate = options->gate;
    made->source = (NetworkSource){&made->variables, options->task, options->context};
    made->options =
        (CompileOptions){.precision = options->precision,
                         .casts_weights = options->backend->table->casts_weights,
                         .fusions = options->backend->plain ? 0 : options->backend->table->fusions,
                         .folds_from = options->backend->folds_from[options->precision],
                         .recomputes = options->context.settings->model.recompute};
    schemes_recall(made);
    Status status = declare(made);
    if (status != STATUS_OK) {
        learner_destroy(made);
        return status;
    }
    *learner = made;
    return STATUS_OK;
}

void learner_destroy(Learner *learner)
{
    if (!learner)
        return;
    if (learner->custom_inference)
        learner->source.task->custom_inference.close(learner->custom_inference);
    for (size_t i = 0; i < PLAN_COUNT; i++)
        plan_free(&learner->plans[i]);
    blocks_release(learner);
    step_slots_destroy(learner);
    if (learner->outputs_done)
        learner->backend->table->event_destroy(learner->backend, learner->outputs_done);
    free(learner->outputs);
    free((void *)learner->state.tensors);
    variables_free(&learner->variables);
    free(learner);
}

Status learner_allocate(Learner *learner)
{
    TRY(blocks_provide(learner));
    learner->state.memory = learner->blocks[REGION_STATE];
    TRY(DEVICE(learner, event_create, &learner->outputs_done));
    if (learner->inference_only)
        return STATUS_OK;
    TRY(step_slots_create(learner));
    return step_region_reset(learner);
}

const State *learner_state(const Learner *learner)
{
    return &learner->state;
}

void learner_initial_state(const Learner *learner, void *block)
{
    variables_initialize(&learner->variables, (uint64_t)learner->source.context.settings->run.seed, block);
    variables_start_averages(&learner->variables, block);
}

static Status blame(const char *key, Status status)
{
    return status == STATUS_OK
               ? status
               : FAIL(status == STATUS_DAMAGED ? STATUS_BAD_INPUT : status, "%s: %s", key, error_message());
}

Status learner_starting_state(const Learner *learner, const char *weights, void *block, bool *head_is_new)
{
    const Settings *settings = learner->source.context.settings;
    const char *network = settings_network_file(settings);
    const Adaptable *adaptable = &learner->variables.adaptable;
    StateView state = {learner->state.tensors, learner->state.tensor_count, block};
    bool network_lacks_head = true;
    bool weights_lack_head = true;
    learner_initial_state(learner, block);
    if (network[0])
        TRY(blame(settings_network_key(settings),
                  network_file_load(network, state, adaptable, &network_lacks_head)));
    if (weights[0])
        TRY(blame("model.weights", weights_read(weights, state, adaptable, &weights_lack_head)));
    *head_is_new = (network[0] || weights[0]) && network_lacks_head && weights_lack_head;
    variables_start_averages(&learner->variables, block);
    return STATUS_OK;
}

Status learner_check_state(const Learner *learner, const void *block)
{
    return variables_check_indices(&learner->variables, block);
}

Status learner_fetch_parameters(Learner *learner, StateView *view)
{
    const State *state = &learner->state;
    size_t bytes = variables_section_bytes(&learner->variables, ROLE_TRAINED, ROLE_EMA);
    *view = (StateView){state->tensors, state->tensor_count, malloc(bytes)};
    if (!view->block)
        return FAIL(STATUS_FAILED, "there is no memory for %zu bytes of weights", bytes);
    return backend_copy_now(learner->backend, COPY_TO_HOST, view->block, state->memory, bytes);
}

const void *learner_gradients(const Learner *learner, size_t *bytes)
{
    *bytes = variables_trained_bytes(&learner->variables);
    return (const StepFigures *)learner->blocks[REGION_STEP] + 1;
}
