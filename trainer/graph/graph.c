/* The bookkeeping of a graph's values and nodes. */
#include "trainer/graph/graph.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

Graph *graph_create(const GraphOptions *options, const Variant *variant)
{
    Graph *graph = memory_new(1, sizeof *graph);
    graph->options = *options;
    graph->variant = *variant;
    graph->part = PROGRAM_FORWARD;
    graph->inputs = value_new(graph, DTYPE_U8, SHAPE((int64_t)variant->batch.device_bytes));
    graph->inputs->kept = true;
    return graph;
}

void graph_destroy(Graph *graph)
{
    if (!graph)
        return;
    for (Node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        free(node);
    }
    for (Value value = graph->values, next = NULL; value; value = next) {
        next = value->next;
        free(value);
    }
    free(graph->layers);
    free(graph);
}

Status graph_build(const GraphOptions *options, const Variant *variant, Graph **graph)
{
    Graph *built = graph_create(options, variant);
    Status status =
        options->task->build(built, &built->options.context, variant->entry, &built->variant.batch);
    if (status == STATUS_OK && built->status != STATUS_OK)
        status = FAIL(built->status, "%s", built->message);
    if (status != STATUS_OK) {
        graph_destroy(built);
        return status;
    }
    *graph = built;
    return STATUS_OK;
}

void graph_fail(Graph *graph, Status status, const char *format, ...)
{
    if (graph->status != STATUS_OK)
        return;
    graph->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(graph->message, sizeof graph->message, format, arguments);
    va_end(arguments);
}

float graph_share(const Graph *graph)
{
    return (float)graph->variant.batch.samples / (float)graph_settings(graph)->data.batch;
}

Value value_at(Graph *graph, Region region, size_t offset, DType type, Shape shape)
{
    assert(offset % TENSOR_ALIGNMENT == 0);
    Value value = memory_new(1, sizeof *value);
    *value = (struct Symbol){
        .graph = graph, .type = type, .shape = shape, .root = value, .offset = offset, .region = region};
    value->next = graph->values;
    graph->values = value;
    return value;
}

Value value_floats(Graph *graph, Region region, size_t offset, size_t bytes)
{
    return value_at(graph, region, offset, DTYPE_F32, SHAPE((int64_t)(bytes / sizeof(float))));
}

Value value_new(Graph *graph, DType type, Shape shape)
{
    return value_at(graph, REGION_ARENA, 0, type, shape);
}

Value value_like(Value model)
{
    Value value = value_new(model->graph, model->type, model->shape);
    value->live = model->live;
    return value;
}

Value value_of_variable(Graph *graph, const Variable *variable)
{
    const StateTensor *tensor = &variable->tensor;
    Shape shape = tensor->shape;
    if (tensor->channels_last) {
        for (int axis = 2; axis < shape.rank; axis++)
            shape.dims[axis - 1] = tensor->shape.dims[axis];
        shape.dims[shape.rank - 1] = tensor->shape.dims[1];
    }
    Value value = value_at(graph, REGION_STATE, tensor->offset, tensor->type, shape);
    value->variable = variable;
    return value;
}

Value value_of_arrivals(Graph *graph, const Variable *queue)
{
    size_t gradients = network_trained_bytes(graph->options.network);
    return value_at(graph, REGION_STEP, sizeof(StepFigures) + gradients + queue->arrivals_offset, DTYPE_F32,
                    SHAPE(queue->arrivals, queue->tensor.shape.dims[1]));
}

static size_t offset_in_root(Value x)
{
    return x == x->root ? 0 : x->offset;
}

Value value_view(Value x, size_t offset, DType type, Shape shape)
{
    Value view = value_at(x->graph, x->root->region, offset_in_root(x) + offset, type, shape);
    view->root = x->root;
    view->variable = x->variable;
    view->detached = x->detached;
    view->live = x->live;
    return view;
}

Tensor value_tensor(Value x, void *const bases[REGION_COUNT])
{
    Tensor tensor = {.type = x->type, .shape = x->shape};
    if (bases)
        tensor.data = (char *)bases[x->root->region] + x->root->offset + offset_in_root(x);
    return tensor;
}

static void link_after(Graph *graph, Node *node, Node *place)
{
    node->previous = place;
    node->next = place ? place->next : graph->first;
    *(place ? &place->next : &graph->first) = node;
    *(node->next ? &node->next->previous : &graph->last) = node;
}

static void detach_node(Graph *graph, const Node *node)
{
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
}

static void note_uses(Node *node)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        if (!node->operands[i])
            continue;
        Value root = node->operands[i]->root;
        root->readers += node_reads(node, i);
        if (node_writes(node, i)) {
            root->writer = node;
            root->writers++;
        }
    }
}

Node *graph_append(Graph *graph, const Node *node)
{
    Node *added = memory_new(1, sizeof *added);
    *added = *node;
    added->part = graph->part;
    added->layer = graph->layer;
    link_after(graph, added, graph->last);
    return added;
}

void graph_move(Graph *graph, Node *node, Node *place)
{
    if (node == place)
        return;
    detach_node(graph, node);
    link_after(graph, node, place);
}

void graph_remove(Graph *graph, Node *node)
{
    detach_node(graph, node);
    free(node);
}

void graph_count_uses(Graph *graph)
{
    for (Value value = graph->values; value; value = value->next) {
        value->writer = NULL;
        value->writers = 0;
        value->readers = value->kept;
    }
    for (Node *node = graph->first; node; node = node->next)
        note_uses(node);
}

Call node_call(const Node *node, void *const bases[REGION_COUNT])
{
    Call call = {.kind = node->kind, .params = node->params};
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (node->operands[i])
            call.operands[i] = value_tensor(node->operands[i], bases);
    return call;
}

Access node_access(const Node *node, int operand)
{
    if (!node->operands[operand])
        return ACCESS_NONE;
    Call call = node_call(node, NULL);
    return call_access(&call, operand);
}
