/* The softmax along the last axis. */
#include "trainer/operations/operations.h"

static void softmax_shape(Node *node)
{
    Value x = node->operands[SOFTMAX_X];
    node_yield(node, SOFTMAX_Y, x->type, x->shape);
    if (x->shape.rank == 0)
        node_fail(node, "a scalar has no axis");
}

static void softmax_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value y = node->operands[SOFTMAX_Y];
    Value mean = sum_to(mul(dy, y), shape_resize(y->shape, y->shape.rank - 1, 1), 1);
    dx[SOFTMAX_X] = mul(y, sub(dy, mean));
}

static const Operation softmax_operation = {"softmax", softmax_shape, softmax_gradient, .call = CALL_SOFTMAX};

Value softmax(Value x)
{
    return APPLY(network_of(x), &softmax_operation, .operands = {[SOFTMAX_X] = x});
}
