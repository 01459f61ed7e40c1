/* Layer norm as one call each way, which the compiler puts in place of `standardize` and what follows it. */
#include "trainer/operations/operations.h"

static void backward_shape(Node *node)
{
    Value x = node->operands[LAYER_NORM_BACKWARD_X];
    Shape width = SHAPE(x->shape.dims[x->shape.rank - 1]);
    node_yield(node, LAYER_NORM_BACKWARD_DX, x->type, x->shape);
    node_yield(node, LAYER_NORM_BACKWARD_DGAMMA, DTYPE_F32, width);
    node_yield(node, LAYER_NORM_BACKWARD_DBETA, DTYPE_F32, width);
}

const Operation layer_norm_gradient_operation = {
    "layer_norm_backward", backward_shape, .call = CALL_LAYER_NORM_BACKWARD,
    .optional = OPERAND_BIT(LAYER_NORM_BACKWARD_DX) | OPERAND_BIT(LAYER_NORM_BACKWARD_DGAMMA) |
                OPERAND_BIT(LAYER_NORM_BACKWARD_DBETA)};

static void layer_norm_shape(Node *node)
{
    Shape shape = node->operands[LAYER_NORM_X]->shape;
    node_yield(node, LAYER_NORM_Y, node->type, shape);
    node_yield(node, LAYER_NORM_STATISTICS, DTYPE_F32,
               SHAPE(shape_count(shape) / shape.dims[shape.rank - 1], ROW_STATISTICS));
    if (node->operands[LAYER_NORM_ADDEND])
        node_yield(node, LAYER_NORM_SUM, node->operands[LAYER_NORM_X]->type, shape);
}

static void layer_norm_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Node backward = {&layer_norm_gradient_operation,
                     .operands = {[LAYER_NORM_BACKWARD_DY] = dy,
                                  [LAYER_NORM_BACKWARD_X] = node->operands[LAYER_NORM_X],
                                  [LAYER_NORM_BACKWARD_GAMMA] = node->operands[LAYER_NORM_GAMMA],
                                  [LAYER_NORM_BACKWARD_STATISTICS] = node->operands[LAYER_NORM_STATISTICS]}};
    const Value *made = network_apply(node->network, &backward)->node->operands;
    dx[LAYER_NORM_X] = made[LAYER_NORM_BACKWARD_DX];
    dx[LAYER_NORM_GAMMA] = made[LAYER_NORM_BACKWARD_DGAMMA];
    dx[LAYER_NORM_BETA] = made[LAYER_NORM_BACKWARD_DBETA];
}

const Operation layer_norm_operation = {"layer_norm", layer_norm_shape, layer_norm_gradient,
                                        .call = CALL_LAYER_NORM,
                                        .optional = OPERAND_BIT(LAYER_NORM_STATISTICS)};
