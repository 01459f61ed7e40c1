/* Rearrangements. All but concatenation are views, and move nothing. */
#include <sys/param.h>

#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

enum { X };

static bool has_axis(const Node *node, Value x, int axis)
{
    if (axis < 0 || axis >= x->shape.rank)
        node_fail(node, "%s has no axis %d", shape_text(x->shape).text, axis);
    return axis >= 0 && axis < x->shape.rank;
}

/* ---- Reshaping ---- */

static void reshape_shape(Node *node)
{
    Value x = node->operands[X];
    node_yield(node, RESULT, x->type, node->shape);
    if (shape_count(node->shape) != value_count(x))
        node_fail(node, "%s has not as many elements as %s", shape_text(x->shape).text,
                  shape_text(node->shape).text);
}

static void reshape_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[X] = reshape(dy, node->operands[X]->shape);
}

/* Logical order, but that the view's innermost axis stays so. */
static Axes order_keeping_rows(View view)
{
    int rank = view.shape.rank;
    return axes_moved(rank, view_order(view).from[rank - 1], rank - 1);
}

/* Where the elements must move, they do so in whole rows if the new shape allows it. */
static void lower_reshape(Lowering *lowering, const Node *node)
{
    Value x = node->operands[X];
    View view = lower_view(lowering, x);
    if (!view_reshape(&view, node->shape)) {
        Axes order = order_keeping_rows(view);
        View trial = view_packed(view.buffer, x->type, x->shape, order);
        view = lower_ordered(lowering, x,
                             view_reshape(&trial, node->shape) ? order : axes_in_order(order.rank), x->type);
        view_reshape(&view, node->shape);
    }
    lower_define(lowering, node->operands[RESULT], view);
}

const Operation reshape_operation = {"reshape", reshape_shape, reshape_gradient, .lower = lower_reshape};

Value reshape(Value x, Shape shape)
{
    return shape_equal(x->shape, shape)
               ? x
               : APPLY(network_of(x), &reshape_operation, .operands = {x}, .shape = shape);
}

Value along_axis(Value vector, int axis, int rank)
{
    return reshape(vector, shape_resize(shape_at_rank(SCALAR, rank), axis, value_count(vector)));
}

/* ---- Permuting. Attribute: `axes`. ---- */

static void permute_shape(Node *node)
{
    Value x = node->operands[X];
    Axes axes = node->attributes.axes;
    bool fits = axes.rank == x->shape.rank && axes_are_permutation(axes);
    node_yield(node, RESULT, x->type, fits ? shape_permute(x->shape, axes) : x->shape);
    if (!fits)
        node_fail(node, "the order must name each axis of %s once", shape_text(x->shape).text);
}

static void permute_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[X] = permute(dy, axes_inverse(node->attributes.axes));
}

static void lower_permute(Lowering *lowering, const Node *node)
{
    View x = lower_view(lowering, node->operands[X]);
    lower_define(lowering, node->operands[RESULT], view_permute(x, node->attributes.axes));
}

static void describe_permute(const Node *node, Text *text)
{
    for (int axis = 0; axis < node->attributes.axes.rank; axis++)
        text_add(text, " %d", node->attributes.axes.from[axis]);
}

const Operation permute_operation = {"permute", permute_shape, permute_gradient, .lower = lower_permute,
                                     .describe = describe_permute};

Value permute(Value x, Axes axes)
{
    return APPLY(network_of(x), &permute_operation, .operands = {x}, .attributes.axes = axes);
}

Value transpose(Value x)
{
    return permute(x, axes_transposed(x->shape.rank));
}

Value channels_first(Value x)
{
    return permute(x, axes_inverse(axes_channels_last(x->shape.rank)));
}

Value channels_last(Value x)
{
    return permute(x, axes_channels_last(x->shape.rank));
}

/* ---- Expanding ---- */

static void expand_shape(Node *node)
{
    Value x = node->operands[X];
    node_yield(node, RESULT, x->type, node->shape);
    if (!shape_expands(x->shape, node->shape))
        node_fail(node, "%s cannot be repeated to %s", shape_text(x->shape).text,
                  shape_text(node->shape).text);
}

static void expand_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[X] = sum_to(dy, node->operands[X]->shape, 1);
}

static void lower_expand(Lowering *lowering, const Node *node)
{
    lower_define(lowering, node->operands[RESULT],
                 view_expand(lower_view(lowering, node->operands[X]), node->shape));
}

const Operation expand_operation = {"expand", expand_shape, expand_gradient, .lower = lower_expand};

Value expand(Value x, Shape shape)
{
    return shape_equal(x->shape, shape)
               ? x
               : APPLY(network_of(x), &expand_operation, .operands = {x}, .shape = shape);
}

/* ---- Slicing. Attributes: `axis`, `first` and `count`. ---- */

static void slice_shape(Node *node)
{
    Value x = node->operands[X];
    const Attributes *cut = &node->attributes;
    node_yield(node, RESULT, x->type, x->shape);
    if (!has_axis(node, x, cut->axis))
        return;
    if (cut->first < 0 || cut->count < 1 || cut->count > x->shape.dims[cut->axis] - cut->first)
        node_fail(node, "axis %d of %s has no %lld places from %lld on", cut->axis, shape_text(x->shape).text,
                  (long long)cut->count, (long long)cut->first);
    else
        node_yield(node, RESULT, x->type, shape_resize(x->shape, cut->axis, cut->count));
}

static void slice_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    int axis = node->attributes.axis;
    dx[X] = pad(dy, axis, node->attributes.first, node->operands[X]->shape.dims[axis], 0);
}

