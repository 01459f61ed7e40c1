/* A convolution of one tap that widens its input is mostly followed by a norm layer, whose passes over the
 * wide result cost far more than the convolution does. Its statistics can be had from the narrow input
 * instead (calls/fold_norm.h), and the two become one convolution with other filters and a bias. */
#include "trainer/compiler/passes.h"
#include "trainer/operations/operations.h"

/* The work on the filters grows with the square of their depth, and is small beside so many rows for each. */
enum { LEAST_WIDENING = 2, LEAST_ROWS_PER_CHANNEL = 64 };

/* What the new convolution's node has beyond its call's operands: those that get gradients. */
enum { TRAINED_W = CONV_Y + 1, TRAINED_GAMMA, TRAINED_BETA };

static Value as_matrix(Value filters)
{
    return reshape(filters, SHAPE(filters->shape.dims[0], filters->shape.dims[1]));
}

static Value bias_gradient(Value filters_gradient)
{
    return filters_gradient->node->operands[CONV_BACKWARD_WEIGHTS_DBIAS];
}

/* ---- The gradient ---- */

static void unfolding_shape(Node *node)
{
    Shape filters = node->operands[FOLD_BACKWARD_W]->shape;
    node_yield(node, FOLD_BACKWARD_DW, DTYPE_F32, filters);
    node_yield(node, FOLD_BACKWARD_DGAMMA, DTYPE_F32, SHAPE(filters.dims[0]));
    node_yield(node, FOLD_BACKWARD_DBETA, DTYPE_F32, SHAPE(filters.dims[0]));
    node_yield(node, FOLD_BACKWARD_CORRECTIONS, node->type, filters);
    node_yield(node, FOLD_BACKWARD_OFFSETS, DTYPE_F32, SHAPE(1, filters.dims[0]));
}

static const Operation unfolding_operation = {"fold_norm_backward", unfolding_shape,
                                              .call = CALL_FOLD_NORM_BACKWARD};

static void folded_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    ConvParams params = node->attributes.call.conv;
    Value x = node->operands[CONV_X];
    Shape filters = node->operands[CONV_W]->shape;
    const Node *folding = node->operands[CONV_BIAS]->node;
    const Value *fold = folding->operands;

    Value dfolded = convolve_filters(x, dy, params, filters);
    const Value *back =
        APPLY(node->network, &unfolding_operation, .attributes = folding->attributes, .type = x->type,
              .operands = {[FOLD_BACKWARD_W] = fold[FOLD_NORM_W],
                           [FOLD_BACKWARD_PRODUCTS] = fold[FOLD_NORM_PRODUCTS],
                           [FOLD_BACKWARD_SUMS] = fold[FOLD_NORM_SUMS],
                           [FOLD_BACKWARD_COEFFICIENTS] = fold[FOLD_NORM_LAYER + LAYER_COEFFICIENTS],
                           [FOLD_BACKWARD_DFOLDED] = as_matrix(dfolded),
                           [FOLD_BACKWARD_DSHIFT] = bias_gradient(dfolded)})
            ->node->operands;
    dx[TRAINED_W] = reshape(back[FOLD_BACKWARD_DW], filters);
    dx[TRAINED_GAMMA] = back[FOLD_BACKWARD_DGAMMA];
    dx[TRAINED_BETA] = back[FOLD_BACKWARD_DBETA];

    Value mixing = matmul(transpose(back[FOLD_BACKWARD_CORRECTIONS]), fold[FOLD_NORM_FOLDED], NULL);
    mixing = reshape(mixing, shape_resize(filters, 0, value_channels(x)));
    Value offset =
        reshape(matmul(back[FOLD_BACKWARD_OFFSETS], fold[FOLD_NORM_W], NULL), SHAPE(value_channels(x)));
    Value by_statistics = convolve_transposed(x, mixing, offset, params, x->shape);
    dx[CONV_X] = add(by_statistics, convolve_transposed(dy, node->operands[CONV_W], NULL, params, x->shape));
}

/* ---- The forward pass ---- */

static void folded_shape(Node *node)
{
    conv_operation.shape(node);
}

