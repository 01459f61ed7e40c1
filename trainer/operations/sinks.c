/* Where values go: to the host, and to the step's region for the update. */
#include <assert.h>

#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

enum { X };

static void sink_shape(Node *node)
{
    node->has_effect = true;
}

/* ---- Outputs. Attribute: `name`. ---- */

static void lower_host_output(Lowering *lowering, const Node *node)
{
    Program *program = lowering->program;
    assert(program->output_count < TASK_MAX_OUTPUTS);
    View view = lower_input(lowering, node->operands[X], AS_THEY_ARE);
    view.buffer->kept = true;
    program->outputs[program->output_count].name = node->attributes.name;
    program->outputs[program->output_count++].view = view;
}

static void describe_output(const Node *node, Text *text)
{
    text_add(text, " %s", node->attributes.name);
}

static const Operation output_operation = {"output", sink_shape, .wants_fp32 = true,
                                           .lower = lower_host_output, .describe = describe_output};

void output(const char *name, Value x)
{
    APPLY(network_of(x), &output_operation, .operands = {x}, .attributes.name = name);
}

/* ---- Meters. Attribute: `meter`. ---- */

static void lower_meter(Lowering *lowering, const Node *node)
{
    size_t offset = offsetof(StepFigures, meters) + (size_t)node->attributes.meter * sizeof(Cell);
    View total = program_place(lowering->program, REGION_STEP, offset, DTYPE_F32, SCALAR);
    program_assign(lowering->program, lower_view(lowering, node->operands[X]), total,
                   lowering->options->adds);
}

static void describe_meter(const Node *node, Text *text)
{
    text_add(text, " %s", node->network->source.task->meters[node->attributes.meter]);
}

static const Operation meter_operation = {"meter", sink_shape, .lower = lower_meter,
                                          .describe = describe_meter};

/* Yields this batch's part in the step's mean, over all ranks and micro-batches. */
static Value report_mean(const char *name, Value x)
{
    Network *network = network_of(x);
    const char *const *meters = network->source.task->meters;
    int index = 0;
    while (index < TASK_MAX_METERS && meters[index] && strcmp(meters[index], name) != 0)
        index++;
    if (index == TASK_MAX_METERS || !meters[index])
        network_fail(network, STATUS_BAD_INPUT, "the task lists no meter \"%s\"", name);
    double share = (double)network->batch.samples / (double)network_settings(network)->data.batch;
    Value part = sum_to(x, SCALAR, share / (double)value_count(x));
    APPLY(network, &meter_operation, .operands = {part}, .attributes.meter = index);
    return part;
}

void meter(const char *name, Value x)
{
    report_mean(name, x);
}

void minimize(Value x)
{
    network_of(x)->loss = report_mean("loss", x);
}

/* ---- Gradients and arrivals. Attribute: `variable`. ---- */

static void lower_deposit(Lowering *lowering, const Node *node)
{
    View place = program_deposit(lowering->program, node->attributes.variable);
    program_assign(lowering->program, lower_view(lowering, node->operands[X]), place,
                   lowering->options->adds);
}

static void describe_deposit(const Node *node, Text *text)
{
    text_add(text, " for %s", node->attributes.variable->tensor.name);
}

const Operation deposit_operation = {"deposit", sink_shape, .lower = lower_deposit,
                                     .describe = describe_deposit};

void deposit(const Variable *variable, Value x)
{
    APPLY(network_of(x), &deposit_operation, .operands = {x}, .attributes.variable = variable);
}