static void lower_slice(Lowering *lowering, const Node *node)
{
    const Attributes *cut = &node->attributes;
    View x = lower_view(lowering, node->operands[X]);
    lower_define(lowering, node->operands[RESULT], view_slice(x, cut->axis, cut->first, cut->count));
}

static void describe_slice(const Node *node, Text *text)
{
    text_add(text, " axis %d from %lld", node->attributes.axis, (long long)node->attributes.first);
}

static const Operation slice_operation = {"slice", slice_shape, slice_gradient, .lower = lower_slice,
                                          .describe = describe_slice};

Value slice(Value x, int axis, int64_t first, int64_t count)
{
    return APPLY(network_of(x), &slice_operation, .operands = {x},
                 .attributes = {.axis = axis, .first = first, .count = count});
}

/* The places are one column of a table with rows of `stride`, which lies within x if x is long enough. */
Value slice_every(Value x, int axis, int64_t first, int64_t count, int64_t stride)
{
    if (stride == 1 || count == 1)
        return first == 0 && count == x->shape.dims[axis] ? x : slice(x, axis, first, count);
    int64_t span = count * stride;
    if (x->shape.dims[axis] < span)
        x = pad(x, axis, 0, span, 0);
    int64_t start = MIN(first, x->shape.dims[axis] - span);
    Value table = slice_every(x, axis, start, span, 1);
    table = reshape(table, shape_split(table->shape, axis, stride));
    return reshape(slice(table, axis + 1, first - start, 1), shape_resize(x->shape, axis, count));
}

/* ---- Concatenating. Attribute: `axis`. ---- */

enum { MOST_PARTS = RESULT };

static void concat_shape(Node *node)
{
    int axis = node->attributes.axis;
    Shape first = node->operands[0]->shape;
    node_yield(node, RESULT, node_type(node), first);
    if (!has_axis(node, node->operands[0], axis))
        return;
    int64_t size = 0;
    for (int i = 0; i < MOST_PARTS && node->operands[i]; i++) {
        Shape part = node->operands[i]->shape;
        size += part.dims[axis];
        if (!shape_equal(shape_resize(part, axis, first.dims[axis]), first))
            node_fail(node, "%s and %s differ in more than axis %d", shape_text(first).text,
                      shape_text(part).text, axis);
    }
    node_yield(node, RESULT, node_type(node), shape_resize(first, axis, size));
}

static void concat_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    int axis = node->attributes.axis;
    int64_t first = 0;
    for (int i = 0; i < MOST_PARTS && node->operands[i]; i++) {
        dx[i] = slice(dy, axis, first, node->operands[i]->shape.dims[axis]);
        first += dx[i]->shape.dims[axis];
    }
}

/* Parts that lie side by side already stay where they are. */
static bool concat_in_place(Lowering *lowering, const Node *node)
{
    View whole = lower_view(lowering, node->operands[0]);
    for (int i = 1; i < MOST_PARTS && node->operands[i]; i++)
        if (!view_join(&whole, lower_view(lowering, node->operands[i]), node->attributes.axis))
            return false;
    lower_define(lowering, node->operands[RESULT], whole);
    return true;
}

static void lower_concat(Lowering *lowering, const Node *node)
{
    if (concat_in_place(lowering, node))
        return;
    int axis = node->attributes.axis;
    Value y = node->operands[RESULT];
    View largest = {0};
    for (int i = 0; i < MOST_PARTS && node->operands[i]; i++)
        largest = view_larger(largest, lower_view(lowering, node->operands[i]));
    View whole = program_temporary(lowering->program, y->type, y->shape, view_order(largest));
    int64_t first = 0;
    for (int i = 0; i < MOST_PARTS && node->operands[i]; i++) {
        View part = lower_view(lowering, node->operands[i]);
        program_assign(lowering->program, part, view_slice(whole, axis, first, part.shape.dims[axis]), false);
        first += part.shape.dims[axis];
    }
    lower_define(lowering, y, whole);
}

static void describe_concat(const Node *node, Text *text)
{
    text_add(text, " axis %d", node->attributes.axis);
}

const Operation concat_operation = {"concat", concat_shape, concat_gradient, .lower = lower_concat,
                                    .describe = describe_concat};

Value concat(const Value *parts, int count, int axis)
{
    Value joined = parts[0];
    for (int next = 1; next < count;) {
        Node node = {&concat_operation, .operands = {joined}, .attributes.axis = axis};
        for (int i = 1; i < MOST_PARTS && next < count; i++)
            node.operands[i] = parts[next++];
        joined = network_apply(network_of(joined), &node);
    }
    return joined;
}

Value pad(Value x, int axis, int64_t before, int64_t size, double padding)
{
    int64_t after = size - before - x->shape.dims[axis];
    Value parts[3];
    int count = 0;
    if (before > 0)
        parts[count++] = filled(network_of(x), shape_resize(x->shape, axis, before), padding);
    parts[count++] = x;
    if (after > 0)
        parts[count++] = filled(network_of(x), shape_resize(x->shape, axis, after), padding);
    return concat(parts, count, axis);
}

/* ---- Stopping a gradient ---- */

static void same_shape(Node *node)
{
    node_yield(node, RESULT, node->operands[X]->type, node->operands[X]->shape);
}

static void lower_same(Lowering *lowering, const Node *node)
{
    lower_define(lowering, node->operands[RESULT], lower_view(lowering, node->operands[X]));
}

static const Operation stop_operation = {"stop_gradient", same_shape, .stops_gradient = true,
                                         .lower = lower_same};

Value stop_gradient(Value x)
{
    return APPLY(network_of(x), &stop_operation, .operands = {x});
}
