/* Resizing the spatial axes. Attribute: `call.interpolation`. */
#include "trainer/operations/operations.h"

static void resize_shape(Node *node)
{
    node_yield(node, RESIZE_TO, node->operands[RESIZE_FROM]->type, node->shape);
}

static const Operation backward_operation = {"resize_gradient", resize_shape, .call = CALL_RESIZE_BACKWARD,
                                             .channels_last = true};

static void resize_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[RESIZE_FROM] = APPLY(node->network, &backward_operation, .operands = {[RESIZE_FROM] = dy},
                            .attributes = node->attributes, .shape = node->operands[RESIZE_FROM]->shape);
}

static const Operation resize_operation = {"resize", resize_shape, resize_gradient, .call = CALL_RESIZE,
                                           .channels_last = true};

Value interpolate(Value x, Shape like, Interpolation interpolation)
{
    like.dims[0] = value_samples(x);
    like.dims[1] = value_channels(x);
    return APPLY(network_of(x), &resize_operation, .operands = {[RESIZE_FROM] = x},
                 .attributes.call.interpolation = interpolation, .shape = like);
}
