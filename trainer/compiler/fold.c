/* With stored statistics, a norm layer scales and shifts each channel. The convolution before it can do that
 * at no cost, with other weights and another bias, which are then worked out once for a pass of inference. */
#include "trainer/compiler/passes.h"
#include "trainer/operations/operations.h"

static void fold(Node *norm, const Node *conv)
{
    Network *network = norm->network;
    const Value *layer = norm->operands;
    network_seek(network, norm);
    Value spread = add(layer[BATCH_NORM_VARIANCE], number(network, norm->attributes.call.norm.epsilon));
    Value scale = mul(layer[BATCH_NORM_GAMMA], unary(ELEMENT_RSQRT, spread));
    Value shift = sub(layer[BATCH_NORM_BETA], mul(layer[BATCH_NORM_MEAN], scale));

    Node folded = *conv;
    Value w = conv->operands[CONV_W];
    Value bias = conv->operands[CONV_BIAS];
    folded.operands[CONV_BIAS] = bias ? add(mul(bias, scale), shift) : shift;
    folded.operands[CONV_W] = mul(w, along_axis(scale, 0, w->shape.rank));
    folded.operands[CONV_Y] = NULL;
    network->layer = conv->layer;
    value_replace(layer[BATCH_NORM_Y], network_apply(network, &folded));
}

void pass_fold(Network *network, const CompileOptions *options)
{
    if (network_trains(network) || !(options->fusions & FUSION_FOLDED_NORMS))
        return;
    for (Node *node = network->first, *next = NULL; node; node = next) {
        next = node->next;
        Value x = node->operands[BATCH_NORM_X];
        if (node->operation == &batch_norm_operation && x->node->operation == &conv_operation &&
            x->readers == 1)
            fold(node, x->node);
    }
    network_seek(network, NULL);
}
