/* Picking rows by a table, and its transpose. */
#include "trainer/operations/operations.h"

static void scatter_shape(Node *node)
{
    node_yield(node, SCATTER_Y, node->operands[SCATTER_X]->type, node->shape);
}

static const Operation scatter_operation = {"scatter", scatter_shape, .call = CALL_SCATTER};

Value scatter(Value x, Value index, Value weights, int64_t rows)
{
    return APPLY(network_of(x), &scatter_operation, .operands = {x, index, weights},
                 .shape = SHAPE(rows, value_channels(x)));
}

static void gather_shape(Node *node)
{
    Value x = node->operands[GATHER_X];
    const int64_t *index = node->operands[GATHER_INDEX]->shape.dims;
    node_yield(node, GATHER_Y, x->type, SHAPE(index[0] * index[1], value_channels(x)));
}

static void gather_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[GATHER_X] = scatter(dy, node->operands[GATHER_INDEX], node->operands[GATHER_WEIGHTS],
                           node->operands[GATHER_X]->shape.dims[0]);
}

static const Operation gather_operation = {"gather", gather_shape, gather_gradient, .call = CALL_GATHER};

Value gather(Value x, Value index, Value weights)
{
    return APPLY(network_of(x), &gather_operation, .operands = {x, index, weights});
}

Value take(Value x, int axis, Value index)
{
    Axes order = axes_moved(x->shape.rank, axis, 0);
    Value rows = permute(x, order);
    Shape taken = shape_resize(rows->shape, 0, value_count(index));
    rows = reshape(rows, SHAPE(value_samples(rows), value_count(rows) / value_samples(rows)));
    rows = gather(rows, reshape(index, SHAPE(1, value_count(index), 1)), NULL);
    return permute(reshape(rows, taken), axes_inverse(order));
}
