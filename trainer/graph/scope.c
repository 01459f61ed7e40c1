/* The names in a graph: scopes, layers and variables, inputs and outputs. */
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/memory.h"
#include "trainer/graph/layers.h"

Scope scope_root(Graph *graph)
{
    return (Scope){.graph = graph, .norm_epsilon = 1e-5F, .norm_momentum = 0.1F};
}

Scope scope_averaged(Graph *graph, double momentum)
{
    Scope root = scope_root(graph);
    root.averaged = true;
    graph->options.network->average_momentum = (float)momentum;
    return root;
}

Scope scope(Scope parent, const char *format, ...)
{
    Scope child = parent;
    size_t length = strlen(child.name);
    assert(length + 1 < sizeof child.name);
    if (length > 0)
        child.name[length++] = '.';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(child.name + length, sizeof child.name - length, format, arguments);
    va_end(arguments);
    return child;
}

void scope_mark_head(Scope head)
{
    memcpy(head.graph->options.network->head, head.name, sizeof head.name);
}

uint32_t scope_salt(Scope layer)
{
    return XXH32(layer.name, strlen(layer.name), 0);
}

void layer_begin(Scope layer, const char *kind_format, ...)
{
    Graph *graph = layer.graph;
    graph->layer = graph->layer_count++;
    graph->layers = memory_grow(graph->layers, &graph->layer_capacity, graph->layer_count, sizeof(Layer));
    Layer *row = &graph->layers[graph->layer];
    *row = (Layer){0};
    memcpy(row->name, layer.name, sizeof row->name);
    row->averaged = layer.averaged;
    va_list arguments;
    va_start(arguments, kind_format);
    vsnprintf(row->kind, sizeof row->kind, kind_format, arguments);
    va_end(arguments);
}

Value layer_end(Value y)
{
    y->graph->layers[y->graph->layer].output = y->shape;
    return y;
}

static const char *prefix_of(Scope layer, Role role)
{
    if (role == ROLE_QUEUE)
        return NETWORK_QUEUE_PREFIX;
    return layer.averaged && role != ROLE_TRAINED ? NETWORK_AVERAGE_PREFIX : CHECKPOINT_MODEL_PREFIX;
}

static Value variable(Scope layer, const char *name, Variable *wanted)
{
    Network *network = layer.graph->options.network;
    StateTensor *tensor = &wanted->tensor;
    if (snprintf(tensor->name, sizeof tensor->name, "%s%s", prefix_of(layer, wanted->role),
                 scope(layer, "%s", name).name) >= (int)sizeof tensor->name)
        assert(!"a variable's name is too long");
    const Variable *found = network_find(network, tensor->name);
    if (!found)
        found = network_declare(network, wanted);
    if (!shape_equal(found->tensor.shape, tensor->shape))
        graph_fail(layer.graph, STATUS_BAD_INPUT, "%s cannot take inputs of more than one size", layer.name);
    return value_of_variable(layer.graph, found);
}

Value parameter(Scope layer, const char *name, Shape shape, Init init)
{
    StateTensor tensor = {.type = DTYPE_F32, .shape = shape, .channels_last = shape.rank > 2};
    Value own = variable(layer, name, &(Variable){.tensor = tensor, .role = ROLE_TRAINED, .init = init});
    if (layer.averaged)
        return variable(layer, name,
                        &(Variable){.tensor = tensor, .role = ROLE_AVERAGE, .followed = own->variable});
    layer.graph->layers[layer.graph->layer].parameters += shape_count(shape);
    return own;
}

void parameter_start(Scope layer, const char *name, Init init, int64_t count)
{
    Network *network = layer.graph->options.network;
    char whole[sizeof CHECKPOINT_MODEL_PREFIX + STATE_NAME_BYTES];
    snprintf(whole, sizeof whole, CHECKPOINT_MODEL_PREFIX "%s", scope(layer, "%s", name).name);
    Variable *found = network->variables[network_find(network, whole)->index];
    found->init = init;
    found->init_count = count;
}

