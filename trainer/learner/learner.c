/* Makes a learner: declares the network's state, and later takes the device's memory. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "trainer/learner/private.h"

/* The most that fp16 could bear; the first few steps bring it down to what the network does. */
static const float INITIAL_LOSS_SCALE = 65536;

/* Variables do not depend on the batch, so any batch that a norm layer accepts serves to find them. */
enum { DECLARING_SAMPLES = 2 };

static Status declare_entry(Learner *learner, Entry entry)
{
    const TaskContext *context = &learner->options.context;
    Split split = entry == ENTRY_TRAIN ? SPLIT_TRAIN : SPLIT_VAL;
    Variant variant = {.entry = entry};
    variant.batch = batch_layout(context->settings, context->dataset, split, DECLARING_SAMPLES);
    Graph *graph = NULL;
    TRY(graph_build(&learner->options, &variant, &graph));
    graph_destroy(graph);
    return STATUS_OK;
}

static State describe_state(const Network *network)
{
    StateTensor *tensors = memory_new(network->variable_count, sizeof *tensors);
    State state = {.tensors = tensors,
                   .tensor_count = network->variable_count,
                   .bytes = network->sections[ROLE_COUNT],
                   .float_bytes = network_section_bytes(network, ROLE_TRAINED, ROLE_BUFFER),
                   .head = network->head};
    for (size_t i = 0; i < network->variable_count; i++) {
        tensors[i] = network->variables[i]->tensor;
        if (variable_is_parameter(network->variables[i]))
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
        TRY(network_prepare_training(&learner->network, learner->options.context.settings,
                                     learner->options.precision == DTYPE_F16 ? INITIAL_LOSS_SCALE : 1));
    network_arrange(&learner->network);
    learner->state = describe_state(&learner->network);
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
    made->options = (GraphOptions){.network = &made->network,
                                   .task = options->task,
                                   .context = options->context,
                                   .precision = options->precision,
                                   .casts_weights = options->backend->table->casts_weights};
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
        learner->options.task->custom_inference.close(learner->custom_inference);
    for (size_t i = 0; i < PLAN_COUNT; i++)
        plan_free(&learner->plans[i]);
    blocks_release(learner);
    step_slots_destroy(learner);
    if (learner->outputs_done)
        learner->backend->table->event_destroy(learner->backend, learner->outputs_done);
    free(learner->outputs);
    free((void *)learner->state.tensors);
    network_free(&learner->network);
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
    network_initialize(&learner->network, (uint64_t)learner->options.context.settings->run.seed, block);
    learner_start_averages(learner, block);
}

void learner_start_averages(const Learner *learner, void *block)
{
    network_start_averages(&learner->network, block);
}

Status learner_fetch_parameters(Learner *learner, StateView *view)
{
    const State *state = &learner->state;
    size_t bytes = network_section_bytes(&learner->network, ROLE_TRAINED, ROLE_FROZEN);
    *view = (StateView){state->tensors, state->tensor_count, malloc(bytes)};
    if (!view->block)
        return FAIL(STATUS_FAILED, "there is no memory for %zu bytes of weights", bytes);
    return backend_copy_now(learner->backend, COPY_TO_HOST, view->block, state->memory, bytes);
}

const void *learner_gradients(const Learner *learner, size_t *bytes)
{
    *bytes = network_trained_bytes(&learner->network);
    return (const StepFigures *)learner->blocks[REGION_STEP] + 1;
}

static void describe_layer(Text *table, const Layer *layer, int name_width)
{
    Text shape = {0};
    for (int axis = 0; axis < layer->output.rank; axis++)
        text_add(&shape, "%s%lld", axis ? " x " : "", (long long)layer->output.dims[axis]);
    text_add(table, "%-*s  %-28s  %-22s", name_width, layer->name, layer->kind,
             shape.length ? shape.data : "");
    if (layer->parameters)
        text_add(table, "  %10s", text_count(layer->parameters).text);
    while (table->data[table->length - 1] == ' ')
        text_truncate(table, table->length - 1);
    text_add(table, "\n");
    text_free(&shape);
}

char *learner_describe(const Learner *learner)
{
    const Graph *graph = learner->plans[ROUTINE_COUNT].graph;
    int name_width = 0;
    for (size_t i = 0; i < graph->layer_count; i++)
        if ((int)strlen(graph->layers[i].name) > name_width)
            name_width = (int)strlen(graph->layers[i].name);
    Text table = {0};
    text_add(&table, "%-*s  %-28s  %-22s  %10s\n", name_width, "layer", "kind", "output", "parameters");
    for (size_t i = 0; i < graph->layer_count; i++)
        if (!graph->layers[i].averaged)
            describe_layer(&table, &graph->layers[i], name_width);
    return text_take(&table);
}
