/* Checks what every pass must leave true of a network. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/network/operation.h"

/* NULL if nothing is wrong. `made` tells, by value, what earlier nodes have made. */
static const char *fault_of(Node *node, bool *made)
{
    if (node->previous && node->previous->part > node->part)
        return "belongs to an earlier part";
    struct Symbol stated[NODE_OPERANDS] = {0};
    for (int i = 0; i < NODE_OPERANDS; i++) {
        Value x = node->operands[i];
        if (node_reads(node, i) && !made[x->number])
            return "reads a value that has not been made";
        if (node_makes(node, i) && made[x->number])
            return "makes a value a second time";
        if (x) {
            made[x->number] = true;
            stated[i] = *x;
        }
    }
    node->operation->shape(node);
    for (int i = 0; i < NODE_OPERANDS; i++) {
        Value x = node->operands[i];
        if (x && (x->type != stated[i].type || !shape_equal(x->shape, stated[i].shape)))
            return "has a result of another type or shape than its rule gives";
    }
    return NULL;
}

Status network_verify(Network *network)
{
    bool *made = memory_new(network->value_count, sizeof *made);
    for (Node *node = network->first; node && network->status == STATUS_OK; node = node->next) {
        const char *fault = fault_of(node, made);
        if (fault)
            network_fail(network, STATUS_FAILED, "%s in %s %s", node->operation->name, node_layer_name(node),
                         fault);
    }
    free(made);
    return network_status(network);
}
