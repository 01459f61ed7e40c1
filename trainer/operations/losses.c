/* The losses. Each call gives its slope along with its value, so the gradient is a product. */
#include <math.h>

#include "trainer/network/scope.h"
#include "trainer/operations/operations.h"

enum { LOGITS, TRUTH, LOSS, SLOPE, SCORES };

_Static_assert(SLOPE == (int)SOFTMAX_LOSS_SLOPE && SLOPE == (int)MASK_LOSS_SLOPE &&
                   SLOPE == (int)TWO_WAY_LOSS_SLOPE && SLOPE == (int)CENTRE_LOSS_SLOPE &&
                   SLOPE == (int)SOFT_LOSS_SLOPE,
               "the losses have their operands in one order");

static void loss_shape(Node *node)
{
    Shape logits = node->operands[LOGITS]->shape;
    node_yield(node, LOSS, DTYPE_F32, node->shape);
    node_yield(node, SLOPE, DTYPE_F32, logits);
    Value truth = node->operands[TRUTH];
    if (!shape_equal(truth->shape, truth->type == DTYPE_I32 ? SHAPE(logits.dims[0]) : logits))
        node_fail(node, "logits of %s do not fit the truth's %s", shape_text(logits).text,
                  shape_text(truth->shape).text);
}

static void scored_loss_shape(Node *node)
{
    loss_shape(node);
    node_yield(node, SCORES, DTYPE_F32, SHAPE(value_samples(node->operands[LOGITS])));
}

/* An element of a loss comes from the logits that have its index in their first axes. */
static void loss_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value slope = node->operands[SLOPE];
    Shape spread = shape_at_rank(SCALAR, slope->shape.rank);
    memcpy(spread.dims, dy->shape.dims, (size_t)dy->shape.rank * sizeof spread.dims[0]);
    dx[LOGITS] = mul(slope, reshape(dy, spread));
}

static void begin_loss(Value logits, const char *kind)
{
    layer_begin(scope(scope_root(network_of(logits)), "loss"), "%s", kind);
}

static const Operation softmax_operation = {
    "cross_entropy",    scored_loss_shape,         loss_gradient,
    .wants_fp32 = true, .call = CALL_SOFTMAX_LOSS, .optional = OPERAND_BIT(SLOPE) | OPERAND_BIT(SCORES)};

Value cross_entropy(Value logits, Value labels, LossParams params, Value *hits)
{
    begin_loss(logits, "cross-entropy");
    Value loss = APPLY(network_of(logits), &softmax_operation, .operands = {logits, labels},
                       .attributes.call.loss = params, .shape = labels->shape);
    *hits = loss->node->operands[SOFTMAX_LOSS_HITS];
    return layer_end(loss);
}

static const Operation soft_operation = {
    "soft_cross_entropy", scored_loss_shape,      loss_gradient,
    .wants_fp32 = true,   .call = CALL_SOFT_LOSS, .optional = OPERAND_BIT(SLOPE) | OPERAND_BIT(SCORES)};

Value soft_cross_entropy(Value logits, Value targets, Value weights, LossParams params, Value *hits)
{
    begin_loss(logits, "cross-entropy");
    Value loss = APPLY(network_of(logits), &soft_operation,
                       .operands = {logits, targets, [SOFT_LOSS_WEIGHTS] = weights},
                       .attributes.call.loss = params, .shape = SHAPE(value_samples(logits)));
    *hits = loss->node->operands[SOFT_LOSS_HITS];
    return layer_end(loss);
}

Value binary_cross_entropy(Value logits, Value targets)
{
    begin_loss(logits, "binary cross-entropy");
    return layer_end(binary(ELEMENT_BCE, widen(logits), targets));
}

static const Operation mask_operation = {
    "mask_loss",        scored_loss_shape,      loss_gradient,
    .wants_fp32 = true, .call = CALL_MASK_LOSS, .optional = OPERAND_BIT(SLOPE)};

Value mask_loss(Value logits, Value truth, double hardest, Value *overlap)
{
    begin_loss(logits, "binary cross-entropy");
    const int64_t *dims = logits->shape.dims;
    Value loss = APPLY(network_of(logits), &mask_operation, .operands = {logits, truth},
                       .attributes.call.kept_pixels = (int)fmax(1, hardest * (double)dims[2]),
                       .shape = SHAPE(dims[0], dims[1]));
    *overlap = loss->node->operands[MASK_LOSS_OVERLAP];
    return layer_end(loss);
}

static const Operation two_way_operation = {"two_way_loss",
                                            loss_shape,
                                            loss_gradient,
                                            .wants_fp32 = true,
                                            .call = CALL_TWO_WAY_LOSS,
                                            .optional = OPERAND_BIT(SLOPE)};

Value two_way_loss(Value logits, Value targets, LossParams params)
{
    begin_loss(logits, "two-way loss");
    return layer_end(APPLY(network_of(logits), &two_way_operation, .operands = {logits, targets},
                           .attributes.call.loss = params, .shape = SHAPE(1)));
}

static const Operation centre_operation = {"centre_loss",
                                           loss_shape,
                                           loss_gradient,
                                           .wants_fp32 = true,
                                           .call = CALL_CENTRE_LOSS,
                                           .channels_last = true,
                                           .optional = OPERAND_BIT(SLOPE)};

Value centre_loss(Value logits, Value targets, Value census, CentreParams params)
{
    begin_loss(logits, "focal and L1 losses");
    return layer_end(APPLY(network_of(logits), &centre_operation,
                           .operands = {logits, targets, [CENTRE_LOSS_CENSUS] = census},
                           .attributes.call.centre = params, .shape = logits->shape));
}
