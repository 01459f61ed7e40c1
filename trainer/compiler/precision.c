/* Lets the run's precision spread from the nodes that narrow, as far as each operation's rule carries it.
 *
 * Parameters and sums stay fp32, and work on elements takes the narrowest type of its operands. A gradient
 * will have its value's type, so this pass comes first. */
#include "trainer/compiler/passes.h"
#include "trainer/operations/operations.h"

static Value past_idle_casts(Value x)
{
    while (node_is_formula(x->node, ELEMENT_COPY, FORMULA_Y) &&
           x->node->operands[ARGUMENT_A]->type == x->type)
        x = x->node->operands[ARGUMENT_A];
    return x;
}

void pass_precision(Network *network, const CompileOptions *options)
{
    for (Node *node = network->first; node; node = node->next) {
        network_seek(network, node);
        for (int i = 0; i < NODE_OPERANDS; i++) {
            if (!node_reads(node, i))
                continue;
            Value x = past_idle_casts(node->operands[i]);
            node->operands[i] = node->operation->wants_fp32 && dtype_is_narrow(x->type) ? widen(x) : x;
        }
        if (node->narrows)
            node->type = options->precision;
        node->operation->shape(node);
    }
    network_seek(network, NULL);
}
