/* The maximum over runs of rows, and so along any axis. */
#include "trainer/operations/operations.h"

static void spread_shape(Node *node)
{
    node_yield(node, SEGMENT_BACKWARD_DX, node->operands[SEGMENT_BACKWARD_DY]->type, node->shape);
}

static const Operation spread_operation = {"segment_max_gradient", spread_shape,
                                           .call = CALL_SEGMENT_MAX_BACKWARD};

static void maximum_shape(Node *node)
{
    node_yield(node, SEGMENT_MAX_Y, node->operands[SEGMENT_MAX_X]->type, node->shape);
    node_yield(node, SEGMENT_MAX_ARGMAX, DTYPE_I32, node->shape);
}

static void maximum_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    const Value *operands = node->operands;
    dx[SEGMENT_MAX_X] = APPLY(node->network, &spread_operation, .shape = operands[SEGMENT_MAX_X]->shape,
                              .operands = {dy, operands[SEGMENT_MAX_ARGMAX], operands[SEGMENT_MAX_LIVE]});
}

static const Operation maximum_operation = {"segment_max", maximum_shape, maximum_gradient,
                                            .call = CALL_SEGMENT_MAX,
                                            .optional = OPERAND_BIT(SEGMENT_MAX_ARGMAX)};

Value maximum_of_runs(Value x, Value live, int64_t runs)
{
    return APPLY(network_of(x), &maximum_operation, .operands = {x, live},
                 .shape = SHAPE(runs, value_channels(x)));
}

Value maximum_along(Value x, int axis)
{
    Shape before = x->shape;
    before.rank = axis;
    int64_t rows = shape_count(before) * x->shape.dims[axis];
    Value maxima = maximum_of_runs(reshape(x, SHAPE(rows, value_count(x) / rows)), NULL, shape_count(before));
    return reshape(maxima, shape_resize(x->shape, axis, 1));
}
