/* Reverse-mode differentiation: walks the forward pass from its end, and asks each operation for its rule. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/compiler/passes.h"
#include "trainer/operations/operations.h"

/* Of a value of the forward pass. */
typedef struct {
    bool wanted;    /* it depends on a trained parameter */
    Value terms[2]; /* the last addition is put off until the sum is needed, where its reader may absorb it */
} Gradient;

static bool depends_on_training(const Node *node, const Gradient *gradients, bool head_only)
{
    if (node->operation == &variable_operation) {
        const Variable *variable = node->attributes.variable;
        return variable->role == ROLE_TRAINED &&
               !(head_only && node->network->source.variables->groups[variable->group].waits);
    }
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (node_reads(node, i) && gradients[node->operands[i]->number].wanted)
            return !node->operation->stops_gradient;
    return false;
}

static void mark_wanted(const Network *network, Gradient *gradients, bool head_only)
{
    for (const Node *node = network->first; node; node = node->next) {
        bool wanted = depends_on_training(node, gradients, head_only);
        for (int i = 0; i < NODE_OPERANDS; i++)
            if (node_makes(node, i))
                gradients[node->operands[i]->number].wanted =
                    wanted && dtype_is_real(node->operands[i]->type);
    }
}

static Value total(Gradient *gradient)
{
    if (gradient->terms[1])
        gradient->terms[0] = add(gradient->terms[0], gradient->terms[1]);
    gradient->terms[1] = NULL;
    return gradient->terms[0];
}

static void add_term(Gradient *gradients, Value x, Value term)
{
    Gradient *gradient = &gradients[x->number];
    if (!term || !gradient->wanted)
        return;
    bool is_first = !total(gradient);
    gradient->terms[is_first ? 0 : 1] = cast(term, x->type);
}

static void differentiate_node(const Node *node, Gradient *gradients)
{
    Value y = node_result(node);
    for (int i = 0; i < NODE_OPERANDS; i++) {
        if (node_makes(node, i) && gradients[node->operands[i]->number].terms[0] &&
            (node->operands[i] != y || !node->operation->gradient)) {
            node_fail(node, "the loss depends on a result that has no gradient");
            return;
        }
    }
    if (!y || !gradients[y->number].terms[0])
        return;
    node->network->layer = node->layer;
    Value dx[NODE_OPERANDS] = {0};
    node->operation->gradient(node, total(&gradients[y->number]), dx);
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (node_reads(node, i))
            add_term(gradients, node->operands[i], dx[i]);
}

/* A parameter that this network's loss does not depend on must not keep an earlier step's gradient. */
static void clear_unreached(Network *network)
{
    const Variables *variables = network->source.variables;
    bool *reached = memory_new(variables->count, sizeof *reached);
    for (const Node *node = network->first; node; node = node->next)
        if (node->operation == &deposit_operation)
            reached[node->attributes.variable->index] = true;
    for (size_t i = 0; i < variables->count; i++) {
        const Variable *variable = variables->items[i];
        if (variable->role == ROLE_TRAINED && !reached[i])
            deposit(variable, filled(network, variable->tensor.shape, 0));
    }
    free(reached);
}

/* The step minimises the loss times the loss scale, summed over ranks and micro-batches. */
void pass_differentiate(Network *network, const CompileOptions *options)
{
    if (!network_trains(network))
        return;
    Gradient *gradients = memory_new(network->value_count, sizeof *gradients);
    mark_wanted(network, gradients, options->head_only);

    Node *last_forward = network->last;
    network->part = PROGRAM_BACKWARD;
    network->layer = network->loss->node->layer;
    add_term(gradients, network->loss, variable_value(network, network->source.variables->loss_scale));
    for (const Node *node = last_forward; node; node = node->previous)
        differentiate_node(node, gradients);
    if (!options->adds)
        clear_unreached(network);
    free(gradients);
}
