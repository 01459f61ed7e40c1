/* The routines around the forward and backward pass: the update, and the care of buffers.
 *
 * The step's region holds the StepFigures, the gradients, the rows that queues await, a copy of the buffers
 * and the table of groups. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/learner/private.h"

/* Steps without an overflow after which fp16's loss scale doubles. */
enum { LOSS_SCALE_INTERVAL = 2000 };

static size_t buffer_bytes(const Network *network)
{
    return network_section_bytes(network, ROLE_BUFFER, ROLE_BUFFER_COUNT);
}

static size_t saved_buffers_offset(const Network *network)
{
    return sizeof(StepFigures) + network_trained_bytes(network) + network->arrivals_bytes;
}

static size_t groups_offset(const Network *network)
{
    return saved_buffers_offset(network) + buffer_bytes(network);
}

static size_t chunk_count(size_t bytes)
{
    return bytes / (OPTIMIZER_CHUNK * sizeof(float));
}

#define FIGURE(graph, field, count) \
    value_floats(graph, REGION_STEP, offsetof(StepFigures, field), (count) * sizeof(float))

/* The counts among them are moved as if they were fp32, bit for bit. */
static Value buffers(Graph *graph)
{
    const Network *network = graph->options.network;
    return value_floats(graph, REGION_STATE, network->sections[ROLE_BUFFER], buffer_bytes(network));
}

static Value saved_buffers(Graph *graph)
{
    const Network *network = graph->options.network;
    return value_floats(graph, REGION_STEP, saved_buffers_offset(network), buffer_bytes(network));
}

static Value slot(Graph *graph, int index)
{
    const Network *network = graph->options.network;
    size_t bytes = network_trained_bytes(network);
    if (index >= network->slot_count)
        return NULL;
    return value_floats(graph, REGION_STATE, network->sections[ROLE_OPTIMIZER] + (size_t)index * bytes,
                        bytes);
}

static OptimizerParams optimizer_params(const GraphOptions *options)
{
    const OptimizerSettings *settings = &options->context.settings->optimizer;
    OptimizerParams params = {.kind = settings->kind,
                              .momentum = (float)settings->momentum,
                              .nesterov = settings->nesterov,
                              .betas = {settings->betas[0], settings->betas[1]},
                              .epsilon = (float)settings->eps,
                              .clip_norm = (float)settings->clip_norm,
                              .loss_scale_interval =
                                  options->precision == DTYPE_F16 ? LOSS_SCALE_INTERVAL : 0,
                              .weight_decay = {(float)settings->weight_decay}};
    for (int i = 0; i < settings->group_count; i++) {
        double own = settings->groups[i].weight_decay;
        params.weight_decay[1 + i] = (float)(own < 0 ? settings->weight_decay : own);
    }
    return params;
}

/* Sends the votes, the meters and the first bucket as one, and waits for the other buckets too. */
static void finish_reduction(Graph *graph)
{
    size_t start = offsetof(StepFigures, votes);
    size_t end = sizeof(StepFigures) + graph_first_bucket_bytes(graph->options.network);
    EMIT(graph, CALL_ALL_REDUCE, .params.collective.background = true,
         .operands = {[ALL_REDUCE_X] = value_floats(graph, REGION_STEP, start, end - start)});
    EMIT(graph, CALL_COLLECTIVE_WAIT, .operands = {0});
}

/* What moves once with each update of the weights: their moving averages, and the queues. */
static void follow_update(Graph *graph, Value skip)
{
    const Network *network = graph->options.network;
    size_t bytes = network_section_bytes(network, ROLE_AVERAGE, ROLE_AVERAGE);
    if (bytes > 0)
        EMIT(graph, CALL_AVERAGE, .params.value = network->average_momentum,
             .operands = {[AVERAGE_X] = value_floats(graph, REGION_STATE, 0, bytes),
                          [AVERAGE_SKIP] = skip,
                          [AVERAGE_Y] =
                              value_floats(graph, REGION_STATE, network->sections[ROLE_AVERAGE], bytes)});
    for (size_t i = 0; i < network->variable_count; i++) {
        const Variable *queue = network->variables[i];
        if (queue->role == ROLE_QUEUE)
            EMIT(graph, CALL_ENQUEUE,
                 .operands = {[ENQUEUE_X] = value_of_arrivals(graph, queue),
                              [ENQUEUE_UPDATES] = value_of_variable(graph, network->updates),
                              [ENQUEUE_SKIP] = skip,
                              [ENQUEUE_QUEUE] = value_of_variable(graph, queue)});
    }
}

