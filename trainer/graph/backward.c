/* Reverse-mode differentiation: walks the forward pass from its end, and keeps the gradients' books. */
#include "trainer/graph/backward.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/graph/compile.h"
#include "trainer/graph/layers.h"

bool wants_gradient(Value x)
{
    if (!x || x->detached)
        return false;
    return x->variable ? x->variable->role == ROLE_TRAINED : x->root->wants_gradient;
}

/* The part of a term of the root's gradient that lies under x. */
static Value part_under(Value x, Value term)
{
    if (!term || x == x->root)
        return term;
    assert(x->offset == 0 || x->type == term->type);
    return value_view(term, x->offset, term->type, x->shape);
}

static void sum_terms(Value root)
{
    if (root->gradient[1])
        root->gradient[0] = add(root->gradient[0], root->gradient[1]);
    root->gradient[1] = NULL;
}

Value gradient_of(Value y)
{
    sum_terms(y->root);
    return part_under(y, y->root->gradient[0]);
}

void gradient_terms(Value y, Value terms[2])
{
    terms[0] = part_under(y, y->root->gradient[0]);
    terms[1] = part_under(y, y->root->gradient[1]);
}

Value gradient_target(Backward *backward, Value x, DType type, bool *adds)
{
    *adds = false;
    if (!x->variable)
        return value_new(backward->graph, type, x->shape);
    *adds = backward->started[x->variable->index];
    backward->started[x->variable->index] = true;
    return value_at(backward->graph, REGION_STEP, sizeof(StepFigures) + x->variable->tensor.offset, DTYPE_F32,
                    x->shape);
}

static void add_to_parameter(Backward *backward, Value x, Value term)
{
    bool adds = false;
    Value total = gradient_target(backward, x, DTYPE_F32, &adds);
    if (adds)
        EMIT(backward->graph, CALL_ADD,
             .operands = {[ADD_A] = total, [ADD_B] = cast(term, DTYPE_F32), [ADD_Y] = total});
    else
        EMIT(backward->graph, CALL_COPY, .operands = {[COPY_X] = term, [COPY_Y] = total});
}

void gradient_add(Backward *backward, Value x, Value term)
{
    if (!wants_gradient(x) || term->root->region == REGION_STEP)
        return;
    if (x->variable) {
        add_to_parameter(backward, x, term);
        return;
    }
    assert(value_is_whole(x));
    Value root = x->root;
    sum_terms(root);
    root->gradient[root->gradient[0] ? 1 : 0] = reshape(term, root->shape);
}

static void mark_wanted(const Graph *graph)
{
    for (const Node *node = graph->first; node; node = node->next) {
        bool wanted = false;
        for (int i = 0; i < CALL_MAX_OPERANDS; i++)
            wanted |= wants_gradient(node->operands[i]) && node_reads(node, i);
        for (int i = 0; wanted && i < CALL_MAX_OPERANDS; i++)
            if (node_writes(node, i))
                node->operands[i]->root->wants_gradient = true;
    }
}

/* The step minimises the sum over ranks and micro-batches of share * mean(loss), times the loss scale. */
static void seed_loss(Backward *backward)
{
    Graph *graph = backward->graph;
    SpatialParams spread = {.n = 1, .s = value_count(graph->loss), .c = 1};
    spread.scale = graph_share(graph) / (float)spread.s;
    Value seed = value_like(graph->loss);
    EMIT(graph, CALL_SPATIAL_SCALE, .params.spatial = spread,
         .operands = {[SPATIAL_SCALE_FACTOR] = value_of_variable(graph, graph->options.network->loss_scale),
                      [SPATIAL_SCALE_Y] = seed});
    gradient_add(backward, graph->loss, seed);
}

/* A parameter that this graph does not use must not keep an earlier step's gradient. */
static void clear_unused(Backward *backward)
{
    Graph *graph = backward->graph;
    const Network *network = graph->options.network;
    for (size_t i = 0; i < network->variable_count; i++) {
        if (network->variables[i]->role != ROLE_TRAINED || backward->started[i])
            continue;
        bool adds = false;
        Value unused = value_of_variable(graph, network->variables[i]);
        EMIT(graph, CALL_FILL, .operands = {[FILL_Y] = gradient_target(backward, unused, DTYPE_F32, &adds)});
    }
}

static bool has_gradient(const Node *node)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (node_writes(node, i) && node->operands[i]->root->gradient[0])
            return true;
    return false;
}

void graph_differentiate(Graph *graph)
{
    size_t variables = graph->options.network->variable_count;
    Backward backward = {graph, memory_new(variables, sizeof(bool))};
    for (size_t i = 0; i < variables; i++)
        backward.started[i] = graph->variant.adds;
    graph_count_uses(graph);
    mark_wanted(graph);

    Node *last_forward = graph->last;
    graph->part = PROGRAM_BACKWARD;
    seed_loss(&backward);
    for (Node *node = last_forward; node; node = node->previous) {
        if (!has_gradient(node))
            continue;
        GradientRule *derive = gradient_rule(node->kind);
        assert(derive && "an operation without a gradient rule lies on the way to the loss");
        graph->layer = node->layer;
        derive(&backward, node);
    }
    clear_unused(&backward);
    free(backward.started);
}
