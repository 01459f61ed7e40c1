/* Scaled dot-product attention. Its calls read queries, keys and values where those lie, as long as the
 * elements of a row are neighbours. Attribute: `number`, the scale. */
#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

enum { SAMPLE, HEAD, ROW, COLUMN, RANK };

static Shape scores_shape(const Node *node)
{
    return shape_resize(node->operands[ATTENTION_Q]->shape, COLUMN,
                        node->operands[ATTENTION_K]->shape.dims[ROW]);
}

/* ---- Lowering ---- */

static bool has_rows(View view, DType type)
{
    const int64_t *dims = view.shape.dims;
    return view.buffer && view.type == type && (dims[COLUMN] == 1 || view.at.strides[COLUMN] == 1);
}

static View lower_matrices(Lowering *lowering, Value x, DType type)
{
    View view = lower_view(lowering, x);
    bool rows_are_apart = view.shape.dims[ROW] == 1 || view.at.strides[ROW] >= view.shape.dims[COLUMN];
    return has_rows(view, type) && rows_are_apart ? view : lower_input_as(lowering, x, AS_THEY_ARE, type);
}

/* A copy leaves out the rows that only repeat others. */
static View lower_bias(Lowering *lowering, Value bias, DType type, Shape scores)
{
    View view = view_expand(lower_view(lowering, bias), scores);
    if (has_rows(view, type))
        return view;
    view.shape = shape_resize(view_distinct(view), COLUMN, scores.dims[COLUMN]);
    View copy = program_temporary(lowering->program, type, view.shape, axes_in_order(RANK));
    program_assign(lowering->program, view, copy, false);
    return view_expand(copy, scores);
}

/* With the operands that both calls read. */
static Instruction begin_call(Lowering *lowering, const Node *node, CallKind kind)
{
    DType type = node->operands[ATTENTION_Y]->type;
    Shape scores = scores_shape(node);
    Instruction call = {.kind = kind,
                        .params.attention = {.samples = scores.dims[SAMPLE],
                                             .heads = scores.dims[HEAD],
                                             .queries = scores.dims[ROW],
                                             .keys = scores.dims[COLUMN],
                                             .key_width = node->operands[ATTENTION_K]->shape.dims[COLUMN],
                                             .value_width = node->operands[ATTENTION_V]->shape.dims[COLUMN],
                                             .scale = node->attributes.number}};
    for (int i = ATTENTION_Q; i <= ATTENTION_V; i++)
        call.operands[i] = lower_matrices(lowering, node->operands[i], type);
    if (node->operands[ATTENTION_BIAS])
        call.operands[ATTENTION_BIAS] = lower_bias(lowering, node->operands[ATTENTION_BIAS], type, scores);
    return call;
}

/* The heads of a token lie side by side, as the layer that follows wants them. Samples and tokens keep the
 * order that they have in the queries. */
static void lower_attention(Lowering *lowering, const Node *node)
{
    Value y = node->operands[ATTENTION_Y];
    Instruction call = begin_call(lowering, node, CALL_ATTENTION);
    const int64_t *strides = call.operands[ATTENTION_Q].at.strides;
    bool tokens_first = strides[SAMPLE] > 0 && strides[SAMPLE] < strides[ROW];
    Axes order = tokens_first ? AXES(ROW, SAMPLE, HEAD, COLUMN) : AXES(SAMPLE, ROW, HEAD, COLUMN);
    call.operands[ATTENTION_Y] = program_temporary(lowering->program, y->type, y->shape, order);
    lower_define(lowering, y, call.operands[ATTENTION_Y]);
    call.operands[ATTENTION_LOG_TOTALS] =
        lower_output(lowering, if_read(node->operands[ATTENTION_LOG_TOTALS]), AS_THEY_ARE);
    program_append(lowering->program, &call);
}

/* The view's own order, with the columns last even if there is only one. */
static Axes order_with_rows(View view)
{
    Axes own = view_order(view);
    Axes order = axes_in_order(RANK);
    for (int from = 0, to = 0; from < RANK; from++)
        if (own.from[from] != COLUMN)
            order.from[to++] = own.from[from];
    return order;
}

/* Where queries, keys or values are parts of one tensor, their gradients are the same parts of another. That
 * is then the whole one's gradient as it lies. */
