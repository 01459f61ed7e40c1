/* Lowers a network to a program. Values get views, and elements move only when a call needs them otherwise.
 *
 * Work on elements keeps the order of axes that its largest input has in memory, so images that arrive with
 * their channels last stay so, whatever permutations lie between the calls. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/compiler/lower.h"
#include "trainer/compiler/passes.h"

static Axes order_for(Arrangement arrangement, Value x)
{
    return arrangement == CHANNELS_LAST ? axes_channels_last(x->shape.rank) : axes_in_order(x->shape.rank);
}

static size_t parameter_bytes(const Program *program)
{
    return variables_section_bytes(program->variables, ROLE_TRAINED, ROLE_AVERAGE);
}

static bool is_parameter(const Program *program, View view)
{
    return view.buffer && view.buffer->region == REGION_STATE &&
           view.buffer->offset < parameter_bytes(program);
}

/* One call rounds all parameters, and each has the same place in the result as in the state. */
static View rounded_parameter(Program *program, View parameter, DType type)
{
    if (!program->rounded) {
        View all = program_floats(program, REGION_STATE, 0, parameter_bytes(program));
        View rounded = program_temporary(program, type, all.shape, axes_in_order(1));
        EMIT(program, CALL_COPY, .operands = {[COPY_X] = all, [COPY_Y] = rounded});
        program->rounded = rounded.buffer;
    }
    parameter.at.offset += (int64_t)(parameter.buffer->offset / sizeof(float));
    parameter.buffer = program->rounded;
    parameter.type = type;
    return parameter;
}

static View copy_of(Program *program, View view, DType type, Axes order)
{
    View copy = program_temporary(program, type, view.shape, order);
    if (view.buffer || type != DTYPE_I32) {
        program_assign(program, view, copy, false);
        return copy;
    }
    View bits = view_permute(copy, order);
    bits.type = DTYPE_F32;
    EMIT(program, CALL_FILL, .params.value = float_from_bits((uint32_t)(int32_t)view.constant),
         .operands = {[FILL_Y] = bits});
    return copy;
}

static bool serves(View view, DType type, Axes order)
{
    return view.type == type && view_is_dense(view_permute(view, order));
}

View lower_ordered(Lowering *lowering, Value x, Axes order, DType type)
{
    View view = lower_view(lowering, x);
    if (view.type != type && is_parameter(lowering->program, view))
        view = rounded_parameter(lowering->program, view, type);
    if (serves(view, type, order))
        return view;
    View *copy = &lowering->copies[x->number];
    if (!serves(*copy, type, order))
        *copy = copy_of(lowering->program, view, type, order);
    return *copy;
}

View lower_input_as(Lowering *lowering, Value x, Arrangement arrangement, DType type)
{
    if (!x)
        return (View){0};
    Axes order = order_for(arrangement, x);
    return view_permute(lower_ordered(lowering, x, order, type), order);
}

View lower_input(Lowering *lowering, Value x, Arrangement arrangement)
{
    return lower_input_as(lowering, x, arrangement, x ? x->type : DTYPE_NONE);
}

View lower_output(Lowering *lowering, Value y, Arrangement arrangement)
{
    if (!y)
        return (View){0};
    Axes order = order_for(arrangement, y);
    lower_define(lowering, y, program_temporary(lowering->program, y->type, y->shape, order));
    return view_permute(lower_view(lowering, y), order);
}

static void lower_to_call(Lowering *lowering, const Node *node)
{
    const Operation *operation = node->operation;
    Arrangement arrangement = operation->channels_last ? CHANNELS_LAST : AS_THEY_ARE;
    DType filter_type =
        lowering->options->casts_weights || !operation->filters ? DTYPE_F32 : node->operands[0]->type;
    Instruction call = {.kind = operation->call, .params = node->attributes.call};
    for (int i = 0; i < NODE_OPERANDS && call_operand_name(call.kind, i); i++) {
        Value x = node->operands[i];
        if (node_makes(node, i))
            call.operands[i] =
                lower_output(lowering, operation->optional & OPERAND_BIT(i) ? if_read(x) : x, arrangement);
        else if (operation->filters & OPERAND_BIT(i))
            call.operands[i] = lower_input_as(lowering, x, arrangement, filter_type);
        else
            call.operands[i] = lower_input(lowering, x, arrangement);
    }
    program_append(lowering->program, &call);
}

Program *pass_layout(const Network *network, const CompileOptions *options)
{
    Program *program = program_create(network->source.variables);
    const Layers *layers = &network->layers;
    program->layers.items =
        memory_grow(program->layers.items, &program->layers.capacity, layers->count, sizeof(Layer));
    program->layers.count = layers->count;
    memcpy(program->layers.items, layers->items, layers->count * sizeof(Layer));
    program->inputs = buffer_new(program, REGION_ARENA, 0, network->batch.device_bytes);
    program->inputs->kept = true;
    program->trains = network_trains(network);

    Lowering lowering = {program, options, memory_new(network->value_count, sizeof(View)),
                         memory_new(network->value_count, sizeof(View))};
    for (const Node *node = network->first; node; node = node->next) {
        program->part = node->part;
        program->layer = node->layer;
        (node->operation->lower ? node->operation->lower : lower_to_call)(&lowering, node);
    }
    free(lowering.views);
    free(lowering.copies);
    return program;
}
