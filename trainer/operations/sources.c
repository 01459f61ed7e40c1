/* Where values come from: the batch, the state, constants and random draws. */
#include "base/random.h"
#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

static void stated_shape(Node *node)
{
    node_yield(node, RESULT, node->type, node->shape);
}

/* ---- The batch. Attribute: `name`. ---- */

static void lower_batch_input(Lowering *lowering, const Node *node)
{
    const BatchTensor *tensor = batch_find(&node->network->batch, node->attributes.name);
    View view =
        view_packed(lowering->program->inputs, node->type, node->shape, axes_in_order(node->shape.rank));
    view.at.offset = view_elements_in(view, tensor->offset);
    lower_define(lowering, node->operands[RESULT], view);
}

static void describe_input(const Node *node, Text *text)
{
    text_add(text, " %s", node->attributes.name);
}

static const Operation input_operation = {"input", stated_shape, .lower = lower_batch_input,
                                          .describe = describe_input};

Value input(Network *network, const char *name)
{
    const BatchTensor *tensor = batch_find(&network->batch, name);
    if (!tensor || tensor->host)
        return NULL;
    return APPLY(network, &input_operation, .attributes.name = tensor->name, .type = tensor->type,
                 .shape = tensor->shape);
}

/* ---- The state. Attribute: `variable`. ---- */

static void variable_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    (void)dx;
    deposit(node->attributes.variable, dy);
}

static void lower_variable(Lowering *lowering, const Node *node)
{
    lower_define(lowering, node->operands[RESULT],
                 program_variable(lowering->program, node->attributes.variable));
}

static void describe_variable(const Node *node, Text *text)
{
    text_add(text, " %s", node->attributes.variable->tensor.name);
}

const Operation variable_operation = {"variable", stated_shape, variable_gradient, .lower = lower_variable,
                                      .describe = describe_variable};

Value variable_value(Network *network, const Variable *variable)
{
    if (variable->ema && !network_trains(network))
        variable = variable->ema;
    for (const Node *node = network->first; node; node = node->next)
        if (node->operation == &variable_operation && node->attributes.variable == variable)
            return node->operands[RESULT];
    return APPLY(network, &variable_operation, .attributes.variable = variable, .type = variable->tensor.type,
                 .shape = variable->tensor.shape);
}

/* ---- Constants. Attribute: `number`. ---- */

static void lower_constant(Lowering *lowering, const Node *node)
{
    View constant = {.type = node->type, .shape = node->shape, .constant = node->attributes.number};
    lower_define(lowering, node->operands[RESULT], constant);
}

static void describe_constant(const Node *node, Text *text)
{
    text_add(text, " %g", (double)node->attributes.number);
}

const Operation constant_operation = {"constant", stated_shape, .lower = lower_constant,
                                      .describe = describe_constant};

Value filled(Network *network, Shape shape, double value)
{
    return APPLY(network, &constant_operation, .attributes.number = (float)value, .type = DTYPE_F32,
                 .shape = shape);
}

Value filled_integers(Network *network, Shape shape, int value)
{
    return APPLY(network, &constant_operation, .attributes.number = (float)value, .type = DTYPE_I32,
                 .shape = shape);
}

Value number(Network *network, double value)
{
    return filled(network, SCALAR, value);
}

/* ---- Random draws ---- */

static void uniform_shape(Node *node)
{
    node_yield(node, UNIFORM_Y, DTYPE_F32, node->shape);
    Value keys = node->operands[UNIFORM_KEYS];
    if (!keys || node->shape.rank == 0 || node->shape.dims[0] != value_samples(keys))
        node_fail(node, "draws of %s are not by sample of a training batch", shape_text(node->shape).text);
}

static const Operation uniform_operation = {"uniform", uniform_shape, .call = CALL_UNIFORM};

Value uniform(Network *network, Shape shape, uint32_t salt)
{
    return APPLY(network, &uniform_operation, .operands = {[UNIFORM_KEYS] = input(network, "key")},
                 .attributes.call.salt = salt, .shape = shape);
}

Value uniform_shared(Network *network, Shape shape, uint32_t salt)
{
    const Variable *updates = network->source.variables->updates;
    if (!updates) /* the variables are still being declared, and nothing will run */
        return filled(network, shape, 0);
    Value key = reshape(variable_value(network, updates), SHAPE(1));
    uint32_t seeded = (uint32_t)random_at((uint64_t)network_settings(network)->run.seed, salt);
    return reshape(APPLY(network, &uniform_operation, .operands = {[UNIFORM_KEYS] = key},
                         .attributes.call.salt = seeded, .shape = SHAPE(1, shape_count(shape))),
                   shape);
}

/* ---- Images ---- */

static void normalize_shape(Node *node)
{
    node_yield(node, NORMALIZE_Y, node_type(node), node->operands[NORMALIZE_X]->shape);
}

static const Operation normalize_operation = {"normalize", normalize_shape, .call = CALL_NORMALIZE_INPUT,
                                              .channels_last = true};

Value normalize_bytes(Value x, Value shift, NormalizeParams params, bool narrows)
{
    return APPLY(network_of(x), &normalize_operation,
                 .operands = {[NORMALIZE_X] = x, [NORMALIZE_SHIFT] = shift},
                 .attributes.call.normalize = params, .narrows = narrows);
}
