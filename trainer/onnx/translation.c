/* Walks a network and its twin, and finds the sizes that follow the batch. */
#include "trainer/onnx/translation.h"

#include <stdlib.h>

#include "base/memory.h"

/* Primes that no layer is likely to have as a size, since a reshape that changes nothing leaves no node.
 * Networks hold no data, so large batches cost nothing. */
enum { SAMPLES = 1009, TWIN_SAMPLES = 1013 };

static Status build(const NetworkSource *source, int64_t samples, Network **network)
{
    Batch batch = batch_layout(source->context.settings, source->context.dataset, SPLIT_VAL, samples);
    TRY(network_build(source, ENTRY_INFER, &batch, network));
    network_prune(*network);
    return STATUS_OK;
}

static bool pair_operands(Translation *self, const Node *node, const Node *twin)
{
    for (int i = 0; i < NODE_OPERANDS; i++) {
        Value ours = node->operands[i];
        Value theirs = twin->operands[i];
        if (node_makes(node, i) && node_makes(twin, i) && ours->shape.rank == theirs->shape.rank)
            self->twins[ours->number] = theirs;
        else if (ours ? !theirs || self->twins[ours->number] != theirs : theirs != NULL)
            return false;
    }
    return true;
}

Status translation_open(Translation *self, const NetworkSource *source, OnnxGraph *graph)
{
    *self = (Translation){.graph = graph};
    TRY(build(source, SAMPLES, &self->network));
    TRY(build(source, TWIN_SAMPLES, &self->twin));
    self->wires = memory_new(self->network->value_count, sizeof(Wire));
    self->twins = memory_new(self->network->value_count, sizeof(Value));
    const Node *twin = self->twin->first;
    for (const Node *node = self->network->first; node; node = node->next, twin = twin->next) {
        if (!twin || twin->operation != node->operation || !pair_operands(self, node, twin)) {
            node_fail(node, "it is not there for every size of batch, which an ONNX export leaves free");
            break;
        }
    }
    return network_status(self->network);
}

void translation_close(Translation *self)
{
    network_destroy(self->network);
    network_destroy(self->twin);
    free((void *)self->wires);
    free(self->twins);
}

/* ---- Nodes ---- */

static void translate(Translation *self, const Node *node)
{
    const Rule *rule = rule_for(node->operation);
    if (!rule)
        node_fail(node, "this operation cannot be exported to ONNX");
    Wire y = rule ? rule->translate(self, node) : WIRE_ABSENT;
    if (node_result(node))
        self->wires[node_result(node)->number] = y;
}

Status translation_run(Translation *self, const void *weights)
{
    const int64_t *size = network_settings(self->network)->data.size;
    self->weights = weights;
    self->image = onnx_input(self->graph, "image", ONNX_FLOAT, SHAPE(ONNX_SAMPLES, 3, size[0], size[1]));
    for (const Node *node = self->network->first; node; node = node->next) {
        const Rule *rule = rule_for(node->operation);
        if (rule && rule->on_demand)
            continue;
        onnx_enter_layer(self->graph, node_layer_name(node));
        translate(self, node);
        TRY(network_status(self->network));
    }
    onnx_enter_layer(self->graph, "");
    return STATUS_OK;
}

Wire wire_of(Translation *self, Value x)
{
    if (!x)
        return NULL;
    if (x != node_result(x->node))
        node_fail(x->node, "only its first result can be exported to ONNX");
    else if (!self->wires[x->number])
        translate(self, x->node);
    return self->wires[x->number];
}

const Node *twin_of(const Translation *self, const Node *node)
{
    return self->twins[node_result(node)->number]->node;
}

/* ---- Sizes ---- */

Shape sizes_compare(const Node *node, Shape ours, Shape theirs)
{
    Shape sizes = ours;
    for (int axis = 0; axis < ours.rank; axis++) {
        int64_t each = ours.dims[axis] / SAMPLES;
        if (ours.dims[axis] == theirs.dims[axis])
            continue;
        if (ours.dims[axis] != each * SAMPLES || theirs.dims[axis] != each * TWIN_SAMPLES)
            node_fail(node, "an ONNX export needs each size to be fixed, or a multiple of the batch's");
        sizes.dims[axis] = -each;
    }
    return sizes;
}

Shape sizes_of(const Translation *self, Value x)
{
    return sizes_compare(x->node, x->shape, self->twins[x->number]->shape);
}

static Wire size_wire(Translation *self, int64_t size)
{
    OnnxGraph *graph = self->graph;
    if (size >= 0)
        return onnx_list(graph, SHAPE(size));
    if (!self->samples)
        self->samples = ONNX(graph, "Shape", {self->image}, {ONNX_INT("end", 1)});
    return size == ONNX_SAMPLES ? self->samples
                                : ONNX(graph, "Mul", {self->samples, onnx_list(graph, SHAPE(-size))});
}

Wire sizes_wire(Translation *self, Shape sizes)
{
    if (sizes_count_free(sizes) == 0)
        return onnx_list(self->graph, sizes);
    OnnxNode joined = {"Concat", .attributes = {ONNX_INT("axis", 0)}};
    for (int axis = 0; axis < sizes.rank; axis++)
        joined.inputs[axis] = size_wire(self, sizes.dims[axis]);
    return onnx_apply(self->graph, &joined);
}