static void place_gradients(Program *program, View *operands)
{
    for (int first = ATTENTION_Q, end = 0; first <= ATTENTION_V; first = end) {
        View whole = operands[first];
        View probe = whole;
        int axis = first < ATTENTION_V && view_join(&probe, operands[first + 1], COLUMN) ? COLUMN : HEAD;
        for (end = first + 1; end <= ATTENTION_V && view_join(&whole, operands[end], axis);)
            end++;
        View gradient = program_temporary(program, whole.type, whole.shape, order_with_rows(whole));
        int64_t taken = 0;
        for (int i = first; i < end; taken += operands[i++].shape.dims[axis])
            operands[ATTENTION_DQ + i] = view_slice(gradient, axis, taken, operands[i].shape.dims[axis]);
    }
}

static void lower_backward(Lowering *lowering, const Node *node)
{
    Instruction call = begin_call(lowering, node, CALL_ATTENTION_BACKWARD);
    for (int i = ATTENTION_Y; i <= ATTENTION_DY; i++)
        call.operands[i] = lower_matrices(lowering, node->operands[i], node->operands[i]->type);
    place_gradients(lowering->program, call.operands);
    for (int i = ATTENTION_DQ; i <= ATTENTION_DV; i++)
        lower_define(lowering, node->operands[i], call.operands[i]);
    call.operands[ATTENTION_DSCORES] =
        lower_output(lowering, if_read(node->operands[ATTENTION_DSCORES]), AS_THEY_ARE);
    program_append(lowering->program, &call);
}

/* ---- The rows ---- */

static void describe_attention(const Node *node, Text *text)
{
    text_add(text, " scale %g", (double)node->attributes.number);
}

static void backward_shape(Node *node)
{
    DType type = node->operands[ATTENTION_Y]->type;
    for (int i = ATTENTION_Q; i <= ATTENTION_V; i++)
        node_yield(node, ATTENTION_DQ + i, type, node->operands[i]->shape);
    node_yield(node, ATTENTION_DSCORES, type, scores_shape(node));
}

static const Operation backward_operation = {"attention_backward", backward_shape, .lower = lower_backward,
                                             .describe = describe_attention};

static void attention_shape(Node *node)
{
    Shape q = node->operands[ATTENTION_Q]->shape;
    Shape k = node->operands[ATTENTION_K]->shape;
    Shape v = node->operands[ATTENTION_V]->shape;
    Value bias = node->operands[ATTENTION_BIAS];
    node_yield(node, ATTENTION_Y, node_type(node), shape_resize(q, COLUMN, v.dims[COLUMN]));
    node_yield(node, ATTENTION_LOG_TOTALS, DTYPE_F32, shape_resize(q, COLUMN, 1));
    if (q.rank != RANK || !shape_equal(shape_resize(q, ROW, k.dims[ROW]), k) ||
        !shape_equal(shape_resize(k, COLUMN, v.dims[COLUMN]), v))
        node_fail(node,
                  "queries %s, keys %s and values %s are not [B, H, L, E], [B, H, S, E] and [B, H, S, V]",
                  shape_text(q).text, shape_text(k).text, shape_text(v).text);
    else if (bias && !shape_expands(bias->shape, scores_shape(node)))
        node_fail(node, "the bias %s does not broadcast to the scores %s", shape_text(bias->shape).text,
                  shape_text(scores_shape(node)).text);
}

static void attention_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Node backward = {&backward_operation, .attributes = node->attributes};
    memcpy(backward.operands, node->operands, sizeof backward.operands);
    backward.operands[ATTENTION_DY] = dy;
    const Value *made = network_apply(node->network, &backward)->node->operands;
    for (int i = ATTENTION_Q; i <= ATTENTION_V; i++)
        dx[i] = made[ATTENTION_DQ + i];
    if (node->operands[ATTENTION_BIAS])
        dx[ATTENTION_BIAS] = sum_to(made[ATTENTION_DSCORES], node->operands[ATTENTION_BIAS]->shape, 1);
}

static const Operation attention_operation = {"attention", attention_shape, attention_gradient,
                                              .lower = lower_attention, .describe = describe_attention};

Value attend(Value queries, Value keys, Value values, Value bias, double scale)
{
    return APPLY(network_of(queries), &attention_operation, .operands = {queries, keys, values, bias},
                 .attributes.number = (float)scale);
}
