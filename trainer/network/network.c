/* The bookkeeping of a network's nodes and values. */
#include "trainer/network/network.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/network/operation.h"

Network *network_create(const NetworkSource *source, Entry entry, const Batch *batch)
{
    Network *network = memory_new(1, sizeof *network);
    network->source = *source;
    network->entry = entry;
    network->batch = *batch;
    network->part = PROGRAM_FORWARD;
    network->layers = (Layers){memory_new(1, sizeof(Layer)), 1, 1};
    return network;
}

void network_destroy(Network *network)
{
    if (!network)
        return;
    for (Node *node = network->first, *next = NULL; node; node = next) {
        next = node->next;
        free(node);
    }
    for (Value value = network->values, next = NULL; value; value = next) {
        next = value->next;
        free(value);
    }
    free(network->layers.items);
    free(network);
}

Status network_build(const NetworkSource *source, Entry entry, const Batch *batch, Network **network)
{
    Network *built = network_create(source, entry, batch);
    Status status = source->task->build(built, &built->source.context);
    if (status == STATUS_OK)
        status = network_status(built);
    if (status != STATUS_OK) {
        network_destroy(built);
        return status;
    }
    *network = built;
    return STATUS_OK;
}

void network_fail(Network *network, Status status, const char *format, ...)
{
    if (network->status != STATUS_OK)
        return;
    network->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(network->message, sizeof network->message, format, arguments);
    va_end(arguments);
}

Status network_status(const Network *network)
{
    return network->status == STATUS_OK ? STATUS_OK : FAIL(network->status, "%s", network->message);
}

/* ---- The list of nodes ---- */

static void link_before(Node *node, Node *place)
{
    Network *network = node->network;
    node->next = place;
    node->previous = place ? place->previous : network->last;
    *(place ? &place->previous : &network->last) = node;
    *(node->previous ? &node->previous->next : &network->first) = node;
}

static void unlink_node(const Node *node)
{
    Network *network = node->network;
    *(node->previous ? &node->previous->next : &network->first) = node->next;
    *(node->next ? &node->next->previous : &network->last) = node->previous;
    if (network->cursor == node)
        network->cursor = node->next;
}

static void remove_node(Node *node)
{
    unlink_node(node);
    free(node);
}

Value network_apply(Network *network, const Node *node)
{
    Node *added = memory_new(1, sizeof *added);
    *added = *node;
    added->network = network;
    added->part = network->part;
    added->layer = network->layer;
    link_before(added, network->cursor);
    added->operation->shape(added);
    return node_result(added);
}

void network_seek(Network *network, Node *node)
{
    network->cursor = node;
    if (node) {
        network->part = node->part;
        network->layer = node->layer;
    }
}

void node_move_before(Node *node, Node *place)
{
    unlink_node(node);
    link_before(node, place);
}

static bool is_needed(const Node *node)
{
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (node_makes(node, i) && node->operands[i]->readers > 0)
            return true;
    return node->has_effect;
}

void network_prune(Network *network)
{
    for (Value value = network->values; value; value = value->next)
        value->readers = 0;
    for (Node *node = network->last, *previous = NULL; node; node = previous) {
        previous = node->previous;
        if (!is_needed(node)) {
            remove_node(node);
            continue;
        }
        for (int i = 0; i < NODE_OPERANDS; i++)
            if (node_reads(node, i))
                node->operands[i]->readers++;
    }
}

/* ---- A node's operands ---- */

void node_yield(Node *node, int operand, DType type, Shape shape)
{
    Network *network = node->network;
    if (!node->operands[operand]) {
        Value value = memory_new(1, sizeof *value);
        *value = (struct Symbol){.node = node, .number = network->value_count++, .next = network->values};
        node->operands[operand] = network->values = value;
    }
    if (!shape_is_sane(shape)) {
        node_fail(node, "%s is too large", shape_text(shape).text);
        shape = shape_at_rank(SCALAR, shape.rank);
    }
    node->operands[operand]->type = type;
    node->operands[operand]->shape = shape;
}

void node_fail(const Node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *fault = string_vformat(format, arguments);
    va_end(arguments);
    const char *layer = node_layer_name(node);
    network_fail(node->network, STATUS_BAD_INPUT, "%s in %s: %s", node->operation->name,
                 layer[0] ? layer : "the network", fault);
    free(fault);
}

DType node_type(const Node *node)
{
    if (node->type != DTYPE_NONE)
        return node->type;
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (node_reads(node, i) && dtype_is_narrow(node->operands[i]->type))
            return node->operands[i]->type;
    return DTYPE_F32;
}

Value node_result(const Node *node)
{
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (node_makes(node, i))
            return node->operands[i];
    return NULL;
}

void node_take_over(Node *node, int operand, Value value)
{
    remove_node(value->node);
    value->node = node;
    node->operands[operand] = value;
}

void value_replace(Value old, Value fresh)
{
    int operand = 0;
    while (fresh->node->operands[operand] != fresh)
        operand++;
    node_take_over(fresh->node, operand, old);
}
