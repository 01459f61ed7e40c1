/* Finds each `standardize` over one axis, with the scale, shift and narrowing that follow it, and makes them
 * one node. Their gradient is then one node too, so this comes before differentiation. */
#include "trainer/compiler/passes.h"
#include "trainer/operations/operations.h"

/* The kernels share out whole rows. Longer ones are few, and better left to expressions. */
enum { LONGEST_ROW = 8192, NO_AXIS = -1 };

static int sole_axis(const Node *standardizing)
{
    Shape x = standardizing->operands[STANDARDIZE_X]->shape;
    Shape statistics = shape_at_rank(standardizing->operands[STANDARDIZE_INVERSE]->shape, x.rank);
    for (int axis = 0; axis < x.rank; axis++)
        if (x.dims[axis] > 1 && x.dims[axis] <= LONGEST_ROW &&
            shape_equal(shape_resize(x, axis, 1), statistics))
            return axis;
    return NO_AXIS;
}

/* The node that applies that function to x, if nothing else reads x. */
static Node *sole_reader(Value x, Element element)
{
    for (Node *node = x->node->next; node && x->readers == 1; node = node->next)
        for (int i = 0; i < NODE_OPERANDS; i++)
            if (node->operands[i] == x)
                return node_is_formula(node, element, FORMULA_Y) ? node : NULL;
    return NULL;
}

/* If all that becomes of `*y` is to meet an fp32 vector along the axis, moves on to the result and yields the
 * vector. */
static Value absorb_vector(Value *y, Element element, int axis)
{
    const Node *reader = sole_reader(*y, element);
    if (!reader || !shape_equal(node_result(reader)->shape, (*y)->shape))
        return NULL;
    Value other = reader->operands[reader->operands[ARGUMENT_A] == *y ? ARGUMENT_B : ARGUMENT_A];
    int64_t width = (*y)->shape.dims[axis];
    if (other->type != DTYPE_F32 || value_count(other) != width ||
        shape_at_rank(other->shape, (*y)->shape.rank).dims[axis] != width)
        return NULL;
    *y = node_result(reader);
    return other;
}

static Value as_vector(Value x)
{
    return x ? reshape(x, SHAPE(value_count(x))) : NULL;
}

/* Yields the node to go on from, as the one given may be gone. */
static Node *fuse(Node *standardizing, int axis)
{
    Value y = node_result(standardizing);
    Value gamma = absorb_vector(&y, ELEMENT_MUL, axis);
    Value beta = absorb_vector(&y, ELEMENT_ADD, axis);
    const Node *narrowing = sole_reader(y, ELEMENT_COPY);
    if (narrowing)
        y = node_result(narrowing);

    Network *network = standardizing->network;
    Node *resume = y->node == standardizing ? NULL : standardizing;
    network_seek(network, y->node);
    network->layer = standardizing->layer;
    Axes axes = axes_moved(y->shape.rank, axis, y->shape.rank - 1);
    Node norm = {&layer_norm_operation,
                 .attributes.call.layer_norm.epsilon = standardizing->attributes.number, .type = y->type};
    Value x = standardizing->operands[STANDARDIZE_X];
    bool is_last = axis == y->shape.rank - 1;
    norm.operands[LAYER_NORM_X] = is_last ? x : permute(x, axes);
    norm.operands[LAYER_NORM_GAMMA] = as_vector(gamma);
    norm.operands[LAYER_NORM_BETA] = as_vector(beta);
    Value normed = network_apply(network, &norm);
    value_replace(y, is_last ? normed : permute(normed, axes_inverse(axes)));
    return resume ? resume : y->node;
}

/* From the start, so that a fusion finds its readers as they were counted. */
void pass_layer_norms(Network *network, const CompileOptions *options)
{
    if (!(options->fusions & FUSION_LAYER_NORMS))
        return;
    for (Node *node = network->first; node; node = node->next) {
        int axis = node->operation == &standardize_operation ? sole_axis(node) : NO_AXIS;
        if (axis != NO_AXIS)
            node = fuse(node, axis);
    }
    network_seek(network, NULL);
}
