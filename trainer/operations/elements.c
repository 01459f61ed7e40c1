/* One operation stands for every formula of calls/elements.h. Attributes: `element` and `formula`. */
#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

static void element_shape(Node *node)
{
    Shape shape = SCALAR;
    for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++)
        if (node->operands[argument])
            shape = shape_broadcast(shape, node->operands[argument]->shape);
    node_yield(node, RESULT, node_type(node), shape);

    const char *name = element_name(node->attributes.element);
    for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++) {
        Value x = node->operands[argument];
        if (!x && element_reads(node->attributes.element, node->attributes.formula, argument))
            node_fail(node, "%s lacks an operand", name);
        if (x && !shape_expands(x->shape, shape))
            node_fail(node, "%s cannot broadcast %s with %s", name, shape_text(x->shape).text,
                      shape_text(shape).text);
    }
}

/* NULL where it is zero. */
static Value gradient_by(const Node *node, Value x, Formula formula, Value dy)
{
    Element element = node->attributes.element;
    const char *text = element_text(element, formula);
    if (!x || strcmp(text, "0") == 0)
        return NULL;
    bool repeated = !shape_equal(x->shape, dy->shape);
    Value slope = dy;
    if (strcmp(text, "dy") != 0) {
        const Value known[ARGUMENT_COUNT] = {node->operands[ARGUMENT_A], node->operands[ARGUMENT_B],
                                             node->operands[RESULT], dy};
        Node derived = {&element_operation, .attributes = {.element = element, .formula = formula},
                        .type = repeated ? DTYPE_F32 : x->type};
        for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++)
            if (element_reads(element, formula, argument))
                derived.operands[argument] = known[argument];
        slope = network_apply(node->network, &derived);
    }
    return repeated ? sum_to(slope, x->shape, 1) : slope;
}

static void element_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[ARGUMENT_A] = gradient_by(node, node->operands[ARGUMENT_A], FORMULA_DA, dy);
    dx[ARGUMENT_B] = gradient_by(node, node->operands[ARGUMENT_B], FORMULA_DB, dy);
}

/* Along an axis where every input only repeats itself, so does the result, which is not stored that often. */
static void lower_element(Lowering *lowering, const Node *node)
{
    Value y = node->operands[RESULT];
    View inputs[ARGUMENT_COUNT] = {0};
    View largest = {0};
    Shape space = SCALAR;
    for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++) {
        if (!node->operands[argument])
            continue;
        View view = inputs[argument] = view_expand(lower_view(lowering, node->operands[argument]), y->shape);
        space = shape_broadcast(space, view_distinct(view));
        largest = view_larger(largest, view);
    }

    Draft draft = draft_begin();
    ExpressionStep step = {.element = (uint8_t)node->attributes.element,
                           .formula = (uint8_t)node->attributes.formula};
    for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++) {
        inputs[argument].shape = space;
        step.arguments[argument] =
            (uint8_t)(node->operands[argument] ? draft_read(&draft, inputs[argument]) : NO_TERM);
    }
    View result = program_temporary(lowering->program, y->type, space, view_order(largest));
    draft_store(&draft, draft_step(&draft, step), result);
    program_append(lowering->program, &draft.instruction);
    lower_define(lowering, y, view_expand(result, y->shape));
}

static void describe_element(const Node *node, Text *text)
{
    text_add(text, " %s%s%s", element_name(node->attributes.element),
             formula_suffix(node->attributes.formula), node->narrows ? ", narrowing" : "");
}

const Operation element_operation = {"element", element_shape, element_gradient, .lower = lower_element,
                                     .describe = describe_element};

Value binary(Element element, Value a, Value b)
{
    return APPLY(network_of(a), &element_operation, .operands = {a, b}, .attributes.element = element);
}

Value unary(Element element, Value a)
{
    return binary(element, a, NULL);
}

Value binary_with(Element element, Value a, double b)
{
    return binary(element, a, number(network_of(a), b));
}

Value add(Value a, Value b)
{
    return binary(ELEMENT_ADD, a, b);
}

Value sub(Value a, Value b)
{
    return binary(ELEMENT_SUB, a, b);
}

Value mul(Value a, Value b)
{
    return binary(ELEMENT_MUL, a, b);
}

Value scaled(Value x, double factor)
{
    return factor == 1 ? x : binary_with(ELEMENT_MUL, x, factor);
}

Value relu(Value x)
{
    return unary(ELEMENT_RELU, x);
}

static Value convert(Value x, DType type, bool narrows)
{
    return APPLY(network_of(x), &element_operation, .operands = {x}, .attributes.element = ELEMENT_COPY,
                 .type = type, .narrows = narrows);
}

Value narrow(Value x)
{
    return convert(x, DTYPE_F32, true);
}

Value widen(Value x)
{
    return convert(x, DTYPE_F32, false);
}

Value cast(Value x, DType type)
{
    return x->type == type ? x : convert(x, type, false);
}