static void describe_folded(const Node *node, Text *text)
{
    conv_operation.describe(node, text);
}

static const Operation folded_operation = {
    "conv_with_norm",           folded_shape,          folded_gradient,
    .call = CALL_CONV,          .channels_last = true, .filters = OPERAND_BIT(CONV_W),
    .describe = describe_folded};

static void folding_shape(Node *node)
{
    Shape filters = node->operands[FOLD_NORM_W]->shape;
    node_yield(node, FOLD_NORM_FOLDED, node->type, filters);
    node_yield(node, FOLD_NORM_SHIFT, DTYPE_F32, SHAPE(filters.dims[0]));
    node_yield(node, FOLD_NORM_LAYER + LAYER_COEFFICIENTS, DTYPE_F32,
               SHAPE(COEFFICIENT_ROWS, filters.dims[0]));
    node->has_effect = true;
}

static const Operation folding_operation = {"fold_norm", folding_shape, .call = CALL_FOLD_NORM};

static int64_t rows_of(Value x)
{
    return value_count(x) / value_channels(x);
}

static void fold(Node *norm, const Node *conv)
{
    Network *network = norm->network;
    const Value *layer = norm->operands;
    Value x = conv->operands[CONV_X];
    Value w = conv->operands[CONV_W];
    network_seek(network, norm);

    /* x^T x and the sums of x's columns are what a convolution's gradient would be if dy were x. */
    Value squares =
        convolve_filters(x, x, conv->attributes.call.conv, shape_resize(w->shape, 0, value_channels(x)));
    Node folding = {&folding_operation, .type = x->type,
                    .attributes.call.fold_norm = {norm->attributes.call.norm, (float)rows_of(x)}};
    folding.operands[FOLD_NORM_W] = as_matrix(w);
    folding.operands[FOLD_NORM_PRODUCTS] = matmul(folding.operands[FOLD_NORM_W], as_matrix(squares), NULL);
    folding.operands[FOLD_NORM_SUMS] = bias_gradient(squares);
    for (int i = LAYER_GAMMA; i <= LAYER_BATCHES; i++)
        folding.operands[FOLD_NORM_LAYER + i] = layer[BATCH_NORM_GAMMA + i];
    Value folded = network_apply(network, &folding);

    value_replace(layer[BATCH_NORM_Y],
                  APPLY(network, &folded_operation, .attributes = conv->attributes,
                        .operands = {[CONV_X] = x,
                                     [CONV_W] = reshape(folded, w->shape),
                                     [CONV_BIAS] = folded->node->operands[FOLD_NORM_SHIFT],
                                     [TRAINED_W] = w,
                                     [TRAINED_GAMMA] = layer[BATCH_NORM_GAMMA],
                                     [TRAINED_BETA] = layer[BATCH_NORM_BETA]}));
}

static bool pays(const Node *norm, const CompileOptions *options)
{
    Value y = norm->operands[BATCH_NORM_X];
    const Node *conv = y->node;
    if (!norm->operands[BATCH_NORM_BATCHES] || norm_is_synchronized(norm) ||
        conv->operation != &conv_operation || y->readers != 1 || conv->operands[CONV_BIAS] ||
        conv->operands[CONV_W]->type != DTYPE_F32 || !conv_is_pointwise(&conv->attributes.call.conv))
        return false;
    int64_t depth = value_channels(conv->operands[CONV_X]);
    return y->type == options->precision && value_count(y) >= options->folds_from &&
           value_channels(y) >= LEAST_WIDENING * depth && rows_of(y) >= LEAST_ROWS_PER_CHANNEL * depth;
}

void pass_fold_batches(Network *network, const CompileOptions *options)
{
    if (!network_trains(network) || !(options->fusions & SCHEME_FOLD_BATCHES) || options->folds_from == 0)
        return;
    for (Node *node = network->first, *next = NULL; node; node = next) {
        next = node->next;
        if (node->operation == &batch_norm_operation && pays(node, options))
            fold(node, node->operands[BATCH_NORM_X]->node);
    }
    network_seek(network, NULL);
}
