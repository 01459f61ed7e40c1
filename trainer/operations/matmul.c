/* Products of matrices, in the narrower of their types. A transposed one is read as it lies. */
#include <sys/param.h>

#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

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
    Instruction call = {.kind = CALL_MATMUL, .params = node->attributes.call};
    call.operands[MATMUL_A] = lower_factor(lowering, a, type, &call.params.matmul.transpose_a);
    call.operands[MATMUL_B] = lower_factor(lowering, b, type, &call.params.matmul.transpose_b);
    call.operands[MATMUL_BIAS] = lower_input(lowering, node->operands[MATMUL_BIAS], AS_THEY_ARE);
    call.operands[MATMUL_Y] = lower_output(lowering, node->operands[MATMUL_Y], AS_THEY_ARE);
    program_append(lowering->program, &call);
}

static void describe_matmul(const Node *node, Text *text)
{
    text_add(text, "%s", activation_suffix(node->attributes.call.matmul.activation));
}

const Operation matmul_operation = {"matmul", matmul_shape, matmul_gradient, .lower = lower_matmul,
                                    .describe = describe_matmul};

static Value multiply(Value a, Value b, Value bias)
{
    return APPLY(network_of(a), &matmul_operation,
                 .operands = {[MATMUL_A] = a, [MATMUL_B] = b, [MATMUL_BIAS] = bias});
}

/* The shape with other sizes for its last two axes. */
static Shape with_matrix(Shape shape, int64_t rows, int64_t columns)
{
    return shape_resize(shape_resize(shape, shape.rank - 2, rows), shape.rank - 1, columns);
}

static Value repeated(Value x, Shape stack)
{
    const int64_t *end = x->shape.dims + x->shape.rank;
    return expand(x, with_matrix(stack, end[-2], end[-1]));
}

Value matmul(Value a, Value b, Value bias)
{
    if (a->shape.rank < 2 || b->shape.rank < 2)
        return multiply(a, b, bias);
    int last = a->shape.rank - 1;
    int64_t depth = a->shape.dims[last];
    if (b->shape.rank == 2 && b->shape.dims[0] == depth) {
        Value y = multiply(reshape(a, SHAPE(value_count(a) / depth, depth)), b, bias);
        return reshape(y, shape_resize(a->shape, last, b->shape.dims[1]));
    }
    Shape a_stack = with_matrix(a->shape, 1, 1);
    Shape b_stack = with_matrix(b->shape, 1, 1);
    Shape stack = shape_broadcast(a_stack, b_stack);
    bool broadcasts = b->shape.rank > 2 && shape_expands(a_stack, stack) && shape_expands(b_stack, stack);
    return broadcasts ? multiply(repeated(a, stack), repeated(b, stack), bias) : multiply(a, b, bias);
}