static void build_update(Graph *graph)
{
    const Network *network = graph->options.network;
    size_t bytes = network_trained_bytes(network);
    OptimizerParams params = optimizer_params(&graph->options);
    Value gradients = value_floats(graph, REGION_STEP, sizeof(StepFigures), bytes);
    Value loss_scale = value_of_variable(graph, network->loss_scale);
    Value control = FIGURE(graph, control, CONTROL_COUNT);
    Value skip = value_view(control, CONTROL_SKIP * sizeof(float), DTYPE_F32, SHAPE(1));
    Value squares = FIGURE(graph, squares, 1);
    Value groups =
        value_at(graph, REGION_STEP, groups_offset(network), DTYPE_U8, SHAPE((int64_t)chunk_count(bytes)));

    if (graph->options.context.ranks > 1)
        finish_reduction(graph);
    EMIT(graph, CALL_COPY, .operands = {[COPY_X] = loss_scale, [COPY_Y] = FIGURE(graph, loss_scale, 1)});
    EMIT(graph, CALL_SUM_SQUARES, .operands = {[SUM_SQUARES_X] = gradients, [SUM_SQUARES_Y] = squares});
    EMIT(graph, CALL_STEP_CONTROL, .params.optimizer = params,
         .operands = {[STEP_CONTROL_SQUARES] = squares,
                      [STEP_CONTROL_LOSS] = FIGURE(graph, meters, 1),
                      [STEP_CONTROL_UPDATES] = value_of_variable(graph, network->updates),
                      [STEP_CONTROL_LOSS_SCALE] = loss_scale,
                      [STEP_CONTROL_STREAK] = value_of_variable(graph, network->streak),
                      [STEP_CONTROL_CONTROL] = control});
    EMIT(graph, CALL_OPTIMIZE, .params.optimizer = params,
         .operands = {[OPTIMIZE_GRADIENTS] = gradients,
                      [OPTIMIZE_GROUPS] = groups,
                      [OPTIMIZE_RATES] = FIGURE(graph, rates, OPTIMIZER_MAX_GROUPS),
                      [OPTIMIZE_CONTROL] = control,
                      [OPTIMIZE_WEIGHTS] = value_floats(graph, REGION_STATE, 0, bytes),
                      [OPTIMIZE_SLOT_1] = slot(graph, 0),
                      [OPTIMIZE_SLOT_2] = slot(graph, 1)});
    follow_update(graph, skip);
    if (buffer_bytes(network) > 0)
        EMIT(graph, CALL_COPY,
             .operands = {[COPY_X] = saved_buffers(graph), [COPY_WHEN] = skip, [COPY_Y] = buffers(graph)});
}

/* The forward pass updates the buffers before anyone knows whether the step will be skipped. */
static void build_save_buffers(Graph *graph)
{
    if (buffer_bytes(graph->options.network) > 0)
        EMIT(graph, CALL_COPY, .operands = {[COPY_X] = buffers(graph), [COPY_Y] = saved_buffers(graph)});
}

static void build_share_buffers(Graph *graph)
{
    if (buffer_bytes(graph->options.network) > 0 && graph->options.context.ranks > 1)
        EMIT(graph, CALL_BROADCAST, .operands = {[BROADCAST_X] = buffers(graph)});
}

Status routines_plan(Learner *learner)
{
    static void (*const builders[ROUTINE_COUNT])(Graph *) = {
        [ROUTINE_SAVE_BUFFERS] = build_save_buffers,
        [ROUTINE_UPDATE] = build_update,
        [ROUTINE_SHARE_BUFFERS] = build_share_buffers,
    };
    /* Without training, every rank has read the same state. */
    if (learner->inference_only)
        return STATUS_OK;
    const Network *network = &learner->network;
    learner->needed[REGION_STEP] =
        groups_offset(network) + round_up(chunk_count(network_trained_bytes(network)), TENSOR_ALIGNMENT);
    for (Routine routine = 0; routine < ROUTINE_COUNT; routine++) {
        Graph *graph = graph_create(&learner->options, &(Variant){0});
        builders[routine](graph);
        TRY(plan_adopt(learner, &learner->plans[routine], graph));
    }
    return STATUS_OK;
}

static Status write_groups(Learner *learner)
{
    const Network *network = &learner->network;
    size_t chunks = chunk_count(network_trained_bytes(network));
    uint8_t *groups = memory_new(chunks, sizeof *groups);
    for (size_t i = 0; i < network->variable_count; i++) {
        const Variable *variable = network->variables[i];
        size_t bytes = round_up((size_t)shape_count(variable->tensor.shape) * sizeof(float), sizeof(Cell));
        if (variable->role == ROLE_TRAINED)
            memset(groups + chunk_count(variable->tensor.offset), variable->group, chunk_count(bytes));
    }
    char *table = (char *)learner->blocks[REGION_STEP] + groups_offset(network);
    Status status = backend_copy_now(learner->backend, COPY_TO_DEVICE, table, groups, chunks);
    free(groups);
    return status;
}

/* The gaps between gradients are never written again, and so add nothing to their norm. */
Status step_region_reset(Learner *learner)
{
    Shape shape = SHAPE((int64_t)(groups_offset(&learner->network) / sizeof(float)));
    Call fill = {.kind = CALL_FILL,
                 .operands = {[FILL_Y] = {learner->blocks[REGION_STEP], DTYPE_F32, shape}}};
    Executable executable = {.backend = learner->backend};
    Status status = executable_append(&executable, &fill);
    if (status == STATUS_OK)
        status = executable_run(&executable, learner->blocks[BLOCK_SCRATCH]);
    if (status == STATUS_OK)
        status = write_groups(learner);
    executable_free(&executable);
    return status;
}
