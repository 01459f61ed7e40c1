/* Trades arithmetic for memory. The forward pass is cut where one block ends and the next begins, and only
 * what crosses a cut is kept. Any other value is made again just before the backward pass first reads it. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/compiler/passes.h"
#include "trainer/network/depths.h"
#include "trainer/operations/operations.h"

/* The last block and the head are needed again at once, so nothing would be saved. */
enum { KEPT_SEGMENTS = 2 };

/* Of a value of the forward pass. */
typedef struct {
    int segment;
    bool dropped;
    Value again;
} Fate;

typedef struct {
    Fate *fates;
    size_t count;
} Fates;

/* The depth of the first parameter that is read from here to the end of the node's layer, or -1. */
static int depth_of_layer(const Node *first)
{
    for (const Node *node = first; node && node->layer == first->layer && node->part == first->part;
         node = node->next)
        if (depth_of_node(node) >= 0)
            return depth_of_node(node);
    return -1;
}

static bool has_inputs(const Node *node)
{
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (node_reads(node, i))
            return true;
    return false;
}

/* A norm layer keeps its coefficients, which give its output again and leave the stored statistics alone. */
static bool can_be_made_again(const Node *node, int operand)
{
    if (node->operation == &batch_norm_operation)
        return operand == BATCH_NORM_Y;
    return has_inputs(node) && !node->has_effect;
}

static void decide(const Network *network, Fates *fates)
{
    int segment = 0;
    int depth = -1;
    for (const Node *node = network->first; node && node->part != PROGRAM_BACKWARD; node = node->next) {
        int now = node->previous && node->previous->layer == node->layer ? depth_of_node(node)
                                                                         : depth_of_layer(node);
        segment += now >= 0 && now != depth;
        depth = now >= 0 ? now : depth;
        for (int i = 0; i < NODE_OPERANDS; i++) {
            if (!node->operands[i])
                continue;
            Fate *fate = &fates->fates[node->operands[i]->number];
            if (node_makes(node, i))
                *fate = (Fate){.segment = segment, .dropped = can_be_made_again(node, i)};
            else if (fate->segment != segment)
                fate->dropped = false;
        }
    }
    for (size_t i = 0; i < fates->count; i++)
        fates->fates[i].dropped &= fates->fates[i].segment <= segment - KEPT_SEGMENTS;
}

static void apply_shape(Node *node)
{
    Value x = node->operands[NORM_APPLY_X];
    node_yield(node, NORM_APPLY_Y, x->type, x->shape);
}

static const Operation apply_operation = {"batch_norm_again", apply_shape, .call = CALL_NORM_APPLY,
                                          .channels_last = true};

/* A node that makes the same values from the same inputs, and has no outputs yet. */
static Node repetition(const Node *node)
{
    if (node->operation == &batch_norm_operation)
        return (Node){&apply_operation, .attributes = node->attributes,
                      .operands = {[NORM_APPLY_X] = node->operands[BATCH_NORM_X],
                                   [NORM_APPLY_COEFFICIENTS] = node->operands[BATCH_NORM_COEFFICIENTS],
                                   [NORM_APPLY_RESIDUAL] = node->operands[BATCH_NORM_RESIDUAL],
                                   [NORM_APPLY_LIVE] = node->operands[BATCH_NORM_LIVE]}};
    Node twin = *node;
    for (int i = 0; i < NODE_OPERANDS; i++)
        twin.operands[i] = node_reads(node, i) ? node->operands[i] : NULL;
    return twin;
}

/* What the backward pass reads in place of x, which may be NULL. New nodes go to the network's cursor. */
/* NOLINTNEXTLINE(misc-no-recursion): no further than to the start of the block */
static Value available(Fates *fates, Value x)
{
    Fate *fate = x && x->number < fates->count ? &fates->fates[x->number] : NULL;
    if (!fate || !fate->dropped)
        return x;
    if (fate->again)
        return fate->again;
    const Node *node = x->node;
    Node twin = repetition(node);
    for (int i = 0; i < NODE_OPERANDS; i++)
        twin.operands[i] = available(fates, twin.operands[i]);
    node->network->layer = node->layer;
    Value result = network_apply(node->network, &twin);
    if (twin.operation != node->operation)
        return fate->again = result;
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (node_makes(node, i))
            fates->fates[node->operands[i]->number].again = result->node->operands[i];
    return fate->again;
}

void pass_recompute(Network *network, const CompileOptions *options)
{
    if (!options->recomputes || !network_trains(network))
        return;
    Fates fates = {memory_new(network->value_count, sizeof(Fate)), network->value_count};
    decide(network, &fates);
    for (Node *node = network->first; node; node = node->next) {
        network_seek(network, node);
        for (int i = 0; node->part == PROGRAM_BACKWARD && i < NODE_OPERANDS; i++)
            if (node_reads(node, i))
                node->operands[i] = available(&fates, node->operands[i]);
    }
    network_seek(network, NULL);
    free(fates.fates);
}
