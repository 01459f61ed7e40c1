/* Convolution, its transpose and the gradient of its weights. Each of the first two is the other's gradient.
 */
#include "trainer/operations/operations.h"

/* The shape of the convolution of `x` by `w`, both of which are checked. */
static Shape convolved(const Node *node, Shape x, Value w)
{
    const ConvParams *params = &node->attributes.call.conv;
    if (w->shape.rank != x.rank || value_channels(w) * params->groups != x.dims[1] ||
        w->shape.dims[0] % params->groups != 0)
        node_fail(node, "filters of %s in %d groups do not fit %s", shape_text(w->shape).text, params->groups,
                  shape_text(x).text);
    return shape_resize(window_result(node, x, &params->window), 1, w->shape.dims[0]);
}

static void check_bias(const Node *node, Value bias, Value y)
{
    if (bias && (bias->type != DTYPE_F32 || !shape_equal(bias->shape, SHAPE(value_channels(y)))))
        node_fail(node, "the bias must be one fp32 number for each of %lld channels",
                  (long long)value_channels(y));
}

static void describe_conv(const Node *node, Text *text)
{
    const ConvParams *params = &node->attributes.call.conv;
    text_add(text, " ");
    window_describe(&params->window, node->operands[0]->shape.rank, text);
    if (params->groups > 1)
        text_add(text, ", %d groups", params->groups);
    text_add(text, "%s", activation_suffix(params->activation));
}

/* ---- The gradient of the weights ---- */

static void weights_shape(Node *node)
{
    node_yield(node, CONV_BACKWARD_WEIGHTS_DW, DTYPE_F32, node->shape);
    node_yield(node, CONV_BACKWARD_WEIGHTS_DBIAS, DTYPE_F32, SHAPE(node->shape.dims[0]));
}

static const Operation weights_operation = {"conv_weights",
                                            weights_shape,
                                            .call = CALL_CONV_BACKWARD_WEIGHTS,
                                            .channels_last = true,
                                            .optional = OPERAND_BIT(CONV_BACKWARD_WEIGHTS_DBIAS),
                                            .describe = describe_conv};

Value convolve_filters(Value x, Value dy, ConvParams params, Shape shape)
{
    return APPLY(network_of(x), &weights_operation, .attributes.call.conv = params, .shape = shape,
                 .operands = {[CONV_BACKWARD_WEIGHTS_X] = x, [CONV_BACKWARD_WEIGHTS_DY] = dy});
}

/* ---- Convolution ---- */

static void conv_shape(Node *node)
{
    Value x = node->operands[CONV_X];
    node_yield(node, CONV_Y, x->type, convolved(node, x->shape, node->operands[CONV_W]));
    check_bias(node, node->operands[CONV_BIAS], node->operands[CONV_Y]);
}

/* The weights come first, so that x may die before dx is born. */
static void conv_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value x = node->operands[CONV_X];
    Value w = node->operands[CONV_W];
    dx[CONV_BIAS] = sum_by_channel(dy);
    dx[CONV_W] = convolve_filters(x, dy, node->attributes.call.conv, w->shape);
    dx[CONV_X] = convolve_transposed(dy, w, NULL, node->attributes.call.conv, x->shape);
}

const Operation conv_operation = {"conv",
                                  conv_shape,
                                  conv_gradient,
                                  .call = CALL_CONV,
                                  .channels_last = true,
                                  .filters = OPERAND_BIT(CONV_W),
                                  .describe = describe_conv};

Value convolve(Value x, Value w, Value bias, ConvParams params)
{
    return APPLY(network_of(x), &conv_operation, .attributes.call.conv = params,
                 .operands = {[CONV_X] = x, [CONV_W] = w, [CONV_BIAS] = bias});
}

/* ---- Its transpose ---- */

static void transposed_shape(Node *node)
{
    Value x = node->operands[CONV_BACKWARD_DATA_DY];
    node_yield(node, CONV_BACKWARD_DATA_DX, x->type, node->shape);
    if (!shape_equal(convolved(node, node->shape, node->operands[CONV_BACKWARD_DATA_W]), x->shape))
        node_fail(node, "its window does not lead from %s to %s", shape_text(node->shape).text,
                  shape_text(x->shape).text);
    check_bias(node, node->operands[CONV_BACKWARD_DATA_BIAS], node->operands[CONV_BACKWARD_DATA_DX]);
}

static void transposed_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value w = node->operands[CONV_BACKWARD_DATA_W];
    dx[CONV_BACKWARD_DATA_BIAS] = sum_by_channel(dy);
    dx[CONV_BACKWARD_DATA_W] =
        convolve_filters(dy, node->operands[CONV_BACKWARD_DATA_DY], node->attributes.call.conv, w->shape);
    dx[CONV_BACKWARD_DATA_DY] = convolve(dy, w, NULL, node->attributes.call.conv);
}

const Operation conv_transposed_operation = {
    "conv_transposed",        transposed_shape,
    transposed_gradient,      .call = CALL_CONV_BACKWARD_DATA,
    .channels_last = true,    .filters = OPERAND_BIT(CONV_BACKWARD_DATA_W),
    .describe = describe_conv};

Value convolve_transposed(Value x, Value w, Value bias, ConvParams params, Shape shape)
{
    return APPLY(
        network_of(x), &conv_transposed_operation, .attributes.call.conv = params, .shape = shape,
        .operands = {
            [CONV_BACKWARD_DATA_DY] = x, [CONV_BACKWARD_DATA_W] = w, [CONV_BACKWARD_DATA_BIAS] = bias});
}
