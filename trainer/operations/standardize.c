/* What layer norm does before its scale and shift.
 *
 * General operations compute it, out of the gradient's sight. This one passes their result on, and gives the
 * gradient in closed form, which takes fewer passes than theirs would and keeps only x and the statistics.
 * Attribute: `number`, the epsilon. */
#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

static Value mean_to(Value x, Shape shape)
{
    return sum_to(x, shape, (double)shape_count(shape) / (double)value_count(x));
}

static void standardize_shape(Node *node)
{
    node_yield(node, RESULT, DTYPE_F32, node->operands[STANDARDIZE_X]->shape);
}

static void standardize_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value y = node->operands[RESULT];
    Value inverse = node->operands[STANDARDIZE_INVERSE];
    Value mean = mean_to(dy, inverse->shape);
    Value along = mean_to(mul(dy, y), inverse->shape);
    dx[STANDARDIZE_X] = mul(sub(dy, add(mul(y, along), mean)), inverse);
}

static void lower_standardize(Lowering *lowering, const Node *node)
{
    lower_define(lowering, node->operands[RESULT], lower_view(lowering, node->operands[STANDARDIZE_Y]));
}

const Operation standardize_operation = {"standardize", standardize_shape, standardize_gradient,
                                         .lower = lower_standardize};

/* The distance from the mean is taken twice, so that it is never stored. */
Value standardize(Value x, Shape statistics, double epsilon)
{
    Value wide = widen(stop_gradient(x));
    Value mean = mean_to(wide, statistics);
    Value variance = mean_to(unary(ELEMENT_SQUARE, sub(wide, mean)), statistics);
    Value inverse = unary(ELEMENT_RSQRT, binary_with(ELEMENT_ADD, variance, epsilon));
    return APPLY(network_of(x), &standardize_operation,
                 .operands = {mul(sub(wide, mean), inverse), x, inverse},
                 .attributes.number = (float)epsilon);
}
