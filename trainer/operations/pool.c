/* The maximum over a sliding window. Attribute: `call.pool`. */
#include "trainer/operations/operations.h"

static void backward_shape(Node *node)
{
    node_yield(node, MAX_POOL_BACKWARD_DX, node->operands[MAX_POOL_BACKWARD_DY]->type, node->shape);
}

static const Operation backward_operation = {"max_pool_gradient", backward_shape,
                                             .call = CALL_MAX_POOL_BACKWARD, .channels_last = true};

static void pool_shape(Node *node)
{
    Value x = node->operands[MAX_POOL_X];
    Shape shape = window_result(node, x->shape, &node->attributes.call.pool);
    node_yield(node, MAX_POOL_Y, x->type, shape);
    node_yield(node, MAX_POOL_ARGMAX, DTYPE_U8, shape);
}

static void pool_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[MAX_POOL_X] =
        APPLY(node->network, &backward_operation, .attributes = node->attributes,
              .operands =
                  {[MAX_POOL_BACKWARD_DY] = dy, [MAX_POOL_BACKWARD_ARGMAX] = node->operands[MAX_POOL_ARGMAX]},
              .shape = node->operands[MAX_POOL_X]->shape);
}

static void describe_pool(const Node *node, Text *text)
{
    text_add(text, " ");
    window_describe(&node->attributes.call.pool, node->operands[MAX_POOL_X]->shape.rank, text);
}

static const Operation pool_operation = {"max_pool",
                                         pool_shape,
                                         pool_gradient,
                                         .call = CALL_MAX_POOL,
                                         .channels_last = true,
                                         .optional = OPERAND_BIT(MAX_POOL_ARGMAX),
                                         .describe = describe_pool};

Value window_maximum(Value x, Window window)
{
    return APPLY(network_of(x), &pool_operation, .operands = {[MAX_POOL_X] = x},
                 .attributes.call.pool = window);
}