Value buffer(Scope layer, const char *name, DType type, Shape shape, Init init)
{
    Role role = type == DTYPE_F32 ? ROLE_BUFFER : ROLE_BUFFER_COUNT;
    return variable(layer, name,
                    &(Variable){.tensor = {.type = type, .shape = shape}, .role = role, .init = init});
}

Value queue(Graph *graph, const char *name, int64_t length, Value arrivals)
{
    Variable wanted = {.tensor = {.type = DTYPE_F32, .shape = SHAPE(length, value_channels(arrivals))},
                       .role = ROLE_QUEUE,
                       .init = {INIT_DIRECTION, 1},
                       .arrivals = value_rows(arrivals)};
    Value rows = variable(scope_root(graph), name, &wanted);
    Value waiting = value_of_arrivals(graph, rows->variable);
    if (graph->variant.adds)
        EMIT(graph, CALL_ADD, .operands = {[ADD_A] = waiting, [ADD_B] = arrivals, [ADD_Y] = waiting});
    else
        EMIT(graph, CALL_COPY, .operands = {[COPY_X] = arrivals, [COPY_Y] = waiting});
    return rows;
}

Value input(Graph *graph, const char *name)
{
    const BatchTensor *tensor = batch_find(&graph->variant.batch, name);
    if (!tensor || tensor->host)
        return NULL;
    return value_view(graph->inputs, tensor->offset, tensor->type, tensor->shape);
}

static Value normalize(Value bytes, Value shift, NormalizeParams params, DType type)
{
    Value y = value_new(bytes->graph, type, bytes->shape);
    EMIT(bytes->graph, CALL_NORMALIZE_INPUT, .params.normalize = params,
         .operands = {[NORMALIZE_X] = bytes, [NORMALIZE_SHIFT] = shift, [NORMALIZE_Y] = y});
    return y;
}

Value input_image(Graph *graph)
{
    layer_begin(scope(scope_root(graph), "input"), "normalise");
    const DataSettings *data = &graph_settings(graph)->data;
    NormalizeParams params;
    for (size_t c = 0; c < COUNT_OF(params.mean); c++) {
        params.mean[c] = (float)data->mean[c];
        params.std[c] = (float)data->std[c];
    }
    return layer_end(
        normalize(input(graph, "image"), input(graph, "shift"), params, graph->options.precision));
}

Value input_unit_range(Graph *graph, const char *name, DType type)
{
    return normalize(input(graph, name), NULL, (NormalizeParams){.std = {1, 1, 1}}, type);
}

void output(const char *name, Value x)
{
    Graph *graph = x->graph;
    assert(graph->output_count < TASK_MAX_OUTPUTS);
    x = cast(x, DTYPE_F32);
    x->root->kept = true;
    graph->outputs[graph->output_count].name = name;
    graph->outputs[graph->output_count++].value = x;
}

static size_t meter_offset(const Task *task, const char *name)
{
    size_t index = 0;
    while (strcmp(task->meters[index], name) != 0)
        index++;
    return offsetof(StepFigures, meters) + index * sizeof(Cell);
}

void meter(const char *name, Value x)
{
    Graph *graph = x->graph;
    Value total = value_at(graph, REGION_STEP, meter_offset(graph->options.task, name), DTYPE_F32, SHAPE(1));
    SpatialParams mean = {.n = 1, .s = value_count(x), .c = 1, .accumulate = graph->variant.adds};
    mean.scale = graph_share(graph) / (float)mean.s;
    EMIT(graph, CALL_SPATIAL_SUM, .params.spatial = mean,
         .operands = {[SPATIAL_SUM_X] = x, [SPATIAL_SUM_Y] = total});
}

void minimize(Value x)
{
    x->graph->loss = x;
    meter("loss", x);
}
