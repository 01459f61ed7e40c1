/* Cross-entropy and Dice (Milletari et al., 3DV 2016), both made from each class's sums over the pixels of
 * all ranks. */
#include "base/memory.h"
#include "tasks/semantic/trainer/semantic.h"
#include "trainer/models/layers.h"

/* Less than any weight that matters, for a batch in which all pixels are ignored. */
static const double LEAST_WEIGHT = 1e-12;

static void tally_shape(Node *node)
{
    Shape logits = node->operands[TALLY_LOGITS]->shape;
    node_yield(node, TALLY_TALLIES, DTYPE_F32,
               SHAPE(divide_up(logits.dims[0], TALLY_RUN), TALLY_KINDS, logits.dims[1]));
    node_yield(node, TALLY_CHANCES, DTYPE_F32, logits);
}

static void backward_shape(Node *node)
{
    node_yield(node, TALLY_BACKWARD_DX, DTYPE_F32, node->operands[TALLY_BACKWARD_CHANCES]->shape);
}

static const Operation backward_operation = {"pixel_tally_backward", backward_shape, .wants_fp32 = true,
                                             .call = CALL_PIXEL_TALLY_BACKWARD};

static void tally_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[TALLY_LOGITS] = APPLY(node->network, &backward_operation,
                             .operands = {dy, node->operands[TALLY_CHANCES], node->operands[TALLY_LABELS]});
}

static const Operation tally_operation = {"pixel_tally", tally_shape, tally_gradient, .wants_fp32 = true,
                                          .call = CALL_PIXEL_TALLY};

/* Each is [K]. */
static void tally(Value logits, Value truth, Value sums[TALLY_KINDS])
{
    int64_t classes = logits->shape.dims[logits->shape.rank - 1];
    Value labels = reshape(truth, SHAPE(value_count(truth)));
    Value rows = reshape(logits, SHAPE(value_count(truth), classes));
    Value runs = APPLY(network_of(logits), &tally_operation, .operands = {rows, labels});
    Value all =
        sum_over_ranks(sum_by_channel(reshape(runs, SHAPE(value_samples(runs), TALLY_KINDS * classes))));
    for (int kind = 0; kind < TALLY_KINDS; kind++) {
        Value sum = slice(all, 0, kind * classes, classes);
        sums[kind] = kind < TALLY_PIXELS ? sum : stop_gradient(sum);
    }
}

static Value ratio_of_totals(Value part, Value whole)
{
    Value total = sum_to(part, SHAPE(1), 1);
    return binary(ELEMENT_DIV, total, binary_with(ELEMENT_MAXIMUM, sum_to(whole, SHAPE(1), 1), LEAST_WEIGHT));
}

/* PyTorch's weighted mean. "balanced" weighs each class by the inverse of its pixels at hand. */
static Value mean_cross_entropy(const Value sums[TALLY_KINDS], Value present)
{
    Network *network = network_of(present);
    Value cost = sums[TALLY_COST];
    Value pixels = sums[TALLY_PIXELS];
    if (network_settings(network)->loss.class_weights.count == LIST_IS_WORD)
        return ratio_of_totals(binary(ELEMENT_DIV, cost, binary_with(ELEMENT_MAXIMUM, pixels, 1)), present);
    Value weights = input(network, "class_weight");
    if (!weights)
        return ratio_of_totals(cost, pixels);
    Value weighted = mul(weights, cost);
    return ratio_of_totals(weighted, mul(weights, pixels));
}

/* The mean over the classes that are present. One that is absent has found nothing, and so adds nothing. */
static Value mean_dice_loss(const Value sums[TALLY_KINDS], Value present)
{
    Value both = binary_with(ELEMENT_MAXIMUM, add(sums[TALLY_CLAIMED], sums[TALLY_PIXELS]), 1);
    Value dice = binary(ELEMENT_DIV, scaled(sums[TALLY_FOUND], 2), both);
    return ratio_of_totals(sub(present, dice), present);
}

void pixel_loss(Value logits)
{
    Network *network = network_of(logits);
    const SemanticLoss *weights = &network_settings(network)->tasks.semantic.loss;
    layer_begin(scope(scope_root(network), "loss"), "cross-entropy and Dice");
    Value sums[TALLY_KINDS];
    tally(logits, input(network, "truth"), sums);
    Value present = binary_with(ELEMENT_MINIMUM, sums[TALLY_PIXELS], 1);
    Value loss = scaled(mean_cross_entropy(sums, present), weights->cross_entropy_weight);
    if (weights->dice_weight > 0)
        loss = add(loss, scaled(mean_dice_loss(sums, present), weights->dice_weight));
    minimize(layer_end(loss));
    meter("pixel_accuracy", ratio_of_totals(sums[TALLY_HITS], sums[TALLY_PIXELS]));
}
