/* Products of matrices, in the narrower of their types. A transposed one is read as it lies. */
#include <sys/param.h>

#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

static const Operation matmul_operation;

static void matmul_shape(Node *node)
{
    Shape a = node->operands[MATMUL_A]->shape;
    Shape b = node->operands[MATMUL_B]->shape;
    Value bias = node->operands[MATMUL_BIAS];
    int last = MAX(a.rank - 1, 1);
    node_yield(node, MATMUL_Y, node_type(node), shape_resize(a, last, b.dims[last]));
    if (a.rank < 2 ||
        !shape_equal(shape_resize(shape_resize(a, last - 1, a.dims[last]), last, b.dims[last]), b))
        node_fail(node, "%s cannot be multiplied by %s", shape_text(a).text, shape_text(b).text);
    if (bias && (bias->type != DTYPE_F32 || !shape_equal(bias->shape, SHAPE(b.dims[last]))))
        node_fail(node, "the bias must be one fp32 number for each of %lld columns", (long long)b.dims[last]);
}

/* What x is the transpose of, or NULL. */
static Value untransposed(Value x)
{
    Axes swap = axes_transposed(x->shape.rank);
    bool swaps = x->node->operation == &permute_operation &&
                 memcmp(&x->node->attributes.axes, &swap, sizeof swap) == 0;
    return swaps ? x->node->operands[0] : NULL;
}

static Value flipped(Value x)
{
    return untransposed(x) ? untransposed(x) : transpose(x);
}

/* a b, with the type of `like` and lying as it does, so that a parameter's gradient needs no copy. */
static Value product_like(Value like, Value a, Value b)
{
    Node node = {&matmul_operation, .operands = {[MATMUL_A] = a, [MATMUL_B] = b}, .type = like->type};
    if (!untransposed(like))
        return network_apply(network_of(a), &node);
    node.operands[MATMUL_A] = flipped(b);
    node.operands[MATMUL_B] = flipped(a);
    return transpose(network_apply(network_of(a), &node));
}

static void matmul_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value a = node->operands[MATMUL_A];
    Value b = node->operands[MATMUL_B];
    dx[MATMUL_BIAS] = sum_to(dy, SHAPE(dy->shape.dims[dy->shape.rank - 1]), 1);
    dx[MATMUL_B] = product_like(b, flipped(a), dy);
    dx[MATMUL_A] = product_like(a, dy, flipped(b));
}

static View lower_factor(Lowering *lowering, Value x, DType type, bool *transposed)
{
    *transposed = untransposed(x) != NULL;
    return lower_input_as(lowering, *transposed ? untransposed(x) : x, AS_THEY_ARE, type);
}

static void lower_matmul(Lowering *lowering, const Node *node)
{
    Value a = node->operands[MATMUL_A];
    Value b = node->operands[MATMUL_B];
    DType type = dtype_is_narrow(a->type) ? a->type : b->type;
    Instruction call = {.kind = CALL_MATMUL};
    call.operands[MATMUL_A] = lower_factor(lowering, a, type, &call.params.matmul.transpose_a);
    call.operands[MATMUL_B] = lower_factor(lowering, b, type, &call.params.matmul.transpose_b);
    call.operands[MATMUL_BIAS] = lower_input(lowering, node->operands[MATMUL_BIAS], AS_THEY_ARE);
    call.operands[MATMUL_Y] = lower_output(lowering, node->operands[MATMUL_Y], AS_THEY_ARE);
    program_append(lowering->program, &call);
}

static const Operation matmul_operation = {"matmul", matmul_shape, matmul_gradient, .lower = lower_matmul};

Value matmul(Value a, Value b, Value bias)
{
    return APPLY(network_of(a), &matmul_operation,
                 .operands = {[MATMUL_A] = a, [MATMUL_B] = b, [MATMUL_BIAS] = bias});
}
