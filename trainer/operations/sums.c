/* The sum over any axes, which is the transpose of expanding. Attribute: `number`, the scale. */
#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

enum { X };

static void sum_shape(Node *node)
{
    Shape from = node->operands[X]->shape;
    node_yield(node, RESULT, DTYPE_F32, node->shape);
    if (!shape_expands(node->shape, from))
        node_fail(node, "%s cannot be summed to %s", shape_text(from).text, shape_text(node->shape).text);
}

static void sum_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value x = node->operands[X];
    dx[X] = expand(cast(scaled(dy, node->attributes.number), x->type), x->shape);
}

static void lower_sum(Lowering *lowering, const Node *node)
{
    View x = lower_view(lowering, node->operands[X]);
    View sum = program_temporary(lowering->program, DTYPE_F32, shape_at_rank(node->shape, x.shape.rank),
                                 view_order(x));
    Draft draft = draft_begin();
    draft_sum(&draft, draft_read(&draft, x), view_expand(sum, x.shape), node->attributes.number, false);
    program_append(lowering->program, &draft.instruction);
    view_reshape(&sum, node->shape);
    lower_define(lowering, node->operands[RESULT], sum);
}

static void describe_sum(const Node *node, Text *text)
{
    if (node->attributes.number != 1)
        text_add(text, " times %g", (double)node->attributes.number);
}

static const Operation sum_operation = {"sum", sum_shape, sum_gradient, .lower = lower_sum,
                                        .describe = describe_sum};

Value sum_to(Value x, Shape shape, double scale)
{
    return APPLY(network_of(x), &sum_operation, .operands = {x}, .attributes.number = (float)scale,
                 .shape = shape);
}

static Shape ones_from(Shape shape, int first)
{
    for (int axis = first; axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    return shape;
}

Value sum_from(Value x, int first, double scale)
{
    Shape kept = {.rank = first};
    memcpy(kept.dims, x->shape.dims, (size_t)first * sizeof kept.dims[0]);
    return reshape(sum_to(x, ones_from(x->shape, first), scale), kept);
}

Value mean_from(Value x, int first)
{
    return sum_from(x, first, (double)shape_count(ones_from(x->shape, first)) / (double)value_count(x));
}

Value sum_by_channel(Value x)
{
    Shape channels = shape_resize(ones_from(x->shape, 0), 1, value_channels(x));
    return reshape(sum_to(x, channels, 1), SHAPE(value_channels(x)));
}
