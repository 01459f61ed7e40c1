/* Cuts the gradients into buckets, and has each summed over the ranks as soon as it is complete.
 *
 * The cuts depend on the parameters alone, so they are the same on every rank whatever its batch. */
#include <sys/param.h>

#include "trainer/graph/compile.h"

/* Nothing is left to overlap with the first bucket, so it is small. The others must be large enough to hide
 * a collective's latency. */
enum { FIRST_BUCKET_BYTES = 256 << 10, BUCKET_BYTES = 8 << 20, BUCKET_GROWTH = 4 };

/* The start of the first trained parameter at or after `offset`, or the end of them all. */
static size_t cut_from(const Network *network, size_t offset)
{
    for (size_t i = 0; i < network->variable_count; i++) {
        const Variable *variable = network->variables[i];
        if (variable->role == ROLE_TRAINED && variable->tensor.offset >= offset)
            return variable->tensor.offset;
    }
    return network_trained_bytes(network);
}

size_t graph_first_bucket_bytes(const Network *network)
{
    return cut_from(network, FIRST_BUCKET_BYTES);
}

/* Whether the node writes a gradient that lies at or after `start`. */
static bool writes_from(const Node *node, size_t start)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        Value x = node->operands[i];
        if (x && x->root->region == REGION_STEP && x->root->offset >= sizeof(StepFigures) + start &&
            node_writes(node, i))
            return true;
    }
    return false;
}

/* Buckets grow from the front, where a network's layers are small and slow and complete late. */
static size_t next_cut(const Network *network, size_t start)
{
    return cut_from(network, start + MIN(BUCKET_GROWTH * start, BUCKET_BYTES));
}

/* Collectives share one queue, so one that the next node waits for must not be put behind a bucket. */
static Node *after_urgent_collectives(Node *place)
{
    while (place->next && call_is_collective(place->next->kind) && !place->next->params.collective.background)
        place = place->next;
    return place;
}

/* Each bucket goes right after the last node that writes to it or to a later one. They are inserted from
 * the front, so where several have one place, the later ones go first. */
void graph_reduce_gradients(Graph *graph)
{
    const Network *network = graph->options.network;
    size_t total = network_trained_bytes(network);
    Node *place = graph->last;
    for (size_t start = graph_first_bucket_bytes(network), end = 0; start < total; start = end) {
        end = next_cut(network, start);
        while (!writes_from(place, start) && place->previous->part == PROGRAM_BACKWARD)
            place = place->previous;
        Value bucket = value_floats(graph, REGION_STEP, sizeof(StepFigures) + start, end - start);
        Node *send = EMIT(graph, CALL_ALL_REDUCE, .params.collective.background = true,
                          .operands = {[ALL_REDUCE_X] = bucket});
        graph_move(graph, send, after_urgent_collectives(place));
    }
}
